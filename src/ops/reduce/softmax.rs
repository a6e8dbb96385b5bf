//! Softmax, its logarithm and its normaliser.

use super::axes::{Axes, Keep, Reduced};
use super::reduce::reductions;
use crate::device::cpu::fused::softmax::{
    LEADING, log_softmax, log_softmax_pullback, normalisers, softmax, softmax_pullback,
};
use crate::device::cpu::with_float;
use crate::num::RealNumeric;
use crate::tape::{Op, Sweep, Tensor, Var};

impl Tensor<'_> {
    /// How many lanes there are along the last axis.
    pub(super) fn row_count(self) -> usize {
        self.shape()[..self.ndim() - 1].iter().product()
    }

    /// The input of a kernel that works along the last axis, which is swapped with `axis`.
    #[track_caller]
    pub(super) fn along_last(self, op: &str, axis: isize) -> Self {
        self.axis(op, axis);
        self.expect_real(op).transpose(axis, -1).computable().contiguous()
    }
}

#[derive(Clone, Copy)]
struct Softmax {
    scale: f64,
}

impl Softmax {
    #[track_caller]
    fn apply(self, input: Tensor<'_>, axis: isize) -> Tensor<'_> {
        let x = input.along_last("softmax", axis);
        let y = x.core().value(x.dense_layout(), x.dtype(), |out| {
            with_float!(x.dtype(), T => softmax::<T>(x.data().slice(), x.row_count(), self.scale, out.slice()));
        });
        x.core().record(self, &[x], y).converted(input.dtype()).transpose(axis, -1)
    }
}

impl Op for Softmax {
    fn name(&self) -> &'static str {
        "softmax"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [x] = y.inputs();
        if sweep.is_recording() {
            return sweep.pass(x, y.mul0(g - y.mul0(g).sum_over(Keep(-1))) * self.scale);
        }
        let (g, rows) = (g.contiguous(), y.row_count());
        sweep.fill(x, y.dense_layout(), y.dtype(), |out| {
            let (y, g, add) = (y.data(), g.data(), out.accumulate);
            with_float!(y.dtype(), T => softmax_pullback::<T>(y.slice(), g.slice(), rows, self.scale, out.slice(), add));
        });
    }
}

#[derive(Clone, Copy)]
struct LogSoftmax;

impl LogSoftmax {
    #[track_caller]
    fn apply(self, input: Tensor<'_>, axis: isize) -> Tensor<'_> {
        let x = input.along_last("log_softmax", axis);
        let y = x.core().value(x.dense_layout(), x.dtype(), |out| {
            with_float!(x.dtype(), T => log_softmax::<T>(x.data().slice(), x.row_count(), out.slice()));
        });
        x.core().record(self, &[x], y).converted(input.dtype()).transpose(axis, -1)
    }
}

impl Op for LogSoftmax {
    fn name(&self) -> &'static str {
        "log_softmax"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [x] = y.inputs();
        if sweep.is_recording() {
            let (leads, total) = (y.ge(LEADING), g.sum_over(Keep(-1)));
            let rest = leads.select(g.lit(0.0), g).sum_over(Keep(-1));
            return sweep.pass(x, leads.select(-y.exp_m1().mul0(total) - rest, g - y.exp().mul0(total)));
        }
        let (g, rows) = (g.contiguous(), y.row_count());
        sweep.fill(x, y.dense_layout(), y.dtype(), |out| {
            let (y, g, add) = (y.data(), g.data(), out.accumulate);
            with_float!(y.dtype(), T => log_softmax_pullback::<T>(y.slice(), g.slice(), rows, out.slice(), add));
        });
    }
}

/// Of the rows of a matrix.
#[derive(Clone, Copy)]
struct LogSumExp;

impl LogSumExp {
    #[track_caller]
    fn apply(self, input: Tensor<'_>, axes: Reduced) -> Tensor<'_> {
        let x = input.expect_real("logsumexp").computable().rows_for(axes);
        let rows = x.row_count();
        let y = x.core().value(x.core().dense(&axes.shape(input.shape())), x.dtype(), |out| {
            with_float!(x.dtype(), T => {
                let parts = normalisers::<T>(x.data().slice(), rows, &mut []);
                out.slice::<T>().iter_mut().enumerate().for_each(|(row, out)| *out = parts[row] + parts[rows + row]);
            });
        });
        x.core().record(self, &[x], y).converted(input.dtype())
    }
}

impl Op for LogSumExp {
    fn name(&self) -> &'static str {
        "logsumexp"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [x] = y.inputs();
        sweep.pass_product(x, x.softmax(-1), g.reshaped(&[g.len(), 1]));
    }
}

reductions! {
    /// `ln Σ eˣ`, without overflow. If every element is `-∞`, so is the result, and the gradient is 0.
    logsumexp, logsumexp_over: RealNumeric -> T, |x, axes| LogSumExp.apply(x, axes);
}

impl<T: RealNumeric> Var<'_, T> {
    /// `eˣ / Σ eˣ` along `axis`, without overflow. A lane that is all `-∞`, and so fully masked, gives zeros.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Self {
        self.softmax_scaled(axis, 1.0)
    }

    /// The [`softmax`](Self::softmax) of `scale * self`, in one op.
    #[track_caller]
    pub fn softmax_scaled(self, axis: isize, scale: f64) -> Self {
        Softmax { scale }.apply(self.erased(), axis).typed()
    }

    /// `x - ln Σ eˣ` along `axis`: the logarithm of [`softmax`](Self::softmax), without underflow.
    ///
    /// A class whose probability rounds to 1 keeps the digits of its value and its gradient: `[0, -50]` gives `-e⁻⁵⁰` first.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Self {
        LogSoftmax.apply(self.erased(), axis).typed()
    }
}
