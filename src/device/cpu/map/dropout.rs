//! Dropout's mask, which is a function of a key and a position and so is never stored.

use crate::device::cpu::runtime::threads;
use crate::num::{Float, with_lanes};

/// The floats that are masked together.
const BLOCK: usize = 64;

/// Sets `out` to `x / (1 - p)`, or to zero with probability `p`. `bits` maps a position to 64 random bits, and must
/// be inlined. If `paired`, the floats are the parts of complex numbers and share their fate.
pub fn dropout<T: Float>(
    x: &[T],
    p: f64,
    paired: bool,
    bits: impl Fn(u64) -> u64 + Sync,
    out: &mut [T],
    accumulate: bool,
) {
    let threshold = (p * 2_f64.powi(32)).min(u32::MAX.into()) as u32;
    let scale = T::of(if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 });
    threads::split_rows([out], x.len(), BLOCK, 4 * x.len(), |range, [out]| {
        let blocks = (range.start / BLOCK..).zip(x[range].chunks(BLOCK).zip(out.chunks_mut(BLOCK)));
        // Lanes have no integer product, so these loops are left to the compiler's vectorizer.
        with_lanes!(T, |_zero| for (block, (x, out)) in blocks {
            let mut draws = [[0_u32; 2]; BLOCK / 2];
            for (i, draw) in draws.iter_mut().enumerate() {
                let both = bits((block * BLOCK / 2 + i) as u64);
                let both = if paired { (both >> 32) * 0x1_0000_0001 } else { both };
                *draw = [both as u32, (both >> 32) as u32];
            }
            for ((out, &x), &draw) in out.iter_mut().zip(x).zip(draws.as_flattened()) {
                let kept = if draw >= threshold { x * scale } else { T::default() };
                *out = if accumulate { *out + kept } else { kept };
            }
        });
    });
}
