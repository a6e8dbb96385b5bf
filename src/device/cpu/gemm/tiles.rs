//! The dense kernel. A tile of the result stays in registers while a panel of `b` streams past and `a` is broadcast
//! from wherever it lies.

use std::mem::MaybeUninit;
use std::ptr;

use super::{Matrix, PANEL_ROW, Product};
use crate::device::cpu::Scratch;
use crate::device::cpu::vector::pack::{SQUARE, pack};
use crate::num::{Float, Lane, with_lanes};

/// The most terms that one pass over the result adds.
const DEPTH: usize = 160;
/// The most rows that meet one panel, so that their part of `a` stays in the second-level cache.
const HEIGHT: usize = 504;

#[repr(align(64))]
struct Panel(#[expect(dead_code, reason = "used through a pointer")] MaybeUninit<[u8; DEPTH * PANEL_ROW]>);

pub(super) unsafe fn panels<T: Float>(product: &Product<'_, T>) {
    #[inline(always)]
    unsafe fn on<L: Lane>(zero: L, product: &Product<'_, L::Float>) {
        let mut panel = Panel(MaybeUninit::uninit());
        let panel = ptr::from_mut(&mut panel).cast::<L::Float>();
        let (m, k, n) = (product.a.rows, product.a.columns, product.b.columns);
        let width = L::LEN * if L::REGISTERS == 32 { 4 } else { 2 };
        let depth = if k <= DEPTH { DEPTH } else { k.div_ceil(k.div_ceil(DEPTH)).next_multiple_of(SQUARE) };
        for top in (0..m).step_by(HEIGHT) {
            for first in (0..k.max(1)).step_by(depth) {
                let band = product.part(top..m.min(top + HEIGHT), 0..n).terms(first..k.min(first + depth));
                let mut a = band.a;
                // Columns a large power of two apart would evict one another, for every panel.
                let mut spread;
                if a.row_step == 1 && n >= 8 * width && (a.column_step * size_of::<L::Float>() as isize) % 2048 == 0 {
                    let step = a.rows.next_multiple_of(2 * SQUARE) + SQUARE;
                    spread = Scratch::new(step * DEPTH);
                    // SAFETY: the scratch has room for `DEPTH` rows.
                    unsafe { pack(zero, a.t(), spread.as_mut_ptr(), step) };
                    a = Matrix::new(&spread, [a.columns, a.rows], step).t();
                }
                let mut left = 0;
                while left < n {
                    // A last panel of one vector would be bound by its loads, so the one before it gives one up.
                    let leaves_one = width > 2 * L::LEN && (width + 1..=width + L::LEN).contains(&(n - left));
                    // One row needs this many sums under way to keep the multipliers busy.
                    let is_long_row = m == 1 && product.b.column_step == 1 && n - left >= 8 * L::LEN;
                    let right =
                        n.min(left + if is_long_row { 8 * L::LEN } else { width - usize::from(leaves_one) * L::LEN });
                    let mut block = Product { a, ..band.part(0..a.rows, left..right) };
                    left = right;
                    let b = block.b;
                    let vectors = b.columns.div_ceil(L::LEN);
                    // Rows far apart, or astride cache lines, are worth copying if many tiles will read them.
                    let bytes_apart = b.row_step.unsigned_abs() * size_of::<L::Float>();
                    let astride = !(b.data.addr() | bytes_apart).is_multiple_of(size_of::<L>());
                    let awkward = if astride { a.rows >= 48 } else { bytes_apart >= 1024 && a.rows >= 96 };
                    // SAFETY: the panel has room for `DEPTH` rows, and `b` is whole vectors wide from here on.
                    unsafe {
                        if b.column_step != 1 || !b.columns.is_multiple_of(L::LEN) || awkward {
                            pack(zero, b, panel, vectors * L::LEN);
                            block.b = Matrix::from_raw(panel, [b.rows, b.columns], [(vectors * L::LEN) as isize, 1]);
                        }
                        match vectors {
                            8 => _ = tile::<L, 1, 8>(zero, &block, 0),
                            4 if const { L::REGISTERS == 32 } => tiles::<L, 6, 4>(zero, &block),
                            3 if const { L::REGISTERS == 32 } => tiles::<L, 8, 3>(zero, &block),
                            2 if const { L::REGISTERS == 32 } => tiles::<L, 8, 2>(zero, &block),
                            2 if const { L::REGISTERS != 32 } => tiles::<L, 6, 2>(zero, &block),
                            _ => tiles::<L, 8, 1>(zero, &block),
                        }
                    }
                }
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(T, |zero| unsafe { on(zero, product) })
}

/// Covers one panel's rows with the tallest tiles that fit.
#[inline(always)]
unsafe fn tiles<L: Lane, const ROWS: usize, const VECTORS: usize>(zero: L, block: &Product<'_, L::Float>) {
    let mut row = 0;
    while row < block.a.rows {
        // SAFETY: each tile is within the block.
        row += unsafe {
            match block.a.rows - row {
                // Two tiles of four keep the multipliers busier than six and two.
                left if left >= ROWS && (ROWS, left) != (6, 8) => tile::<L, ROWS, VECTORS>(zero, block, row),
                // A narrow tile takes as long for one row as for several.
                6 | 7 if const { VECTORS == 1 } => tile::<L, 6, VECTORS>(zero, block, row),
                5 if const { VECTORS <= 2 } => tile::<L, 5, VECTORS>(zero, block, row),
                3 if const { VECTORS <= 2 } => tile::<L, 3, VECTORS>(zero, block, row),
                4.. => tile::<L, 4, VECTORS>(zero, block, row),
                2.. => tile::<L, 2, VECTORS>(zero, block, row),
                _ => tile::<L, 1, VECTORS>(zero, block, row),
            }
        };
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices are those of the tile")]
unsafe fn tile<L: Lane, const ROWS: usize, const VECTORS: usize>(
    zero: L,
    block: &Product<'_, L::Float>,
    row: usize,
) -> usize {
    // A copy, or each store would have the compiler read its fields again.
    let block @ Product { a, b, .. } = *block;
    let mut sums = [[zero; VECTORS]; ROWS];
    let (mut a_column, mut b_row) = (a.at(row, 0), b.data);
    // Left to itself, the compiler may reach each row from the one before, which a narrow tile has no time for.
    let mut offsets: [isize; ROWS] = std::array::from_fn(|i| i as isize * a.row_step);
    if VECTORS == 1 {
        offsets = std::hint::black_box(offsets);
    }
    // SAFETY: the caller has `ROWS` rows from `row` on, and `b` is `VECTORS` wide.
    unsafe {
        for _ in 0..a.columns {
            let mut w = [zero; VECTORS];
            for j in 0..VECTORS {
                w[j] = zero.read(b_row.add(j * L::LEN));
            }
            for i in 0..ROWS {
                let x = zero.splat(*a_column.offset(offsets[i]));
                for j in 0..VECTORS {
                    sums[i][j] = x.quick_mul_add(w[j], sums[i][j]);
                }
            }
            (a_column, b_row) = (a_column.wrapping_offset(a.column_step), b_row.wrapping_offset(b.row_step));
        }
        let last_room = b.columns - (VECTORS - 1) * L::LEN;
        for i in 0..ROWS {
            for j in 0..VECTORS {
                block.finish(sums[i][j], row + i, j * L::LEN, if j + 1 < VECTORS { L::LEN } else { last_room });
            }
        }
    }
    ROWS
}
