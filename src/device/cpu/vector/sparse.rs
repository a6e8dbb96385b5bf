//! Finds the zeros that a sum can skip. The result of a ReLU is half zeros, and the cotangent of a max pooling three quarters.

use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::vector::rows::for_vectors;
use crate::num::{Float, HostLanes};

/// The terms that one mask covers.
pub const WORD: usize = 64;

/// An estimate of the fraction of the elements that are not zero, from at most `samples` of them.
pub fn density<T: Float>(a: Matrix<'_, T>, samples: u32) -> f64 {
    let mut zeros = 0;
    for i in 0..samples {
        // Multiples of two irrational fractions follow no pattern of rows or columns.
        let place =
            |fraction: u32, len: usize| ((u64::from(i.wrapping_mul(fraction) >> 16) * len as u64) >> 16) as usize;
        zeros += u32::from(a.get(place(0xC13F_A9A9, a.rows()), place(0x91E1_0DA5, a.columns())) == T::default());
        if i == 11 && zeros == 0 {
            break;
        }
    }
    1.0 - f64::from(zeros) / f64::from(samples)
}

/// A bit for each of at most [`WORD`] factors that is not zero.
#[inline(always)]
pub fn mask_of<L: HostLanes>(zero: L, factors: &[L::Float]) -> u64 {
    let mut mask = 0;
    for_vectors!(L, factors.len(), |at| mask |= L::bits(!zero.load(at.of(factors)).equals(0.0)) << at.start);
    mask
}
