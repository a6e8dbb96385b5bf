//! Layers that normalise each position by its own statistics.

use super::layer::{layers, path};
use crate::num::{DType, RealElement};
use crate::store::{Param, Params};
use crate::tape::Var;

/// Adds `name.weight`, of ones.
#[track_caller]
pub(super) fn ones<T: RealElement>(params: &mut Params, name: &str, width: usize) -> Param<T> {
    let weight = params.zeros(&path(name, "weight"), &[width]);
    params.get_mut(weight).fill(T::of(1.0));
    weight
}

/// [`Var::layer_norm`] with a learned weight and bias.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<T = f32> {
    /// Of the shape of the axes that are normalised.
    pub weight: Param<T>,
    /// Like the weight.
    pub bias: Option<Param<T>>,
    /// Added to the variance. It starts as `1e-5`.
    pub eps: f64,
}

impl<T: RealElement> LayerNorm<T> {
    /// Adds `name.weight`, of ones, and `name.bias`, of zeros.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, width: usize) -> Self {
        let layer = Self::without_bias(params, name, width);
        Self { bias: Some(params.zeros(&path(name, "bias"), &[width])), ..layer }
    }

    /// Adds only `name.weight`.
    #[track_caller]
    pub fn without_bias(params: &mut Params, name: &str, width: usize) -> Self {
        Self { weight: ones(params, name, width), bias: None, eps: 1e-5 }
    }

    /// Normalises `[.., width]` along the last axis.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let weight = x.tape().param(self.weight);
        x.layer_norm(weight, self.bias.map(|bias| x.tape().param(bias)), self.eps)
    }
}

/// [`Var::rms_norm`] with a learned weight.
#[derive(Clone, Copy, Debug)]
pub struct RmsNorm<T = f32> {
    /// Of the shape of the axes that are normalised.
    pub weight: Param<T>,
    /// Added to the mean square. It starts as the machine epsilon of the type that `T` computes in.
    pub eps: f64,
}

impl<T: RealElement> RmsNorm<T> {
    /// Adds `name.weight`, of ones.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, width: usize) -> Self {
        let eps = if T::DTYPE == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        Self { weight: ones(params, name, width), eps }
    }

    /// Normalises `[.., width]` along the last axis.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.rms_norm(x.tape().param(self.weight), self.eps)
    }
}

layers! {
    [T: RealElement] LayerNorm<T>;
    [T: RealElement] RmsNorm<T>;
}
