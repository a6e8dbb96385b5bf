//! Batch and group normalisation.

use super::axes::Keep;
use super::elementwise::common_dtype;
use super::standardise::{Reach, standardised};
use crate::device::cpu::fused::channels::{Affine, moments, projections};
use crate::device::cpu::{Scratch, Target, with_float};
use crate::num::{Float, RealNumeric};
use crate::shape::Around;
use crate::tape::{Op, Sweep, Tensor, Var};

/// Its inputs are `x`, which is `[outer, channels, inner]`, and a weight, bias, mean and variance for each channel.
#[derive(Clone, Copy)]
struct ChannelNorm {
    eps: f64,
    /// Whether the mean and variance, which are constants on the tape, are those of `x`.
    own_statistics: bool,
    /// How many neighbouring channels share them. It is 1 unless `outer` is.
    group: usize,
}

impl ChannelNorm {
    /// The same in plain ops.
    fn definition<'t>(self, inputs: [Tensor<'t>; 5]) -> Tensor<'t> {
        let [x, weight, bias, mut mean, mut variance] = inputs;
        if self.exceeds(Reach::Definition, variance) {
            let groups = self.grouped(x);
            let y = standardised(groups - groups.mean_over(Keep([0, 2])), Keep([0, 2]), self.eps);
            return y.reshaped(x.shape()) * weight.unsqueeze(-1) + bias.unsqueeze(-1);
        } else if self.own_statistics {
            [mean, variance] = plain_moments(self.grouped(x)).map(|each| self.shared(each));
        }
        let scale = weight / (variance + self.eps).sqrt();
        (x - mean.unsqueeze(-1)) * scale.unsqueeze(-1) + bias.unsqueeze(-1)
    }

    fn exceeds(self, reach: Reach, variance: Tensor<'_>) -> bool {
        self.own_statistics
            && with_float!(variance.dtype(), T => {
                reach.is_exceeded(variance.data().slice::<T>().iter().map(|&variance| (variance + self.eps as T).sqrt()))
            })
    }

    /// `x` with one channel for each group.
    fn grouped(self, x: Tensor<'_>) -> Tensor<'_> {
        x.reshaped(&[x.shape()[0], x.shape()[1] / self.group, x.shape()[2] * self.group])
    }

    /// Each group's number, for each of its channels.
    fn shared(self, numbers: Tensor<'_>) -> Tensor<'_> {
        if self.group == 1 { numbers } else { numbers.repeat(self.group, 0).contiguous() }
    }

    fn apply<'t>(self, inputs: [Tensor<'t>; 5]) -> Tensor<'t> {
        let [x, .., mean, variance] = inputs;
        if x.is_empty() || !mean.is_constant() || !variance.is_constant() || self.exceeds(Reach::Kernels, variance) {
            return self.definition(inputs);
        }
        let y = x.core().value(x.dense_layout(), x.dtype(), |out| {
            with_float!(x.dtype(), T => {
                let [values, weight, shift, centre, variance] = inputs.map(|input| input.data().slice::<T>());
                let scale = per_channel(weight.len(), |c| weight[c] * self.inverse_deviation(variance[c]));
                let affine = Affine { centre, scale: &scale, shift, plus: None };
                affine.apply(values, Around::axis(x.shape(), 1), out.slice(), false);
            });
        });
        x.core().record(self, &inputs, y)
    }

    fn inverse_deviation<T: Float>(self, variance: T) -> T {
        T::of((variance.as_f64() + self.eps).sqrt().recip())
    }

    fn pull_in_place<'t, T: Float>(self, inputs: [Tensor<'t>; 5], g: &[T], sweep: &mut Sweep<'t>) {
        let [x, weight, _, centre, variance] = inputs.map(|input| input.data().slice::<T>());
        let shape = Around::axis(inputs[0].shape(), 1);
        let inverse = per_channel(shape.len, |c| self.inverse_deviation(variance[c]));
        let (mut plain, mut weighted) = (Scratch::new(shape.len), Scratch::new(shape.len));
        projections(x, g, centre, shape, [&mut plain, &mut weighted]);
        weighted.iter_mut().zip(&*inverse).for_each(|(sum, &inverse)| *sum *= inverse);
        for (input, sums) in [(inputs[1], &weighted), (inputs[2], &plain)] {
            sweep.fill(input, input.dense_layout(), T::DTYPE, |out| {
                out.zeroed().slice::<T>().iter_mut().zip(&**sums).for_each(|(out, &sum)| *out += sum);
            });
        }
        sweep.fill(inputs[0], inputs[0].dense_layout(), T::DTYPE, |out: Target<'_>| {
            let (gain, add) = (per_channel(shape.len, |c| weight[c] * inverse[c]), out.accumulate);
            if self.own_statistics {
                let share = -1.0 / (shape.outer * shape.inner * self.group) as f64;
                let over_groups = |term: &dyn Fn(usize) -> T| {
                    let mut totals = Scratch::new(shape.len);
                    for (first, totals) in (0..).step_by(self.group).zip(totals.chunks_mut(self.group)) {
                        totals.fill(T::of(share * (first..first + self.group).map(|c| term(c).as_f64()).sum::<f64>()));
                    }
                    totals
                };
                let scale = over_groups(&|c| weighted[c] * gain[c] * inverse[c]);
                let shift = over_groups(&|c| plain[c] * gain[c]);
                Affine { centre, scale: &scale, shift: &shift, plus: Some([g, &gain]) }.apply(
                    x,
                    shape,
                    out.slice(),
                    add,
                );
            } else {
                let zeros = per_channel(shape.len, |_| T::default());
                Affine { centre: &zeros, scale: &gain, shift: &zeros, plus: None }.apply(g, shape, out.slice(), add);
            }
        });
    }
}

