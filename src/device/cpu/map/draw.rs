//! Tensors of random numbers.

use std::f64::consts::TAU;

use crate::device::cpu::View;
use crate::num::{Float, HostLanes, Random, real, with_lanes};

/// The sequence that a seed on the tape stands for.
pub fn sequence(seed: View<'_>) -> Random {
    let halves = seed.slice::<usize>();
    Random::from_key(halves[0] as u64 | (halves[1] as u64) << 32)
}

/// Fills `out` from `[0, 1)` with multiples of `2^-digits`.
pub fn uniform(random: &Random, digits: u32, out: &mut [f64]) {
    let unit = ((1_u64 << digits) as f64).recip();
    with_lanes!(f64, |_zero| for (i, out) in out.iter_mut().enumerate() {
        *out = (random.bits_at(i as u64) >> (64 - digits)) as i64 as f64 * unit;
    });
}

/// Fills `out` from the normal distribution with mean 0.
pub fn normal(random: &Random, deviation: f64, out: &mut [f64]) {
    let half = out.len() / 2;
    let (pairs, odd) = out.split_at_mut(2 * half);
    uniform(random, f64::MANTISSA_DIGITS, pairs);
    let (first, second) = pairs.split_at_mut(half);
    to_normal(first, second, deviation);
    odd.fill_with(|| random.skipping(2 * half as u64).normal() * deviation);
}

/// The Box-Muller transform: replaces each pair from `[0, 1)`, one in each slice, with two independent normal numbers.
fn to_normal<T: Float>(first: &mut [T], second: &mut [T], deviation: f64) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, first: &mut [L::Float], second: &mut [L::Float], deviation: f64) {
        for (first, second) in first.chunks_mut(L::LEN).zip(second.chunks_mut(L::LEN)) {
            let radius = (real::ln(-zero.load(first) + 1.0) * -2.0).sqrt() * deviation;
            let (sine, cosine) = real::sin_cos(zero.load(second) * TAU);
            (radius * cosine).store(first);
            (radius * sine).store(second);
        }
    }
    with_lanes!(T, |zero| on(zero, first, second, deviation));
}
