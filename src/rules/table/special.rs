//! Special functions. Few programs use them, so their loops are compiled on demand, in those that do.
//!
//! A family of derivatives is one row that takes the order as an argument, and whose slope is itself at the next order.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::helpers::helper;
use super::incomplete::{BetaDensity, BetaincA, BetaincB, GammaDensity, GammaincA};
use crate::num::{real, select, special};
use crate::rules::Number;
use crate::rules::row::scalar_rules;
use derivatives::*;

pub use derivatives::Polygamma;

scalar_rules! {
    [special_rows]

    /// `ln |Γ(x)|`. It is `+inf` at the poles, which are 0 and the negative whole numbers.
    #[doc(alias = "gammaln", alias = "ln_gamma")]
    Lgamma = lgamma(x) "lgamma", Real on demand {
        cost() = 20;
        value(x) = special::lgamma(x);
        slope(x => _) = x.digamma();
    }
    /// `Γ(x)`, which is `(x - 1)!` for a whole `x`. It is `±inf` at `±0`, and NaN at the other poles.
    Gamma = gamma(x) "gamma", Real on demand {
        cost() = 24;
        value(x) = special::gamma(x);
        slope(x => y) = y * x.digamma();
    }
    /// `ψ(x)`, the derivative of `ln Γ(x)`. It is `∓inf` at `±0`, and NaN at the other poles.
    #[doc(alias = "psi")]
    Digamma = digamma(x) "digamma", Real on demand {
        cost() = 20;
        value(x) = special::digamma(x);
        slope(x => _) = x.polygamma(1);
    }
    /// `ln |Γ(a) Γ(b) / Γ(a + b)|`, accurate for large arguments too.
    #[doc(alias = "betaln")]
    Lbeta = lbeta(a, b) "lbeta", Real on demand {
        cost() = 50;
        value(a, b) = special::lbeta(a, b);
        slope(a, b => _) = -helper(PolygammaGap, [a.lit(0.0), a, b]), -helper(PolygammaGap, [a.lit(0.0), b, a]);
    }
    /// The regularised lower incomplete gamma function, `P(a, x) = ∫₀ˣ tᵃ⁻¹ e⁻ᵗ dt / Γ(a)`.
    ///
    /// It has derivatives of every order by `x`, and three by `a`. A fourth by `a` is NaN.
    #[doc(alias = "igamma")]
    Gammainc = gammainc(a, x) "gammainc", Real on demand {
        cost() = 200;
        value(a, x) = special::incomplete_gamma(a, x)[0];
        slope(a, x => _) = helper(GammaincA, [a, x]), helper(GammaDensity, [a, x]);
    }
    /// `1 - gammainc(a, x)`, accurate where it is small.
    #[doc(alias = "igammac")]
    Gammaincc = gammaincc(a, x) "gammaincc", Real on demand {
        cost() = 200;
        value(a, x) = special::incomplete_gamma(a, x)[1];
        slope(a, x => _) = -helper(GammaincA, [a, x]), -helper(GammaDensity, [a, x]);
    }
    /// The regularised incomplete beta function, `∫₀ˣ tᵃ⁻¹ (1 - t)ᵇ⁻¹ dt / B(a, b)`.
    ///
    /// It has derivatives of every order by `x`, and three in all by `a` and `b`. A fourth by those is NaN.
    Betainc = betainc(a, b, x) "betainc", Real on demand {
        cost() = 400;
        value(a, b, x) = special::incomplete_beta(a, b, x);
        slope(a, b, x => _) = helper(BetaincA, [a, b, x]), helper(BetaincB, [a, b, x]), helper(BetaDensity, [a, b, x]);
    }

    /// The inverse of `erf`. It is `±inf` at `±1`, and NaN beyond.
    Erfinv = erfinv(x) "erfinv", Real on demand {
        cost() = 20;
        value(x) = special::erfinv(x);
        slope(x => y) = helper(ErfinvSlope, [y, -x.abs() + 1.0]);
    }
    /// `exp(x²) erfc x`, which does not underflow for large `x`.
    Erfcx = erfcx(x) "erfcx", Real on demand {
        cost() = 20;
        value(x) = special::erfcx(x);
        slope(x => _) = helper(ErfcxDerivative, [x.lit(1.0), x]);
    }
    /// `Φ(x)`, the standard normal distribution function, accurate in the lower tail.
    #[doc(alias = "normal_cdf")]
    Ndtr = ndtr(x) "ndtr", Real on demand {
        cost() = 20;
        value(x) = special::ndtr(x);
        slope(x => _) = helper(NormalDensity, [x]);
    }
    /// `ln Φ(x)`, accurate in both tails.
    LogNdtr = log_ndtr(x) "log_ndtr", Real on demand {
        cost() = 20;
        value(x) = special::log_ndtr(x);
        slope(x => _) = helper(LogNdtrSlope, [x]);
    }
    /// The inverse of `ndtr`. It is `-inf` at 0, `+inf` at 1, and NaN beyond.
    #[doc(alias = "probit")]
    Ndtri = ndtri(p) "ndtri", Real on demand {
        cost() = 20;
        value(p) = special::ndtri(p);
        slope(p => y) = helper(ErfinvSlope, [y * FRAC_1_SQRT_2, p.minimum(-p + 1.0) * 2.0]) * (2.0 * SQRT_2);
    }

    /// `x ln y`, but 0 where `x` is 0, unless `y` is NaN. There the derivative by `y` is 0 too.
    Xlogy = xlogy(x, y) "xlogy", Real on demand {
        cost() = 4;
        value(x, y) = x * real::ln(select(x.equals(0.0) & !y.is_nan(), y.lit(1.0), y));
        slope(x, y => _) = y.ln(), helper(ZeroOver, [x, y]);
    }
    /// `sin(πx) / (πx)`, which is 1 at 0 and smooth there.
    Sinc = sinc(x) "sinc", Real on demand {
        cost() = 20;
        value(x) = special::sinc(x);
        slope(x => _) = helper(SincDerivative, [x.lit(1.0), x]);
    }
    /// The modified Bessel function `I₀(x)`.
    I0 = i0(x) "i0", Real on demand {
        cost() = 20;
        value(x) = special::i0(x);
        slope(x => _) = x.i1();
    }
    /// The modified Bessel function `I₁(x)`.
    I1 = i1(x) "i1", Real on demand {
        cost() = 20;
        value(x) = special::i1(x);
        slope(x => _) = helper(I1Derivative, [x.lit(1.0), x]);
    }
    /// `exp(-|x|) I₀(x)`. Like `abs`, it has a corner at 0, where its slope is 0.
    I0e = i0e(x) "i0e", Real on demand {
        cost() = 20;
        value(x) = special::i0e(x);
        slope(x => _) = helper(ScaledBesselDerivative, [x.lit(0.0), x.lit(1.0), x]);
    }
    /// `exp(-|x|) I₁(x)`.
    I1e = i1e(x) "i1e", Real on demand {
        cost() = 20;
        value(x) = special::i1e(x);
        slope(x => _) = helper(ScaledBesselDerivative, [x.lit(1.0), x.lit(1.0), x]);
    }
}

