//! The arguments that the vector formulas leave out: zeros, infinities, NaNs and the ends of the range.
//!
//! The host takes them one at a time in `f64`, whichever precision they came from. A shader takes them in `f32`.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::cx::{Cx, abs2, plain_product, plain_quotient, plain_rsqrt, plain_sqrt};
use crate::num::fallback::{cases, library};
use crate::num::real::{self, infinite_part, rare_cosine, rare_over_squares, tamed_hypot, taming_scale};
use crate::num::{Arithmetic, Lanes, Plain, select};

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// The number that has the first two parts, which it removes.
pub fn take_number(parts: &mut &[f64]) -> Cx<Plain<f64>> {
    let number = Cx::new(Plain(parts[0]), Plain(parts[1]));
    *parts = &parts[2..];
    number
}

fn sin_cos<L: Lanes>(x: L) -> (L, L) {
    (library!(|x| x.sin(), or real::sin(x)), library!(|x| x.cos(), or real::cos(x)))
}

fn real_ln<L: Lanes>(x: L) -> L {
    library!(|x| x.ln(), or real::ln(x))
}

fn atan2<L: Lanes>(y: L, x: L) -> L {
    library!(|y, x| y.atan2(x), or real::atan2(y, x))
}

/// Annex G counts a number with one infinite part as infinite, even if the other is NaN.
fn is_infinite<L: Lanes>(z: Cx<L>) -> L::Mask {
    real::is_infinite(z.re) | real::is_infinite(z.im)
}

fn is_finite<L: Lanes>(z: Cx<L>) -> L::Mask {
    real::is_finite(z.re) & real::is_finite(z.im)
}

fn scaled<L: Lanes>(z: Cx<L>, factor: L) -> Cx<L> {
    Cx::new(z.re * factor, z.im * factor)
}

/// A finite number that points the same way.
fn direction<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let part = |x: L| select(is_infinite(z), infinite_part(x), select(x.is_nan(), x.lit(0.0), x));
    Cx::new(part(z.re), part(z.im))
}

/// The number times a power of two that makes it safe to square, and that power.
fn tamed<L: Lanes>(z: Cx<L>) -> (Cx<L>, L) {
    let scale = taming_scale(z.re, z.im);
    (scaled(z, scale), scale)
}

fn inverse<L: Lanes>(x: L) -> L {
    x.lit(1.0) / x
}

/// `z a b` for two taming scales, whose own product may be out of range.
fn rescaled<L: Lanes>(z: Cx<L>, a: L, b: L) -> Cx<L> {
    select((a * b).is_normal(), scaled(z, a * b), scaled(scaled(z, a), b))
}

pub fn product<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let plain = plain_product(z, w);
    cases! {
        is_finite(z) & is_finite(w) => {
            let ((z, z_scale), (w, w_scale)) = (tamed(z), tamed(w));
            rescaled(plain_product(z, w), inverse(z_scale), inverse(w_scale))
        },
        plain.re.is_nan() & plain.im.is_nan() & (is_infinite(z) | is_infinite(w)) =>
            plain_product(direction(z), direction(w)) * INFINITY,
        _ => plain,
    }
}

pub fn mul0<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    cases!(z.equals(0.0) | w.equals(0.0) => z.lit(0.0), _ => product(z, w))
}

pub fn square<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let [x, y] = z.parts();
    cases!(is_finite(z) => Cx::new((x * 0.5 - y * 0.5) * (x * 0.5 + y * 0.5) * 4.0, x * y * 2.0), _ => product(z, z))
}

pub fn quotient<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let ((tame_z, z_scale), (tame_w, w_scale)) = (tamed(z), tamed(w));
    let (is_huge, is_tiny) = (is_infinite(z) & is_finite(w), is_finite(z) & is_infinite(w));
    let ratio = plain_quotient(select(is_huge, direction(z), tame_z), select(is_tiny, direction(w), tame_w));
    cases! {
        w.equals(0.0) => scaled(z, w.re.lit(INFINITY).copysign(w.re)),
        is_huge => ratio * INFINITY,
        is_tiny => ratio * 0.0,
        _ => rescaled(ratio, inverse(z_scale), w_scale),
    }
}

pub fn recip<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let [x, y] = z.parts();
    cases!(z.equals(0.0) => Cx::new(inverse(x), -y), _ => Cx::new(rare_over_squares(x, y), rare_over_squares(-y, x)))
}

pub fn sign<L: Lanes>(z: Cx<L>) -> Cx<L> {
    Cx::new(rare_cosine(z.re, z.im), rare_cosine(z.im, z.re))
}

pub fn sqrt<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let [x, y] = z.parts();
    cases! {
        real::is_infinite(y) => Cx::new(x.lit(INFINITY), y),
        x.equals(INFINITY) => Cx::new(x, y * 0.0),
        x.equals(-INFINITY) => Cx::new(y.abs() * 0.0, x.copysign(y)),
        z.equals(0.0) => Cx::new(x.lit(0.0), y),
        _ => {
            let (z, scale) = tamed(z);
            let [re, im] = scaled(plain_sqrt(z), inverse(scale.sqrt())).parts();
            // Scaling down may have cost the smaller part its digits.
            select(x.lt(0.0), Cx::new(y / (im + im), im), Cx::new(re, y / (re + re)))
        },
    }
}

