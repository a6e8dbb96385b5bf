//! Max, average and global pooling.

use super::conv::{PerAxis, per_axis_setters};
use crate::device::cpu::conv::Slide;
use crate::device::cpu::conv::pool::{Pooling, Share, first_peaks};
use crate::device::cpu::{Target, with_float};
use crate::num::{DType, Numeric, RealNumeric};
use crate::shape::{Dims, Layout};
use crate::tape::{Compute, Op, Sweep, Tensor, Var};

/// Taps are numbered in floats, which count exactly up to this.
const MAX_TAPS: usize = 1 << 24;

/// The windows of a pooling over `D` axes, as in `Pool::new(3).stride(2).padding(1)`. A size alone converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool<const D: usize> {
    /// The size of a window.
    pub size: [usize; D],
    /// The step from one window to the next.
    pub stride: [usize; D],
    /// How far windows may reach beyond each side of the input: at most half their size.
    pub padding: [usize; D],
    /// Whether a last window that does not fit is kept, provided that it starts before the input ends.
    pub ceil_mode: bool,
    /// Whether an average counts the padding, as zeros.
    pub count_include_pad: bool,
}

impl<const D: usize> Pool<D> {
    /// Windows of this size that tile the input, without padding.
    pub fn new(size: impl PerAxis<D>) -> Self {
        let size = size.per_axis();
        Self { size, stride: size, padding: [0; D], ceil_mode: false, count_include_pad: true }
    }

    per_axis_setters! {
        /// Sets the stride.
        stride;
        /// Sets the padding.
        padding;
    }

    /// Sets whether a last window that does not fit is kept.
    #[must_use]
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Sets whether an average counts the padding.
    #[must_use]
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    /// A signal is an image that is one element high.
    fn for_images(self) -> Pool<2> {
        let extend = |sizes: [usize; D], rest| [if D == 1 { rest } else { sizes[0] }, sizes[D - 1]];
        let (size, stride, padding) = (extend(self.size, 1), extend(self.stride, 1), extend(self.padding, 0));
        Pool { size, stride, padding, ceil_mode: self.ceil_mode, count_include_pad: self.count_include_pad }
    }
}

impl<S: PerAxis<D>, const D: usize> From<S> for Pool<D> {
    fn from(size: S) -> Self {
        Self::new(size)
    }
}

impl Pool<2> {
    fn slide(self, axis: usize, input: usize) -> Result<Slide, String> {
        let (taps, stride, padding) = (self.size[axis], self.stride[axis], self.padding[axis]);
        if [input, taps, stride].contains(&0) {
            return Err("the input's size, the window's size and the stride must be positive".into());
        }
        if self.size[0].saturating_mul(self.size[1]) > MAX_TAPS || stride > MAX_TAPS {
            return Err("neither a window nor a stride may exceed 2^24 elements".into());
        }
        if padding > taps / 2 {
            return Err(format!("the padding {padding} is more than half of the window's size {taps}"));
        }
        let Some(travel) = (input + 2 * padding + if self.ceil_mode { stride - 1 } else { 0 }).checked_sub(taps) else {
            return Err(format!("a window spans {taps}, but the padded input only {}", input + 2 * padding));
        };
        let output = (travel / stride + 1).min((input + padding).div_ceil(stride));
        Ok(Slide { input, output, taps, stride, padding, dilation: 1 })
    }

    /// The sizes of a pooling of the last `axes` axes of `x`, and the layout of its result.
    #[track_caller]
    fn over<'t>(self, op: &str, axes: usize, x: Tensor<'t>) -> (Pooling, &'t Layout<'t>) {
        let shape = x.shape();
        assert!(shape.len() >= axes, "{op}{axes}d of {shape:?}: it pools the last {axes} axes");
        let (leading, pooled) = shape.split_at(shape.len() - axes);
        let slides = [self.slide(0, if axes == 1 { 1 } else { pooled[0] }), self.slide(1, pooled[axes - 1])];
        let (rows, columns) = match slides {
            [Ok(rows), Ok(columns)] => (rows, columns),
            [Err(rule), _] | [_, Err(rule)] => panic!("{op}{axes}d of {shape:?}: {rule}"),
        };
        let result: Dims = leading.iter().chain(&[rows.output, columns.output][2 - axes..]).copied().collect();
        (Pooling { planes: leading.iter().product(), rows, columns }, x.core().dense(&result))
    }
}

/// A linear pooling or its adjoint. With a second input, the winning taps, it is a max pooling; otherwise an average.
#[derive(Clone, Copy)]
struct Pooled {
    pooling: Pooling,
    max: bool,
    count_padding: bool,
    adjoint: bool,
}

impl Op for Pooled {
    fn name(&self) -> &'static str {
        match (self.max, self.adjoint) {
            (true, false) => "max_pool",
            (true, true) => "max_unpool",
            (false, false) => "avg_pool",
            (false, true) => "avg_unpool",
        }
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let inputs = y.node().inputs;
        let (op, x) = (Self { adjoint: !self.adjoint, ..*self }, inputs[0]);
        let args = [g.contiguous(), inputs[inputs.len() - 1]];
        if op.adjoint {
            sweep.accumulate(x, op, &args[..inputs.len()], x.dense_layout(), g.dtype());
        } else {
            sweep.pass(x, y.core().compute(op, &args[..inputs.len()], x.dense_layout(), g.dtype()));
        }
    }
}

