//! Batch and group normalisation.

use super::layer::{layers, path};
use super::layer_norm::ones;
use crate::distributed::{Topic, World, digest};
use crate::num::RealElement;
use crate::ops::Activation;
use crate::store::{Key, Param, Params};
use crate::tape::{Tape, Tensor, Var};

/// Adds `name.weight`, of ones, and `name.bias`, of zeros.
#[track_caller]
fn affine<T: RealElement>(params: &mut Params, name: &str, channels: usize) -> [Option<Param<T>>; 2] {
    [Some(ones(params, name, channels)), Some(params.zeros(&path(name, "bias"), &[channels]))]
}

/// [`Var::batch_norm`] of `[batch, channels, ..]` with running statistics: PyTorch's `BatchNorm1d` and `BatchNorm2d`.
///
/// In training it uses the statistics of the batch, and notes new running ones, which the optimizer's step commits. In
/// evaluation, or while they are [frozen](Params::freeze), it uses the running ones. A half-precision layer keeps them
/// in `f32`. In a step of several [ranks](crate::World), the batch is that of all of them.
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
        self.apply(x, None)
    }

    /// [`forward`](Self::forward) and then an activation. In training, `Relu` takes no pass and no memory of its own.
    #[track_caller]
    pub fn forward_then<'t>(&self, x: Var<'t, T>, activation: impl Into<Activation>) -> Var<'t, T> {
        self.apply(x, Some(activation.into()))
    }

    fn keys(&self) -> [Key; 2] {
        [self.running_mean, self.running_var].map(Key::from)
    }

    fn uses_running_statistics(&self, tape: &Tape<'_>) -> bool {
        let is_frozen = |params: &Params| self.keys().iter().all(|&key| params.has_frozen_buffer(key));
        !tape.is_training() || tape.core().store_in_use().is_some_and(is_frozen)
    }

    /// The scale and the shift of each channel, if they do not depend on the batch.
    #[track_caller]
    pub(super) fn as_affine<'t>(&self, tape: &'t Tape<'_>) -> Option<[Var<'t, T>; 2]> {
        self.uses_running_statistics(tape).then(|| {
            let [mean, variance] = self.keys().map(|key| tape.core().param(key).typed::<T>());
            let inverse = (variance + self.eps).sqrt().recip();
            let scale = self.weight.map_or(inverse, |weight| tape.param(weight) * inverse);
            [scale, self.bias.map_or_else(|| -mean * scale, |bias| tape.param(bias) - mean * scale)]
        })
    }

    #[track_caller]
    pub(super) fn apply<'t>(&self, x: Var<'t, T>, activation: Option<Activation>) -> Var<'t, T> {
        let tape = x.tape();
        let [weight, bias] = [self.weight, self.bias].map(|param| param.map(|param| tape.param(param)));
        let (core, keys) = (tape.core(), self.keys());
        let running = [core.param(keys[0]), core.param(keys[1])];
        if self.uses_running_statistics(tape) {
            return x
                .batch_norm_and_statistics(Some(running.map(Tensor::typed)), [weight, bias], self.eps, activation)
                .0;
        }
        let channels = running[0].len();
        assert!(x.shape().get(1) == Some(&channels), "BatchNorm of {:?}: it takes [batch, {channels}, ..]", x.shape());
        let (given, count) = match core.world() {
            Some(world) => statistics_of_all(world, x, keys[0].index as u64),
            None => (None, (x.len() / channels.max(1)) as f64),
        };
        let (y, batch) = x.batch_norm_and_statistics(given, [weight, bias], self.eps, activation);
        let batches = tape.param(self.num_batches_tracked) + 1.0;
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

/// The mean and the variance of each channel over the rows of every rank, and the number of values in a channel.
#[track_caller]
fn statistics_of_all<'t, T: RealElement>(world: &World, x: Var<'t, T>, layer: u64) -> (Option<[Var<'t, T>; 2]>, f64) {
    let (shape, _line) = (x.shape(), x.core().enter_caller());
    let x = x.erased().computable().reshaped(&[shape[0], shape[1], shape[2..].iter().product()]);
    let count = world.add_up(Topic::WithinStep, layer, &[(shape[0] * x.shape()[2]) as f64], false)[0];
    assert!(count > 1.0, "BatchNorm of {shape:?}: the statistics of a batch need more than one value in each channel");
    let mean_of = |x: Tensor<'t>, which: u64| (x.sum_over([0, 2]) / count).sum_over_ranks(digest((layer, which)));
    let mean = mean_of(x, 0);
    (Some([mean, mean_of((x - mean.unsqueeze(-1)).square(), 1)].map(Tensor::typed)), count)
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
    [T: RealElement] BatchNorm<T>, fused;
    [T: RealElement] GroupNorm<T>;
}
