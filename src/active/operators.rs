//! The standard library's traits on active scalars, and those that let the rule table's formulas run on them.

use std::cmp::Ordering;
use std::fmt;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use super::recorder::Active;
use crate::num::{Arithmetic, OrConstant, inlined};
use crate::rules::{self, Number, Rule};

macro_rules! conversions {
    ($($type:ty),*) => {$(
        impl From<$type> for Active {
            inlined! { from(value: $type) -> Self = Self::constant(value.into()); }
        }
    )*};
}
conversions!(f64, f32, i32, u32);

/// What can stand on either side of an operator.
trait Side {
    fn active(self) -> Active;
}

impl Side for Active {
    inlined! { active(self) -> Active = self; }
}

impl Side for f64 {
    inlined! { active(self) -> Active = Active::constant(self); }
}

impl<S: Side + Copy> Side for &S {
    inlined! { active(self) -> Active = (*self).active(); }
}

macro_rules! operators {
    ($($Op:ident $op:ident, $Assign:ident $assign:ident, $apply:expr;)*) => {$(
        operators!(@sides $Op $op, $apply; Active, Active; Active, &Active; &Active, Active; &Active, &Active;
            Active, f64; Active, &f64; &Active, f64; f64, Active; f64, &Active;);
        operators!(@assign $Assign $assign, $apply; Active, &Active, f64);
    )*};
    (@sides $Op:ident $op:ident, $apply:expr; $($Left:ty, $Right:ty;)*) => {$(
        impl $Op<$Right> for $Left {
            type Output = Active;
            #[inline(always)]
            #[track_caller]
            fn $op(self, other: $Right) -> Active {
                $apply(self.active(), other.active())
            }
        }
    )*};
    (@assign $Assign:ident $assign:ident, $apply:expr; $($Right:ty),*) => {$(
        impl $Assign<$Right> for Active {
            #[inline(always)]
            #[track_caller]
            fn $assign(&mut self, other: $Right) {
                *self = $apply(*self, other.active());
            }
        }
    )*};
}
operators! {
    Add add, AddAssign add_assign, Active::arithmetic::<rules::Add>;
    Sub sub, SubAssign sub_assign, Active::arithmetic::<rules::Sub>;
    Mul mul, MulAssign mul_assign, Active::arithmetic::<rules::Mul>;
    Div div, DivAssign div_assign, Active::arithmetic::<rules::Div>;
    Rem rem, RemAssign rem_assign, remainder;
}

#[inline]
#[track_caller]
fn remainder(a: Active, b: Active) -> Active {
    Active::row_with_value::<rules::Rem, 2>([a, b], a.value() % b.value())
}

macro_rules! by_value_and_reference {
    ($($Item:ty),*) => {$(
        impl<'a> Neg for $Item {
            type Output = Active;
            inlined! { neg(self) -> Active = self.chained(-self.value(), -1.0); }
        }

        impl<'a> Sum<$Item> for Active {
            #[inline]
            fn sum<I: Iterator<Item = $Item>>(terms: I) -> Self {
                terms.fold(Self::constant(-0.0), Add::add)
            }
        }

        impl<'a> Product<$Item> for Active {
            #[inline]
            fn product<I: Iterator<Item = $Item>>(factors: I) -> Self {
                factors.fold(Self::constant(1.0), Mul::mul)
            }
        }
    )*};
}
by_value_and_reference!(Active, &'a Active);

macro_rules! comparisons {
    ($($Left:ty, $Right:ty;)*) => {$(
        impl PartialEq<$Right> for $Left {
            inlined! { eq(&self, other: &$Right) -> bool = self.active().value() == other.active().value(); }
        }

        impl PartialOrd<$Right> for $Left {
            inlined! {
                partial_cmp(&self, other: &$Right) -> Option<Ordering> =
                    self.active().value().partial_cmp(&other.active().value());
            }
        }
    )*};
}
// A second `PartialOrd` for `f64` would stop `a < b.into()` from compiling, in every program that uses this crate.
comparisons! { Active, Active; Active, f64; }

macro_rules! formats {
    ($($Format:ident),*) => {$(
        /// As its value.
        impl fmt::$Format for Active {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$Format::fmt(&self.value(), f)
            }
        }
    )*};
}
formats!(Debug, Display, LowerExp, UpperExp);

impl ndarray::ScalarOperand for Active {}

impl Active {
    /// `self * factor + term`, rounded once.
    #[inline]
    #[track_caller]
    pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        let (factor, term) = (factor.into(), term.into());
        (self * factor + term).chained(self.value().mul_add(factor.value(), term.value()), 1.0)
    }
}

impl Arithmetic for Active {
    type Mask = bool;

    inlined! {
        lit(self, value: f64) -> Self = Self::constant(value);
        is_single(self) -> bool = false;
        lt(self, other: impl OrConstant<Self>) -> bool = self < other.like(self);
        le(self, other: impl OrConstant<Self>) -> bool = self <= other.like(self);
        equals(self, other: impl OrConstant<Self>) -> bool = self == other.like(self);
        select(mask: bool, yes: Self, no: Self) -> Self = if mask { yes } else { no };
        mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
            Self::mul_add(self, factor.like(self), term.like(self));
    }
}

impl Number for Active {
    const IS_SCALAR: bool = true;

    inlined! {
        holds(mask: bool) -> bool = mask;
        stands_still(self) -> bool = self.is_constant();
        is_complex(self) -> bool = false;
    }

    #[inline(always)]
    fn apply<F: Rule<N>, const N: usize>(x: [Self; N]) -> Self {
        Self::row::<F, N>(x)
    }
}