impl Compute for Pooled {
    /// Only the adjoint can accumulate.
    fn run(&self, inputs: &[Tensor<'_>], out: Target<'_>) {
        let (from, add) = (inputs[0].data(), out.accumulate);
        assert!(self.adjoint || !add);
        if self.pooling.planes > 0 {
            with_float!(from.dtype(), T => {
                let share = match inputs.get(1) {
                    Some(winners) => Share::Winner(winners.data().slice::<T>()),
                    None => Share::Equal { count_padding: self.count_padding },
                };
                match self.adjoint {
                    true => self.pooling.spread(from.slice(), share, out.slice(), add),
                    false => self.pooling.gather(from.slice(), share, out.slice()),
                }
            });
        }
    }
}

#[track_caller]
fn max_pool(input: Tensor<'_>, axes: usize, pool: Pool<2>) -> Tensor<'_> {
    let (pooling, layout) = pool.over("max_pool", axes, input);
    let (x, core) = (input.expect_real("max_pool").computable().contiguous(), input.core());
    let mut winners = None;
    let y = core.value(layout, x.dtype(), |y| {
        winners = Some(core.value(layout, x.dtype(), |winners| {
            if pooling.planes > 0 {
                with_float!(x.dtype(), T => pooling.max::<T>(x.data().slice(), y.slice(), winners.slice()));
            }
        }));
    });
    let op = Pooled { pooling, max: true, count_padding: false, adjoint: false };
    core.record(op, &[x, core.constant(winners.expect("just computed"))], y).converted(input.dtype())
}

#[track_caller]
fn avg_pool(input: Tensor<'_>, axes: usize, pool: Pool<2>) -> Tensor<'_> {
    let (pooling, layout) = pool.over("avg_pool", axes, input.expect_real("avg_pool"));
    if [pooling.rows, pooling.columns].iter().all(|slide| slide.taps == slide.input && slide.padding == 0) {
        // A single window would fill one lane of each vector.
        return input.flatten_from(-(axes as isize)).mean_over(-1).reshaped(layout.shape);
    }
    let op = Pooled { pooling, max: false, count_padding: pool.count_include_pad, adjoint: false };
    let x = input.computable().contiguous();
    x.core().compute(op, &[x], layout, x.dtype()).converted(input.dtype())
}

/// `[batch, channels, ..]` with its other axes merged.
#[track_caller]
fn by_channel<'t>(op: &str, x: Tensor<'t>) -> Tensor<'t> {
    let shape = x.shape();
    assert!(
        shape.len() > 2 && !shape[2..].contains(&0),
        "{op} of {shape:?}: it takes [batch, channels, ..] with something to pool"
    );
    x.flatten_from(2)
}

#[track_caller]
fn global_max_pool(input: Tensor<'_>) -> Tensor<'_> {
    let x = by_channel("global_max_pool", input.expect_real("global_max_pool")).computable().contiguous();
    let (core, shape) = (x.core(), x.shape());
    let peaks = core.value(core.dense(&[shape[0], shape[1], 1]), DType::Index, |out| {
        with_float!(x.dtype(), T => first_peaks::<T>(x.data().slice(), shape[2], out.slice()));
    });
    x.gather(core.constant(peaks).typed::<usize>(), -1).squeeze(-1).converted(input.dtype())
}

impl<T: RealNumeric> Var<'_, T> {
    /// [`max_pool2d`](Self::max_pool2d) along the last axis alone.
    #[track_caller]
    pub fn max_pool1d(self, pool: impl Into<Pool<1>>) -> Self {
        self.max_pool(pool.into())
    }

    /// The greatest element of each window over the last two axes: `x.max_pool2d(2)` halves both.
    ///
    /// Of equal elements the first, in row-major order, gets the gradient. Padding never wins, and NaN always does.
    ///
    /// # Panics
    /// If no window fits, or the padding is more than half a window.
    #[track_caller]
    pub fn max_pool2d(self, pool: impl Into<Pool<2>>) -> Self {
        self.max_pool(pool.into())
    }

    /// [`avg_pool2d`](Self::avg_pool2d) along the last axis alone.
    #[track_caller]
    pub fn avg_pool1d(self, pool: impl Into<Pool<1>>) -> Self {
        self.avg_pool(pool.into())
    }

    /// The mean of each window over the last two axes. What hangs beyond the padding in ceil mode is never counted.
    ///
    /// # Panics
    /// If no window fits, or the padding is more than half a window.
    #[track_caller]
    pub fn avg_pool2d(self, pool: impl Into<Pool<2>>) -> Self {
        self.avg_pool(pool.into())
    }

    #[track_caller]
    pub(crate) fn max_pool<const D: usize>(self, pool: Pool<D>) -> Self {
        max_pool(self.erased(), D, pool.for_images()).typed()
    }

    #[track_caller]
    pub(crate) fn avg_pool<const D: usize>(self, pool: Pool<D>) -> Self {
        avg_pool(self.erased(), D, pool.for_images()).typed()
    }

    /// Takes `[batch, channels, ..]` to the greatest element of each channel, `[batch, channels]`. Of equal elements
    /// the first gets the gradient.
    ///
    /// # Panics
    /// If there is nothing to pool.
    #[track_caller]
    pub fn global_max_pool(self) -> Self {
        global_max_pool(self.erased()).typed()
    }
}

impl<T: Numeric> Var<'_, T> {
    /// Takes `[batch, channels, ..]` to the mean of each channel, `[batch, channels]`.
    ///
    /// # Panics
    /// If there is nothing to pool.
    #[track_caller]
    pub fn global_avg_pool(self) -> Self {
        by_channel("global_avg_pool", self.erased()).mean_over(-1).typed()
    }
}
