//! Fully connected layers.

use super::layer::{layers, path};
use crate::num::Element;
use crate::ops::Activation;
use crate::store::{Param, Params};
use crate::tape::Var;

/// `x · weightᵀ + bias` along the last axis.
#[derive(Clone, Copy, Debug)]
pub struct Linear<T = f32> {
    /// `[outputs, inputs]`
    pub weight: Param<T>,
    /// `[outputs]`
    pub bias: Option<Param<T>>,
}

impl<T: Element> Linear<T> {
    /// Adds `name.weight` and `name.bias`, both uniform within `±1/√inputs`.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, inputs: usize, outputs: usize) -> Self {
        let layer = Self::without_bias(params, name, inputs, outputs);
        Self { bias: Some(params.uniform(&path(name, "bias"), &[outputs], bound(inputs))), ..layer }
    }

    /// Adds only `name.weight`.
    #[track_caller]
    pub fn without_bias(params: &mut Params, name: &str, inputs: usize, outputs: usize) -> Self {
        Self { weight: params.uniform(&path(name, "weight"), &[outputs, inputs], bound(inputs)), bias: None }
    }

    #[track_caller]
    fn read<'t>(&self, x: Var<'t, T>) -> (Var<'t, T>, Option<Var<'t, T>>) {
        let weight = x.tape().param(self.weight);
        let Some(bias) = self.bias else { return (weight, None) };
        (weight, Some(x.tape().param(bias)))
    }

    /// Takes `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (weight, bias) = self.read(x);
        x.linear(weight, bias)
    }

    /// [`forward`](Self::forward) fused with an activation.
    #[track_caller]
    pub fn forward_then<'t>(&self, x: Var<'t, T>, activation: impl Into<Activation>) -> Var<'t, T> {
        let (weight, bias) = self.read(x);
        x.linear_then(weight, bias, activation)
    }
}

/// PyTorch draws a weight and its bias uniformly within this, for outputs that each see this many inputs.
pub(super) fn bound(inputs: usize) -> f64 {
    if inputs == 0 { 0.0 } else { (inputs as f64).sqrt().recip() }
}

/// Linear layers with an activation between each and the next.
#[derive(Clone, Debug)]
pub struct Mlp<T = f32> {
    /// In the order in which they are applied.
    pub layers: Vec<Linear<T>>,
    /// Follows every layer but the last.
    pub activation: Activation,
}

impl<T: Element> Mlp<T> {
    /// Adds the layers `name.0`, `name.1` and so on. `sizes` are the widths from the input to the output.
    ///
    /// # Panics
    /// If there are fewer than two sizes.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, sizes: &[usize], activation: impl Into<Activation>) -> Self {
        assert!(sizes.len() >= 2, "an Mlp with sizes {sizes:?} has no layer: it needs an input and an output size");
        let mut layers = Vec::new();
        for (i, pair) in sizes.windows(2).enumerate() {
            layers.push(Linear::new(params, &path(name, i), pair[0], pair[1]));
        }
        Self { layers, activation: activation.into() }
    }

    /// Applies the layers along the last axis.
    #[track_caller]
    pub fn forward<'t>(&self, mut x: Var<'t, T>) -> Var<'t, T> {
        for (i, layer) in self.layers.iter().enumerate() {
            x = if i + 1 < self.layers.len() { layer.forward_then(x, self.activation) } else { layer.forward(x) };
        }
        x
    }
}

layers! {
    [T: Element] Linear<T>, fused;
    [T: Element] Mlp<T>;
}
