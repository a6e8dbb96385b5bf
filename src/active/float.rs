//! The functions of `f64` on active scalars, and the traits of `num_traits`.
//!
//! Each value is that of `f64`, so generic code takes the same branches on both. Each slope is the rule table's.

use std::cell::Cell;
use std::num::FpCategory;

use num_traits::{Bounded, Float, FloatConst, FromPrimitive, Num, NumCast, One, Signed, ToPrimitive, Zero};

use super::recorder::Active;
use crate::num::inlined;
use crate::rules::{self, powers};

/// Defines methods that need no trait in scope, and hands the same ones to [`Float`].
macro_rules! functions {
    (
        rows: $($method:ident $(($second:ident))? $Row:ident)*;
        staircases: $($staircase:ident)*;
        tests: $($test:ident)*;
        constants: $($constant:ident)*;
        written: $($written:ident($($argument:ident: $Argument:ty),*) -> $Output:ty;)*
    ) => {
        impl Active {
            $(
                #[doc = concat!("As [`f64::", stringify!($method), "`].")]
                #[inline]
                #[track_caller]
                pub fn $method(self $(, $second: impl Into<Self>)?) -> Self {
                    $(let $second: Self = $second.into();)?
                    Self::row_with_value::<rules::$Row, _>([self $(, $second)?], self.value().$method($($second.value())?))
                }
            )*
            $(
                #[doc = concat!("As [`f64::", stringify!($staircase), "`]. The result is a constant.")]
                #[inline]
                pub fn $staircase(self) -> Self {
                    Self::constant(self.value().$staircase())
                }
            )*
            $(
                #[doc = concat!("As [`f64::", stringify!($test), "`].")]
                #[inline]
                pub fn $test(self) -> bool {
                    self.value().$test()
                }
            )*
        }

        impl Float for Active {
            inlined! {
                $($method(self $(, $second: Self)?) -> Self = Self::$method(self $(, $second)?);)*
                $($staircase(self) -> Self = Self::$staircase(self);)*
                $($test(self) -> bool = Self::$test(self);)*
                $($constant() -> Self = Self::constant(<f64 as Float>::$constant());)*
                $($written(self $(, $argument: $Argument)*) -> $Output = Self::$written(self $(, $argument)*);)*
                abs_sub(self, other: Self) -> Self = if self <= other { Self::zero() } else { self - other };
                classify(self) -> FpCategory = self.value().classify();
                integer_decode(self) -> (u64, i16, i8) = self.value().integer_decode();
            }
        }
    };
}
functions! {
    rows: abs Abs  recip Recip  sqrt Sqrt  cbrt Cbrt  exp Exp  exp2 Exp2  exp_m1 ExpM1  ln Ln  log2 Log2  log10 Log10
        ln_1p Ln1p  sin Sin  cos Cos  tan Tan  asin Asin  acos Acos  atan Atan  sinh Sinh  cosh Cosh  tanh Tanh
        asinh Asinh  acosh Acosh  atanh Atanh  powf(exponent) Pow  atan2(other) Atan2  hypot(other) Hypot;
    staircases: floor ceil round trunc signum;
    tests: is_nan is_infinite is_finite is_normal is_sign_positive is_sign_negative;
    constants: nan infinity neg_infinity neg_zero min_value max_value min_positive_value epsilon;
    written:
        powi(exponent: i32) -> Self;
        log(base: Self) -> Self;
        max(other: Self) -> Self;
        min(other: Self) -> Self;
        clamp(low: Self, high: Self) -> Self;
        copysign(sign: Self) -> Self;
        mul_add(factor: Self, term: Self) -> Self;
        fract() -> Self;
        to_degrees() -> Self;
        to_radians() -> Self;
        sin_cos() -> (Self, Self);
}

impl Active {
    /// As [`f64::powi`].
    #[inline(always)]
    pub fn powi(self, exponent: i32) -> Self {
        let y = self.value().powi(exponent);
        match exponent {
            -2 => Self::row_with_value::<powers::InverseSquare, 1>([self], y),
            -1 => Self::row_with_value::<rules::Recip, 1>([self], y),
            2 => Self::row_with_value::<rules::Square, 1>([self], y),
            3 => Self::row_with_value::<powers::Cube, 1>([self], y),
            _ => Self::row_with_value::<rules::Pow, 2>([self, exponent.into()], y),
        }
    }

    /// As [`f64::log`].
    #[inline]
    #[track_caller]
    pub fn log(self, base: impl Into<Self>) -> Self {
        self.ln() / base.into().ln()
    }

