//! Losses that compare a prediction with a target of the same shape, element by element.

use crate::num::{Numeric, RealNumeric};
use crate::rules::Number;
use crate::rules::losses::{Huber, SquaredError};
use crate::tape::{Input, Tensor, Var};

/// Makes two methods of each formula, which is computed in at least single precision and rounded once.
macro_rules! losses {
    ($($(#[$doc:meta])* $mean:ident, $each:ident($($extra:ident)?): $Bound:ident = $formula:ident;)*) => {$(
        impl<'t, T: $Bound> Var<'t, T> {
            $(#[$doc])*
            ///
            /// # Panics
            /// If the shapes differ: a target is never broadcast.
            #[track_caller]
            pub fn $mean<'a>(self, target: impl Input<'a, Element = T> $(, $extra: f64)?) -> Var<'t, T::Real> {
                let [x, target] = [self.erased(), self.erased().alike(stringify!($mean), target)];
                $formula(x.computable(), target.computable() $(, $extra)?).mean().converted(self.dtype().real()).typed()
            }

            #[doc = concat!("[`", stringify!($mean), "`](Self::", stringify!($mean), ") before the mean:")]
            /// one loss for each element, to [`sum`](Self::sum) or to weight.
            #[track_caller]
            pub fn $each<'a>(self, target: impl Input<'a, Element = T> $(, $extra: f64)?) -> Var<'t, T::Real> {
                let [x, target] = [self.erased(), self.erased().alike(stringify!($each), target)];
                $formula(x.computable(), target.computable() $(, $extra)?).converted(self.dtype().real()).typed()
            }
        }
    )*};
}
losses! {
    /// The mean squared error, `mean(|self - target|²)`.
    mse, mse_each(): Numeric = squared;

    /// The mean absolute error, `mean(|self - target|)`. The slope is 0 where the two are equal.
    mae, mae_each(): Numeric = absolute;

    /// The mean Huber loss of `e = self - target`: `e² / 2` where `|e| ≤ delta`, and `delta (|e| - delta / 2)` beyond.
    /// `delta` must be above 0; PyTorch's default is 1.
    huber, huber_each(delta): RealNumeric = huber;

    /// The mean binary cross entropy of logits `x` and targets `t` in `[0, 1]`: `-t ln σ(x) - (1 - t) ln σ(-x)`.
    ///
    /// No logit overflows it, and an infinite logit on the right side of a target of 0 or 1 costs nothing.
    bce_with_logits, bce_with_logits_each(): RealNumeric = binary;

    /// The mean of `t (ln t - x)` over all elements, for log-probabilities `x` and target probabilities `t`. A target
    /// of 0 adds nothing.
    ///
    /// That is PyTorch's default. The KL divergence of each distribution is `x.kl_div_each(t).sum_over(-1)`, and the
    /// mean of those is PyTorch's `batchmean`.
    kl_div, kl_div_each(): RealNumeric = divergence;
}

#[track_caller]
fn squared<'t>(x: Tensor<'t>, target: Tensor<'t>) -> Tensor<'t> {
    Tensor::apply::<SquaredError, 2>([x, target])
}

#[track_caller]
fn absolute<'t>(x: Tensor<'t>, target: Tensor<'t>) -> Tensor<'t> {
    (x - target).abs()
}

#[track_caller]
fn huber<'t>(x: Tensor<'t>, target: Tensor<'t>, delta: f64) -> Tensor<'t> {
    assert!(delta > 0.0, "huber with a delta of {delta}: it must be above 0");
    Tensor::apply::<Huber, 3>([x, target, x.lit(delta)])
}

#[track_caller]
fn binary<'t>(x: Tensor<'t>, target: Tensor<'t>) -> Tensor<'t> {
    // Neither term is negative, so nothing cancels.
    target.mul0((-x).softplus()) + (1.0 - target).mul0(x.softplus())
}

#[track_caller]
fn divergence<'t>(x: Tensor<'t>, target: Tensor<'t>) -> Tensor<'t> {
    if target.is_constant() {
        return target.mul0(target.ln() - x);
    }
    // The slope of the logarithm, `1 / t`, overflows for the smallest targets unless they are scaled up.
    let scale = target.lt(1e-30).select(target.lit(2.0_f64.powi(64)), 1.0);
    target.mul0((target * scale).ln() - scale.ln() - x)
}
