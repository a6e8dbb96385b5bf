//! Powers, through a logarithm with extra digits.

use std::f64::consts::LOG2_E;

use super::algebraic::is_finite;
use super::coefficients::ATANH;
use super::exponential::{Exponent, small_exp_m1, vanishing};
use super::format::{LN_2_PARTS, in_two_parts};
use super::logarithm::reduce;
use crate::num::fallback::{cases, library, real_fallback};
use crate::num::lanes::out_of_line;
use crate::num::{Lanes, select};

/// A number to twice the precision of `L`: a rounded value and what it lacks.
#[derive(Clone, Copy)]
pub struct Wide<L>(pub L, pub L);

impl<L: Lanes> Wide<L> {
    /// The exact product.
    #[inline(always)]
    pub fn product(a: L, b: L) -> Self {
        Self(a * b, a.exact_mul_add(b, -(a * b)))
    }

    /// The exact sum.
    #[inline(always)]
    pub fn sum(a: L, b: L) -> Self {
        let from_b = a + b - a;
        Self(a + b, (a - (a + b - from_b)) + (b - from_b))
    }

    #[inline(always)]
    fn constant(witness: L, parts: [f64; 2]) -> Self {
        let (high, low) = in_two_parts(witness, parts);
        Self(high, low)
    }

    #[inline(always)]
    fn scaled(self, factor: L) -> Self {
        let Self(high, low) = Self::product(self.0, factor);
        Self(high, self.1.mul_add(factor, low))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let Self(high, low) = self.scaled(other.0);
        Self(high, self.0.mul_add(other.1, low))
    }

    /// The sum, where `self` is zero or the larger.
    #[inline(always)]
    fn plus(self, smaller: Self) -> Self {
        let high = self.0 + smaller.0;
        Self(high, (self.0 - high + smaller.0) + (self.1 + smaller.1))
    }
}

/// `ln x` for a positive normal `x`, by the series of `2 atanh s`.
#[inline(always)]
fn wide_ln<L: Lanes>(x: L) -> Wide<L> {
    let (minus_k, f) = reduce(x);
    let (divisor, zero) = (f + 2.0, x.lit(0.0));
    let inverse = x.lit(1.0) / divisor;
    let s = f * inverse;
    let s = Wide(s, (-s).mul_add(f - (divisor - 2.0), (-s).exact_mul_add(divisor, f)) * inverse);
    let square = s.times(s);
    let series = Wide::constant(x, [2.0 / 3.0, 3.700743415417188e-17]).plus(Wide(square.0 * ATANH.at(square.0), zero));
    let fraction = Wide(s.0 + s.0, s.1 + s.1).plus(square.times(s).times(series));
    Wide::constant(x, LN_2_PARTS).scaled(-minus_k).plus(fraction)
}

/// `xᵖ`, with the special values of C. The power ½ is a square root, which is quicker and correctly rounded.
#[inline(always)]
pub fn pow<L: Lanes>(x: L, p: L) -> L {
    let is_root = p.equals(0.5);
    let power = if L::all(is_root) { x } else { any_power(x, p) };
    if L::any(is_root) {
        select(is_root, select(x.equals(f64::NEG_INFINITY), -x, (x + 0.0).sqrt()), power)
    } else {
        power
    }
}

#[inline(always)]
fn any_power<L: Lanes>(x: L, p: L) -> L {
    out_of_line!(x, {
        let Wide(log, lacking) = wide_ln(x.abs()).scaled(p);
        let (n, (high, low)) = (Exponent::nearest(log, LOG2_E, 0.0), in_two_parts(x, LN_2_PARTS));
        let r = n.negated.exact_mul_add(high, log) + n.negated.mul_add(low, lacking);
        let magnitude = n.scale_widely(small_exp_m1(r) + 1.0, log * LOG2_E, vanishing::<L>());

        let vanishes = x.equals(0.0) & p.gt(0.0);
        let magnitude = select(vanishes, x.lit(0.0), magnitude);
        let ordinary = (x.abs().is_normal() & p.abs().lt(f64::INFINITY)) | vanishes;
        real_fallback!(signed(magnitude, x, p), if ordinary, else |x, p| x.powf(p), or singular_power(x, p))
    })
}

/// `xᵖ`, given `|x|ᵖ`.
#[inline(always)]
fn signed<L: Lanes>(magnitude: L, x: L, p: L) -> L {
    let whole = p.trunc().equals(p);
    let signed = select(whole & !((p * 0.5).trunc() * 2.0).equals(p), magnitude.flip_sign(x), magnitude);
    select(x.lt(0.0) & !whole, x.lit(f64::NAN), signed)
}

/// `xᵖ` where `x` is not normal or `p` is not finite. A subnormal `x` counts as 0.
fn singular_power<L: Lanes>(x: L, p: L) -> L {
    let (a, zero) = (x.abs(), x.lit(0.0));
    let grows = (a.gt(1.0) & p.gt(0.0)) | (a.lt(1.0) & p.lt(0.0));
    cases! {
        p.equals(0.0) | x.equals(1.0) => x.lit(1.0),
        x.is_nan() | p.is_nan() => x.lit(f64::NAN),
        a.equals(1.0) => a,
        _ => signed(select(grows, x.lit(f64::INFINITY), zero), zero.copysign(x), p),
    }
}

/// `p xᵖ⁻¹`, given `y = xᵖ`.
#[inline(always)]
pub fn pow_slope<L: Lanes>(x: L, p: L, y: L) -> L {
    let (ratio, flat) = (y / x, p.equals(0.0) | (x.equals(0.0) & p.gt(1.0)));
    let ordinary = flat | (y.abs().is_normal() & ratio.abs().is_normal());
    real_fallback!(select(flat, x.lit(0.0), p * ratio), if ordinary, else rare_pow_slope(x, p))
}

fn rare_pow_slope<L: Lanes>(x: L, p: L) -> L {
    let is_pole = x.equals(0.0) & p.lt(0.0);
    let is_limit = x.equals(0.0) | !is_finite(x) | !is_finite(p);
    // `p - 1` would round, and `xᵖ` may be out of range where the slope is not. So the usual power is half of it.
    let (base, exponent) = (select(is_limit, x, x.abs()), select(is_pole, p, select(is_limit, p - 1.0, p * 0.5)));
    let power = library!(|base, exponent| base.powf(exponent), or any_power(base, exponent));
    cases! {
        is_pole => p * power / x,
        is_limit => p * power,
        _ => p * power / x * power * library!(|x, p| x.signum().powf(p), or signed(x.lit(1.0), x, p)),
    }
}
