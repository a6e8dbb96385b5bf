//! What an optimizer remembers of each parameter, and how it reaches the update kernel.

use crate::device::cpu::fused::update::{Bounded, Update, first_overflow, update};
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

    /// Those of the parameters that have been updated.
    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.states.iter().flatten().filter(|state| state.steps > 0)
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
    /// Readies the state for an [`update`](Self::update), and says what that would overflow: 0 for the weight, or the
    /// number of a moment, from 1.
    ///
    /// The bounds that the tensors carry from step to step nearly always rule that out, without a look at any element.
    #[inline]
    pub fn first_overflow<U: Bounded<N>, const N: usize>(
        &mut self,
        rule: U,
        entry: &mut Entry,
        gradient: &Dense,
    ) -> Option<usize> {
        let limit = overflow_threshold(entry.value.dtype());
        self.ready(N - 1, entry);
        let mut tensors = self.tensors(entry);
        with_float!(gradient.dtype(), T => match advance_bounds::<T, U, N>(rule, &mut tensors, gradient, limit) {
            true => None,
            false => examine::<T, U, N>(rule, tensors, gradient, limit),
        })
    }

    /// Makes the moments that are missing, and brings the `f32` copy of a half-precision parameter up to date.
    #[inline]
    pub fn ready(&mut self, moments: usize, entry: &Entry) {
        let zeros = || {
            let (layout, dtype) = (entry.value.layout(), entry.value.dtype().compute());
            // A fresh page that is read before it is written faults twice, and the second fault interrupts every thread.
            let mut zeros = Dense::zeros(layout.shape, dtype);
            zeros.target(&layout, false).zeroed();
            zeros.set_bound(0.0);
            zeros
        };
        if self.moments.len() < moments {
            self.moments.resize_with(moments, zeros);
        }
        if entry.value.dtype().is_half() {
            follow(self.master.get_or_insert_with(zeros), &entry.value);
        }
    }

    /// Applies `rule` to the parameter and its first `N - 1` moments, which are [`ready`](Self::ready) and whose bounds
    /// allow for it.
    pub fn update<U: Update<N>, const N: usize>(&mut self, rule: U, entry: &mut Entry, gradient: &Dense) {
        let tensors = self.tensors(entry);
        with_float!(gradient.dtype(), T => update(rule, tensors.map(Dense::slice_mut_within_bound::<T>), gradient.slice()));
        if let Some(master) = &self.master {
            entry.value.assign(master.view(&master.layout()), false);
        }
        self.steps += 1;
    }

    /// The `f32` copy of a half-precision parameter, as the next update will find it.
    pub fn current_master(&self, entry: &Entry) -> Option<Dense> {
        let mut master = self.master.clone()?;
        follow(&mut master, &entry.value);
        Some(master)
    }

    /// The weight, in the precision of its updates, and the first `N - 1` moments.
    #[inline(always)]
    fn tensors<'a, const N: usize>(&'a mut self, entry: &'a mut Entry) -> [&'a mut Dense; N] {
        let mut all = [self.master.as_mut().unwrap_or(&mut entry.value)].into_iter().chain(&mut self.moments);
        std::array::from_fn(|_| all.next().expect("there are enough moments"))
    }
}

/// The least magnitude that is infinite once it is stored as a `dtype`.
#[inline]
pub fn overflow_threshold(dtype: DType) -> f64 {
    // Each lies halfway from the largest number to the next power of two.
    match dtype.real() {
        DType::F16 => 65520.0,
        DType::BF16 => f32::from_bits(0x7f7f_8000).into(),
        DType::F32 => f64::from_bits(0x47ef_ffff_f000_0000),
        _ => f64::INFINITY,
    }
}

/// If the tensors' bounds show that `rule` overflows nothing, widens them to hold after it too.
#[inline(always)]
fn advance_bounds<T: Float, U: Bounded<N>, const N: usize>(
    rule: U,
    tensors: &mut [&mut Dense; N],
    gradient: &Dense,
    weight_limit: f64,
) -> bool {
    // The margin covers roundings, in which a bound's formula and its update may differ.
    let generous = |tensor: &Dense| T::of(tensor.bound() * 1.00001);
    let bounds = rule.bounds(std::array::from_fn(|i| generous(tensors[i])), generous(gradient)).map(T::as_f64);
    let is_safe = bounds[0] < weight_limit && bounds[1..].iter().all(|&bound| bound < f64::INFINITY);
    if is_safe {
        for (tensor, bound) in tensors.iter_mut().zip(bounds) {
            if bound > tensor.bound() {
                tensor.set_bound(bound);
            }
        }
    }
    is_safe
}

/// Where the bounds are unknown or have grown loose, measures them. If that is not enough, tries each element.
#[cold]
fn examine<T: Float, U: Bounded<N>, const N: usize>(
    rule: U,
    mut tensors: [&mut Dense; N],
    gradient: &Dense,
    weight_limit: f64,
) -> Option<usize> {
    tensors.iter_mut().for_each(|tensor| _ = tensor.measure());
    if advance_bounds::<T, U, N>(rule, &mut tensors, gradient, weight_limit) {
        return None;
    }
    tensors.iter_mut().for_each(|tensor| tensor.set_bound(f64::INFINITY));
    first_overflow(rule, tensors.each_ref().map(|tensor| tensor.slice::<T>()), gradient.slice(), weight_limit)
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
