//! Exponentials, logarithms, and the trigonometric and hyperbolic functions with their inverses.

use super::arithmetic::{mul0, sqrt};
use super::cx::{Cx, abs2, times_i};
use super::rare;
use crate::num::fallback::complex_fallback;
use crate::num::lanes::out_of_line;
use crate::num::real::{self, Wide};
use crate::num::{Arithmetic, Lanes, select};

// The real functions that several formulas here need are compiled once.

#[inline(always)]
fn sin_cos<L: Lanes>(x: L) -> (L, L) {
    out_of_line!(x, real::sin_cos(x))
}

#[inline(always)]
fn sinh_cosh<L: Lanes>(x: L) -> (L, L) {
    out_of_line!(x, real::moderate_sinh_cosh(x))
}

/// The argument, from `-π` to `π`.
#[inline(always)]
pub fn angle<L: Lanes>(z: Cx<L>) -> L {
    out_of_line!(z.re, real::atan2(z.im, z.re))
}

/// `-i z`, exactly.
#[inline(always)]
fn over_i<L: Lanes>(z: Cx<L>) -> Cx<L> {
    Cx::new(z.im, -z.re)
}

/// Whether `exp(±z)` is well within the normal range.
#[inline(always)]
fn is_moderate<L: Lanes>(z: Cx<L>) -> L::Mask {
    real::is_moderate(z.re) & z.im.abs().lt(f64::INFINITY)
}

/// `r exp(i θ)`, and NaN unless `r ≥ 0`.
#[inline(always)]
pub fn polar<L: Lanes>(r: L, theta: L) -> Cx<L> {
    let (r, (sin, cos)) = (select(r.ge(0.0), r, r.lit(f64::NAN)), sin_cos(theta));
    Cx::new(r * cos, select(r.equals(f64::INFINITY) & sin.equals(0.0), sin, r * sin))
}

/// `eᶻ`
#[inline(always)]
pub fn exp<L: Lanes>(z: Cx<L>) -> Cx<L> {
    out_of_line!(z.re, {
        let ((sin, cos), modulus) = (sin_cos(z.im), real::exp(z.re));
        complex_fallback!(Cx::new(modulus * cos, modulus * sin), if is_moderate(z), else exp(z))
    })
}

/// `eᶻ - 1`
#[inline(always)]
pub fn exp_m1<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ((sin, cos), grown) = (sin_cos(z.im * 0.5), real::exp_m1(z.re));
    let twice = (grown + 1.0) * sin * 2.0;
    complex_fallback!(Cx::new((-twice).mul_add(sin, grown), twice * cos), if is_moderate(z), else exp_m1(z))
}

/// The logarithm, cut along the negative real axis.
#[inline(always)]
pub fn ln<L: Lanes>(z: Cx<L>) -> Cx<L> {
    out_of_line!(z.re, {
        // Near the unit circle, |z|² - 1 needs every digit of both squares.
        let (xx, yy) = (Wide::product(z.re, z.re), Wide::product(z.im, z.im));
        let Wide(square, lacking) = Wide::sum(xx.0, yy.0);
        let (high, low) = (Wide::sum(square - 1.0, lacking), Wide::sum(xx.1, yy.1));
        let log = real::ln_with_excess(square, (high.0 + low.0) + (high.1 + low.1));
        complex_fallback!(Cx::new(log * 0.5, angle(z)), if square.is_full_square(), else ln(z))
    })
}

/// `ln(1 + z)`
#[inline(always)]
pub fn ln_1p<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let square = abs2(z + 1.0);
    let log = real::ln_with_excess(square, z.re.mul_add(z.re + 2.0, z.im * z.im));
    complex_fallback!(Cx::new(log * 0.5, angle(z + 1.0)), if square.is_full_square(), else ln_1p(z))
}

/// `exp(p ln z)`, with `z⁰ = 1`, and `0ᵖ = 0` for `Re p > 0`.
#[inline(always)]
pub fn pow<L: Lanes>(z: Cx<L>, p: Cx<L>) -> Cx<L> {
    out_of_line!(z.re, select(z.equals(0.0) & p.gt(0.0), z.lit(0.0), exp(mul0(p, ln(z)))))
}

