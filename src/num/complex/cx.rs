//! Complex lanes, and the textbook formulas on them, which hold only for ordinary numbers.

use crate::num::real::sum_of_squares;
use crate::num::{Lanes, select};

/// Complex numbers with their real and imaginary parts in separate lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cx<L> {
    /// The real parts.
    pub re: L,
    /// The imaginary parts.
    pub im: L,
}

impl<L: Lanes> Cx<L> {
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

    /// `[re, im]`
    #[inline(always)]
    pub fn parts(self) -> [L; 2] {
        [self.re, self.im]
    }
}

/// The conjugate.
#[inline(always)]
pub fn conj<L: Lanes>(z: Cx<L>) -> Cx<L> {
    Cx::new(z.re, -z.im)
}

/// `i z`, exactly.
#[inline(always)]
pub fn times_i<L: Lanes>(z: Cx<L>) -> Cx<L> {
    Cx::new(-z.im, z.re)
}

/// `|z|²`
#[inline(always)]
pub fn abs2<L: Lanes>(z: Cx<L>) -> L {
    sum_of_squares(z.re, z.im)
}

#[inline(always)]
pub(super) fn plain_product<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    // Unfused, so that the product commutes and `z conj(z)` is real.
    Cx::new(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)
}

#[inline(always)]
pub(super) fn plain_quotient<L: Lanes>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    Cx::new(z.re.mul_add(w.re, z.im * w.im) / abs2(w), (z.im * w.re - z.re * w.im) / abs2(w))
}

/// `√z / divisor`. The divisor goes in early, so that a tiny part keeps its digits.
#[inline(always)]
fn root_over<L: Lanes>(z: Cx<L>, divisor: L) -> Cx<L> {
    let root = ((z.re.abs() + abs2(z).sqrt()) * 0.5).sqrt();
    let (major, minor) = (root / divisor, z.im.abs() / ((root + root) * divisor));
    let left = z.re.lt(0.0);
    Cx::new(select(left, minor, major), select(left, major, minor).copysign(z.im))
}

#[inline(always)]
pub(super) fn plain_sqrt<L: Lanes>(z: Cx<L>) -> Cx<L> {
    root_over(z, z.re.lit(1.0))
}

#[inline(always)]
pub(super) fn plain_rsqrt<L: Lanes>(z: Cx<L>) -> Cx<L> {
    conj(root_over(z, abs2(z).sqrt()))
}
