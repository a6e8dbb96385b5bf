//! The arguments that the vector formulas leave out: zeros, infinities, NaNs and the ends of the range.
//!
//! A number is `[re, im]` in `f64`, whichever precision it came from.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::cx::{Cx, plain_product, plain_quotient, plain_rsqrt, plain_sqrt};
use crate::num::Plain;
use crate::num::real::{infinite_part, rare_cosine, rare_over_squares, taming_scale};

type Parts = [f64; 2];
type Scalar = Cx<Plain<f64>>;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn scalar([x, y]: Parts) -> Scalar {
    Cx::new(Plain(x), Plain(y))
}

fn parts(z: Scalar) -> Parts {
    [z.re.0, z.im.0]
}

/// Annex G counts a number with one infinite part as infinite, even if the other is NaN.
fn is_infinite([x, y]: Parts) -> bool {
    x.is_infinite() || y.is_infinite()
}

fn is_finite([x, y]: Parts) -> bool {
    x.is_finite() && y.is_finite()
}

/// A finite number that points the same way.
fn direction(z: Parts) -> Scalar {
    scalar(if is_infinite(z) { z.map(infinite_part) } else { z.map(|x| if x.is_nan() { 0.0 } else { x }) })
}

/// The number times a power of two that makes it safe to square, and that power.
fn tamed([x, y]: Parts) -> (Scalar, f64) {
    let scale = taming_scale(x, y);
    (scalar([x, y]) * scale, scale)
}

/// `z a b` for two taming scales, whose own product may be out of range.
fn rescaled(z: Scalar, a: f64, b: f64) -> Parts {
    parts(if a * b == 1.0 { z } else { z * a * b })
}

pub fn product([a, b, c, d]: [f64; 4]) -> Parts {
    let (z, w) = ([a, b], [c, d]);
    if is_finite(z) && is_finite(w) {
        let ((z, z_scale), (w, w_scale)) = (tamed(z), tamed(w));
        return rescaled(plain_product(z, w), z_scale.recip(), w_scale.recip());
    }
    let plain = parts(plain_product(scalar(z), scalar(w)));
    if plain.iter().all(|x| x.is_nan()) && (is_infinite(z) || is_infinite(w)) {
        return parts(plain_product(direction(z), direction(w)) * INFINITY);
    }
    plain
}

pub fn mul0([a, b, c, d]: [f64; 4]) -> Parts {
    if [a, b] == [0.0; 2] || [c, d] == [0.0; 2] { [0.0; 2] } else { product([a, b, c, d]) }
}

pub fn square([x, y]: Parts) -> Parts {
    if is_finite([x, y]) {
        [(x / 2.0 - y / 2.0) * (x / 2.0 + y / 2.0) * 4.0, x * y * 2.0]
    } else {
        product([x, y, x, y])
    }
}

pub fn quotient([a, b, c, d]: [f64; 4]) -> Parts {
    let (z, w) = ([a, b], [c, d]);
    let ((tame_z, z_scale), (tame_w, w_scale)) = (tamed(z), tamed(w));
    if w == [0.0; 2] {
        parts(scalar(z) * INFINITY.copysign(c))
    } else if is_infinite(z) && is_finite(w) {
        parts(plain_quotient(direction(z), tame_w) * INFINITY)
    } else if is_finite(z) && is_infinite(w) {
        parts(plain_quotient(tame_z, direction(w)) * 0.0)
    } else {
        rescaled(plain_quotient(tame_z, tame_w), z_scale.recip(), w_scale)
    }
}

pub fn recip([x, y]: Parts) -> Parts {
    if [x, y] == [0.0; 2] { [x.recip(), -y] } else { [rare_over_squares(x, y), rare_over_squares(-y, x)] }
}

pub fn sign([x, y]: Parts) -> Parts {
    [rare_cosine(x, y), rare_cosine(y, x)]
}

pub fn sqrt([x, y]: Parts) -> Parts {
    if y.is_infinite() {
        [INFINITY, y]
    } else if x == INFINITY {
        [x, y * 0.0]
    } else if x == -INFINITY {
        [y.abs() * 0.0, x.copysign(y)]
    } else if [x, y] == [0.0; 2] {
        [0.0, y]
    } else {
        let (z, scale) = tamed([x, y]);
        let [re, im] = parts(plain_sqrt(z) / scale.sqrt());
        // Scaling down may have cost the smaller part its digits.
        if x < 0.0 { [y / (im + im), im] } else { [re, y / (re + re)] }
    }
}

