//! The floating-point format of a lane, and constants to twice its precision.

use crate::num::Lanes;

/// The stored bits of a significand.
pub const fn fraction_bits<L: Lanes>() -> u32 {
    if L::SINGLE { 23 } else { 52 }
}

/// What the exponent field holds for 1.
pub const fn exponent_bias<L: Lanes>() -> f64 {
    if L::SINGLE { 127.0 } else { 1023.0 }
}

/// Adding this to a smallish number rounds it to an integer, which the sum holds in its low bits.
pub const fn rounder<L: Lanes>() -> f64 {
    (3_u64 << (fraction_bits::<L>() - 1)) as f64
}

/// A constant to twice the precision of `L`, as a sum, from the nearest `f64` and its error.
#[inline(always)]
pub fn in_two_parts<L: Lanes>(witness: L, [nearest, error]: [f64; 2]) -> (L, L) {
    (witness.lit(nearest), witness.lit_for(nearest - f64::from(nearest as f32), error))
}

pub const LN_2_PARTS: [f64; 2] = [std::f64::consts::LN_2, 2.3190468138462996e-17];
