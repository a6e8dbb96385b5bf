//! Complex arithmetic and elementary functions on lanes, with the special values of C99 Annex G.
//!
//! A vector formula serves ordinary arguments. The other lanes go to the scalar functions in [`rare`].

mod arithmetic;
mod elementary;
mod rare;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub use arithmetic::*;
pub use elementary::*;

use super::plain::inlined;
use super::{Arithmetic, Lane, OrConstant};

/// Complex numbers with their real and imaginary parts in separate lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cx<L> {
    /// The real parts.
    pub re: L,
    /// The imaginary parts.
    pub im: L,
}

impl<L: Lane> Cx<L> {
    /// `re + i im`
    #[inline(always)]
    pub fn new(re: L, im: L) -> Self {
        Self { re, im }
    }

    /// `re + 0i`
    #[inline(always)]
    pub fn from_real(re: L) -> Self {
        Self::new(re, re.lit(0.0))
    }
}

/// `usual`, except that the lanes that are not `ordinary` come from a function in [`rare`].
macro_rules! mended {
    ($usual:expr, if $ordinary:expr, else $rare:ident($z:ident $(, $w:ident)?)) => {{
        let (usual, args) = ($usual, [$z.re, $z.im $(, $w.re, $w.im)?]);
        let [re, im] = $crate::num::lane::mend([usual.re, usual.im], $ordinary, args, super::rare::$rare);
        Cx::new(re, im)
    }};
}
use mended;

macro_rules! operators {
    ($($Op:ident $op:ident($z:ident, $w:ident: $Other:ty) = $body:expr;)*) => {$(
        impl<L: Lane> $Op<$Other> for Cx<L> {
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

impl<L: Lane> Neg for Cx<L> {
    type Output = Self;
    inlined! { neg(self) -> Self = Self::new(-self.re, -self.im); }
}

impl<L: Lane> Arithmetic for Cx<L> {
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
