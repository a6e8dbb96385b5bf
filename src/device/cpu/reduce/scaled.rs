//! Numbers with an exponent of their own, for products whose partial results leave the range of an `f64`.

use std::ops::Mul;

use crate::num::Stored;

/// 2⁴⁰⁰. Two numbers within this factor of 1 have a normal product.
const STEP: f64 = f64::from_bits((1023 + 400) << 52);

/// The greater part's magnitude, or NaN.
#[inline(always)]
fn size<T: Stored>(x: T) -> f64 {
    let (re, im) = (x.widen().re.abs(), x.widen().im.abs());
    if T::DTYPE.is_complex() && (im > re || im.is_nan()) { im } else { re }
}

/// Whether `x` has all its digits: it is not zero, subnormal, infinite or NaN.
#[inline(always)]
pub fn is_normal<T: Stored>(x: T) -> bool {
    let least = if T::DTYPE.real() == f32::DTYPE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    (size(x) >= least) & (size(x) < f64::INFINITY)
}

/// `x` if it [`is_normal`], or else NaN, which marks a product as one to be taken again.
#[inline(always)]
pub fn or_nan<T: Stored>(x: T) -> T {
    if is_normal(x) { x } else { T::of(f64::NAN) }
}

/// `digits * STEP^steps`, where `W` is `f64` or `Complex64`.
#[derive(Clone, Copy)]
pub struct Scaled<W> {
    pub digits: W,
    pub steps: i64,
}

impl<W: Stored> Scaled<W> {
    #[inline(always)]
    pub fn new<T: Stored>(x: T) -> Self {
        Self { digits: W::narrow(x.widen()), steps: 0 }.balanced()
    }

    #[inline(always)]
    fn balanced(mut self) -> Self {
        while size(self.digits) > STEP && size(self.digits).is_finite() {
            self = self.stepped(1);
        }
        while size(self.digits) < 1.0 / STEP && size(self.digits) > 0.0 {
            self = self.stepped(-1);
        }
        self
    }

    /// The same number with one step more, or one fewer.
    #[inline(always)]
    fn stepped(self, by: i64) -> Self {
        Self { digits: W::narrow(self.digits.widen() * if by > 0 { 1.0 / STEP } else { STEP }), steps: self.steps + by }
    }

    #[inline(always)]
    pub fn value<T: Stored>(mut self) -> T {
        // Beyond this the result is zero or infinite in any case.
        self.steps = self.steps.clamp(-4, 4);
        while self.steps != 0 {
            self = self.stepped(-self.steps.signum());
        }
        T::narrow(self.digits.widen())
    }
}

impl<W: Stored + Mul<Output = W>> Mul for Scaled<W> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self { digits: self.digits * other.digits, steps: self.steps + other.steps }.balanced()
    }
}
