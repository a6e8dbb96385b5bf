//! What an optimizer remembers of each parameter, and the update of one parameter.

use super::bound::{Bound, Direction};
use crate::num::{DType, Float};
use crate::prim::{Fused, Method, Settings, StepOp, Update};
use crate::store::{Dense, Entry, Key};
use crate::tape::{Core, Tensor};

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
    /// It is known only for an `f16` parameter, and only while [`update`](Self::update) alone sets the moments.
    direction: Direction,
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
        let state = self.states[key.index].get_or_insert_with(|| State::new(key, 0, Vec::new(), None));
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
    pub fn new(key: Key, steps: u64, moments: Vec<Dense>, master: Option<Dense>) -> Self {
        Self { key, steps, moments, master, direction: Direction::UNKNOWN }
    }

    #[inline]
    fn next_direction<T: Float>(&self, update: Update, settings: &[T; Settings::LEN], entry: &Entry) -> Direction {
        match (entry.value.dtype(), self.moments.first()) {
            (DType::F16, Some(mean)) => self.direction.after(update.method, settings, mean.bound()),
            _ => Direction::UNKNOWN,
        }
    }

    /// Readies the state for an [`update`](Self::update), and says what that would overflow: 0 for the weight, or the
    /// number of a moment, from 1.
    ///
    /// The bounds that the tensors carry from step to step nearly always rule that out, without a look at any element.
    #[inline(always)]
    pub fn first_overflow<T: Float, const N: usize>(
        &mut self,
        update: Update,
        settings: &[T; Settings::LEN],
        entry: &mut Entry,
        gradient: &Dense,
    ) -> Option<usize> {
        self.ready(N - 1, entry);
        if self.advance_bounds::<T, N>(update, settings, entry, gradient) {
            return None;
        }
        self.examine::<T, N>(update, settings, entry, gradient)
    }

    /// If the tensors' bounds show that an update overflows nothing, widens them to hold after it too.
    #[inline(always)]
    fn advance_bounds<T: Float, const N: usize>(
        &mut self,
        update: Update,
        settings: &[T; Settings::LEN],
        entry: &mut Entry,
        gradient: &Dense,
    ) -> bool {
        let (limit, direction) =
            (overflow_threshold(entry.value.dtype()), self.next_direction(update, settings, entry));
        let tensors = self.tensors::<N>(entry);
        // The margin covers roundings, in which a bound and the kernel may differ.
        let generous = |tensor: &Dense| Bound::within(T::of(tensor.bound() * 1.00001));
        let mut bounds = [generous(gradient); 4];
        bounds.iter_mut().zip(&tensors).for_each(|(bound, tensor)| *bound = generous(tensor));
        let (settings, weight) = (settings.map(Bound::exactly), bounds[0]);
        let mut most = update.apply(&settings, bounds, generous(gradient)).map(|bound| bound.most.as_f64());
        if direction.most.is_finite() && most[0].is_finite() {
            let descent = Update { method: Method::Sgd, ..update };
            let moved = descent.apply(&settings, [weight; 4], Bound::within(T::of(direction.most)))[0];
            most[0] = most[0].min(moved.most.as_f64());
        }
        let is_safe = most[0] < limit && most[1..N].iter().all(|&most| most < f64::INFINITY);
        if is_safe {
            // Another parameter may yet make the step fail, so the bounds must hold without the update too.
            for (tensor, most) in tensors.into_iter().zip(most) {
                tensor.set_bound(if most > tensor.bound() { most } else { tensor.bound() });
            }
        }
        is_safe
    }

    /// Where the bounds are unknown or have grown loose, measures them. If that is not enough, tries each element.
    #[cold]
    fn examine<T: Float, const N: usize>(
        &mut self,
        update: Update,
        settings: &[T; Settings::LEN],
        entry: &mut Entry,
        gradient: &Dense,
    ) -> Option<usize> {
        self.tensors::<N>(entry).into_iter().for_each(|tensor| _ = tensor.measure());
        if self.advance_bounds::<T, N>(update, settings, entry, gradient) {
            return None;
        }
        let limit = overflow_threshold(entry.value.dtype());
        // The measure is about to be forgotten, and may be all that is known of moments that were loaded.
        if let Some(mean) = self.moments.first() {
            self.direction = self.direction.knowing(mean.bound(), settings);
        }
        let mut tensors = self.tensors::<N>(entry);
        tensors.iter_mut().for_each(|tensor| tensor.set_bound(f64::INFINITY));
        Dense::first_overflow(update, settings, &tensors, gradient, T::of(limit))
    }

    /// Makes the moments that are missing, and brings the `f32` copy of a half-precision parameter up to date.
    #[inline]
    pub fn ready(&mut self, moments: usize, entry: &Entry) {
        let zeros = || entry.value.computable_zeros();
        if self.moments.len() < moments {
            self.moments.resize_with(moments, zeros);
        }
        if entry.value.dtype().is_half() {
            self.master.get_or_insert_with(zeros).follow(&entry.value);
        }
    }

    /// Updates the parameter and its first `N - 1` moments, which are [`ready`](Self::ready) and whose bounds allow for it,
    /// as [`Dense::update`] does.
    #[inline(always)]
    pub fn update<T: Float, const N: usize>(
        &mut self,
        how: (Update, bool),
        settings: &[T; Settings::LEN],
        entry: &mut Entry,
        gradient: &Dense,
    ) {
        // Elements that are skipped keep their direction.
        self.direction = if how.1 { Direction::UNKNOWN } else { self.next_direction(how.0, settings, entry) };
        Dense::update(how, settings, self.tensors::<N>(entry), gradient);
        if let Some(master) = &mut self.master {
            entry.value.round_from(master);
        }
        self.steps += 1;
    }

    /// The real numbers of a weight, in the precision of its updates, and of this many moments.
    pub fn fetch<'t>(&mut self, core: &'t Core, moments: usize, weight: &Dense) -> Vec<Tensor<'t>> {
        self.moments.resize_with(self.moments.len().max(moments), || weight.computable_zeros());
        let weight = match (core.fetch_reals(weight), &self.master) {
            (weight, Some(master)) => core.fuse(Fused::Step(StepOp::Follow), &[weight, core.fetch(master)]),
            (weight, None) => weight.computable(),
        };
        [weight].into_iter().chain(self.moments[..moments].iter().map(|moment| core.fetch_reals(moment))).collect()
    }

    /// Ends an update of what was [fetched](Self::fetch). `rounded` is the first of `new` in the weight's own precision.
    pub fn store(&mut self, new: &[Tensor<'_>], rounded: Tensor<'_>, weight: &mut Dense) {
        let store = |new: Tensor<'_>, tensor: &mut Dense| new.core().store_reals(new.node().value, tensor);
        if weight.dtype().is_half() {
            store(new[0], self.master.get_or_insert_with(|| weight.computable_zeros()));
        }
        store(rounded, weight);
        self.moments.iter_mut().zip(&new[1..]).for_each(|(moment, &new)| store(new, moment));
        self.direction = Direction::UNKNOWN;
        self.steps += 1;
    }

    /// The `f32` copy of a half-precision parameter, as the next update will find it.
    pub fn current_master(&self, entry: &Entry) -> Option<Dense> {
        let mut master = self.master.clone()?;
        master.follow(&entry.value);
        Some(master)
    }

    /// The weight, in the precision of its updates, and the moments.
    #[inline(always)]
    fn tensors<'a, const N: usize>(&'a mut self, entry: &'a mut Entry) -> [&'a mut Dense; N] {
        let mut all = std::iter::once(self.master.as_mut().unwrap_or(&mut entry.value)).chain(&mut self.moments);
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
