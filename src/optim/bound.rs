//! Arithmetic on what is known of the size of a tensor's elements.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::num::{Arithmetic, Float, OrConstant, constant_operators};
use crate::prim::{Method, Real, Settings};

/// Stands for any number from `least` up whose magnitude is at most `most`.
///
/// It works in the update's own precision, so that whatever could overflow on the way leaves a bound that is not finite.
#[derive(Clone, Copy)]
pub struct Bound<T> {
    pub most: T,
    least: T,
}

impl<T: Float> Bound<T> {
    #[inline(always)]
    pub fn within(most: T) -> Self {
        Self { most, least: -most }
    }

    #[inline(always)]
    pub fn exactly(number: T) -> Self {
        Self { most: number.abs(), least: number }
    }
}

/// Bounds the direction of Adam or RMSProp, `|mean| / (√square + epsilon)`. The bounds of the two moments give only
/// `|mean| / epsilon`, which is beyond the range of `f16`. But a gradient that raises the one raises the other too.
#[derive(Clone, Copy)]
pub struct Direction {
    pub most: f64,
    epsilon: f64,
}

impl Direction {
    pub const UNKNOWN: Self = Self { most: f64::INFINITY, epsilon: 0.0 };

    /// If no element of the first moment exceeds `mean`.
    pub fn knowing<T: Float>(self, mean: f64, settings: &[T; Settings::LEN]) -> Self {
        let [.., epsilon, _, _] = settings.map(T::as_f64);
        if mean / epsilon < self.most { Self { most: mean / epsilon, epsilon } } else { self }
    }

    /// After an update, before which no element of the first moment exceeded `mean`.
    pub fn after<T: Float>(self, method: Method, settings: &[T; Settings::LEN], mean: f64) -> Self {
        let [_, _, fresh_first, memory, fresh, epsilon, ..] = settings.map(T::as_f64);
        // Beside a smaller epsilon, a square that underflows would count.
        if !matches!(method, Method::Adam | Method::RmsProp) || epsilon < 1e-15 {
            return Self::UNKNOWN;
        }
        let known = self.knowing(mean, settings);
        let growth = (known.epsilon / epsilon).max(memory.sqrt().recip());
        let old = if matches!(method, Method::Adam) { known.most * growth } else { 0.0 };
        // The margins cover roundings.
        Self { most: 1.001 * (((1.0 - fresh_first).abs() + 1e-6) * old + fresh_first / fresh.sqrt()), epsilon }
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        #[allow(clippy::suspicious_arithmetic_impl, reason = "the bounds of a difference add up")]
        impl<T: Float> $Op for Bound<T> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}
operators! {
    Add add |a, b| Self { most: a.most + b.most, least: a.least + b.least };
    Sub sub |a, b| Self::within(a.most + b.most);
    Mul mul |a, b| Self::within(a.most * b.most);
    Div div |a, b| Self::within(if b.least > T::of(0.0) { a.most / b.least } else { T::infinity() });
}
constant_operators!([T: Float] Bound<T>);

impl<T: Float> Neg for Bound<T> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::within(self.most)
    }
}

/// A comparison may go either way, so a choice allows for both branches.
impl<T: Float> Arithmetic for Bound<T> {
    type Mask = bool;

    #[inline(always)]
    fn lit(self, value: f64) -> Self {
        Self::exactly(T::of(value))
    }

    fn is_single(self) -> bool {
        T::SINGLE
    }

    fn lt(self, _: impl OrConstant<Self>) -> bool {
        true
    }

    fn le(self, _: impl OrConstant<Self>) -> bool {
        true
    }

    fn equals(self, _: impl OrConstant<Self>) -> bool {
        true
    }

    #[inline(always)]
    fn select(_: bool, yes: Self, no: Self) -> Self {
        Self::within(yes.most + no.most)
    }
}

impl<T: Float> Real for Bound<T> {
    #[inline(always)]
    fn times_plus(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    #[inline(always)]
    fn root(self) -> Self {
        Self { most: self.most.sqrt(), least: T::of(0.0) }
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        Self { least: T::of(0.0), ..self }
    }
}
