//! What an optimizer remembers of each parameter, and how it reaches the update kernel.

use crate::kernel::update::{Update, update};
use crate::kernel::with_float;
use crate::num::{DType, Element, Float};
use crate::store::{Dense, Entry, Key};

/// The state of one parameter.
#[derive(Clone)]
pub struct State {
    pub key: Key,
    /// How many updates it has had.
    pub steps: u64,
    /// Running averages and the like, as many as the rule has asked for.
    pub moments: Vec<Dense>,
    /// For a half-precision parameter, the `f32` value that updates add up in.
    pub master: Option<Dense>,
}

/// The states of a store's parameters, by the index of their keys.
#[derive(Clone, Default)]
pub struct States(Vec<Option<State>>);

impl States {
    /// The state of a parameter, which starts as zeros.
    pub fn of(&mut self, key: Key) -> &mut State {
        self.0.resize(self.0.len().max(key.index + 1), None);
        let state = self.0[key.index].get_or_insert_with(|| State { key, steps: 0, moments: Vec::new(), master: None });
        assert!(state.key == key, "this optimizer belongs to another store");
        state
    }
}

impl State {
    /// Applies `rule` to the parameter and its first `N - 1` moments.
    pub fn update<U: Update<N>, const N: usize>(&mut self, rule: U, entry: &mut Entry, gradient: &Dense) {
        fn floats<'a, T: Float, const N: usize>(weight: &'a mut Dense, moments: &'a mut [Dense]) -> [&'a mut [T]; N] {
            let mut all = [weight].into_iter().chain(moments);
            std::array::from_fn(|_| all.next().expect("there are enough moments").slice_mut())
        }
        let zeros = || Dense::zeros(gradient.layout().shape, gradient.dtype());
        self.moments.resize_with(self.moments.len().max(N - 1), zeros);
        let weight = if entry.value.dtype().is_half() {
            let master = self.master.get_or_insert_with(zeros);
            follow(master, &entry.value);
            master
        } else {
            &mut entry.value
        };
        with_float!(gradient.dtype(), T => update(rule, floats::<T, N>(weight, &mut self.moments), gradient.slice()));
        if let Some(master) = &self.master {
            entry.value.assign(master.view(&master.layout()), false);
        }
        self.steps += 1;
    }
}

/// Resets each element of `master` that no longer rounds to the parameter, because something else has set that.
fn follow(master: &mut Dense, parameter: &Dense) {
    fn each<H: Element>(master: &mut [f32], parameter: &[H]) {
        for (master, &value) in master.iter_mut().zip(parameter) {
            if H::of(f64::from(*master)) != value {
                *master = value.as_f64() as f32;
            }
        }
    }
    match parameter.dtype() {
        DType::F16 => each::<half::f16>(master.slice_mut(), parameter.slice()),
        _ => each::<half::bf16>(master.slice_mut(), parameter.slice()),
    }
}
