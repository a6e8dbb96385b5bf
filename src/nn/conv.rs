//! Convolutional layers.

use super::channel_norm::BatchNorm;
use super::layer::{layers, path};
use super::linear::bound;
use crate::num::{Element, RealElement};
use crate::ops::{Activation, ConvOptions, PerAxis, per_axis_setters};
use crate::store::{Param, Params};
use crate::tape::Var;

/// A convolution over `D` axes, known as [`Conv1d`] to [`Conv3d`] and [`ConvTranspose1d`] to [`ConvTranspose3d`].
///
/// ```
/// use wengert::prelude::*;
///
/// let mut params = Params::new(0);
/// let conv: Conv2d = Conv2d::new(&mut params, "conv", 3, 16, 3).stride(2).padding(1);
/// let tape = Tape::with_params(&params);
/// assert_eq!(conv.forward(tape.zeros([8, 3, 32, 32])).shape(), [8, 16, 16, 16]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Conv<T, const D: usize, const TRANSPOSED: bool> {
    /// `[outputs, inputs / groups, ..kernel]`, or `[inputs, outputs / groups, ..kernel]` if it is transposed.
    pub weight: Param<T>,
    /// `[outputs]`
    pub bias: Option<Param<T>>,
    /// The stride, padding, dilation and groups.
    pub options: ConvOptions<D>,
}

/// [`Var::conv1d`] with its parameters.
pub type Conv1d<T = f32> = Conv<T, 1, false>;
/// [`Var::conv2d`] with its parameters.
pub type Conv2d<T = f32> = Conv<T, 2, false>;
/// [`Var::conv3d`] with its parameters.
pub type Conv3d<T = f32> = Conv<T, 3, false>;
/// [`Var::conv_transpose1d`] with its parameters.
pub type ConvTranspose1d<T = f32> = Conv<T, 1, true>;
/// [`Var::conv_transpose2d`] with its parameters.
pub type ConvTranspose2d<T = f32> = Conv<T, 2, true>;
/// [`Var::conv_transpose3d`] with its parameters.
pub type ConvTranspose3d<T = f32> = Conv<T, 3, true>;

impl<T: Element, const D: usize, const TRANSPOSED: bool> Conv<T, D, TRANSPOSED> {
    /// Adds `name.weight` and `name.bias`, both uniform within `±1/√n`, where `n` is the number of elements in
    /// `weight[0]`. `inputs` and `outputs` count channels.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, inputs: usize, outputs: usize, kernel: impl PerAxis<D>) -> Self {
        Self::grouped(params, name, inputs, outputs, kernel, 1, true)
    }

    /// Adds only `name.weight`.
    #[track_caller]
    pub fn without_bias(
        params: &mut Params,
        name: &str,
        inputs: usize,
        outputs: usize,
        kernel: impl PerAxis<D>,
    ) -> Self {
        Self::grouped(params, name, inputs, outputs, kernel, 1, false)
    }

    /// A layer whose channels are split into `groups` that do not mix, with or without a bias.
    ///
    /// # Panics
    /// Unless `groups` divides `inputs` and `outputs`.
    #[track_caller]
    pub fn grouped(
        params: &mut Params,
        name: &str,
        inputs: usize,
        outputs: usize,
        kernel: impl PerAxis<D>,
        groups: usize,
        bias: bool,
    ) -> Self {
        const { assert!(D >= 1 && D <= 3, "a convolution has one, two or three axes") };
        let divides = groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        assert!(divides, "{name}: {inputs} inputs and {outputs} outputs cannot be split into {groups} groups");
        let channels = if TRANSPOSED { [inputs, outputs / groups] } else { [outputs, inputs / groups] };
        let shape = [&channels[..], &kernel.per_axis()].concat();
        let bound = bound(shape[1..].iter().product());
        let weight = params.uniform(&path(name, "weight"), &shape, bound);
        let bias = if bias { Some(params.uniform(&path(name, "bias"), &[outputs], bound)) } else { None };
        Self { weight, bias, options: ConvOptions::new().groups(groups) }
    }

    per_axis_setters! {
        /// Sets the step from one window to the next, which is 1 by default.
        stride in options;
        /// Sets the padding on each side, which is 0 by default.
        padding in options;
        /// Sets the step from one tap of the kernel to the next, which is 1 by default.
        dilation in options;
    }

    #[track_caller]
    fn apply<'t>(&self, x: Var<'t, T>, activation: Option<Activation>) -> Var<'t, T> {
        let tape = x.tape();
        let read = (tape.param(self.weight), self.bias.map(|bias| tape.param(bias)));
        x.convolve(read, self.options, TRANSPOSED, activation)
    }

    /// Takes `[batch, inputs, ..]` to `[batch, outputs, ..]`. The batch axis may be left out.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.apply(x, None)
    }

    /// [`forward`](Self::forward) fused with an activation.
    #[track_caller]
    pub fn forward_then<'t>(&self, x: Var<'t, T>, activation: impl Into<Activation>) -> Var<'t, T> {
        self.apply(x, Some(activation.into()))
    }
}

impl<T: RealElement, const D: usize> Conv<T, D, false> {
    /// `norm.forward(self.forward(x))`, and then any activation.
    ///
    /// Where `norm` uses its running statistics, it may be folded into the weight, which spares two passes over a large
    /// image. Values and gradients are the same but for rounding.
    ///
    /// # Panics
    /// If the channels of `norm` differ from the outputs.
    #[track_caller]
    pub fn forward_normalised<'t>(&self, x: Var<'t, T>, norm: &BatchNorm<T>, then: Option<Activation>) -> Var<'t, T> {
        let (tape, _site) = (x.tape(), x.core().enter_caller());
        let weight = tape.param(self.weight);
        // A half type would round the weight a second time.
        let pays = weight.len() < x.len() && x.ndim() == weight.ndim() && !weight.dtype().is_half();
        let affine = if pays { norm.as_affine(tape) } else { None };
        let Some([scale, shift]) = affine.filter(|[scale, _]| scale.len() == weight.len_of(0)) else {
            return norm.apply(self.forward(x), then);
        };
        let bias = self.bias.map_or(shift, |bias| tape.param(bias) * scale + shift);
        let weight = weight * scale.reshape(&[scale.len(), 1, 1, 1, 1][..D + 2]);
        x.convolve((weight, Some(bias)), self.options, false, then)
    }
}

impl<T, const D: usize> Conv<T, D, true> {
    per_axis_setters! {
        /// Sets what is added to the end of the output, which is 0 by default.
        output_padding in options;
    }
}

layers! {
    [T: Element] Conv1d<T>, fused;
    [T: Element] Conv2d<T>, fused;
    [T: Element] Conv3d<T>, fused;
    [T: Element] ConvTranspose1d<T>, fused;
    [T: Element] ConvTranspose2d<T>, fused;
    [T: Element] ConvTranspose3d<T>, fused;
}
