//! Exponentials and hyperbolic functions.

use std::f64::consts::{LN_2, LOG2_10, LOG2_E};

use super::coefficients::{EXP_M1, EXP2};
use super::format::{LN_2_PARTS, exponent_bias, fraction_bits, in_two_parts, rounder};
use crate::num::fallback::real_fallback;
use crate::num::{Lanes, select};

const LOG2_E_PARTS: [f64; 2] = [LOG2_E, 2.0355273740931033e-17];
const LOG2_10_PARTS: [f64; 2] = [LOG2_10, 1.661617516973592e-16];

/// An integer `n` held in the low bits of a float, ready to become an exponent.
#[derive(Clone, Copy)]
pub(super) struct Exponent<L> {
    biased: L,
    pub negated: L,
}

impl<L: Lanes> Exponent<L> {
    /// The integer nearest `x * factor`. Its [`power`](Self::power) is multiplied by `2^boost`.
    #[inline(always)]
    pub fn nearest(x: L, factor: f64, boost: f64) -> Self {
        let offset = x.lit(rounder::<L>() + exponent_bias::<L>() + boost);
        let biased = x.mul_add(factor, offset);
        Self { biased, negated: offset - biased }
    }

    /// `2ⁿ`: zero for the exponent just under the normal range, and infinite for the one just over it.
    #[inline(always)]
    pub fn power(self) -> L {
        self.biased.shift_left(fraction_bits::<L>())
    }

    /// `2ⁿ * fraction` for any `n`, where `exponent` is about `n`. Below `2^floor` the result is 0.
    #[inline(always)]
    pub fn scale_widely(self, fraction: L, exponent: L, floor: f64) -> L {
        let limit = exponent_bias::<L>() + 2.0;
        let fraction = select(exponent.gt(limit), fraction.lit(1.0), fraction);
        let fraction = select(exponent.lt(floor), fraction.lit(0.0), fraction);
        let n = (-self.negated).at_most(limit).at_least(floor);
        let half = Self::nearest(n, 0.5, 0.0);
        fraction * half.power() * Self::nearest(n + half.negated, 1.0, 0.0).power()
    }
}

/// `2^(x * factor + boost)` as a fraction near 1 and a power of two, for an exponent that [`Exponent::power`] takes.
///
/// The factor is rounded, which costs a fraction of the condition number.
#[inline(always)]
pub(super) fn exp2_parts<L: Lanes>(x: L, factor: f64, boost: f64) -> (L, L) {
    let n = Exponent::nearest(x, factor, boost);
    let r = x.mul_add(factor, n.negated);
    (EXP2.at(r).mul_add(r, 1.0), n.power())
}

/// The power of two by which [`decay`] is raised, so that a product with it underflows no sooner than it must.
pub(super) const BOOST: f64 = 65536.0;

/// The exponent of two at which [`decay`] reaches exactly 0.
pub(super) const fn decay_limit<L: Lanes>() -> f64 {
    exponent_bias::<L>() + 16.0
}

/// `BOOST * 2^(-x * rate)`, for `x * rate` up to [`decay_limit`].
#[inline(always)]
pub(super) fn decay<L: Lanes>(x: L, rate: f64) -> L {
    let (fraction, power) = exp2_parts(x, -rate, 16.0);
    fraction * power
}

/// `2^(x * factor)` for any `x`. Below `2^floor` the result is 0.
#[inline(always)]
fn exponential<L: Lanes>(x: L, factor: [f64; 2], floor: f64) -> L {
    let (high, low) = in_two_parts(x, factor);
    let n = Exponent::nearest(x, factor[0], 0.0);
    let r = x.exact_mul_add(high, n.negated);
    let r = if L::FAST || factor[1] == 0.0 { r } else { x.mul_add(low, r) };
    let fraction = EXP2.at(r).mul_add(r, 1.0);
    if L::any(x.abs().gt((exponent_bias::<L>() - 2.0) / factor[0])) {
        return n.scale_widely(fraction, x * high, floor);
    }
    fraction * n.power()
}