/// `p zᵖ⁻¹`, given `y = zᵖ`.
#[inline(always)]
pub fn pow_slope<L: Lanes>(z: Cx<L>, p: Cx<L>, y: Cx<L>) -> Cx<L> {
    let ordinary = abs2(y).is_full_square() & abs2(z).is_full_square();
    complex_fallback!(mul0(p, super::plain_quotient(y, z)), if ordinary, else pow_slope(z, p))
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(z.re), sin_cos(z.im));
    complex_fallback!(Cx::new(sinh * cos, cosh * sin), if is_moderate(z), else sinh(z))
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(z.re), sin_cos(z.im));
    complex_fallback!(Cx::new(cosh * cos, sinh * sin), if is_moderate(z), else cosh(z))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(z.re), sin_cos(z.im));
    let divisor = real::sum_of_squares(sinh, cos);
    let ordinary = z.re.abs().lt(40.0) & z.im.abs().lt(f64::INFINITY);
    complex_fallback!(Cx::new(sinh * cosh / divisor, sin * (cos / divisor)), if ordinary, else tanh(z))
}

/// The sine.
#[inline(always)]
pub fn sin<L: Lanes>(z: Cx<L>) -> Cx<L> {
    over_i(sinh(times_i(z)))
}

/// The cosine.
#[inline(always)]
pub fn cos<L: Lanes>(z: Cx<L>) -> Cx<L> {
    cosh(times_i(z))
}

/// The tangent.
#[inline(always)]
pub fn tan<L: Lanes>(z: Cx<L>) -> Cx<L> {
    over_i(tanh(times_i(z)))
}

/// `√(1 - z)`, `√(1 + z)` and the imaginary part of `asin z`. Kahan's formulas in these have no cancellation.
#[inline(always)]
fn arc_parts<L: Lanes>(z: Cx<L>) -> (Cx<L>, Cx<L>, L) {
    out_of_line!(z.re, {
        let (left, right) = (sqrt(-z + 1.0), sqrt(z + 1.0));
        (left, right, real::asinh(left.re * right.im - left.im * right.re))
    })
}

/// The inverse sine, cut along the real axis outside `[-1, 1]`.
#[inline(always)]
pub fn asin<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let (left, right, im) = arc_parts(z);
    let re = angle(Cx::new(left.re * right.re - left.im * right.im, z.re));
    complex_fallback!(Cx::new(re, im), if abs2(z).lt(1e30), else asin(z))
}

/// The inverse cosine, cut along the real axis outside `[-1, 1]`.
#[inline(always)]
pub fn acos<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let (left, right, im) = arc_parts(z);
    complex_fallback!(Cx::new(angle(Cx::new(right.re, left.re)) * 2.0, -im), if abs2(z).lt(1e30), else acos(z))
}

/// The inverse hyperbolic sine, cut along the imaginary axis outside `[-i, i]`.
#[inline(always)]
pub fn asinh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    over_i(asin(times_i(z)))
}

/// The inverse hyperbolic cosine, cut along the real axis below 1.
#[inline(always)]
pub fn acosh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let Cx { re, im } = acos(z);
    Cx::new(im.abs(), select(im.is_nan(), im, re.copysign(z.im)))
}

/// The inverse hyperbolic tangent, cut along the real axis outside `[-1, 1]`.
#[inline(always)]
pub fn atanh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    out_of_line!(z.re, {
        let (a, y) = (z.re.abs(), z.im);
        let distance = real::sum_of_squares(a - 1.0, y);
        let re = (real::moderate_ln_1p(a * 4.0 / distance) * 0.25).flip_sign(z.re);
        let im = angle(Cx::new((-y).mul_add(y, (-a).exact_mul_add(a, 1.0)), y + y)) * 0.5;
        complex_fallback!(Cx::new(re, im), if distance.gt(1e-30) & distance.lt(1e30), else atanh(z))
    })
}

/// The inverse tangent, cut along the imaginary axis outside `[-i, i]`.
#[inline(always)]
pub fn atan<L: Lanes>(z: Cx<L>) -> Cx<L> {
    over_i(atanh(times_i(z)))
}