pub fn rsqrt<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let (tame, scale) = tamed(z);
    cases!(!is_finite(z) | z.equals(0.0) => recip(sqrt(z)), _ => scaled(plain_rsqrt(tame), scale.sqrt()))
}

/// `eˣ a b`, where `eˣ` alone may overflow and `a b` underflow.
fn exp_times<L: Lanes>(x: L, a: L, b: L) -> L {
    let is_steep = x.gt(x.lit_for(85.0, 700.0));
    let x = select(is_steep, x * 0.25, x);
    let power = library!(|x| x.exp(), or real::exp(x));
    cases! {
        b.equals(0.0) => b * a,
        is_steep => b * power * a * power * power * power,
        _ => power * a * b,
    }
}

pub fn exp<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ([x, y], (sin, cos)) = (z.parts(), sin_cos(z.im));
    cases! {
        x.equals(-INFINITY) & !real::is_finite(y) => Cx::new(x.lit(0.0), x.lit(0.0).copysign(y)),
        x.equals(INFINITY) & !real::is_finite(y) => Cx::new(x, x.lit(NAN)),
        _ => Cx::new(exp_times(x, x.lit(1.0), cos), exp_times(x, x.lit(1.0), sin)),
    }
}

pub fn exp_m1<L: Lanes>(z: Cx<L>) -> Cx<L> {
    exp(z) - 1.0
}

pub fn ln<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let (tame, scale) = tamed(z);
    Cx::new(real_ln(tamed_hypot(tame.re, tame.im)) - real_ln(scale), atan2(z.im, z.re))
}

pub fn ln_1p<L: Lanes>(z: Cx<L>) -> Cx<L> {
    ln(z + 1.0)
}

pub fn pow_slope<L: Lanes>(z: Cx<L>, p: Cx<L>) -> Cx<L> {
    let is_limit = z.equals(0.0) | !is_finite(z);
    // `p - 1` would round, and `zᵖ` may be out of range where the slope is not. So the usual power is half of it.
    let power = super::pow(z, select(is_limit, p - 1.0, p * 0.5));
    // A shader would flush a quotient by a huge number, which the second factor brings back into range.
    let (one, scale) = (z.re.lit(1.0), taming_scale(z.re, z.im));
    let scale = if L::IN_SHADER { select(abs2(power).lt(1e18), scale.min(one), one) } else { one };
    cases!(is_limit => super::mul0(p, power), _ => scaled(p * power / scaled(z, scale) * power, scale))
}

// In the hyperbolic functions, a finite argument has `|x| > 40`, so that `exp(-|x|)` adds nothing to `exp(|x|)`.

pub fn sinh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ([x, y], (sin, cos), half) = (z.parts(), sin_cos(z.im), z.re.lit(0.5));
    cases! {
        !real::is_finite(y) & (x.equals(0.0) | real::is_infinite(x)) => Cx::new(x, x.lit(NAN)),
        _ => Cx::new(exp_times(x.abs(), half.copysign(x), cos), exp_times(x.abs(), half, sin)),
    }
}

pub fn cosh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ([x, y], (sin, cos), half) = (z.parts(), sin_cos(z.im), z.re.lit(0.5));
    cases! {
        !real::is_finite(y) & x.equals(0.0) => Cx::new(x.lit(NAN), x.lit(0.0)),
        !real::is_finite(y) & real::is_infinite(x) => Cx::new(x.lit(INFINITY), x.lit(NAN)),
        _ => Cx::new(exp_times(x.abs(), half, cos), exp_times(x.abs(), half.copysign(x), sin)),
    }
}

pub fn tanh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let ([x, y], (sin, cos)) = (z.parts(), sin_cos(z.im));
    let sign = select(x.is_nan(), x.lit(NAN), x.lit(1.0).copysign(x));
    cases! {
        real::is_finite(y) => Cx::new(sign, exp_times(x.abs() * -2.0, cos * 4.0, sin)),
        real::is_infinite(x) => Cx::new(sign, x.lit(0.0).copysign(y)),
        _ => Cx::new(x.lit(NAN), x.lit(NAN)),
    }
}

// In the inverse sine and cosine, a finite argument is so large that `1 - z²` is `-z²`.

pub fn asin<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let [x, y] = z.parts();
    Cx::new(cases!(x.equals(0.0) => x, _ => atan2(x, y.abs())), (ln(z).re + LN_2).copysign(y))
}

pub fn acos<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let [x, y] = z.parts();
    Cx::new(cases!(x.equals(0.0) => x.lit(FRAC_PI_2), _ => atan2(y.abs(), x)), -asin(z).im)
}

pub fn atanh<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let [x, y] = z.parts();
    cases! {
        tamed_hypot(x, y).gt(2.0) => Cx::new(rare_over_squares(x, y), select(y.is_nan(), y, x.lit(FRAC_PI_2).copysign(y))),
        // The other part is NaN.
        x.equals(0.0) => z,
        _ => {
            let (near, far) = (ln(Cx::new(x.lit(1.0) - x.abs(), y)), ln(Cx::new(x.abs() + 1.0, y)));
            Cx::new(((far.re - near.re) * 0.5).copysign(x), (far.im + near.im) * 0.5)
        },
    }
}
