//! Polynomials with a set of coefficients for each precision.

use crate::num::Lane;

/// Coefficients, lowest first.
pub struct Polynomial {
    pub fast: &'static [f64],
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Polynomial {
    /// The value at `x`.
    #[inline(always)]
    pub fn at<L: Lane>(&self, x: L) -> L {
        if !L::SINGLE {
            // Two interleaved chains halve the wait for a long polynomial. The last step is plain, for accuracy.
            let square = x * x;
            let rest = horner::<L, 2>(square, &self.double[2..]).mul_add(x, horner::<L, 2>(square, &self.double[1..]));
            rest.mul_add(x, self.double[0])
        } else {
            horner::<L, 1>(x, if L::FAST { self.fast } else { self.single })
        }
    }
}

/// The polynomial that has every `STEP`th of these coefficients.
#[inline(always)]
pub fn horner<L: Lane, const STEP: usize>(x: L, coefficients: &[f64]) -> L {
    let mut index = (coefficients.len() - 1) / STEP * STEP;
    let mut sum = x.lit(coefficients[index]);
    while index > 0 {
        index -= STEP;
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}
