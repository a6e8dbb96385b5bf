//! Polynomials with a set of coefficients for each precision.

use crate::num::Lanes;

/// Coefficients, lowest first.
pub struct Polynomial {
    pub fast: &'static [f64],
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Polynomial {
    /// The value at `x`.
    #[inline(always)]
    pub fn at<L: Lanes>(&self, x: L) -> L {
        self.scaled_at(x, 1.0)
    }

    /// The value at `x` times a power of two, which goes into the coefficients and so costs nothing.
    #[inline(always)]
    pub fn scaled_at<L: Lanes>(&self, x: L, scale: f64) -> L {
        if L::SINGLE {
            return horner(x, if L::FAST && !self.fast.is_empty() { self.fast } else { self.single }, 1, scale);
        }
        // Two interleaved chains halve the wait for a long polynomial. The last step is plain, for accuracy.
        let (even, odd) = (horner(x * x, &self.double[2..], 2, scale), horner(x * x, &self.double[1..], 2, scale));
        even.mul_add(x, odd).mul_add(x, self.double[0] * scale)
    }

    /// The value at `x`, and the slope of the line from there to the value at `other`, however near that is.
    #[inline(always)]
    pub fn with_secant<L: Lanes>(&self, x: L, other: L) -> (L, L) {
        let (mut value, mut slope) = (x.lit(0.0), x.lit(0.0));
        for &coefficient in if L::SINGLE { self.single } else { self.double }.iter().rev() {
            (value, slope) = (value.mul_add(x, coefficient), slope.mul_add(other, value));
        }
        (value, slope)
    }

    /// The value at `x` to about four digits, in any precision.
    #[inline(always)]
    pub fn roughly_at<L: Lanes>(&self, x: L) -> L {
        horner(x, self.fast, 1, 1.0)
    }
}

/// The polynomial that has every `step`th of these coefficients.
#[inline(always)]
fn horner<L: Lanes>(x: L, coefficients: &[f64], step: usize, scale: f64) -> L {
    let mut index = (coefficients.len() - 1) / step * step;
    let mut sum = x.lit(coefficients[index] * scale);
    while index > 0 {
        index -= step;
        sum = sum.mul_add(x, coefficients[index] * scale);
    }
    sum
}
