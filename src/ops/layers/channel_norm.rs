//! Batch and group normalisation.

use super::layer_norm::standardised;
use crate::num::RealNumeric;
use crate::ops::arrange::join::stack;
use crate::ops::axes::Keep;
use crate::ops::elementwise::map::{Activation, common_dtype, map};
use crate::prim::{ChannelNorm, Fused};
use crate::rules::Relu;
use crate::tape::{Tensor, Var};

pub fn define<'t>(norm: &ChannelNorm, [x, weight, bias, mean, variance]: [Tensor<'t>; 5]) -> Tensor<'t> {
    if norm.own_statistics {
        let groups = grouped(x, norm.group);
        let y = standardised(groups - groups.mean_over(Keep([0, 2])), Keep([0, 2]), norm.eps);
        let y = y.reshaped(x.shape()) * weight.unsqueeze(-1) + bias.unsqueeze(-1);
        return if norm.is_rectified { y.relu() } else { y };
    }
    (x - mean.unsqueeze(-1)) * (weight / (variance + norm.eps).sqrt()).unsqueeze(-1) + bias.unsqueeze(-1)
}

pub fn define_moments(x: Tensor<'_>) -> Tensor<'_> {
    let mean = x.mean_over(Keep([0, 2]));
    stack(&[mean.flatten(), (x - mean).square().mean_over([0, 2])], 0)
}

/// `x` with one channel for each group.
fn grouped(x: Tensor<'_>, group: usize) -> Tensor<'_> {
    x.reshaped(&[x.shape()[0], x.shape()[1] / group, x.shape()[2] * group])
}

/// The mean and the variance of each group of `[outer, channels, inner]`, for each of its channels, as constants.
fn statistics(x: Tensor<'_>, group: usize) -> [Tensor<'_>; 2] {
    let x = grouped(x.detach(), group);
    let both = if x.is_empty() { define_moments(x) } else { x.core().fuse(Fused::Moments, &[x]) };
    let both = if group == 1 { both } else { both.repeat(group, 1).contiguous() };
    [0, 1].map(|row| both.index_axis(0, row))
}

/// The operands of a normalisation, checked and in the type that it computes in.
struct Operands<'t> {
    input: Tensor<'t>,
    /// `[batch, channels, inner]`, or `[pixels, channels, 1]` if the channels lie last.
    x: Tensor<'t>,
    /// The input with its channels last, in that case.
    pixels: Option<Tensor<'t>>,
    weight: Tensor<'t>,
    bias: Tensor<'t>,
    op: &'static str,
}

impl<'t> Operands<'t> {
    #[track_caller]
    fn new(
        op: &'static str,
        input: Tensor<'t>,
        [weight, bias]: [Option<Tensor<'t>>; 2],
        eps: f64,
        mixes_samples: bool,
    ) -> Self {
        let shape = input.expect_real(op).shape();
        assert!(shape.len() >= 2, "{op} of {shape:?}: it takes [batch, channels, ..]");
        assert!(eps >= 0.0, "{op} of {shape:?} with eps = {eps}: it must not be negative");
        let dtype = common_dtype(&[input, weight.unwrap_or(input), bias.unwrap_or(input)]).compute();
        let pixels = if mixes_samples && input.lies_last(1) { Some(input.moved_last(1)) } else { None };
        let inner = if pixels.is_some() { 1 } else { shape[2..].iter().product() };
        let outer = if pixels.is_some() { input.len() / shape[1] } else { shape[0] };
        let x = pixels.unwrap_or(input).contiguous_in(dtype).reshaped(&[outer, shape[1], inner]);
        let mut operands = Self { input, x, pixels, weight: x, bias: x, op };
        (operands.weight, operands.bias) = (operands.each("weight", weight, 1.0), operands.each("bias", bias, 0.0));
        operands
    }

    /// A number for each channel: those given, or else `default`.
    #[track_caller]
    fn each(&self, name: &str, given: Option<Tensor<'t>>, default: f64) -> Tensor<'t> {
        let (op, shape) = (self.op, self.input.shape());
        let Some(given) = given else { return self.x.core().full(&shape[1..2], default.into(), self.x.dtype()) };
        assert!(
            given.shape() == &shape[1..2],
            "{op} of {shape:?} with {name} {:?}: it takes [channels]",
            given.shape()
        );
        given.expect_real(op).contiguous_in(self.x.dtype())
    }

    fn finish(&self, op: ChannelNorm, inputs: [Tensor<'t>; 5]) -> Tensor<'t> {
        let ([x, .., mean, variance], core) = (inputs, self.x.core());
        let y = match x.is_empty() || !mean.is_constant() || !variance.is_constant() {
            true => define(&op, inputs),
            false => core.fuse(Fused::ChannelNorm(core.arena().alloc(op)), &inputs),
        };
        let y = y.reshaped(self.pixels.unwrap_or(self.input).shape()).converted(self.input.dtype());
        if self.pixels.is_some() { y.moved_back(1) } else { y }
    }
}

/// The result, and the mean and variance that it used.
#[track_caller]
fn batch_norm<'t>(
    input: Tensor<'t>,
    given: Option<[Tensor<'t>; 2]>,
    affine: [Option<Tensor<'t>>; 2],
    eps: f64,
    activation: Option<Activation>,
) -> [Tensor<'t>; 3] {
    let operands = Operands::new("batch_norm", input, affine, eps, true);
    #[expect(clippy::manual_map, reason = "a closure would lose the caller's line")]
    let given = match given {
        Some([mean, variance]) => {
            Some([operands.each("mean", Some(mean), 0.0), operands.each("variance", Some(variance), 1.0)])
        }
        None => None,
    };
    let (x, shape) = (operands.x, input.shape());
    let enough = given.is_some() || x.shape()[0] * x.shape()[2] > 1;
    assert!(enough, "batch_norm of {shape:?}: the statistics of a batch need more than one value in each channel");
    x.core().at_caller(|| {
        let [mean, variance] = given.unwrap_or_else(|| statistics(x, 1));
        let is_relu = activation.is_some_and(|Activation(row)| std::ptr::eq(row, Activation::from(Relu).0));
        let is_rectified = is_relu && given.is_none() && x.core().is_on_cpu();
        let op = ChannelNorm { eps, own_statistics: given.is_none(), group: 1, is_rectified };
        let y = operands.finish(op, [x, operands.weight, operands.bias, mean, variance]);
        [activation.filter(|_| !is_rectified).map_or(y, |activation| map(activation.0, &[y])), mean, variance]
    })
}

#[track_caller]
fn group_norm<'t>(input: Tensor<'t>, groups: usize, affine: [Option<Tensor<'t>>; 2], eps: f64) -> Tensor<'t> {
    let (operands, shape) = (Operands::new("group_norm", input, affine, eps, false), input.shape());
    let divides = groups > 0 && shape[1].is_multiple_of(groups);
    assert!(divides, "group_norm of {shape:?}: {} channels cannot be split into {groups} groups", shape[1]);
    let (x, core) = (operands.x, input.core());
    core.at_caller(|| {
        // Each channel of each sample is a channel of a batch of one.
        let op = ChannelNorm { eps, own_statistics: true, group: (shape[1] / groups).max(1), is_rectified: false };
        let x = x.reshaped(&[1, shape[0] * shape[1], x.shape()[2]]);
        let [weight, bias] = [operands.weight, operands.bias].map(|each| each.tile(shape[0], 0).contiguous());
        let [mean, variance] = statistics(x, op.group);
        operands.finish(op, [x, weight, bias, mean, variance])
    })
}

impl<T: RealNumeric> Var<'_, T> {
    /// `(x - mean) / √(variance + eps) * weight + bias` for each channel of `[batch, channels, ..]`.
    ///
    /// `statistics` are the mean and the variance to use. Without them, those of the channel over every other axis are
    /// used, with the variance divided by `n`, and the gradient passes through them.
    /// [`BatchNorm`](crate::nn::BatchNorm) also keeps running statistics.
    ///
    /// # Panics
    /// Unless the other tensors are `[channels]`, or if statistics are to be taken of fewer than two values.
    #[track_caller]
    pub fn batch_norm(
        self,
        statistics: Option<[Self; 2]>,
        weight: impl Into<Option<Self>>,
        bias: impl Into<Option<Self>>,
        eps: f64,
    ) -> Self {
        self.batch_norm_and_statistics(statistics, [weight.into(), bias.into()], eps, None).0
    }

    /// Also applies an activation, and returns the mean and the variance that it used, in the type that it computes in.
    #[track_caller]
    pub(crate) fn batch_norm_and_statistics(
        self,
        statistics: Option<[Self; 2]>,
        affine: [Option<Self>; 2],
        eps: f64,
        activation: Option<Activation>,
    ) -> (Self, [Self; 2]) {
        let (given, affine) = (statistics.map(|given| given.map(Self::erased)), affine.map(|x| x.map(Self::erased)));
        let [y, mean, variance] = batch_norm(self.erased(), given, affine, eps, activation).map(Var::typed);
        (y, [mean, variance])
    }

    /// Splits the channels of `[batch, channels, ..]` into `groups`, gives each group of each sample mean 0 and
    /// variance 1 by dividing by `√(variance + eps)`, and applies a weight and a bias to each channel.
    ///
    /// # Panics
    /// Unless `groups` divides the channels, and the weight and the bias are `[channels]`.
    #[track_caller]
    pub fn group_norm(
        self,
        groups: usize,
        weight: impl Into<Option<Self>>,
        bias: impl Into<Option<Self>>,
        eps: f64,
    ) -> Self {
        group_norm(self.erased(), groups, [weight.into(), bias.into()].map(|x| x.map(Self::erased)), eps).typed()
    }
}
