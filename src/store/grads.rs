//! Gradients that outlive their tape.

use ndarray::ArrayViewD;

use super::{Dense, Entry, Key, Param};
use crate::kernel::update::all_finite;
use crate::kernel::with_float;
use crate::num::Element;

/// A tensor that belongs to one parameter, and whose memory is kept while it is not in use.
#[derive(Clone)]
pub struct Held {
    pub key: Key,
    pub value: Dense,
    pub in_use: bool,
}

/// One tensor for some of a store's parameters.
#[derive(Clone, Default)]
pub struct PerParam(Vec<Option<Held>>);

impl PerParam {
    /// The tensor for `entry`, shaped like it, in the type that it computes in.
    #[track_caller]
    pub fn of(&mut self, entry: &Entry) -> &mut Held {
        if self.0.len() <= entry.key.index {
            self.0.resize(entry.key.index + 1, None);
        }
        let held = self.0[entry.key.index].get_or_insert_with(|| {
            let value = Dense::zeros(entry.value.layout().shape, entry.value.dtype().compute());
            Held { key: entry.key, value, in_use: false }
        });
        assert!(held.key == entry.key, "these gradients or this optimizer belong to another store");
        held
    }

    /// Those in use, in the store's order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &Dense)> {
        self.0.iter().flatten().filter(|held| held.in_use).map(|held| (held.key, &held.value))
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().flatten().for_each(|held| held.in_use = false);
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
    }

    /// The gradient of a parameter, or `None` if no loss has reached it.
    pub fn get<T: Element>(&self, param: Param<T>) -> Option<ArrayViewD<'_, T::Compute>> {
        let (_, value) = self.gradients.iter().find(|(key, _)| *key == param.into())?;
        Some(ArrayViewD::from_shape(value.layout().shape, value.slice()).expect("a dense tensor fills its shape"))
    }

    /// The first parameter whose gradient, or buffer whose new value, holds an infinity or a NaN.
    pub(crate) fn first_not_finite(&self) -> Option<Key> {
        let finite = |value: &Dense| with_float!(value.dtype(), T => all_finite::<T>(value.slice()));
        self.gradients.iter().chain(self.buffers.iter()).find(|(_, value)| !finite(value)).map(|(key, _)| key)
    }
}
