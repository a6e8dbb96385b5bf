//! Dropout's mask, which is a function of a key and a position and so is never stored.

use super::draw::sequence;
use crate::device::cpu::View;
use crate::device::cpu::runtime::threads;
use crate::num::{Float, Random, with_lanes};

/// The floats that are masked together.
const BLOCK: usize = 64;

/// A mask that drops each element with probability `p`, and divides the others by `1 - p`.
#[derive(Clone, Copy)]
pub struct Dropout {
    p: f64,
    seed: u64,
}

impl Dropout {
    pub fn new(p: f64, seed: View<'_>) -> Self {
        Self { p, seed: sequence(seed).bits() }
    }

    /// The least draw that keeps an element, and what that element is multiplied by.
    fn threshold_and_scale<T: Float>(self) -> (u32, T) {
        let p = self.p;
        ((p * 2_f64.powi(32)).min(u32::MAX.into()) as u32, T::of(if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 }))
    }

    /// Sets `out` to `x` under the mask. If `paired`, the floats are the parts of complex numbers and share their fate.
    pub fn mask<T: Float>(self, x: &[T], paired: bool, out: &mut [T], accumulate: bool) {
        let (random, (threshold, scale)) = (Random::new(self.seed), self.threshold_and_scale::<T>());
        threads::split_rows([out], x.len(), BLOCK, 4 * x.len(), |range, [out]| {
            let blocks = (range.start / BLOCK..).zip(x[range].chunks(BLOCK).zip(out.chunks_mut(BLOCK)));
            with_lanes!(T, |_zero| for (block, (x, out)) in blocks {
                let draws = draws(&random, (block * BLOCK / 2) as u64, paired);
                for ((out, &x), &draw) in out.iter_mut().zip(x).zip(draws.as_flattened()) {
                    let kept = if draw >= threshold { x * scale } else { T::default() };
                    *out = if accumulate { *out + kept } else { kept };
                }
            });
        });
    }

    /// Sets each row of `out`, of `columns` floats, to what [`mask`](Self::mask) makes of ones. The first row starts at
    /// position `first` of the mask, and each other `row_step` later.
    pub fn factors<T: Float>(self, first: u64, row_step: u64, columns: usize, out: &mut [T]) {
        let (random, (threshold, scale)) = (Random::new(self.seed), self.threshold_and_scale::<T>());
        with_lanes!(T, |_zero| for (row, mut out) in (0..).zip(out.chunks_mut(columns)) {
            let mut position = first + row * row_step;
            while !out.is_empty() {
                let (draws, skipped) = (draws(&random, position / 2, false), (position % 2) as usize);
                let part = out.split_off_mut(..out.len().min(BLOCK - skipped)).expect("no more than there is");
                for (out, &draw) in part.iter_mut().zip(&draws.as_flattened()[skipped..]) {
                    *out = if draw >= threshold { scale } else { T::default() };
                }
                position += part.len() as u64;
            }
        });
    }
}

/// The draws for a block of floats, two from each position of the sequence. Lanes have no integer product, so this is
/// left to the compiler's vectorizer.
#[inline(always)]
fn draws(random: &Random, first: u64, paired: bool) -> [[u32; 2]; BLOCK / 2] {
    let mut draws = [[0_u32; 2]; BLOCK / 2];
    for (i, draw) in draws.iter_mut().enumerate() {
        let both = random.bits_at(first + i as u64);
        let both = if paired { (both >> 32) * 0x1_0000_0001 } else { both };
        *draw = [both as u32, (both >> 32) as u32];
    }
    draws
}
