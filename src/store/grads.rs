//! Gradients that outlive their tape.

use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn};

use super::{Dense, Entry, Key, Param};
use crate::device::cpu::View;
use crate::num::Element;
use crate::prim::StepOp;

/// A tensor that belongs to one parameter, and whose memory is kept while it is not in use.
#[derive(Clone)]
pub struct Held {
    pub key: Key,
    pub value: Dense,
    pub in_use: bool,
}

impl Held {
    /// Sets it to `value` or, if it `adds` and is in use, adds that.
    pub fn set(&mut self, value: View<'_>, adds: bool) {
        self.value.assign(value, adds && self.in_use);
        self.in_use = true;
    }
}

/// One tensor for some of a store's parameters.
#[derive(Clone, Default)]
pub struct PerParam(Vec<Option<Held>>);

impl PerParam {
    /// The tensor for `entry`, shaped like it, in the type that it computes in.
    #[inline(always)]
    #[track_caller]
    pub fn of(&mut self, entry: &Entry) -> &mut Held {
        self.like(entry.key, &entry.value)
    }

    #[inline(always)]
    #[track_caller]
    fn like(&mut self, key: Key, model: &Dense) -> &mut Held {
        #[cold]
        fn add(all: &mut Vec<Option<Held>>, key: Key, model: &Dense) {
            all.resize(all.len().max(key.index + 1), None);
            let value = Dense::zeros(model.layout().shape, model.dtype().compute());
            all[key.index] = Some(Held { key, value, in_use: false });
        }
        if !matches!(self.0.get(key.index), Some(Some(_))) {
            add(&mut self.0, key, model);
        }
        let held = self.0[key.index].as_mut().expect("it has been added");
        assert!(held.key == key, "these gradients belong to another store");
        held
    }

    fn get(&self, key: Key) -> Option<&Dense> {
        let held = self.0.get(key.index)?.as_ref()?;
        (held.in_use && held.key == key).then_some(&held.value)
    }

    fn get_mut(&mut self, key: Key) -> Option<&mut Dense> {
        let held = self.0.get_mut(key.index)?.as_mut()?;
        (held.in_use && held.key == key).then_some(&mut held.value)
    }

    /// Those in use, in the store's order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &Dense)> {
        self.0.iter().flatten().filter(|held| held.in_use).map(|held| (held.key, &held.value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Key, &mut Dense)> {
        self.0.iter_mut().flatten().filter(|held| held.in_use).map(|held| (held.key, &mut held.value))
    }

    /// Forgets those that fail the test, and keeps their memory.
    pub fn retain(&mut self, keep: impl Fn(Key) -> bool) {
        self.0.iter_mut().flatten().for_each(|held| held.in_use = held.in_use && keep(held.key));
    }

    pub fn clear(&mut self) {
        self.retain(|_| false);
    }

    #[track_caller]
    fn take_from(&mut self, other: &Self, add: bool) {
        for (key, value) in other.iter() {
            self.like(key, value).set(value.view(&value.layout()), add);
        }
    }
}

/// An owned, reusable set of parameter gradients: accumulate into it, inspect it, then let an optimizer apply it.
///
/// The gradient of an `f16` or `bf16` parameter is held in `f32`.
#[derive(Clone, Default)]
pub struct Grads {
    pub(crate) gradients: PerParam,
    /// New values for buffers, which take effect when the gradients are applied.
    pub(crate) buffers: PerParam,
    /// Whether a loss has been accumulated, whatever it reached.
    pub(crate) has_loss: bool,
}

impl Grads {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forgets the gradients and keeps their memory.
    pub fn clear(&mut self) {
        self.gradients.clear();
        self.buffers.clear();
        self.has_loss = false;
    }

    /// The gradient of a parameter, or `None` if no loss has reached it.
    pub fn get<T: Element>(&self, param: Param<T>) -> Option<ArrayViewD<'_, T::Compute>> {
        let value = self.gradients.get(param.into())?;
        Some(ArrayViewD::from_shape(value.layout().shape, value.slice()).expect("a dense tensor fills its shape"))
    }

