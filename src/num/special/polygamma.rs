//! The derivatives of `ln Γ`, and their differences.

use super::coefficients::{DIGAMMA, TRIGAMMA};
use super::control::{iterate, patched};
use super::sinc::{alternating, fraction, near_cosine, near_sine};
use super::stirling::{OF_DIGAMMA, folded, share};
use crate::num::lanes::out_of_line;
use crate::num::real::format::in_two_parts;
use crate::num::{Lanes, real, select};

/// The highest order of [`polygamma`]. Beyond it, a factor leaves the range of `f32` before the result does.
pub const MAX_POLYGAMMA: u32 = 120;

/// The positive zero of `ψ`, as the nearest `f64` and its error.
const ROOT: [f64; 2] = [1.4616321449683622, 9.549995429965697e-17];

/// The Bernoulli numbers `B₂`, `B₄` and so on.
const BERNOULLI: [f64; 10] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
    43867.0 / 798.0,
    -174611.0 / 330.0,
];

/// `ψ(x)`, the derivative of `ln Γ(x)`.
#[inline(always)]
pub fn digamma<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        let is_reflected = x.lt(0.0);
        let (a, (root, error)) = (select(is_reflected, -x + 1.0, x), in_two_parts(x, ROOT));
        // Both terms have the sign of this distance, so nothing cancels.
        let distance = a - root - error;
        let finite = distance.at_most(1e30) / a.at_most(1e30);
        let value = DIGAMMA.at(folded(a, 1.5)).mul_add(finite, real::ln_1p(distance * (1.0 / (ROOT[0] + 1.0))));
        patched!(value, where is_reflected => {
            let r = fraction(x);
            select(r.equals(0.0), x.lit(f64::NAN), value - near_cosine(r) / near_sine(r))
        })
    })
}

#[inline(always)]
fn trigamma<L: Lanes>(x: L) -> L {
    let (a, one) = (x.abs(), x.lit(1.0));
    let shifted = TRIGAMMA.at(folded(a, 1.5)) / (a + 1.0);
    patched!((one / a).mul_add(one / a, shifted), where x.lt(0.0) => {
        let cosecant = one / near_sine(fraction(x));
        cosecant.mul_add(cosecant, -shifted)
    })
}

/// The derivative of order `n` of `ψ`. It is NaN unless `n` is a whole number from 0 to [`MAX_POLYGAMMA`].
#[inline(always)]
pub fn polygamma<L: Lanes>(n: L, x: L) -> L {
    out_of_line!(x, {
        let value = patched!(x.lit(f64::NAN), where n.equals(0.0) => digamma(x));
        let value = patched!(value, where n.equals(1.0) => trigamma(x));
        let is_higher = n.ge(2.0) & n.le(f64::from(MAX_POLYGAMMA)) & n.equals(n.floor());
        patched!(value, where is_higher => higher_polygamma(select(is_higher, n, n.lit(2.0)), x))
    })
}

/// `(-1)ⁿ⁺¹ n! Σ (x + j)⁻ⁿ⁻¹` over `j ≥ 0`. Below zero, that is the sum over all `j`, less the terms with `j < 0`.
#[inline(always)]
fn higher_polygamma<L: Lanes>(n: L, x: L) -> L {
    let (sign, is_reflected) = (-alternating(n), x.lit(1.0).copysign(x).lt(0.0));
    let r = fraction(x);
    let nearest = zeta(n, select(is_reflected, r.abs(), x), None);
    patched!(nearest * sign, where is_reflected => {
        let (opposite, beyond) = (zeta(n, -r.abs() + 1.0, None), zeta(n, x.abs() + 1.0, None));
        let (near_sign, far_sign) = (select(r.gt(0.0), sign, x.lit(1.0)), select(r.gt(0.0), x.lit(1.0), sign));
        // Where it overflows, the nearest term decides, unless the opposite one is as near and cancels it.
        let value = select(nearest.lt(f64::INFINITY), nearest * near_sign + opposite * far_sign - beyond, nearest * near_sign);
        let value = select(r.abs().equals(0.5) & sign.lt(0.0), -beyond, value);
        let at_pole = select(sign.gt(0.0) | x.equals(0.0), x.lit(f64::INFINITY), x.lit(f64::NAN));
        select(r.equals(0.0), at_pole, select(x.is_nan(), x, value))
    })
}