impl Op for ChannelNorm {
    fn name(&self) -> &'static str {
        "channel_norm"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        if sweep.is_recording() {
            return sweep.pull_through(g, || self.definition(y.inputs()));
        }
        with_float!(y.dtype(), T => self.pull_in_place::<T>(y.inputs(), g.contiguous().data().slice(), sweep));
    }
}

fn per_channel<T: Float>(channels: usize, value: impl Fn(usize) -> T) -> Scratch<T> {
    let mut values = Scratch::new(channels);
    values.iter_mut().enumerate().for_each(|(channel, out)| *out = value(channel));
    values
}

fn plain_moments(x: Tensor<'_>) -> [Tensor<'_>; 2] {
    let mean = x.mean_over(Keep([0, 2]));
    [mean.flatten(), (x - mean).square().mean_over([0, 2])]
}

/// The mean and the variance of each channel of `[outer, channels, inner]`, as constants.
fn statistics(x: Tensor<'_>) -> [Tensor<'_>; 2] {
    if x.is_empty() {
        return plain_moments(x.detach());
    }
    let (core, shape) = (x.core(), Around::axis(x.shape(), 1));
    let both = core.constant(core.value(core.dense(&[2, shape.len]), x.dtype(), |out| {
        with_float!(x.dtype(), T => {
            let (means, variances) = out.slice::<T>().split_at_mut(shape.len);
            moments(x.data().slice(), shape, means, variances);
        });
    }));
    [both.index_axis(0, 0), both.index_axis(0, 1)]
}

/// The operands of a normalisation, checked and in the type that it computes in.
struct Operands<'t> {
    input: Tensor<'t>,
    /// `[batch, channels, inner]`
    x: Tensor<'t>,
    weight: Tensor<'t>,
    bias: Tensor<'t>,
    op: &'static str,
}

impl<'t> Operands<'t> {
    #[track_caller]
    fn new(op: &'static str, input: Tensor<'t>, [weight, bias]: [Option<Tensor<'t>>; 2], eps: f64) -> Self {
        let shape = input.expect_real(op).shape();
        assert!(shape.len() >= 2, "{op} of {shape:?}: it takes [batch, channels, ..]");
        assert!(eps >= 0.0, "{op} of {shape:?} with eps = {eps}: it must not be negative");
        let dtype = common_dtype(&[input, weight.unwrap_or(input), bias.unwrap_or(input)]).compute();
        let x = input.converted(dtype).contiguous().reshaped(&[shape[0], shape[1], shape[2..].iter().product()]);
        let mut operands = Self { input, x, weight: x, bias: x, op };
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
        given.expect_real(op).converted(self.x.dtype()).contiguous()
    }

    fn finish(&self, op: ChannelNorm, inputs: [Tensor<'t>; 5]) -> Tensor<'t> {
        op.apply(inputs).reshaped(self.input.shape()).converted(self.input.dtype())
    }
}

/// The result, and the mean and variance that it used.
#[track_caller]
fn batch_norm<'t>(
    input: Tensor<'t>,
    given: Option<[Tensor<'t>; 2]>,
    affine: [Option<Tensor<'t>>; 2],
    eps: f64,
) -> [Tensor<'t>; 3] {
    let operands = Operands::new("batch_norm", input, affine, eps);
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
        let [mean, variance] = given.unwrap_or_else(|| statistics(x));
        let op = ChannelNorm { eps, own_statistics: given.is_none(), group: 1 };
        [operands.finish(op, [x, operands.weight, operands.bias, mean, variance]), mean, variance]
    })
}

#[track_caller]
fn group_norm<'t>(input: Tensor<'t>, groups: usize, affine: [Option<Tensor<'t>>; 2], eps: f64) -> Tensor<'t> {
    let (operands, shape) = (Operands::new("group_norm", input, affine, eps), input.shape());
    let divides = groups > 0 && shape[1].is_multiple_of(groups);
    assert!(divides, "group_norm of {shape:?}: {} channels cannot be split into {groups} groups", shape[1]);
    let (x, core) = (operands.x, input.core());
    core.at_caller(|| {
        // Each channel of each sample is a channel of a batch of one.
        let op = ChannelNorm { eps, own_statistics: true, group: (shape[1] / groups).max(1) };
        let x = x.reshaped(&[1, shape[0] * shape[1], x.shape()[2]]);
        let [weight, bias] = [operands.weight, operands.bias].map(|each| each.tile(shape[0], 0).contiguous());
        let [mean, variance] = statistics(op.grouped(x)).map(|each| op.shared(each));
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
        self.batch_norm_and_statistics(statistics, [weight.into(), bias.into()], eps).0
    }

    /// Also returns the mean and the variance that it used, in the type that it computes in.
    #[track_caller]
    pub(crate) fn batch_norm_and_statistics(
        self,
        statistics: Option<[Self; 2]>,
        affine: [Option<Self>; 2],
        eps: f64,
    ) -> (Self, [Self; 2]) {
        let (given, affine) = (statistics.map(|given| given.map(Self::erased)), affine.map(|x| x.map(Self::erased)));
        let [y, mean, variance] = batch_norm(self.erased(), given, affine, eps).map(Var::typed);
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
