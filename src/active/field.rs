//! The traits that nalgebra asks of a real scalar, which come from the crates `simba` and `approx`.

use approx::{AbsDiffEq, RelativeEq, UlpsEq};
use num_traits::FloatConst;
use simba::scalar::{ComplexField, Field, RealField, SubsetOf};
use simba::simd::PrimitiveSimdValue;

use super::recorder::Active;
use crate::num::inlined;

impl PrimitiveSimdValue for Active {}

impl Field for Active {}

impl SubsetOf<Self> for Active {
    inlined! {
        to_superset(&self) -> Self = *self;
        from_superset_unchecked(x: &Self) -> Self = *x;
        is_in_subset(_: &Self) -> bool = true;
    }
}

macro_rules! subsets {
    ($($type:ty),*) => {$(
        impl SubsetOf<Active> for $type {
            inlined! {
                to_superset(&self) -> Active = (*self).into();
                from_superset_unchecked(x: &Active) -> Self = x.value() as Self;
                is_in_subset(_: &Active) -> bool = true;
            }
        }
    )*};
}
subsets!(f32, f64);

impl AbsDiffEq for Active {
    type Epsilon = Self;

    inlined! {
        default_epsilon() -> Self = f64::default_epsilon().into();
        abs_diff_eq(&self, other: &Self, epsilon: Self) -> bool =
            self.value().abs_diff_eq(&other.value(), epsilon.value());
    }
}

impl RelativeEq for Active {
    inlined! {
        default_max_relative() -> Self = f64::default_max_relative().into();
        relative_eq(&self, other: &Self, epsilon: Self, most: Self) -> bool =
            self.value().relative_eq(&other.value(), epsilon.value(), most.value());
    }
}

impl UlpsEq for Active {
    inlined! {
        default_max_ulps() -> u32 = f64::default_max_ulps();
        ulps_eq(&self, other: &Self, epsilon: Self, most: u32) -> bool =
            self.value().ulps_eq(&other.value(), epsilon.value(), most);
    }
}

/// Hands methods to their namesakes on [`Active`].
macro_rules! namesakes {
    ($($name:ident $(($($other:ident),+))?)*) => {
        inlined! { $($name(self $($(, $other: Self)+)?) -> Self = Self::$name(self $($(, $other)+)?);)* }
    };
}

impl ComplexField for Active {
    type RealField = Self;

    namesakes! {
        floor ceil round trunc fract abs recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan
        sinh cosh tanh asinh acosh atanh mul_add(factor, term) hypot(other) log(base) powf(exponent)
    }

    inlined! {
        from_real(x: Self) -> Self = x;
        real(self) -> Self = self;
        imaginary(self) -> Self = 0.into();
        conjugate(self) -> Self = self;
        modulus(self) -> Self = self.abs();
        norm1(self) -> Self = self.abs();
        modulus_squared(self) -> Self = self.powi(2);
        argument(self) -> Self = if self >= 0.0 { 0.into() } else { Self::PI() };
        scale(self, factor: Self) -> Self = self * factor;
        unscale(self, factor: Self) -> Self = self / factor;
        sin_cos(self) -> (Self, Self) = Self::sin_cos(self);
        powi(self, exponent: i32) -> Self = Self::powi(self, exponent);
        powc(self, exponent: Self) -> Self = self.powf(exponent);
        is_finite(&self) -> bool = Self::is_finite(*self);
        try_sqrt(self) -> Option<Self> = (self >= 0.0).then(|| self.sqrt());
        // At 0 the two must still multiply to `self`, slope and all: a Householder reflection counts on it.
        to_exp(self) -> (Self, Self) = if self >= 0.0 { (self, 1.into()) } else { (-self, (-1).into()) };
    }
}

impl RealField for Active {
    namesakes! { copysign(sign) max(other) min(other) atan2(other) }

    inlined! {
        is_sign_positive(&self) -> bool = Self::is_sign_positive(*self);
        is_sign_negative(&self) -> bool = Self::is_sign_negative(*self);
        clamp(self, low: Self, high: Self) -> Self = if self < low { low } else if self > high { high } else { self };
        min_value() -> Option<Self> = Some(f64::MIN.into());
        max_value() -> Option<Self> = Some(f64::MAX.into());
        pi() -> Self = Self::PI();
        two_pi() -> Self = Self::TAU();
        frac_pi_2() -> Self = Self::FRAC_PI_2();
        frac_pi_3() -> Self = Self::FRAC_PI_3();
        frac_pi_4() -> Self = Self::FRAC_PI_4();
        frac_pi_6() -> Self = Self::FRAC_PI_6();
        frac_pi_8() -> Self = Self::FRAC_PI_8();
        frac_1_pi() -> Self = Self::FRAC_1_PI();
        frac_2_pi() -> Self = Self::FRAC_2_PI();
        frac_2_sqrt_pi() -> Self = Self::FRAC_2_SQRT_PI();
        e() -> Self = Self::E();
        log2_e() -> Self = Self::LOG2_E();
        log10_e() -> Self = Self::LOG10_E();
        ln_2() -> Self = Self::LN_2();
        ln_10() -> Self = Self::LN_10();
    }
}
