//! Convolution and transposed convolution.

use super::linear::{in_place, layer};
use crate::num::{DType, Numeric};
use crate::ops::elementwise::map::{Activation, common_dtype, map};
use crate::ops::layers::channels_last;
use crate::prim::{Conv, Geometry, Part, Prim, Product, Slide, Sliding};
use crate::rules::{Number, Rectangular};
use crate::shape::Dims;
use crate::tape::{Sweep, Tensor, Var};

/// A size for each of `D` axes: an array, or one number for all of them.
pub trait PerAxis<const D: usize> {
    /// The sizes, from the slowest axis to the fastest.
    fn per_axis(self) -> [usize; D];
}

impl<const D: usize> PerAxis<D> for usize {
    fn per_axis(self) -> [usize; D] {
        [self; D]
    }
}

impl<const D: usize> PerAxis<D> for [usize; D] {
    fn per_axis(self) -> [usize; D] {
        self
    }
}

/// Defines methods that each set the field of their name, within `self` or within one of its fields.
macro_rules! per_axis_setters {
    ($($(#[$doc:meta])* $name:ident $(in $within:ident)?;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: impl $crate::ops::PerAxis<D>) -> Self {
            self$(.$within)?.$name = $name.per_axis();
            self
        }
    )*};
}
pub(crate) use per_axis_setters;

/// How a convolution over `D` axes moves its kernel, as in `ConvOptions::new().stride(2).padding([1, 0])`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvOptions<const D: usize> {
    /// The step from one window to the next.
    pub stride: [usize; D],
    /// The zeros on each side of the input. A transposed convolution cuts as many from each side of its output.
    pub padding: [usize; D],
    /// The step from one tap of the kernel to the next.
    pub dilation: [usize; D],
    /// What a transposed convolution adds to the end of its output. It must be below the stride or the dilation.
    pub output_padding: [usize; D],
    /// The channels are split into this many groups, which do not mix.
    pub groups: usize,
}

impl<const D: usize> Default for ConvOptions<D> {
    fn default() -> Self {
        Self { stride: [1; D], padding: [0; D], dilation: [1; D], output_padding: [0; D], groups: 1 }
    }
}

impl<const D: usize> ConvOptions<D> {
    /// Stride 1, no padding, dilation 1 and one group.
    pub fn new() -> Self {
        Self::default()
    }

    per_axis_setters! {
        /// Sets the stride.
        stride;
        /// Sets the padding.
        padding;
        /// Sets the dilation.
        dilation;
        /// Sets the output padding.
        output_padding;
    }

    /// Sets the number of groups.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Those of two axes from `first` on. A signal is an image that is one element wide.
    fn for_images(self, first: usize) -> ConvOptions<2> {
        let extend = |sizes: [usize; D], rest| [sizes[first], sizes.get(first + 1).copied().unwrap_or(rest)];
        ConvOptions {
            stride: extend(self.stride, 1),
            padding: extend(self.padding, 0),
            dilation: extend(self.dilation, 1),
            output_padding: extend(self.output_padding, 0),
            groups: self.groups,
        }
    }
}

/// `as_prim` gives the adjoints their order of axes.
pub fn pullback<'t>(
    conv: &Conv<'t>,
    inputs: [Tensor<'t>; 2],
    g: Tensor<'t>,
    sweep: &mut Sweep<'t>,
    as_prim: impl Fn(&'t Conv<'t>) -> Prim<'t>,
) {
    let g = g.contiguous();
    for (which, (result, input)) in conv.result.others().into_iter().zip(inputs).enumerate() {
        let args = result.others().map(|part| if part == conv.result { g } else { inputs[1 - which] });
        let back = g.core().arena().alloc(Conv { result, layout: input.layout(), ..*conv });
        sweep.accumulate(input, as_prim(back), &args);
    }
}

/// One call of a convolution, whatever its number of axes.
#[derive(Clone, Copy)]
struct Call {
    axes: usize,
    transposed: bool,
    options: ConvOptions<2>,
}