/// `n! ζ(n + 1, x)` for `n ≥ 1` and `x ≥ 0`, by the formula of Euler and Maclaurin. With a step, it is how much that falls
/// from `x` to `x + step`, term by term.
#[inline(always)]
pub(super) fn zeta<L: Lanes>(n: L, x: L, step: Option<L>) -> L {
    /// The part of `w⁻ᵖ` that counts.
    #[inline(always)]
    fn part<L: Lanes>(p: L, w: L, step: Option<L>) -> L {
        let Some(step) = step else { return w.lit(1.0) };
        out_of_line!(w, -real::exp_m1(-p * real::ln_1p(step / w)))
    }
    out_of_line!(x, {
        let (count, s) = (if L::SINGLE { 5_u8 } else { 10 }, n + 1.0);
        let [_, scale] = iterate(
            [x.lit(1.0); 2],
            MAX_POLYGAMMA as usize,
            #[inline(always)]
            |[j, scale]| ([j + 1.0, scale * (j / x)], j.le(n)),
        );
        let mut sum = part(s, x, step);
        for j in 1..count {
            let ratio = real::exp(-s * real::ln_1p(x.lit(j.into()) / x));
            sum = ratio.mul_add(part(s, x + f64::from(j), step), sum);
        }
        let w = x + f64::from(count);
        let u = x.lit(1.0) / w;
        let (mut tail, mut factor, mut power) = (part(s, w, step) * 0.5, s * u * 0.5, s + 1.0);
        for k in 0..count {
            tail = (factor * BERNOULLI[usize::from(k)]).mul_add(part(power, w, step), tail);
            let order = f64::from(2 * k + 3);
            factor = factor * (power * u) * ((power + 1.0) * u) * (1.0 / (order * (order + 1.0)));
            power = power + 2.0;
        }
        let weight = real::exp(-n * real::ln_1p(x.lit(count.into()) / x));
        scale * weight.mul_add(tail.mul_add(u, part(n, w, step) / n), sum / x)
    })
}

/// `ψ⁽ⁿ⁾(x + step) - ψ⁽ⁿ⁾(x)`, accurate however small the step, unless both `n > 0` and a point is negative.
#[inline(always)]
pub fn polygamma_gap<L: Lanes>(n: L, x: L, step: L) -> L {
    out_of_line!(x, {
        let (low, length) = (select(step.lt(0.0), x + step, x), step.abs());
        let (is_positive, is_first) = (low.gt(0.0), n.equals(0.0));
        let is_negative = is_first & (low + length).lt(0.0);
        // ψ(x) = ψ(1 - x) - π cot πx
        let start = select(is_positive, low, select(is_negative, -(low + length) + 1.0, x.lit(1.0)));
        let rise = share(length, start) / start + real::ln_1p(length / (start + 1.0));
        let rise = (rise + OF_DIGAMMA.fall(start + 1.0, length)).flip_sign(step);
        let gap = patched!(rise, where is_negative => {
            let (from, by) = (fraction(x), fraction(step));
            let to = near_sine(fraction(from + by)) * alternating(from + by);
            select((to.equals(0.0)) | from.equals(0.0), x.lit(f64::NAN), near_sine(by) / to / near_sine(from) - rise)
        });
        let gap = patched!(gap, where is_positive & !is_first => {
            (zeta(n, start, Some(length)) * alternating(n)).flip_sign(step)
        });
        patched!(gap, where !(is_positive | is_negative) => polygamma(n, x + step) - polygamma(n, x))
    })
}
