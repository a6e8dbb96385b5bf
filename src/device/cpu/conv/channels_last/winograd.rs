//! Winograd's F(2×2, 3×3), which finds a square of four outputs with 16 multiplications in place of 36 (Lavin and Gray,
//! 2016).
//!
//! It only adds, subtracts and halves, and an output depends on no input outside its own window. Larger squares would
//! save more, but have neither property and lose digits.

use crate::device::cpu::vector::rows::{At, for_vectors};
use crate::num::HostLanes;

/// One side of a transform, which its sizes choose.
#[inline(always)]
fn along<L: HostLanes, const FROM: usize, const TO: usize>(x: [L; FROM]) -> [L; TO] {
    let x = &x[..];
    let all = match (FROM, TO) {
        // The inputs, the taps and the outputs.
        (4, 4) => [x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]],
        (3, 4) => [x[0], (x[0] + x[2] + x[1]) * 0.5, (x[0] + x[2] - x[1]) * 0.5, x[2]],
        (4, 2) => [x[0] + x[1] + x[2], x[1] - x[2] - x[3], x[0], x[0]],
        // The adjoints of the last two.
        (4, 3) => [x[0] + (x[1] + x[2]) * 0.5, (x[1] - x[2]) * 0.5, (x[1] + x[2]) * 0.5 + x[3], x[0]],
        (2, 4) => [x[0], x[0] + x[1], x[0] - x[1], -x[1]],
        _ => [x[0]; 4],
    };
    *all.first_chunk().expect("a side has at most four")
}

/// Transforms a square of rows of `len` floats, a vector at a time. Rows are numbered in row-major order.
///
/// A square of one row is copied.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices are those of registers")]
pub fn transform<'a, L: HostLanes, const FROM: usize, const TO: usize>(
    zero: L,
    len: usize,
    row: impl Fn(usize) -> &'a [L::Float],
    mut store: impl FnMut(usize, At, L),
) {
    let mut rows = [[&[][..]; FROM]; FROM];
    for i in 0..FROM {
        for j in 0..FROM {
            rows[i][j] = &row(i * FROM + j)[..len];
        }
    }
    for_vectors!(L, len, |at| {
        let mut halfway = [[zero; FROM]; TO];
        for j in 0..FROM {
            let mut column = [zero; FROM];
            for i in 0..FROM {
                column[i] = zero.load(at.of(rows[i][j]));
            }
            let column = along::<L, FROM, TO>(column);
            for i in 0..TO {
                halfway[i][j] = column[i];
            }
        }
        for i in 0..TO {
            let done = along::<L, FROM, TO>(halfway[i]);
            for j in 0..TO {
                store(i * TO + j, at, done[j]);
            }
        }
    });
}