impl Call {
    /// The sizes of the convolution that this is, or is the transpose of; or else the rule that is broken.
    fn geometry(self, x: &[usize], weight: &[usize], bias: Option<&[usize]>) -> Result<Geometry, String> {
        let Self { axes, transposed, options } = self;
        let (groups, sizes) = (options.groups, if axes == 1 { "length" } else { "height, width" });
        if weight.len() != axes + 2 || !(axes + 1..=axes + 2).contains(&x.len()) {
            let channels = if transposed { "in, out / groups" } else { "out, in / groups" };
            return Err(format!("it takes [batch, in, {sizes}] or [in, {sizes}], and [{channels}, {sizes}]"));
        }
        if groups == 0 || !weight[0].is_multiple_of(groups) {
            return Err(format!("{} channels cannot be split into {groups} groups", weight[0]));
        }
        let (leading, image) = x.split_at(x.len() - axes - 1);
        let grouped = groups.saturating_mul(weight[1]);
        let [taken, made] = if transposed { [weight[0], grouped] } else { [grouped, weight[0]] };
        if image[0] != taken {
            return Err(format!("the input has {} channels, but the weight takes {taken}", image[0]));
        }
        if let Some(bias) = bias.filter(|&bias| bias != [made]) {
            return Err(format!("the bias is {bias:?}, but there are {made} output channels"));
        }
        let mut slides = [Slide::NONE; 2];
        for (axis, slide) in slides.iter_mut().enumerate().take(axes) {
            *slide = self.slide(axis, image[1 + axis], weight[2 + axis])?;
        }
        let ([rows, columns], batch) = (slides, leading.iter().product());
        // This bounds what the kernels stage, so that their offsets cannot overflow.
        let [stride, height] = [rows.stride as f64, rows.input as f64 + 2.0 * rows.padding as f64];
        let planes = batch as f64 * (taken as f64 + made as f64) * columns.taps as f64;
        if planes * ((height + stride) * columns.output as f64 + 64.0 * stride) > usize::MAX as f64 / 4.0 {
            return Err("with its padding and its strides, the input has too many elements".into());
        }
        Ok(Geometry { batch, groups, inputs: weight[1], outputs: weight[0] / groups, rows, columns })
    }

    fn slide(self, axis: usize, size: usize, taps: usize) -> Result<Slide, String> {
        let ConvOptions { stride, padding, dilation, output_padding, .. } = self.options;
        let (stride, padding, dilation, extra) = (stride[axis], padding[axis], dilation[axis], output_padding[axis]);
        if [size, taps, stride, dilation].contains(&0) {
            return Err("the input's size, the kernel's size, the stride and the dilation must be positive".into());
        }
        if [stride, padding, dilation].iter().any(|&number| number > i32::MAX as usize) {
            return Err("the stride, the padding and the dilation must be below 2^31".into());
        }
        let span = (taps - 1).saturating_mul(dilation).saturating_add(1);
        let (input, output) = if self.transposed {
            if extra >= stride.max(dilation) {
                return Err(format!("the output padding {extra} must be below the stride or the dilation"));
            }
            let uncut = (size - 1).saturating_mul(stride).saturating_add(span).saturating_add(extra);
            if uncut <= 2 * padding {
                return Err(format!("the padding {padding} leaves nothing of {uncut} outputs"));
            }
            (uncut - 2 * padding, size)
        } else if extra > 0 {
            return Err("only a transposed convolution has output padding".into());
        } else if span > size + 2 * padding {
            return Err(format!("the kernel spans {span}, but the padded input only {}", size + 2 * padding));
        } else {
            (size, (size + 2 * padding - span) / stride + 1)
        };
        // A lone window takes no step, and the kernels' working memory grows with the stride.
        let stride = if output == 1 { stride.min(input + padding) } else { stride };
        Ok(Slide { input, output, taps, stride, padding, dilation })
    }

