//! Products, roots, lengths and remainders.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXP2, LN_1P};
use super::exponential::Exponent;
use super::logarithm::reduce;
use crate::num::fallback::{cases, library, real_fallback, with_fallback};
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
    real_fallback!(root, if a.is_normal(), else |a| a.cbrt(), or select(a.lt(1.0), a.lit(0.0), a)).flip_sign(x)
}

/// `a² + b²`
#[inline(always)]
pub fn sum_of_squares<L: Lanes>(a: L, b: L) -> L {
    a.mul_add(a, b * b)
}

/// Whether the magnitude is infinite.
pub fn is_infinite<L: Lanes>(x: L) -> L::Mask {
    x.abs().equals(f64::INFINITY)
}

/// Whether it is neither infinite nor NaN.
pub fn is_finite<L: Lanes>(x: L) -> L::Mask {
    x.abs().lt(f64::INFINITY)
}

/// A power of two that brings `(a, b)` to where its squares neither overflow nor both underflow.
pub fn taming_scale<L: Lanes>(a: L, b: L) -> L {
    let (a, b, huge, tiny) = (a.abs(), b.abs(), a.lit_for(4e18, 1e150), a.lit_for(1e-15, 1e-150));
    let power = |single, double| a.lit_for(2_f64.powi(single), 2_f64.powi(double));
    select(a.ge(huge) | b.ge(huge), power(-66, -600), select(a.lt(tiny) & b.lt(tiny), power(100, 600), a.lit(1.0)))
}

/// `±1` for an infinity, and `±0` for anything else: a part of the direction of an infinite point.
pub fn infinite_part<L: Lanes>(x: L) -> L {
    select(is_infinite(x), x.lit(1.0), x.lit(0.0)).copysign(x)
}

/// [`hypot`] of numbers that have their [`taming_scale`].
pub fn tamed_hypot<L: Lanes>(a: L, b: L) -> L {
    library!(|a, b| a.hypot(b), or select(is_infinite(a) | is_infinite(b), a.lit(f64::INFINITY), sum_of_squares(a, b).sqrt()))
}

/// `√(a² + b²)`
#[inline(always)]
pub fn hypot<L: Lanes>(a: L, b: L) -> L {
    let square = sum_of_squares(a, b);
    real_fallback!(square.sqrt(), if square.is_full_square() | (a.abs() + b.abs()).equals(0.0), else |a, b| a.hypot(b), or {
        let scale = taming_scale(a, b);
        tamed_hypot(a * scale, b * scale) / scale
    })
}

/// `a / √(a² + b²)`, with its limit at infinity. At the origin it is `a`.
#[inline(always)]
pub fn cosine<L: Lanes>(a: L, b: L) -> L {
    let square = sum_of_squares(a, b);
    real_fallback!(a / square.sqrt(), if square.is_full_square(), else rare_cosine(a, b))
}

/// [`cosine`] of any two numbers.
pub fn rare_cosine<L: Lanes>(a: L, b: L) -> L {
    let (is_far, scale) = (is_infinite(a) | is_infinite(b), taming_scale(a, b));
    let (x, y) = (select(is_far, infinite_part(a), a * scale), select(is_far, infinite_part(b), b * scale));
    cases! {
        a.is_nan() | b.is_nan() => a.lit(f64::NAN),
        a.equals(0.0) => a,
        _ => {
            // A shader would flush a part that scaling has made subnormal.
            let is_late = if L::IN_SHADER { scale.lt(1.0) & !is_far } else { scale.lt(0.0) };
            select(is_late, a, x) / tamed_hypot(x, y) * select(is_late, scale, a.lit(1.0))
        },
    }
}

/// `a / (a² + b²)`, and 0 at the origin and at infinity.
#[inline(always)]
pub fn over_squares<L: Lanes>(a: L, b: L) -> L {
    let square = sum_of_squares(a, b);
    real_fallback!(a / square, if square.is_full_square(), else rare_over_squares(a, b))
}

/// [`over_squares`] of any two numbers.
pub fn rare_over_squares<L: Lanes>(a: L, b: L) -> L {
    let scale = taming_scale(a, b);
    let (x, y) = (a * scale, b * scale);
    cases! {
        is_infinite(a) | is_infinite(b) | (a.equals(0.0) & b.equals(0.0)) => a.lit(0.0).copysign(a),
        _ => x / (x * x + y * y) * scale,
    }
}

/// The exact remainder of `a / b`, with the sign of `a`.
#[inline(always)]
pub fn rem<L: Lanes>(a: L, b: L) -> L {
    let (dividend, divisor) = (a.abs(), b.abs());
    if const { L::IN_SHADER } {
        return long_division(dividend, divisor).flip_sign(a);
    }
    let quotient = (dividend / divisor).trunc();
    // The quotient may have rounded up to a whole number.
    let rest = (-quotient).mul_add(divisor, dividend);
    let usual = select(rest.lt(0.0), rest + divisor, rest).flip_sign(a);
    let ordinary = quotient.lt(a.lit_for(8e6, 4e15)) & divisor.lt(f64::INFINITY);
    with_fallback([usual], ordinary, [a, b], |[a, b]| [a % b])[0]
}

/// The remainder of two magnitudes in `f32`, a bit of the quotient at a time. Every subtraction is exact.
fn long_division<L: Lanes>(dividend: L, divisor: L) -> L {
    let (exponent, unit) = (dividend.lit(f64::INFINITY), dividend.lit(f32::MIN_POSITIVE.into()));
    let start = select(is_finite(dividend) & divisor.ge(unit), dividend, dividend.lit(f64::NAN));
    L::repeat(256, [start], |[rest]| {
        let aligned = divisor.sub_bits(divisor.and(exponent)).or(rest.and(exponent));
        let multiple = select(aligned.gt(rest), aligned.sub_bits(unit), aligned);
        let rest = select(rest.ge(divisor), rest - multiple, rest);
        ([rest], !rest.ge(divisor))
    })[0]
}