/// The derivative of `h = φ/Φ`, given `h`. On the left, `-h (x + h)` would cancel. Far out, the asymptotic series keeps the
/// next orders from doing so.
#[inline(always)]
fn log_ndtr_curvature<R: Number>(x: R, h: R) -> R {
    let (is_left, is_far) = (x.lt(0.0), x.lt(if x.is_single() { -15.0 } else { -100.0 }));
    let left = helper(ErfcxDerivative, [x.lit(1.0), select(is_left, x * -FRAC_1_SQRT_2, x.lit(0.0))]);
    let small = select(is_far, x, x.lit(1.0)).recip().square();
    let near = select(is_left, h * left * h / FRAC_2_SQRT_PI, -h.mul0(x + h));
    let far = ((((small * 6354.0 - 518.0) * small + 50.0) * small - 6.0) * small + 1.0) * small - 1.0;
    select(is_far, far, near)
}

pub(super) mod derivatives {
    use super::{helper, log_ndtr_curvature, scalar_rules, select, special};

    scalar_rules! {
        /// `polygamma(n, x)`, the derivative of order `n` of `digamma` at `x`.
        ///
        /// It is NaN unless `n` is a whole number from 0 to 120, and so is the derivative by `n`.
        Polygamma = polygamma(n, x) "polygamma", Real on demand {
            cost() = 40;
            value(n, x) = special::polygamma(n, x);
            slope(n, x => _) = n.lit(f64::NAN), helper(Polygamma, [n + 1.0, x]);
        }
        /// `polygamma(n, x + step) - polygamma(n, x)`.
        PolygammaGap = polygamma_gap(n, x, step) "lbeta_slope", Real on demand {
            cost() = 30;
            constants() = 0b1;
            value(n, x, step) = special::polygamma_gap(n, x, step);
            slope(n, x, step => _) =
                n.lit(0.0), helper(PolygammaGap, [n + 1.0, x, step]), helper(Polygamma, [n + 1.0, x + step]);
        }
        /// `√π/2 exp(y²)`, given `erfc |y|`. That argument only saves digits, so the derivative by it is 0.
        ErfinvSlope = erfinv_slope(y, tail) "erfinv_slope", Real on demand {
            cost() = 20;
            value(y, tail) = special::erfinv_slope(y, tail);
            pullback(y, _ => slope, g) = y * slope * 2.0 * g, g.lit(0.0);
        }
        /// The derivative of order `k` of `erfcx`.
        ErfcxDerivative = erfcx_derivative(k, x) "erfcx_slope", Real on demand {
            cost() = 40;
            constants() = 0b1;
            value(k, x) = special::erfcx_derivative(k, x);
            slope(k, x => _) = k.lit(0.0), helper(ErfcxDerivative, [k + 1.0, x]);
        }
        /// `φ(x)`, the standard normal density.
        NormalDensity = normal_density(x) "ndtr_slope", Real on demand {
            cost() = 4;
            value(x) = special::normal_density(x);
            slope(x => y) = -x.mul0(y);
        }
        /// `φ(x) / Φ(x)`.
        LogNdtrSlope = log_ndtr_slope(x) "log_ndtr_slope", Real on demand {
            cost() = 20;
            value(x) = special::log_ndtr_slope(x);
            slope(x => y) = log_ndtr_curvature(x, y);
        }
        /// `x / y`, but 0 where both are.
        ZeroOver = zero_over(x, y) "xlogy_slope", Real on demand {
            cost() = 2;
            value(x, y) = x / select(x.equals(0.0) & y.equals(0.0), y.lit(1.0), y);
            slope(_, y => ratio) = y.recip(), -helper(ZeroOver, [ratio, y]);
        }
        /// The derivative of order `k` of `sinc`.
        SincDerivative = sinc_derivative(k, x) "sinc_slope", Real on demand {
            cost() = 30;
            constants() = 0b1;
            value(k, x) = special::sinc_derivative(k, x);
            slope(k, x => _) = k.lit(0.0), helper(SincDerivative, [k + 1.0, x]);
        }
        /// The derivative of order `k` of `i1`.
        I1Derivative = i1_derivative(k, x) "i1_slope", Real on demand {
            cost() = 60;
            constants() = 0b1;
            value(k, x) = special::i1_derivative(k, x);
            slope(k, x => _) = k.lit(0.0), helper(I1Derivative, [k + 1.0, x]);
        }
        /// The derivative of order `k` of `i0e` if `v` is 0, and of `i1e` if it is 1.
        ScaledBesselDerivative = scaled_bessel_derivative(v, k, x) "scaled_bessel_slope", Real on demand {
            cost() = 60;
            constants() = 0b11;
            value(v, k, x) = special::scaled_bessel_derivative(v, k, x);
            slope(v, k, x => _) = v.lit(0.0), k.lit(0.0), helper(ScaledBesselDerivative, [v, k + 1.0, x]);
        }
    }
}
