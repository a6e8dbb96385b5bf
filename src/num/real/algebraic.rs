//! Products, roots, lengths and remainders.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXP2, LN_1P};
use super::exponential::Exponent;
use super::logarithm::reduce;
use crate::num::fallback::real_fallback;
use crate::num::{Lanes, select};

/// The product, but 0 where either factor is.
#[inline(always)]
pub fn mul0<L: Lanes>(a: L, b: L) -> L {
    let product = a * b;
    if L::any(product.is_nan()) {
        std::hint::black_box(()); // keeps this a branch, which is cheaper than the selection
        return select(product.is_nan() & (a.equals(0.0) | b.equals(0.0)), a.lit(0.0), product);
    }
    product
}

/// The cube root.
#[inline(always)]
pub fn cbrt<L: Lanes>(x: L) -> L {
    // Four digits from a rough logarithm and exponential, then Newton's method.
    let a = x.abs();
    let (minus_k, f) = reduce(a);
    let log = (f * f).mul_add(LN_1P.roughly_at(f), f).mul_add(LOG2_E, -minus_k);
    let n = Exponent::nearest(log, 1.0 / 3.0, 0.0);
    let r = log.mul_add(1.0 / 3.0, n.negated);
    let mut root = EXP2.roughly_at(r).mul_add(r, 1.0) * n.power();
    for _ in 0..if L::SINGLE { 1 } else { 3 } {
        root = (a / (root * root) - root).mul_add(1.0 / 3.0, root);
    }
    real_fallback!(root, if a.is_normal(), else |a| a.cbrt()).flip_sign(x)
}

/// `a² + b²`
#[inline(always)]
pub fn sum_of_squares<L: Lanes>(a: L, b: L) -> L {
    a.mul_add(a, b * b)
}

/// A power of two that brings `(a, b)` to where its squares neither overflow nor both underflow.
pub fn taming_scale(a: f64, b: f64) -> f64 {
    match a.abs().max(b.abs()) {
        1e150.. => 2_f64.powi(-600),
        ..1e-150 => 2_f64.powi(600),
        _ => 1.0,
    }
}

/// `±1` for an infinity, and `±0` for anything else: a part of the direction of an infinite point.
pub fn infinite_part(x: f64) -> f64 {
    f64::from(x.is_infinite()).copysign(x)
}

/// `√(a² + b²)`
#[inline(always)]
pub fn hypot<L: Lanes>(a: L, b: L) -> L {
    let square = sum_of_squares(a, b);
    real_fallback!(square.sqrt(), if square.is_normal() | (a.abs() + b.abs()).equals(0.0), else |a, b| a.hypot(b))
}

/// `a / √(a² + b²)`, with its limit at infinity. At the origin it is `a`.
#[inline(always)]
pub fn cosine<L: Lanes>(a: L, b: L) -> L {
    let square = sum_of_squares(a, b);
    real_fallback!(a / square.sqrt(), if square.is_normal(), else |a, b| rare_cosine(a, b))
}

/// [`cosine`] of any two numbers.
pub fn rare_cosine(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        f64::NAN
    } else if a.is_infinite() || b.is_infinite() {
        rare_cosine(infinite_part(a), infinite_part(b))
    } else if a == 0.0 {
        a
    } else {
        let scale = taming_scale(a, b);
        a * scale / (a * scale).hypot(b * scale)
    }
}

/// `a / (a² + b²)`, and 0 at the origin and at infinity.
#[inline(always)]
pub fn over_squares<L: Lanes>(a: L, b: L) -> L {
    let square = sum_of_squares(a, b);
    real_fallback!(a / square, if square.is_normal(), else |a, b| rare_over_squares(a, b))
}

/// [`over_squares`] of any two numbers.
pub fn rare_over_squares(a: f64, b: f64) -> f64 {
    if a.is_infinite() || b.is_infinite() || (a == 0.0 && b == 0.0) {
        return 0_f64.copysign(a);
    }
    let scale = taming_scale(a, b);
    let (a, b) = (a * scale, b * scale);
    a / (a * a + b * b) * scale
}

/// The exact remainder of `a / b`, with the sign of `a`.
#[inline(always)]
pub fn rem<L: Lanes>(a: L, b: L) -> L {
    let (dividend, divisor) = (a.abs(), b.abs());
    let quotient = (dividend / divisor).trunc();
    // The quotient may have rounded up to a whole number.
    let rest = (-quotient).mul_add(divisor, dividend);
    let usual = select(rest.lt(0.0), rest + divisor, rest).flip_sign(a);
    real_fallback!(usual, if quotient.lt(a.lit_for(8e6, 4e15)) & divisor.lt(f64::INFINITY), else |a, b| a % b)
}
