//! Layers that have no parameters and no window.

use super::layer::layers;
use crate::num::Element;
use crate::tape::Var;

/// [`Var::dropout`] as a layer.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    /// The probability that an element is zeroed in training.
    pub p: f64,
}

impl Dropout {
    /// A layer that zeroes each element with probability `p`.
    ///
    /// # Panics
    /// Unless `p` is from 0 to 1.
    #[track_caller]
    pub fn new(p: f64) -> Self {
        assert!((0.0..=1.0).contains(&p), "Dropout with p = {p}: a probability is from 0 to 1");
        Self { p }
    }

    /// Drops elements in training, and returns `x` in evaluation.
    #[track_caller]
    pub fn forward<'t, T: Element>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.dropout(self.p)
    }
}

/// Merges every axis but the first.
#[derive(Clone, Copy, Debug)]
pub struct Flatten;

impl Flatten {
    /// Takes `[batch, ..]` to `[batch, features]`.
    #[track_caller]
    pub fn forward<'t, T: Element>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.flatten_from(1)
    }
}

layers! {
    [T: Element] Dropout;
    [T: Element] Flatten;
}