    /// As [`f64::max`], which ignores a NaN. On a tie the gradient goes to `other`.
    #[inline]
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other: Self = other.into();
        if self > other || other.is_nan() { self } else { other }
    }

    /// As [`f64::min`], which ignores a NaN. On a tie the gradient goes to `self`.
    #[inline]
    pub fn min(self, other: impl Into<Self>) -> Self {
        let other: Self = other.into();
        if self <= other || other.is_nan() { self } else { other }
    }

    /// As [`f64::clamp`]. On a bound the gradient goes to `self`.
    #[inline]
    #[track_caller]
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        let (low, high): (Self, Self) = (low.into(), high.into());
        assert!(low <= high, "clamp between {low} and {high}: the bounds must be in order");
        let raised = if self < low { low } else { self };
        if raised > high { high } else { raised }
    }

    /// As [`f64::copysign`].
    #[inline]
    pub fn copysign(self, sign: impl Into<Self>) -> Self {
        if self.is_sign_negative() == sign.into().is_sign_negative() { self } else { -self }
    }

    /// As [`f64::fract`].
    #[inline]
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    /// As [`f64::to_degrees`].
    #[inline]
    pub fn to_degrees(self) -> Self {
        self.chained(self.value().to_degrees(), 1_f64.to_degrees())
    }

    /// As [`f64::to_radians`].
    #[inline]
    pub fn to_radians(self) -> Self {
        self.chained(self.value().to_radians(), 1_f64.to_radians())
    }

    /// As [`f64::sin_cos`].
    #[inline]
    pub fn sin_cos(self) -> (Self, Self) {
        let (sin, cos) = self.value().sin_cos();
        (self.chained(sin, cos), self.chained(cos, -sin))
    }
}

impl Zero for Active {
    inlined! {
        zero() -> Self = Self::constant(0.0);
        is_zero(&self) -> bool = *self == 0.0;
    }
}

impl One for Active {
    inlined! { one() -> Self = Self::constant(1.0); }
}

impl Bounded for Active {
    inlined! {
        min_value() -> Self = Self::constant(f64::MIN);
        max_value() -> Self = Self::constant(f64::MAX);
    }
}

impl Num for Active {
    type FromStrRadixErr = <f64 as Num>::FromStrRadixErr;

    fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(Self::constant)
    }
}

impl Signed for Active {
    inlined! {
        abs(&self) -> Self = Self::abs(*self);
        abs_sub(&self, other: &Self) -> Self = Float::abs_sub(*self, *other);
        signum(&self) -> Self = Self::signum(*self);
        is_positive(&self) -> bool = self.is_sign_positive();
        is_negative(&self) -> bool = self.is_sign_negative();
    }
}

macro_rules! constants {
    ($($name:ident)*) => {
        impl FloatConst for Active {
            inlined! { $($name() -> Self = Self::constant(f64::$name());)* }
        }
    };
}
constants! {
    E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LN_10 LN_2
    LOG10_2 LOG10_E LOG2_10 LOG2_E PI SQRT_2 TAU
}

thread_local! {
    /// The scalar that was last converted to an `f64`.
    static CONVERTED: Cell<Option<Active>> = const { Cell::new(None) };
}

impl ToPrimitive for Active {
    inlined! {
        to_i64(&self) -> Option<i64> = self.value().to_i64();
        to_u64(&self) -> Option<u64> = self.value().to_u64();
        to_f32(&self) -> Option<f32> = self.value().to_f32();
        to_f64(&self) -> Option<f64> = {
            CONVERTED.set(Some(*self));
            Some(self.value())
        };
    }
}

impl NumCast for Active {
    /// A cast from an active scalar keeps its derivative. The trait hides the type, which only its conversion reveals.
    #[inline(always)]
    fn from<T: ToPrimitive>(number: T) -> Option<Self> {
        if size_of::<T>() < size_of::<Self>() {
            return number.to_f64().map(Self::constant);
        }
        CONVERTED.set(None);
        let value = number.to_f64()?;
        Some(CONVERTED.get().filter(|own| own.value().to_bits() == value.to_bits()).unwrap_or(Self::constant(value)))
    }
}

impl FromPrimitive for Active {
    inlined! {
        from_i64(number: i64) -> Option<Self> = f64::from_i64(number).map(Self::constant);
        from_u64(number: u64) -> Option<Self> = f64::from_u64(number).map(Self::constant);
        from_f32(number: f32) -> Option<Self> = Some(number.into());
        from_f64(number: f64) -> Option<Self> = Some(number.into());
    }
}
