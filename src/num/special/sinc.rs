//! `sin(πx) / (πx)` with its derivatives, and the sine and cosine of multiples of `π`.

use std::f64::consts::PI;

use super::coefficients::{SINC, SINC_SLOPE};
use super::control::{iterate, patched};
use crate::num::lanes::out_of_line;
use crate::num::{Lanes, select};

/// Beyond this, every number is even.
const EVEN: f64 = 1e18;

/// `x` less the nearest whole number, which is exact. It is 0 at infinity.
#[inline(always)]
pub(super) fn fraction<L: Lanes>(x: L) -> L {
    let x = x.at_most(EVEN).at_least(-EVEN);
    x - x.round_ties_even()
}

/// `(-1)ⁿ`, for the whole number nearest `x`.
#[inline(always)]
pub(super) fn alternating<L: Lanes>(x: L) -> L {
    select(fraction(x.round_ties_even() * 0.5).equals(0.0), x.lit(1.0), x.lit(-1.0))
}

/// `sinc r` for `|r| ≤ ½`.
#[inline(always)]
fn near_sinc<L: Lanes>(r: L) -> L {
    SINC.at(r * r).mul_add(r * r, 1.0)
}

/// `sin(πr) / π` for `|r| ≤ ½`.
#[inline(always)]
pub(super) fn near_sine<L: Lanes>(r: L) -> L {
    near_sinc(r) * r
}

/// `cos(πr)` for `|r| ≤ ½`.
#[inline(always)]
pub(super) fn near_cosine<L: Lanes>(r: L) -> L {
    near_sine(r.lit(0.5) - r.abs()) * PI
}

/// `sin(πx) / (πx)`
#[inline(always)]
pub fn sinc<L: Lanes>(x: L) -> L {
    let r = fraction(x);
    near_sinc(r) * select(x.equals(0.0), x.lit(1.0), r * alternating(x) / x) + 0.0
}

/// The derivative of order `k ≥ 1` of [`sinc`].
#[inline(always)]
pub fn sinc_derivative<L: Lanes>(k: L, x: L) -> L {
    out_of_line!(x, {
        let (value, cosine) = (sinc(x), near_cosine(fraction(x)) * alternating(x));
        let slope = select(x.abs().le(0.5), SINC_SLOPE.at(x * x) * x, (cosine - value) / x);
        patched!(slope, where k.gt(1.0) => higher_derivative(k, x, value, cosine))
    })
}

/// Differentiating `x f = sin(πx) / π` gives `x f⁽ʲ⁾ + j f⁽ʲ⁻¹⁾ = pⱼ`, the derivative of order `j` of the right side. That
/// is stable upwards from the value where `π|x| > k`, and elsewhere downwards, which is a series.
#[inline(always)]
fn higher_derivative<L: Lanes>(k: L, x: L, value: L, cosine: L) -> L {
    // `(p, q)` is `(pⱼ, pⱼ₊₁ / π)`, which each step turns by a right angle.
    let start = [x.lit(1.0), near_sine(fraction(x)) * alternating(x), cosine / PI, value];
    let [j, p, q, upwards] = iterate(
        start,
        256,
        #[inline(always)]
        |[j, p, q, f]| ([j + 1.0, q * PI, p * -PI, (q * PI - j * f) / x], j.le(k)),
    );
    let angle = x.abs() * PI;
    let (is_near, last) = (angle.lt(j), angle.mul_add(2.0, j + x.lit_for(14.0, 26.0)));
    let (p, q) = (q * PI / j, p * -PI / j);
    let [.., series] = iterate(
        [j + 1.0, p, q, p],
        1024,
        #[inline(always)]
        |[j, p, q, sum]| {
            let ratio = x * PI / j;
            ([j + 1.0, -q * ratio, p * ratio, sum - q * ratio], is_near & j.lt(last))
        },
    );
    select(is_near, series, upwards)
}
