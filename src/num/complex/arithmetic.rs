//! Products, quotients and roots.

use super::{Cx, mended};
use crate::num::lane::apart;
use crate::num::real::sum_of_squares;
use crate::num::{Arithmetic, Lane, select};

/// The conjugate.
#[inline(always)]
pub fn conj<L: Lane>(z: Cx<L>) -> Cx<L> {
    Cx::new(z.re, -z.im)
}

/// `i z`, exactly.
#[inline(always)]
pub fn times_i<L: Lane>(z: Cx<L>) -> Cx<L> {
    Cx::new(-z.im, z.re)
}

/// `|z|²`
#[inline(always)]
pub fn abs2<L: Lane>(z: Cx<L>) -> L {
    sum_of_squares(z.re, z.im)
}

/// False where a part is infinite or NaN, and perhaps where both are huge.
#[inline(always)]
fn is_finite<L: Lane>(z: Cx<L>) -> L::Mask {
    (z.re + z.im).abs().lt(f64::INFINITY)
}

#[inline(always)]
pub(super) fn plain_product<L: Lane>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    // Unfused, so that the product commutes and `z conj(z)` is real.
    Cx::new(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)
}

#[inline(always)]
pub(super) fn product<L: Lane>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let usual = plain_product(z, w);
    mended!(usual, if is_finite(usual), else product(z, w))
}

/// The product, but 0 where either factor is.
#[inline(always)]
pub fn mul0<L: Lane>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let usual = plain_product(z, w);
    mended!(usual, if is_finite(usual), else mul0(z, w))
}

/// `z²`, accurate in each part.
#[inline(always)]
pub fn square<L: Lane>(z: Cx<L>) -> Cx<L> {
    let usual = Cx::new((z.re - z.im) * (z.re + z.im), z.re * z.im * 2.0);
    mended!(usual, if is_finite(usual), else square(z))
}

#[inline(always)]
pub(super) fn plain_quotient<L: Lane>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    Cx::new(z.re.mul_add(w.re, z.im * w.im) / abs2(w), (z.im * w.re - z.re * w.im) / abs2(w))
}

#[inline(always)]
pub(super) fn quotient<L: Lane>(z: Cx<L>, w: Cx<L>) -> Cx<L> {
    let ordinary = abs2(w).is_normal() & (abs2(z).is_normal() | z.equals(0.0));
    mended!(plain_quotient(z, w), if ordinary, else quotient(z, w))
}

/// `1 / z`, accurate in each part.
#[inline(always)]
pub fn recip<L: Lane>(z: Cx<L>) -> Cx<L> {
    mended!(Cx::new(z.re / abs2(z), -z.im / abs2(z)), if abs2(z).is_normal(), else recip(z))
}

/// `z / |z|`, and 0 at 0.
#[inline(always)]
pub fn sign<L: Lane>(z: Cx<L>) -> Cx<L> {
    let modulus = abs2(z).sqrt();
    mended!(Cx::new(z.re / modulus, z.im / modulus), if abs2(z).is_normal(), else sign(z))
}

/// Sends every infinity to `(inf, ±0)`.
#[inline(always)]
pub fn proj<L: Lane>(z: Cx<L>) -> Cx<L> {
    let infinite = z.re.abs().equals(f64::INFINITY) | z.im.abs().equals(f64::INFINITY);
    select(infinite, Cx::new(z.re.lit(f64::INFINITY), z.im.lit(0.0).copysign(z.im)), z)
}

/// `√z / divisor`. The divisor goes in early, so that a tiny part keeps its digits.
#[inline(always)]
fn root_over<L: Lane>(z: Cx<L>, divisor: L) -> Cx<L> {
    let root = ((z.re.abs() + abs2(z).sqrt()) * 0.5).sqrt();
    let (major, minor) = (root / divisor, z.im.abs() / ((root + root) * divisor));
    let left = z.re.lt(0.0);
    Cx::new(select(left, minor, major), select(left, major, minor).copysign(z.im))
}

#[inline(always)]
pub(super) fn plain_sqrt<L: Lane>(z: Cx<L>) -> Cx<L> {
    root_over(z, z.re.lit(1.0))
}

#[inline(always)]
pub(super) fn plain_rsqrt<L: Lane>(z: Cx<L>) -> Cx<L> {
    conj(root_over(z, abs2(z).sqrt()))
}

/// The square root with a non-negative real part.
#[inline(always)]
pub fn sqrt<L: Lane>(z: Cx<L>) -> Cx<L> {
    apart!(z.re, mended!(plain_sqrt(z), if abs2(z).is_normal(), else sqrt(z)))
}

/// `1 / √z`
#[inline(always)]
pub fn rsqrt<L: Lane>(z: Cx<L>) -> Cx<L> {
    mended!(plain_rsqrt(z), if abs2(z).is_normal(), else rsqrt(z))
}