    /// Like [`get`](Self::get), to change: to add noise, say.
    pub fn get_mut<T: Element>(&mut self, param: Param<T>) -> Option<ArrayViewMutD<'_, T::Compute>>
    where
        T::Compute: Element,
    {
        let value = self.gradients.get_mut(param.into())?;
        let shape = IxDyn(value.layout().shape);
        Some(ArrayViewMutD::from_shape(shape, value.slice_mut()).expect("a dense tensor fills its shape"))
    }

    /// Adds the gradients of another set, such as one that another thread has filled. Where both have a new value for
    /// a buffer, that of `other` stands.
    ///
    /// # Panics
    /// If they are of unrelated stores.
    #[track_caller]
    pub fn add(&mut self, other: &Self) {
        self.gradients.take_from(&other.gradients, true);
        self.buffers.take_from(&other.buffers, false);
        self.has_loss |= other.has_loss;
    }

    /// Multiplies every gradient by `factor`: by `1 / n` to turn the sum over `n` batches into their mean.
    pub fn scale(&mut self, factor: f64) {
        self.change(StepOp::Rescale, &[1.0, factor]);
        self.gradients.iter_mut().for_each(|(_, value)| value.set_bound(f64::INFINITY));
    }

    /// The Euclidean norm of all the gradients as one vector. No square overflows or underflows on the way.
    pub fn norm(&self) -> f64 {
        let (norm, unit) = self.norm_in_units();
        norm * unit
    }

    /// Scales the gradients by `limit / (norm + 1e-6)` if that is below 1, as PyTorch does, and returns the
    /// [`norm`](Self::norm) from before. If one is not finite, all stay as they are, for the optimizer to refuse.
    ///
    /// For a limit below 1e-3, a thousandth of it takes the place of 1e-6, which would outweigh it.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_norm(&mut self, limit: f64) -> f64 {
        assert!(limit >= 0.0, "clip_norm to {limit}: the limit must be 0 or more");
        let (norm, unit) = self.norm_in_units();
        let factor = limit / (norm + (limit / 1000.0).min(1e-6) / unit);
        if norm.is_finite() && factor < unit {
            self.change(StepOp::Rescale, &[unit.recip(), factor]);
        }
        norm * unit
    }

    /// Holds each element, or each part of a complex one, within `±limit`. One that is not finite stays so, for the
    /// optimizer to refuse.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_value(&mut self, limit: f64) {
        assert!(limit >= 0.0, "clip_value to {limit}: the limit must be 0 or more");
        self.change(StepOp::Clip, &[limit]);
    }

    /// Keeps each gradient's bound, as suits a change that makes nothing larger.
    fn change(&mut self, step: StepOp, numbers: &[f64]) {
        self.gradients.iter_mut().for_each(|(_, value)| value.change(step, numbers));
    }

    /// The norm as a multiple of a power of two, which is 1 unless the squares would leave the range of `f64`.
    fn norm_in_units(&self) -> (f64, f64) {
        let squares =
            |unit: f64| self.gradients.iter().fold(0.0, |total, (_, x)| total + x.sum_of_squares(unit.recip()));
        let unit = match squares(1.0) {
            ..1e-280 => 0.5_f64.powi(600),
            f64::INFINITY => 2.0_f64.powi(600),
            total => return (total.sqrt(), 1.0),
        };
        (squares(unit).sqrt(), unit)
    }

    /// The first parameter whose gradient, or buffer whose new value, holds an infinity or a NaN. The same pass
    /// measures the bounds that an update starts from.
    pub(crate) fn first_not_finite(&mut self) -> Option<Key> {
        let first = |all: &mut PerParam| all.iter_mut().find_map(|(key, value)| (!value.measure()).then_some(key));
        first(&mut self.gradients).or_else(|| first(&mut self.buffers))
    }
}
