//! Softmax, its logarithm and its normaliser.

use super::fold::reductions;
use crate::num::RealNumeric;
use crate::ops::axes::{Axes, Keep};
use crate::prim::{Fused, LEADING};
use crate::shape::Reduced;
use crate::tape::{Mode, Sweep, Tensor, Var};

impl<'t> Tensor<'t> {
    /// The input of a kernel that works along the last axis, which is swapped with `axis`.
    #[track_caller]
    pub(super) fn along_last(self, op: &str, axis: isize) -> Self {
        self.axis(op, axis);
        self.expect_real(op).transpose(axis, -1).for_kernel()
    }

    #[track_caller]
    fn fused_along(self, op: &str, fused: Fused<'t>, axis: isize) -> Self {
        self.core().fuse(fused, &[self.along_last(op, axis)]).converted(self.dtype()).transpose(axis, -1)
    }
}

/// The greatest element of each row if that is finite, and the sum of the exponentials of the row less that.
fn normalisers(x: Tensor<'_>) -> [Tensor<'_>; 2] {
    let peak = if x.is_empty() { x.sum_over(Keep(-1)) } else { x.max_over(Keep(-1)) }.detach();
    let peak = peak.abs().lt(f64::INFINITY).select(peak, 0.0);
    [peak, (x - peak).exp().sum_over(Keep(-1))]
}

pub fn define_softmax(x: Tensor<'_>, scale: f64) -> Tensor<'_> {
    let x = if scale == 1.0 { x } else { x * scale };
    let [peak, total] = normalisers(x);
    (x - peak).exp() / total.eq(0.0).select(1.0, total)
}

pub fn define_log_softmax(x: Tensor<'_>) -> Tensor<'_> {
    let [peak, total] = normalisers(x);
    x - peak - total.eq(0.0).select(1.0, total).ln()
}

pub fn define_logsumexp(x: Tensor<'_>) -> Tensor<'_> {
    let [peak, total] = normalisers(x);
    (peak + total.ln()).squeeze(-1)
}

pub fn define_softmax_pullback<'t>([y, g]: [Tensor<'t>; 2], scale: f64) -> Tensor<'t> {
    y.chain(g - y.chain(g).sum_over(Keep(-1))) * scale
}

pub fn define_log_softmax_pullback<'t>([y, g]: [Tensor<'t>; 2]) -> Tensor<'t> {
    let (leads, total) = (y.ge(LEADING), g.sum_over(Keep(-1)));
    let rest = leads.select(g.lit(0.0), g).sum_over(Keep(-1));
    leads.select(-y.exp_m1().chain(total) - rest, g - y.exp().chain(total))
}

pub fn pull_logsumexp<'t>(y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let [x] = y.inputs();
    // The softmax that was kept has no gradient.
    let weights = if sweep.mode() == Mode::InPlace { y.result(1) } else { x.softmax(-1) };
    sweep.pass_product(x, weights, g.unsqueeze(-1));
}

#[track_caller]
fn logsumexp(input: Tensor<'_>, axes: Reduced) -> Tensor<'_> {
    let y = input.core().fuse(Fused::LogSumExp, &[input.expect_real("logsumexp").rows_for(axes)]);
    y.reshaped(&axes.shape(input.shape())).converted(input.dtype())
}

reductions! {
    /// `ln Σ eˣ`, without overflow. If every element is `-∞`, so is the result, and the gradient is 0.
    logsumexp, logsumexp_over: RealNumeric -> T, |x, axes| logsumexp(x, axes);
}

impl<T: RealNumeric> Var<'_, T> {
    /// `eˣ / Σ eˣ` along `axis`, without overflow. A row that is all `-∞`, and so fully masked, gives zeros.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Self {
        self.softmax_scaled(axis, 1.0)
    }

    /// The [`softmax`](Self::softmax) of `scale * self`, in one op.
    #[track_caller]
    pub fn softmax_scaled(self, axis: isize, scale: f64) -> Self {
        self.erased().fused_along("softmax", Fused::Softmax(scale), axis).typed()
    }

    /// `x - ln Σ eˣ` along `axis`: the logarithm of [`softmax`](Self::softmax), without underflow.
    ///
    /// A class whose probability rounds to 1 keeps an accurate value and gradient: for `[0, -50]` the first element
    /// is `-e⁻⁵⁰`, not 0.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Self {
        self.erased().fused_along("log_softmax", Fused::LogSoftmax, axis).typed()
    }
}
