//! Trigonometric functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::coefficients::{ASIN, ATAN, COS, SIN, TAN};
use super::format::rounder;
use super::polynomial::Polynomial;
use crate::num::fallback::{real_fallback, with_fallback};
use crate::num::{Lanes, select};

/// `x + x³ P(x²)`
#[inline(always)]
fn odd<L: Lanes>(polynomial: &Polynomial, x: L) -> L {
    let square = x * x;
    (square * x).mul_add(polynomial.at(square), x)
}

/// A non-negative angle as `n π/2 + rest`, with `|rest|` up to about `π/4`.
#[derive(Clone, Copy)]
struct Quadrants<L: Lanes> {
    /// Holds `n` in its low bits.
    count: L,
    rest: L,
    /// Whether the angle is small enough for this reduction.
    ordinary: L::Mask,
}

impl<L: Lanes> Quadrants<L> {
    #[inline(always)]
    fn of(angle: L) -> Self {
        if const { L::IN_SHADER } {
            let [count, rest] = angle.quarter_turns();
            return Self { count, rest, ordinary: angle.lt(f64::INFINITY) };
        }
        let count = angle.mul_add(FRAC_2_PI, rounder::<L>());
        let minus_n = angle.lit(rounder::<L>()) - count;
        let rest = minus_n.mul_add(FRAC_PI_2, angle);
        let rest = minus_n.mul_add(angle.lit_for(-4.371138828673793e-8, 6.123233995736766e-17), rest);
        let rest = minus_n.mul_add(angle.lit_for(-1.7151245100058819e-15, -1.4973849048591698e-33), rest);
        Self { count, rest, ordinary: angle.lt(angle.lit_for(65536.0, 1e9)) }
    }

    /// Bit `index` of `n`, as the sign bit.
    #[inline(always)]
    fn bit(self, index: u32) -> L {
        self.count.shift_left(if L::SINGLE { 31 } else { 63 } - index)
    }

    #[inline(always)]
    fn is_even(self) -> L::Mask {
        self.count.and(self.count.lit_bits(1)).or(self.count.lit(1.0)).equals(1.0)
    }

    /// The sine and cosine of `x`, whose magnitude this is.
    #[inline(always)]
    fn sin_cos(self, x: L) -> [L; 2] {
        let square = self.rest * self.rest;
        let (sin, cos) = (odd(&SIN, self.rest), COS.at(square).mul_add(square, 1.0));
        [
            select(self.is_even(), sin, cos).flip_sign(self.bit(1).xor(x)),
            select(self.is_even(), cos, sin).flip_sign(self.bit(1).xor(self.bit(0))),
        ]
    }
}

/// The sine and the cosine, from one range reduction.
#[inline(always)]
pub fn sin_cos<L: Lanes>(x: L) -> (L, L) {
    let angle = Quadrants::of(x.abs());
    if const { L::IN_SHADER } {
        return (sin(x), cos(x));
    }
    with_fallback(angle.sin_cos(x), angle.ordinary, [x], |[x]| x.sin_cos().into()).into()
}

/// The sine.
#[inline(always)]
pub fn sin<L: Lanes>(x: L) -> L {
    let angle = Quadrants::of(x.abs());
    real_fallback!(angle.sin_cos(x)[0], if angle.ordinary, else |x| x.sin(), or x.lit(f64::NAN))
}

/// The cosine.
#[inline(always)]
pub fn cos<L: Lanes>(x: L) -> L {
    let angle = Quadrants::of(x.abs());
    real_fallback!(angle.sin_cos(x)[1], if angle.ordinary, else |x| x.cos(), or x.lit(f64::NAN))
}

/// The tangent.
#[inline(always)]
pub fn tan<L: Lanes>(x: L) -> L {
    let angle = Quadrants::of(x.abs());
    let tan = odd(&TAN, angle.rest);
    real_fallback!(select(angle.is_even(), tan, x.lit(-1.0) / tan).flip_sign(x), if angle.ordinary, else |x| x.tan(), or x.lit(f64::NAN))
}

/// Whether `|x| ≤ ½`; there `asin |x|`, and elsewhere `acos |x| / 2`.
#[inline(always)]
fn folded_asin<L: Lanes>(x: L) -> (L::Mask, L) {
    let (a, small) = (x.abs(), x.abs().le(0.5));
    let folded = a.mul_add(-0.5, 0.5);
    let (root, square) = (select(small, a, folded.sqrt()), select(small, a * a, folded));
    (small, (root * square).mul_add(ASIN.at(square), root))
}

/// The inverse sine.
#[inline(always)]
pub fn asin<L: Lanes>(x: L) -> L {
    let (small, angle) = folded_asin(x);
    select(small, angle, angle.mul_add(-2.0, FRAC_PI_2)).flip_sign(x)
}

/// The inverse cosine.
#[inline(always)]
pub fn acos<L: Lanes>(x: L) -> L {
    let (small, angle) = folded_asin(x);
    let outer = select(x.lt(0.0), angle.mul_add(-2.0, PI), angle + angle);
    select(small, x.lit(FRAC_PI_2) - angle.flip_sign(x), outer)
}

/// The inverse tangent.
#[inline(always)]
pub fn atan<L: Lanes>(x: L) -> L {
    let (a, steep) = (x.abs(), x.abs().gt(1.0));
    let angle = odd(&ATAN, select(steep, a.lit(1.0) / a, a));
    select(steep, a.lit(FRAC_PI_2) - angle, angle).flip_sign(x)
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub fn atan2<L: Lanes>(y: L, x: L) -> L {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise.gt(run);
    let ratio = select(steep, run, rise) / select(steep, rise, run);
    // The ratios 0/0 and inf/inf.
    let ratio = select(rise.equals(run), select(run.equals(0.0), run, run.lit(1.0)), ratio);
    let angle = odd(&ATAN, ratio);
    let angle = select(steep, x.lit(FRAC_PI_2) - angle, angle);
    select(x.lit(1.0).copysign(x).lt(0.0), x.lit(PI) - angle, angle).flip_sign(y)
}