pub fn rsqrt(z: Parts) -> Parts {
    if !is_finite(z) || z == [0.0; 2] {
        return recip(sqrt(z));
    }
    let (z, scale) = tamed(z);
    parts(plain_rsqrt(z) * scale.sqrt())
}

/// `eˣ a b`, where `eˣ` alone may overflow and `a b` underflow.
fn exp_times(x: f64, a: f64, b: f64) -> f64 {
    let quarter = (x / 4.0).exp();
    if b == 0.0 {
        b * a
    } else if x > 700.0 {
        b * quarter * a * quarter * quarter * quarter
    } else {
        x.exp() * a * b
    }
}

pub fn exp([x, y]: Parts) -> Parts {
    if x.is_infinite() && !y.is_finite() {
        return if x < 0.0 { [0.0, 0_f64.copysign(y)] } else { [x, NAN] };
    }
    [exp_times(x, 1.0, y.cos()), exp_times(x, 1.0, y.sin())]
}

pub fn exp_m1(z: Parts) -> Parts {
    parts(scalar(exp(z)) - 1.0)
}

pub fn ln([x, y]: Parts) -> Parts {
    let scale = taming_scale(x, y);
    [(x * scale).hypot(y * scale).ln() - scale.ln(), y.atan2(x)]
}

pub fn ln_1p([x, y]: Parts) -> Parts {
    ln([1.0 + x, y])
}

pub fn pow_slope([x, y, p_re, p_im]: [f64; 4]) -> Parts {
    let (z, p) = (scalar([x, y]), scalar([p_re, p_im]));
    if [x, y] == [0.0; 2] || !is_finite([x, y]) {
        return parts(super::mul0(p, super::pow(z, p - 1.0)));
    }
    // `p - 1` would round, and `zᵖ` may be out of range where the slope is not.
    let half = super::pow(z, p * 0.5);
    parts(p * half / z * half)
}

// In the hyperbolic functions, a finite argument has `|x| > 40`, so that `exp(-|x|)` adds nothing to `exp(|x|)`.

pub fn sinh([x, y]: Parts) -> Parts {
    if !y.is_finite() && (x == 0.0 || x.is_infinite()) {
        return [x, NAN];
    }
    [exp_times(x.abs(), 0.5_f64.copysign(x), y.cos()), exp_times(x.abs(), 0.5, y.sin())]
}

pub fn cosh([x, y]: Parts) -> Parts {
    if !y.is_finite() && (x == 0.0 || x.is_infinite()) {
        return if x == 0.0 { [NAN, 0.0] } else { [INFINITY, NAN] };
    }
    [exp_times(x.abs(), 0.5, y.cos()), exp_times(x.abs(), 0.5_f64.copysign(x), y.sin())]
}

pub fn tanh([x, y]: Parts) -> Parts {
    if !y.is_finite() {
        return if x.is_infinite() { [x.signum(), 0_f64.copysign(y)] } else { [NAN; 2] };
    }
    [x.signum(), exp_times(-2.0 * x.abs(), 4.0 * y.cos(), y.sin())]
}

// In the inverse sine and cosine, a finite argument is so large that `1 - z²` is `-z²`.

pub fn asin([x, y]: Parts) -> Parts {
    [if x == 0.0 { x } else { x.atan2(y.abs()) }, (ln([x, y])[0] + LN_2).copysign(y)]
}

pub fn acos([x, y]: Parts) -> Parts {
    [if x == 0.0 { FRAC_PI_2 } else { y.abs().atan2(x) }, -asin([x, y])[1]]
}

pub fn atanh([x, y]: Parts) -> Parts {
    let a = x.abs();
    if x.hypot(y) > 2.0 {
        let im = if y.is_nan() { y } else { FRAC_PI_2.copysign(y) };
        [rare_over_squares(x, y), im]
    } else if x == 0.0 {
        [x, y.atan()]
    } else {
        let (near, far) = (ln([1.0 - a, y]), ln([1.0 + a, y]));
        [((far[0] - near[0]) / 2.0).copysign(x), (far[1] + near[1]) / 2.0]
    }
}
