//! The operators, and roots.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::cx::{Cx, abs2, plain_product, plain_quotient, plain_rsqrt, plain_sqrt};
use super::rare;
use crate::num::fallback::complex_fallback;
use crate::num::lanes::out_of_line;
use crate::num::{Arithmetic, Lanes, OrConstant, inlined, select};

macro_rules! operators {
    ($($Op:ident $op:ident($z:ident, $w:ident: $Other:ty) = $body:expr;)*) => {$(
        impl<L: Lanes> $Op<$Other> for Cx<L> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, $w: $Other) -> Self {
                let $z = self;
                $body
            }
        }
    )*};
}
operators! {
    Add add(z, w: Self) = Self::new(z.re + w.re, z.im + w.im);
    Sub sub(z, w: Self) = Self::new(z.re - w.re, z.im - w.im);
    Mul mul(z, w: Self) = product(z, w);
    Div div(z, w: Self) = quotient(z, w);
    Add add(z, c: f64) = Self::new(z.re + c, z.im);
    Sub sub(z, c: f64) = Self::new(z.re - c, z.im);
    Mul mul(z, c: f64) = Self::new(z.re * c, z.im * c);
    Div div(z, c: f64) = Self::new(z.re / c, z.im / c);
}

impl<L: Lanes> Neg for Cx<L> {
    type Output = Self;
    inlined! { neg(self) -> Self = Self::new(-self.re, -self.im); }
}

impl<L: Lanes> Arithmetic for Cx<L> {
    type Mask = L::Mask;
    inlined! {
        lit(self, value: f64) -> Self = Self::from_real(self.re.lit(value));
        is_single(self) -> bool = L::SINGLE;
        lt(self, other: impl OrConstant<Self>) -> L::Mask = self.re.lt(other.like(self).re);
        le(self, other: impl OrConstant<Self>) -> L::Mask = self.re.le(other.like(self).re);
        equals(self, other: impl OrConstant<Self>) -> L::Mask =
            self.re.equals(other.like(self).re) & self.im.equals(other.like(self).im);
        select(mask: L::Mask, yes: Self, no: Self) -> Self =
            Self::new(L::select(mask, yes.re, no.re), L::select(mask, yes.im, no.im));
    }
}

/// False where a part is infinite or NaN, and perhaps where both are huge.
#[inline(always)]
fn is_finite<L: Lanes>(z: Cx<L>) -> L::Mask {
    (z.re + z.im).abs().lt(f64::INFINITY)
}

#[inline(always)]
fn product<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let usual = plain_product(z, w);
    complex_fallback!(usual, if is_finite(usual), else product(z, w))
}

/// The product, but 0 where either factor is.
#[inline(always)]
pub fn mul0<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let usual = plain_product(z, w);
    complex_fallback!(usual, if is_finite(usual), else mul0(z, w))
}

/// `z²`, accurate in each part.
#[inline(always)]
pub fn square<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let usual = Cx::new((z.re - z.im) * (z.re + z.im), z.re * z.im * 2.0);
    complex_fallback!(usual, if is_finite(usual), else square(z))
}

#[inline(always)]
fn quotient<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let ordinary = abs2(w).is_full_square() & (abs2(z).is_full_square() | z.equals(0.0));
    complex_fallback!(plain_quotient(z, w), if ordinary, else quotient(z, w))
}

/// `1 / z`, accurate in each part.
#[inline(always)]
pub fn recip<L: Lanes>(z: Cx<L>) -> Cx<L> {
    complex_fallback!(Cx::new(z.re / abs2(z), -z.im / abs2(z)), if abs2(z).is_full_square(), else recip(z))
}

/// `z / |z|`, and 0 at 0.
#[inline(always)]
pub fn sign<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let modulus = abs2(z).sqrt();
    complex_fallback!(Cx::new(z.re / modulus, z.im / modulus), if abs2(z).is_full_square(), else sign(z))
}

/// Sends every infinity to `(inf, ±0)`.
#[inline(always)]
pub fn proj<L: Lanes>(z: Cx<L>) -> Cx<L> {
    let infinite = z.re.abs().equals(f64::INFINITY) | z.im.abs().equals(f64::INFINITY);
    select(infinite, Cx::new(z.re.lit(f64::INFINITY), z.im.lit(0.0).copysign(z.im)), z)
}

/// The square root with a non-negative real part.
#[inline(always)]
pub fn sqrt<L: Lanes>(z: Cx<L>) -> Cx<L> {
    out_of_line!(z.re, complex_fallback!(plain_sqrt(z), if abs2(z).is_full_square(), else sqrt(z)))
}

/// `1 / √z`
#[inline(always)]
pub fn rsqrt<L: Lanes>(z: Cx<L>) -> Cx<L> {
    complex_fallback!(plain_rsqrt(z), if abs2(z).is_full_square(), else rsqrt(z))
}