/// The exponent of two below which everything rounds to 0.
pub(super) const fn vanishing<L: Lanes>() -> f64 {
    -exponent_bias::<L>() - fraction_bits::<L>() as f64
}

/// `eˣ`. A subnormal result is flushed to 0, because a softmax would hand it to code that it slows down.
#[inline(always)]
pub fn exp<L: Lanes>(x: L) -> L {
    exponential(x, LOG2_E_PARTS, 1.0 - exponent_bias::<L>())
}

/// `eˣ` for `x ≤ 0`, with no branch: `-∞` gives 0 as cheaply as any other argument. The error grows slowly with `|x|`.
#[inline(always)]
pub fn exp_of_negative<L: Lanes>(x: L) -> L {
    let (fraction, power) = exp2_parts(x.at_least(-exponent_bias::<L>() * LN_2), LOG2_E, 0.0);
    fraction * power
}

/// `2ˣ`
#[inline(always)]
pub fn exp2<L: Lanes>(x: L) -> L {
    exponential(x, [1.0, 0.0], vanishing::<L>())
}

/// `10ˣ`
#[inline(always)]
pub fn exp10<L: Lanes>(x: L) -> L {
    exponential(x, LOG2_10_PARTS, vanishing::<L>())
}

/// `eʳ - 1` for `|r| ≤ ½ ln 2`.
#[inline(always)]
pub(super) fn small_exp_m1<L: Lanes>(r: L) -> L {
    (r * r).mul_add(EXP_M1.at(r), r)
}

/// `eˣ - 1` where `eˣ` is normal. Unless `EXACT`, the error grows slowly with `|x|`.
#[inline(always)]
pub(super) fn moderate_exp_m1<L: Lanes, const EXACT: bool>(x: L) -> L {
    let (high, low) = in_two_parts(x, LN_2_PARTS);
    let n = Exponent::nearest(x, LOG2_E, 0.0);
    let r = if EXACT { n.negated.mul_add(low, n.negated.exact_mul_add(high, x)) } else { n.negated.mul_add(high, x) };
    small_exp_m1(r).mul_add(n.power(), n.power() - 1.0)
}

/// Whether `eˣ` and `e⁻ˣ` are well within the normal range.
#[inline(always)]
pub fn is_moderate<L: Lanes>(x: L) -> L::Mask {
    x.abs().lt((exponent_bias::<L>() - 2.0) * LN_2)
}

/// `eˣ - 1`
#[inline(always)]
pub fn exp_m1<L: Lanes>(x: L) -> L {
    let x = x.at_least(-40.0);
    real_fallback!(moderate_exp_m1::<L, true>(x).copysign(x), if is_moderate(x), else |x| x.exp_m1(), or exp(x))
}

/// The hyperbolic sine and cosine, where [`is_moderate`].
#[inline(always)]
pub fn moderate_sinh_cosh<L: Lanes>(x: L) -> (L, L) {
    let grown = moderate_exp_m1::<L, true>(x.abs());
    let shrunk = grown / (grown + 1.0);
    (((grown + shrunk) * 0.5).flip_sign(x), (grown * shrunk).mul_add(0.5, 1.0))
}

/// `eˣ / 2`, where `eˣ` may overflow.
fn half_exp<L: Lanes>(x: L) -> L {
    let root = exp(x * 0.5);
    root * 0.5 * root
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<L: Lanes>(x: L) -> L {
    real_fallback!(moderate_sinh_cosh(x).0, if is_moderate(x), else |x| x.sinh(), or half_exp(x.abs()).flip_sign(x))
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<L: Lanes>(x: L) -> L {
    real_fallback!(moderate_sinh_cosh(x).1, if is_moderate(x), else |x| x.cosh(), or half_exp(x.abs()))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<L: Lanes>(x: L) -> L {
    let a = x.abs().at_most(20.0);
    let grown = moderate_exp_m1::<L, false>(a + a);
    (grown / (grown + 2.0)).flip_sign(x)
}
