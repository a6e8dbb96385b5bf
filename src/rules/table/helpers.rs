//! Rules that exist to be the slopes of others, where a composition would be slow or lose digits.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use crate::num::{Arithmetic, Cx, complex, real, select};
use crate::rules::row::scalar_rules;
use crate::rules::{Number, Rule};

/// The value of a rule that is not a method.
#[inline(always)]
pub(in crate::rules) fn helper<R: Number, F: Rule<N>, const N: usize>(_rule: F, x: [R; N]) -> R {
    R::apply::<F, N>(x)
}

/// The second derivative of `x sigmoid(u)`, given `u` and its first two derivatives.
#[inline(always)]
fn gate_curvature<R: Number>(x: R, u: R, du: R, ddu: R) -> R {
    let (open, shut) = (u.sigmoid(), (-u).sigmoid());
    (open * shut).mul0(du * 2.0 + x * (ddu + du.square() * (shut - open)))
}

/// `b / (a² + b²)`, which is NaN at the origin.
#[inline(always)]
fn turning<R: Number>(a: R, b: R) -> R {
    select(a.equals(0.0) & b.equals(0.0), a.lit(f64::NAN), helper(OverSquares, [b, a]))
}

/// `p (p - 1) xᵖ⁻²`
#[inline(always)]
fn pow_curvature<R: Number>(x: R, p: R) -> R {
    p.mul0(helper(PowSlope, [x, p - 1.0, x.pow(p - 1.0)]))
}

/// The derivative of `p xᵖ⁻¹` by `p`, given a logarithm of `x`.
#[inline(always)]
fn pow_twist<R: Number>(x: R, p: R, log: R) -> R {
    x.pow(p - 1.0).mul0(p.mul0(log) + 1.0)
}

scalar_rules! {
    /// `i z`, which keeps signed zeros and infinities.
    TimesI = times_i(z) "times_i", ToComplex {
        complex(z) = complex::times_i(z);
        complex_pullback(_ => _, g) = -helper(TimesI, [g]);
    }
    /// `1 - x²`, accurate near `±1`.
    OneMinusSquare = one_minus_square(x) "one_minus_square", Holomorphic {
        value(x) = (-x).exact_mul_add(x, 1.0);
        slope(x => _) = x * -2.0;
        complex(z) = (-z + 1.0) * (z + 1.0);
    }
    /// `(1 - y²) g`. With the next, it makes each step of any derivative of `tanh` one pass over memory.
    TanhPullback = tanh_pullback(y, g) "tanh_pullback", Real {
        value(y, g) = OneMinusSquare::value([y]) * g;
        pullback(y, g => _, h) = helper(TanhBend, [y, g, h]), helper(TanhPullback, [y, h]);
    }
    /// `-2 a b c`.
    TanhBend = tanh_bend(a, b, c) "tanh_bend", Real {
        value(a, b, c) = a * -2.0 * (b * c);
        pullback(a, b, c => _, g) = helper(TanhBend, [b, c, g]), helper(TanhBend, [a, c, g]), helper(TanhBend, [a, b, g]);
    }
    /// A component over its vector's real length, and 0 at the origin, where its slopes are not finite.
    OverLength = over_length(z, length) "norm_slope", Holomorphic {
        cost() = 2;
        value(x, length) = select(length.equals(0.0), x.lit(0.0), x / length);
        slope(_, length => y) = length.real().recip(), -y * length.real().recip();
        complex(z, length) = select(length.equals(0.0), z.lit(0.0), Cx::new(z.re / length.re, z.im / length.re));
    }
    /// `z / |z|`. Unlike `sign` it has no finite slope at 0, where the curvature of `|z|` is unbounded.
    Direction = direction(z) "abs_slope", ToComplex {
        complex(z) = complex::sign(z);
        complex_pullback(z => y, g) = helper(TimesI, [y]) * (g / z).imag();
    }
    /// `a / √(a² + b²)`, and 0 at the origin, where it has no slope.
    Cosine = cosine(a, b) "hypot_slope", Real {
        cost() = 3;
        value(a, b) = real::cosine(a, b);
        slope(a, b => y) = helper(Cosine, [b, a]) * turning(a, b), -y * turning(a, b);
    }
    /// `a / (a² + b²)`, and 0 at the origin.
    OverSquares = over_squares(a, b) "atan2_slope", Real {
        cost() = 2;
        value(a, b) = real::over_squares(a, b);
        slope(a, b => y) = helper(OverSquares, [b, a]).square() - y.square(), y * helper(OverSquares, [b, a]) * -2.0;
    }
    /// `p xᵖ⁻¹`, given `xᵖ`. That argument only saves work, so the derivative by it is 0.
    PowSlope = pow_slope(x, p, power) "pow_slope", Holomorphic {
        cost() = 3;
        value(x, p, power) = real::pow_slope(x, p, power);
        slope(x, p, _ => _) = pow_curvature(x, p), pow_twist(x, p, x.abs().ln()), x.lit(0.0);
        complex(z, p, power) = complex::pow_slope(z, p, power);
        complex_slope(z, p, _ => _) = pow_curvature(z, p), pow_twist(z, p, z.ln()), z.lit(0.0);
    }
    /// `2/√π exp(-x²)`.
    ErfSlope = erf_slope(x) "erf_slope", Real {
        cost() = 3;
        value(x) = real::erf_slope(x);
        slope(x => y) = x.mul0(y) * -2.0;
    }
    /// The derivative of GELU.
    GeluSlope = gelu_slope(x) "gelu_slope", Real {
        cost() = 6;
        value(x) = real::gelu_slope(x);
        slope(x => _) = helper(ErfSlope, [x * FRAC_1_SQRT_2]).mul0((x.square() - 2.0) * (-SQRT_2 / 4.0));
    }
    /// The derivative of the approximate GELU.
    GeluTanhSlope = gelu_tanh_slope(x) "gelu_tanh_slope", Real {
        cost() = 5;
        value(x) = real::gelu_tanh_slope(x);
        slope(x => _) = {
            let [linear, cubic] = real::GELU_TANH;
            let square = x.square() * cubic;
            gate_curvature(x, (square + linear) * x, square * 3.0 + linear, x * (6.0 * cubic))
        };
    }
    /// The derivative of SiLU.
    SiluSlope = silu_slope(x) "silu_slope", Real {
        cost() = 4;
        value(x) = real::silu_slope(x);
        slope(x => _) = gate_curvature(x, x, x.lit(1.0), x.lit(0.0));
    }
    /// The derivative of Mish.
    MishSlope = mish_slope(x) "mish_slope", Real {
        cost() = 5;
        value(x) = real::mish_slope(x);
        slope(x => _) = {
            // With t = tanh(softplus(x)), 1 - t² is (2 shut / (1 + shut²))², which does not cancel.
            let (open, shut) = (x.sigmoid(), (-x).sigmoid());
            let divisor = shut.square() + 1.0;
            let t = open * (shut + 1.0) / divisor;
            ((shut * 2.0 / divisor).square() * open).mul0(x * (shut - t * open * 2.0) + 2.0)
        };
    }
}
