//! Gradients that outlive their tape.

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn};

use super::{Dense, Entry, Key, Param};
use crate::device::cpu::View;
use crate::num::Element;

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
    pub fn like(&mut self, key: Key, model: &Dense) -> &mut Held {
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

    pub fn get(&self, key: Key) -> Option<&Dense> {
        let held = self.0.get(key.index)?.as_ref()?;
        (held.in_use && held.key == key).then_some(&held.value)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Dense> {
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

    /// A copy of the gradient of a parameter of any type, converted as by [`Params::to_array`](super::Params::to_array).
    pub fn to_array<T: Element>(&self, key: impl Into<Key>) -> Option<ArrayD<T>> {
        self.gradients.get(key.into()).map(Dense::to_array)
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
}