    #[track_caller]
    fn apply<'t>(
        self,
        x: Tensor<'t>,
        weight: Tensor<'t>,
        bias: Option<Tensor<'t>>,
        activation: Option<Activation>,
    ) -> Tensor<'t> {
        let geometry = match self.geometry(x.shape(), weight.shape(), bias.map(Tensor::shape)) {
            Ok(geometry) => geometry,
            Err(rule) => {
                let op = if self.transposed { "conv_transpose" } else { "conv" };
                panic!("{op}{}d of {:?} with weight {:?}: {rule}", self.axes, x.shape(), weight.shape())
            }
        };
        let Geometry { groups, inputs, outputs, rows, columns, .. } = geometry;
        let (result, image) = match self.transposed {
            true => (Part::Input, [groups * inputs, rows.input, columns.input]),
            false => (Part::Output, [groups * outputs, rows.output, columns.output]),
        };
        let shape: Dims = x.shape()[..x.ndim() - self.axes - 1].iter().chain(&image[..=self.axes]).copied().collect();
        let (core, dtype) = (x.core(), common_dtype(&[x, weight, bias.unwrap_or(weight)]));
        let (layout, axis) = (core.dense("conv", &shape), x.ndim() - self.axes - 1);
        if !dtype.is_complex() && layout.len > 0 && prefers_channels_last(geometry, result, x, axis) {
            let conv = core.arena().alloc(Conv { result, geometry, layout: x.layout_with_last(&shape, axis) });
            return core.at_caller(|| {
                let inputs = [x.moved_last(axis), weight, bias.unwrap_or(weight)];
                let inputs = &inputs[..2 + usize::from(bias.is_some())];
                let inputs = core.collect(inputs.iter().map(|input| input.contiguous_in(dtype.compute())));
                let fused = in_place(activation, inputs[0]);
                let y = core.fuse(channels_last::fused(x, Sliding::Conv(conv, fused)), inputs);
                let y = activation.filter(|_| fused.is_none()).map_or(y, |activation| map(activation.0, &[y]));
                y.converted(dtype).moved_back(axis)
            });
        }
        let conv = core.arena().alloc(Conv { result, geometry, layout });
        core.at_caller(|| {
            let [x, weight] = [x, weight].map(|operand| operand.contiguous_in(dtype.compute()));
            let bias = bias.map(|bias| bias.contiguous_in(x.dtype()).reshaped(&[image[0], 1, 1][..=self.axes]));
            let real = |x, weight| core.apply(Prim::Conv(conv), &[x, weight]);
            let y = if dtype.is_complex() {
                let [[a, b], [c, d]] = [x, weight].map(|z| [z.real(), z.imag()]);
                Tensor::apply::<Rectangular, 2>([real(a, c) - real(b, d), real(a, d) + real(b, c)])
            } else if self.transposed {
                real(x, weight)
            } else {
                return layer(Product::Conv(conv), [x, weight], bias, activation).converted(dtype);
            };
            let y = bias.map_or(y, |bias| y + bias);
            activation.map_or(y, |activation| map(activation.0, &[y])).converted(dtype)
        })
    }
}

/// Whether the kernels for channels last are the quicker, counting any copy of `x`, whose channels are at `axis`.
fn prefers_channels_last(geometry: Geometry, result: Part, x: Tensor<'_>, axis: usize) -> bool {
    let (lanes, lies_so) = (geometry.lanes_across(result), x.lies_last(axis));
    let least = if lies_so || geometry.groups > 1 { Sliding::CHANNELS } else { 2 * Sliding::CHANNELS };
    x.core().is_on_cpu() && !x.is_empty() && (lanes >= least || (lies_so && geometry.is_pointwise()))
}

/// A convolution over three axes, as one over each slice. The taps across the slices count as channels there.
#[track_caller]
fn over_volumes<'t>(
    [across, slices]: [Call; 2],
    input: Tensor<'t>,
    weight: Tensor<'t>,
    bias: Option<Tensor<'t>>,
) -> Tensor<'t> {
    let (shape, kernel) = (input.shape(), weight.shape());
    let checked = match (shape, kernel) {
        (&([_, c, d, h, w] | [c, d, h, w]), &[a, b, taps, rows, columns]) => {
            slices.geometry(&[c, h, w], &[a, b, rows, columns], bias.map(Tensor::shape)).and(across.slide(0, d, taps))
        }
        _ => {
            Err("it takes [batch, in, depth, height, width] or the same without a batch, and a weight of 5 axes".into())
        }
    };
    let slide = match checked {
        Ok(slide) => slide,
        Err(rule) => {
            let op = if slices.transposed { "conv_transpose3d" } else { "conv3d" };
            panic!("{op} of {shape:?} with weight {kernel:?}: {rule}")
        }
    };
    let (batch, &[channels, _, height, width]) = shape.split_last_chunk().expect("it has been checked");
    let (count, taps, padded) = (batch.iter().product(), slide.taps, slide.input + 2 * slide.padding);
    let x = input.computable().reshaped(&[count, channels, shape[shape.len() - 3], height, width]);
    let weight = weight.computable().reshaped(&[kernel[0], kernel[1] * taps, kernel[3], kernel[4]]);
    // The padded slice that each tap of each window meets.
    let met = |i: usize| (i / taps * slide.stride + i % taps * slide.dilation) as f64;
    let met = x.core().generate(&[slide.output, taps], DType::Index, |i| met(i).into()).typed::<usize>();
    let (windows, bias) = (count * slide.output, bias.map(Tensor::computable));
    let y = if slices.transposed {
        let parts = slices.apply(x.transpose(1, 2).reshaped(&[windows, channels, height, width]), weight, None, None);
        let (made, [height, width]) = (parts.shape()[1] / taps, [2, 3].map(|axis| parts.shape()[axis]));
        let parts = parts.reshaped(&[count, slide.output, made, taps, height, width]).transpose(1, 2);
        let zeros = x.core().zeros(&[], parts.dtype()).broadcast([count, made, padded, height, width]);
        let y = zeros.index_add(met, parts, 2).narrow(2, slide.padding, slide.input);
        if let Some(bias) = bias { y + bias.reshaped(&[made, 1, 1, 1]) } else { y }
    } else {
        let x = x.pad([[slide.padding; 2], [0; 2], [0; 2]]).take(met, 2).transpose(1, 2);
        let y = slices.apply(x.reshaped(&[windows, channels * taps, height, width]), weight, bias, None);
        y.reshaped(&[count, slide.output, kernel[0], y.shape()[2], y.shape()[3]]).transpose(1, 2)
    };
    y.contiguous().reshaped(&batch.iter().chain(&y.shape()[1..]).copied().collect::<Dims>())
}

