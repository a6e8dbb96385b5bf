//! Logarithms and inverse hyperbolic functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_2, LOG10_E};

use super::coefficients::{ATANH, LN_1P};
use super::format::{exponent_bias, fraction_bits, rounder};
use crate::num::fallback::real_fallback;
use crate::num::{Lanes, select};

/// For a positive normal `x = 2ᵏ m` with `√½ ≤ m < √2`: `-k`, and `k` as a difference of exponent fields.
#[inline(always)]
fn octave<L: Lanes>(x: L) -> (L, L) {
    let one = x.lit(1.0);
    let power = x.add_bits(one.sub_bits(x.lit(FRAC_1_SQRT_2)));
    let biased = power.shift_right(fraction_bits::<L>()).or(x.lit(rounder::<L>()));
    (x.lit(rounder::<L>() + exponent_bias::<L>()) - biased, power.and(x.lit(f64::INFINITY)).sub_bits(one))
}

/// For a positive normal `x = 2ᵏ (1 + f)` with `√½ ≤ 1 + f < √2`: `-k` and `f`.
#[inline(always)]
pub(super) fn reduce<L: Lanes>(x: L) -> (L, L) {
    let (minus_k, shift) = octave(x);
    (minus_k, x.sub_bits(shift) - 1.0)
}

/// `ln(1 + f)` for `√½ ≤ 1 + f ≤ √2`.
#[inline(always)]
fn small_ln_1p<L: Lanes>(f: L) -> L {
    if L::SINGLE {
        return (f * f).mul_add(LN_1P.at(f), f);
    }
    // 2 atanh s, with 2s = f - s f.
    let s = f / (f + 2.0);
    let square = s * s;
    (-s).mul_add((-square).mul_add(ATANH.at(square).mul_add(square, 2.0 / 3.0), f), f)
}

/// Any logarithm of what is not a positive normal number. A subnormal one counts as 0.
fn singular_log<L: Lanes>(x: L) -> L {
    let is_zero = x.abs().lt(f64::from(f32::MIN_POSITIVE));
    select(is_zero, x.lit(f64::NEG_INFINITY), select(x.lt(0.0), x.lit(f64::NAN), x))
}

/// The natural logarithm.
#[inline(always)]
pub fn ln<L: Lanes>(x: L) -> L {
    let (minus_k, f) = reduce(x);
    real_fallback!(minus_k.mul_add(-LN_2, small_ln_1p(f)), if x.is_normal(), else |x| x.ln(), or singular_log(x))
}

/// The natural logarithm of a positive normal `x`, given `x - 1` with more digits than `x` shows.
#[inline(always)]
pub fn ln_with_excess<L: Lanes>(x: L, excess: L) -> L {
    let (minus_k, f) = reduce(x);
    minus_k.mul_add(-LN_2, small_ln_1p(select(minus_k.equals(0.0), excess, f)))
}

/// The logarithm to base 2.
#[inline(always)]
pub fn log2<L: Lanes>(x: L) -> L {
    let (minus_k, f) = reduce(x);
    real_fallback!(small_ln_1p(f).mul_add(LOG2_E, -minus_k), if x.is_normal(), else |x| x.log2(), or singular_log(x))
}

/// The logarithm to base 10.
#[inline(always)]
pub fn log10<L: Lanes>(x: L) -> L {
    let (minus_k, f) = reduce(x);
    real_fallback!(minus_k.mul_add(-LOG10_2, small_ln_1p(f) * LOG10_E), if x.is_normal(), else |x| x.log10(), or singular_log(x))
}

/// `ln(1 + x)` for `-1 < x < 1e37`.
#[inline(always)]
pub fn moderate_ln_1p<L: Lanes>(x: L) -> L {
    // 2⁻ᵏ (1 + x) - 1, without rounding 1 + x.
    let (one, (minus_k, shift)) = (x.lit(1.0), octave(x + 1.0));
    minus_k.mul_add(-LN_2, small_ln_1p(x.sub_bits(shift) - (one - one.sub_bits(shift))))
}

/// `ln(1 + x)`
#[inline(always)]
pub fn ln_1p<L: Lanes>(x: L) -> L {
    real_fallback!(moderate_ln_1p(x), if x.gt(-1.0) & x.lt(1e37), else |x| x.ln_1p(), or ln(x + 1.0))
}

/// Beyond this, `x² ± 1` is `x²` in either precision.
const HUGE: f64 = 1e18;

/// The inverse hyperbolic sine.
#[inline(always)]
pub fn asinh<L: Lanes>(x: L) -> L {
    let a = x.abs();
    let usual = moderate_ln_1p(a.mul_add(a / (a.mul_add(a, 1.0).sqrt() + 1.0), a));
    real_fallback!(usual, if a.lt(HUGE), else |a| a.ln() + LN_2, or ln(a) + LN_2).flip_sign(x)
}

/// The inverse hyperbolic cosine.
#[inline(always)]
pub fn acosh<L: Lanes>(x: L) -> L {
    let usual = moderate_ln_1p(x - 1.0 + x.exact_mul_add(x, -1.0).sqrt());
    real_fallback!(usual, if x.ge(1.0) & x.lt(HUGE), else |x| if x < 1.0 { f64::NAN } else { x.ln() + LN_2 },
        or select(x.lt(1.0), x.lit(f64::NAN), ln(x) + LN_2))
}

/// The inverse hyperbolic tangent.
#[inline(always)]
pub fn atanh<L: Lanes>(x: L) -> L {
    let a = x.abs();
    let usual = moderate_ln_1p((a + a) / (a.lit(1.0) - a)) * 0.5;
    select(a.lt(1.0), usual, select(a.equals(1.0), a.lit(f64::INFINITY), a.lit(f64::NAN))).flip_sign(x)
}
