//! Batch and group normalisation.

use ndarray::Array1;

use super::layer::{layers, path};
use crate::num::RealElement;
use crate::store::{Key, Param, Params};
use crate::tape::{Tensor, Var};

/// Adds `name.weight`, of ones, and `name.bias`, of zeros.
#[track_caller]
fn affine<T: RealElement>(params: &mut Params, name: &str, channels: usize) -> [Option<Param<T>>; 2] {
    let weight = params.add(&path(name, "weight"), &Array1::from_elem(channels, T::of(1.0)));
    [Some(weight), Some(params.zeros(&path(name, "bias"), &[channels]))]
}

/// [`Var::batch_norm`] of `[batch, channels, ..]` with running statistics: PyTorch's `BatchNorm1d` and `BatchNorm2d`.
///
/// In training it uses the statistics of the batch, and notes new running ones, which the optimizer's step commits. In
/// evaluation, or while they are [frozen](Params::freeze), it uses the running ones. A half-precision layer keeps them
/// in `f32`.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm<T: RealElement = f32> {
    /// `[channels]`
    pub weight: Option<Param<T>>,
    /// `[channels]`
    pub bias: Option<Param<T>>,
    /// A buffer of `[channels]`.
    pub running_mean: Param<T::Compute>,
    /// A buffer of `[channels]`. It follows the unbiased variance, which is divided by `n - 1`.
    pub running_var: Param<T::Compute>,
    /// A buffer of one number. PyTorch converts it to its integer on loading.
    pub num_batches_tracked: Param<f64>,
    /// Added to the variance: 1e-5 by default.
    pub eps: f64,
    /// The weight of a new batch in the running statistics: 0.1 by default. With `None`, all batches weigh the same.
    pub momentum: Option<f64>,
}

impl<T: RealElement> BatchNorm<T> {
    /// Adds `name.weight` and `name.bias`, and the buffers `name.running_mean`, `name.running_var` and
    /// `name.num_batches_tracked`. Weights and variances start at 1, the others at 0.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, channels: usize) -> Self {
        let [weight, bias] = affine(params, name, channels);
        Self { weight, bias, ..Self::without_affine(params, name, channels) }
    }

    /// Adds only the buffers.
    #[track_caller]
    pub fn without_affine(params: &mut Params, name: &str, channels: usize) -> Self {
        Self {
            weight: None,
            bias: None,
            running_mean: params.buffer(&path(name, "running_mean"), &[channels], 0.0),
            running_var: params.buffer(&path(name, "running_var"), &[channels], 1.0),
            num_batches_tracked: params.buffer(&path(name, "num_batches_tracked"), &[], 0.0),
            eps: 1e-5,
            momentum: Some(0.1),
        }
    }

    /// Normalises each channel.
    ///
    /// # Panics
    /// If the channels differ from the layer's, or in training if each has only one value.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let tape = x.tape();
        let [weight, bias] = [self.weight, self.bias].map(|param| param.map(|param| tape.param(param)));
        let (core, keys) = (tape.core(), [self.running_mean, self.running_var].map(Key::from));
        let running = [core.param(keys[0]), core.param(keys[1])];
        let is_frozen = core.store_in_use().is_some_and(|params| keys.iter().all(|&key| params.has_frozen_buffer(key)));
        if !tape.is_training() || is_frozen {
            return x.batch_norm(Some(running.map(Tensor::typed)), weight, bias, self.eps);
        }
        let channels = running[0].len();
        assert!(x.shape().get(1) == Some(&channels), "BatchNorm of {:?}: it takes [batch, {channels}, ..]", x.shape());
        let (y, batch) = x.batch_norm_and_statistics(None, [weight, bias], self.eps);
        let (batches, count) = (tape.param(self.num_batches_tracked) + 1.0, (x.len() / channels.max(1)) as f64);
        tape.update(self.num_batches_tracked, batches);
        for (i, correction) in [1.0, count / (count - 1.0)].into_iter().enumerate() {
            let (running, batch) = (running[i], batch[i].erased());
            let blend = match self.momentum {
                Some(momentum) => running * (1.0 - momentum) + batch * (momentum * correction),
                None => {
                    let momentum = batches.erased().recip();
                    running * (1.0 - momentum) + batch * (momentum * correction)
                }
            };
            core.log_update(keys[i], blend.converted(running.dtype()));
        }
        y
    }
}

/// [`Var::group_norm`] with its parameters.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm<T = f32> {
    /// `[channels]`
    pub weight: Option<Param<T>>,
    /// `[channels]`
    pub bias: Option<Param<T>>,
    /// How many groups the channels are split into.
    pub groups: usize,
    /// Added to the variance: 1e-5 by default.
    pub eps: f64,
}

impl<T: RealElement> GroupNorm<T> {
    /// Adds `name.weight`, of ones, and `name.bias`, of zeros.
    ///
    /// # Panics
    /// Unless `groups` divides `channels`.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, groups: usize, channels: usize) -> Self {
        let divides = groups > 0 && channels.is_multiple_of(groups);
        assert!(divides, "{name}: {channels} channels cannot be split into {groups} groups");
        let [weight, bias] = affine(params, name, channels);
        Self { weight, bias, ..Self::without_affine(groups) }
    }

    /// A layer with no parameters.
    pub fn without_affine(groups: usize) -> Self {
        Self { weight: None, bias: None, groups, eps: 1e-5 }
    }

    /// Normalises each group of each sample of `[batch, channels, ..]`.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let [weight, bias] = [self.weight, self.bias].map(|param| param.map(|param| x.tape().param(param)));
        x.group_norm(self.groups, weight, bias, self.eps)
    }
}

layers! {
    [T: RealElement] BatchNorm<T>;
    [T: RealElement] GroupNorm<T>;
}