impl<T: Numeric> Var<'_, T> {
    /// Any convolution, and then an activation.
    #[track_caller]
    pub(crate) fn convolve<const D: usize>(
        self,
        (weight, bias): (Self, Option<Self>),
        options: ConvOptions<D>,
        transposed: bool,
        activation: Option<Activation>,
    ) -> Self {
        let (x, weight, bias) = (self.erased(), weight.erased(), bias.map(Self::erased));
        let call = |first| Call { axes: D.min(2), transposed, options: options.for_images(first) };
        if D < 3 {
            return call(0).apply(x, weight, bias, activation).typed();
        }
        let (_site, y) = (self.core().enter_caller(), over_volumes([call(0), call(1)], x, weight, bias));
        let y = activation.map_or(y, |activation| map(activation.0, &[y]));
        y.converted(common_dtype(&[x, weight, bias.unwrap_or(weight)])).typed()
    }

    /// [`conv2d`](Self::conv2d) along one axis: `[batch, in, length]` with a weight `[out, in / groups, taps]`.
    #[track_caller]
    pub fn conv1d(self, weight: Self, bias: impl Into<Option<Self>>, options: ConvOptions<1>) -> Self {
        self.convolve((weight, bias.into()), options, false, None)
    }

    /// The cross-correlation of `[batch, in, height, width]` with a weight `[out, in / groups, rows, columns]`, plus a
    /// bias `[out]`, as in PyTorch. The batch axis may be left out. A complex weight is not conjugated.
    ///
    /// Along each axis `y[o] = Σₖ weight[k] x[o * stride + k * dilation - padding]`, for as many `o` as fit in the
    /// padded input. Padding adds no term, so it makes no NaN of an infinite weight.
    ///
    /// ```
    /// use wengert::prelude::*;
    ///
    /// let tape = Tape::new();
    /// let (x, weight) = (tape.ones::<f32>([8, 3, 32, 32]), tape.ones([16, 3, 3, 3]));
    /// assert_eq!(x.conv2d(weight, None, ConvOptions::new().stride(2).padding(1)).shape(), [8, 16, 16, 16]);
    /// ```
    ///
    /// # Panics
    /// If the shapes do not fit, or the kernel spans more than the padded input.
    #[track_caller]
    pub fn conv2d(self, weight: Self, bias: impl Into<Option<Self>>, options: ConvOptions<2>) -> Self {
        self.convolve((weight, bias.into()), options, false, None)
    }

    /// [`conv2d`](Self::conv2d) along three axes: `[batch, in, depth, height, width]` with a weight of five axes.
    ///
    /// It copies the input once for each tap along the depth. The padding there is of real zeros, so an infinite weight
    /// makes NaN of it.
    #[track_caller]
    pub fn conv3d(self, weight: Self, bias: impl Into<Option<Self>>, options: ConvOptions<3>) -> Self {
        self.convolve((weight, bias.into()), options, false, None)
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) along three axes.
    #[track_caller]
    pub fn conv_transpose3d(self, weight: Self, bias: impl Into<Option<Self>>, options: ConvOptions<3>) -> Self {
        self.convolve((weight, bias.into()), options, true, None)
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) along one axis, with a weight `[in, out / groups, taps]`.
    #[track_caller]
    pub fn conv_transpose1d(self, weight: Self, bias: impl Into<Option<Self>>, options: ConvOptions<1>) -> Self {
        self.convolve((weight, bias.into()), options, true, None)
    }

    /// The transpose of [`conv2d`](Self::conv2d), with a weight `[in, out / groups, rows, columns]` and a bias.
    ///
    /// An axis of size `n` becomes `(n - 1) * stride + (taps - 1) * dilation + 1 + output_padding - 2 * padding`.
    ///
    /// # Panics
    /// If the shapes do not fit, or that size is not positive.
    #[track_caller]
    pub fn conv_transpose2d(self, weight: Self, bias: impl Into<Option<Self>>, options: ConvOptions<2>) -> Self {
        self.convolve((weight, bias.into()), options, true, None)
    }
}
