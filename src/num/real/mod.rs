//! Real elementary functions on lanes.
//!
//! Each is a range reduction and a polynomial with no branch on ordinary arguments. All give the same bits on every
//! instruction set, and no lane's result depends on its neighbours.

mod activations;
mod algebraic;
mod coefficients;
mod exponential;
mod gaussian;
mod logarithm;
mod polynomial;
mod power;
mod trigonometric;

pub use activations::*;
pub use algebraic::*;
pub use exponential::*;
pub use gaussian::*;
pub use logarithm::*;
pub use power::*;
pub use trigonometric::*;

use super::Lane;

/// `usual`, except that the lanes that are not `ordinary` come from a scalar function of `args`.
macro_rules! mended {
    ($usual:expr, if $ordinary:expr, else |$($arg:ident),+| $rare:expr) => {
        $crate::num::lane::mend([$usual], $ordinary, [$($arg),+], |[$($arg),+]| [$rare])[0]
    };
}
use mended;

/// The stored bits of a significand.
const fn fraction_bits<L: Lane>() -> u32 {
    if L::SINGLE { 23 } else { 52 }
}

/// What the exponent field holds for 1.
const fn exponent_bias<L: Lane>() -> f64 {
    if L::SINGLE { 127.0 } else { 1023.0 }
}

/// Adding this to a smallish number rounds it to an integer, which the sum holds in its low bits.
const fn rounder<L: Lane>() -> f64 {
    (3_u64 << (fraction_bits::<L>() - 1)) as f64
}

/// A constant to twice the precision of `L`, as a sum, from the nearest `f64` and its error.
#[inline(always)]
fn in_two_parts<L: Lane>(witness: L, [nearest, error]: [f64; 2]) -> (L, L) {
    (witness.lit(nearest), witness.lit_for(nearest - f64::from(nearest as f32), error))
}

const LN_2_PARTS: [f64; 2] = [std::f64::consts::LN_2, 2.3190468138462996e-17];
