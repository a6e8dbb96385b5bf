//! Turns uniform random numbers into normal ones.

use std::f64::consts::TAU;

use crate::num::{Float, Lane, real, with_lanes};

/// The Box-Muller transform: replaces each pair from `[0, 1)`, one in each slice, with two independent normal numbers.
pub fn to_normal<T: Float>(first: &mut [T], second: &mut [T], deviation: f64) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, first: &mut [L::Float], second: &mut [L::Float], deviation: f64) {
        for (first, second) in first.chunks_mut(L::LEN).zip(second.chunks_mut(L::LEN)) {
            let radius = (real::ln(-zero.load(first) + 1.0) * -2.0).sqrt() * deviation;
            let (sine, cosine) = real::sin_cos(zero.load(second) * TAU);
            (radius * cosine).store(first);
            (radius * sine).store(second);
        }
    }
    with_lanes!(T, |zero| on(zero, first, second, deviation));
}
