//! What an optimizer remembers of each parameter, and how it reaches the update kernel.

use crate::device::cpu::fused::update::{Update, update};
use crate::device::cpu::with_float;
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

/// All that an optimizer carries from one step to the next, and so all that a checkpoint holds of it.
#[derive(Clone)]
pub struct Memory {
    /// The name of the rule that it belongs to.
    pub kind: &'static str,
    /// What the rule calls its moments, in order.
    pub moment_names: &'static [&'static str],
    /// How many steps have been taken.
    pub steps: u64,
    /// By the index of the key.
    states: Vec<Option<State>>,
    /// What belongs to no one parameter.
    pub vectors: Vec<Vec<f64>>,
}

impl Memory {
    pub fn new(kind: &'static str, moment_names: &'static [&'static str]) -> Self {
        Self { kind, moment_names, steps: 0, states: Vec::new(), vectors: Vec::new() }
    }

    /// The state of a parameter, which starts as zeros.
    #[inline]
    pub fn of(&mut self, key: Key) -> &mut State {
        if self.states.len() <= key.index {
            self.states.resize(key.index + 1, None);
        }
        let state =
            self.states[key.index].get_or_insert_with(|| State { key, steps: 0, moments: Vec::new(), master: None });
        assert!(state.key == key, "this optimizer belongs to another store");
        state
    }

    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.states.iter().flatten()
    }
}

/// An optimizer, or anything else whose state a [`Checkpoint`](crate::nn::Checkpoint) can save and restore.
pub trait Resumable {
    #[doc(hidden)]
    fn memory(&self) -> &Memory;
    #[doc(hidden)]
    fn memory_mut(&mut self) -> &mut Memory;

    /// How many steps it has taken, counting those before a resume and none that failed.
    fn steps(&self) -> u64 {
        self.memory().steps
    }
}

/// Implements [`Resumable`] by the field that holds the memory.
macro_rules! resumable {
    ($($Type:ty => $($field:ident).+;)*) => {$(
        impl $crate::optim::Resumable for $Type {
            fn memory(&self) -> &$crate::optim::Memory {
                &self.$($field).+
            }

            fn memory_mut(&mut self) -> &mut $crate::optim::Memory {
                &mut self.$($field).+
            }
        }
    )*};
}
pub(super) use resumable;

impl State {
    /// Applies `rule` to the parameter and its first `N - 1` moments.
    pub fn update<U: Update<N>, const N: usize>(&mut self, rule: U, entry: &mut Entry, gradient: &Dense) {
        fn floats<'a, T: Float, const N: usize>(weight: &'a mut Dense, moments: &'a mut [Dense]) -> [&'a mut [T]; N] {
            let mut all = [weight].into_iter().chain(moments);
            std::array::from_fn(|_| all.next().expect("there are enough moments").slice_mut())
        }
        let zeros = || {
            // A fresh page that is read before it is written faults twice, and the second fault interrupts every thread.
            let mut zeros = Dense::zeros(gradient.layout().shape, gradient.dtype());
            zeros.target(&gradient.layout(), false).zeroed();
            zeros
        };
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
