//! The dense kernel. A tile of the result stays in registers while a panel of `b` streams past and `a` is broadcast
//! from wherever it lies.

use super::product::{PANEL_ROW, Product};
use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{Floats, Terms, add_products_of, repack, store_tile};
use crate::num::{Float, HostLanes, with_lanes};

/// The most terms that one pass over the result adds.
pub const DEPTH: usize = 160;
/// The most rows that meet one panel, so that their part of `a` stays in the second-level cache.
pub const HEIGHT: usize = 504;

pub fn multiply<T: Float>(product: &mut Product<'_, T>) {
    let [m, k, n] = product.sizes();
    if m <= HEIGHT && k <= DEPTH {
        return block(product, m == 1);
    }
    let depth = if k <= DEPTH { DEPTH } else { k.div_ceil(k.div_ceil(DEPTH)).next_multiple_of(SQUARE) };
    for top in (0..m).step_by(HEIGHT) {
        for first in (0..k.max(1)).step_by(depth) {
            block(&mut product.part(top..m.min(top + HEIGHT), first..k.min(first + depth), 0..n), m == 1);
        }
    }
}

/// At most [`DEPTH`] terms, and not many more than [`HEIGHT`] rows.
#[inline(never)]
pub fn block<T: Float>(product: &mut Product<'_, T>, is_row: bool) {
    with_lanes!(T, |zero| block_of(zero, Floats, product, is_row))
}

/// [`block`] of any kind of terms.
#[inline(always)]
pub fn block_of<L: HostLanes>(zero: L, terms: impl Terms, product: &mut Product<'_, L::Float>, is_row: bool) {
    let (mut panel, [m, k, n]) = (None, product.sizes());
    let (width, mut a, mut left) = (L::LEN * if L::REGISTERS == 32 { 4 } else { 2 }, product.a, 0);
    // Columns a large power of two apart would evict one another, for every panel.
    let mut spread;
    if a.row_step() == 1 && n >= 8 * width && (a.column_step() * size_of::<L::Float>() as isize) % 2048 == 0 {
        let step = m.next_multiple_of(2 * SQUARE) + SQUARE;
        spread = Scratch::new(step * DEPTH);
        repack(a.t(), &mut spread, step);
        a = Matrix::new(&spread, [k, m], step).t();
    }
    while left < n {
        // A last panel of one vector would be bound by its loads, so the one before it gives one up.
        let leaves_one = width > 2 * L::LEN && (width + 1..=width + L::LEN).contains(&(n - left));
        // One row needs this many sums under way to keep the multipliers busy.
        let is_long_row = is_row && product.b.column_step() == 1 && n - left >= 8 * L::LEN;
        let right = n.min(left + if is_long_row { 8 * L::LEN } else { width - usize::from(leaves_one) * L::LEN });
        let mut b = product.b.part(0..k, left..right);
        // Rows far apart, or astride cache lines, are worth copying if many tiles will read them.
        let bytes_apart = b.row_step().unsigned_abs() * size_of::<L::Float>();
        let astride = !(b.at(0, 0).addr() | bytes_apart).is_multiple_of(size_of::<L>());
        let awkward = m >= 96 && (astride || bytes_apart >= 1024);
        if b.column_step() != 1 || !(L::HAS_MASKS || b.columns().is_multiple_of(L::LEN)) || awkward {
            let panel = panel.get_or_insert_with(|| Scratch::new(DEPTH * PANEL_ROW / size_of::<L::Float>()));
            let step = b.columns().next_multiple_of(L::LEN);
            repack(b, panel, step);
            b = Matrix::new(panel, [k, step], step);
        }
        let part = &mut Product { a, b, onto: product.onto.skip(left), out: product.out.part(0..m, left..right) };
        match b.columns().div_ceil(L::LEN) {
            8 => _ = tile::<L, 1, 8>(zero, terms, part, 0),
            4 if const { L::REGISTERS == 32 } => tiles::<L, 6, 4>(zero, terms, part),
            3 if const { L::REGISTERS == 32 } => tiles::<L, 8, 3>(zero, terms, part),
            2 if const { L::REGISTERS == 32 } => tiles::<L, 8, 2>(zero, terms, part),
            2 if const { L::REGISTERS != 32 } => tiles::<L, 6, 2>(zero, terms, part),
            _ => tiles::<L, 8, 1>(zero, terms, part),
        }
        left = right;
    }
}

/// Covers one panel's rows with the tallest tiles that fit.
#[inline(always)]
fn tiles<L: HostLanes, const ROWS: usize, const VECTORS: usize>(
    zero: L,
    terms: impl Terms,
    part: &mut Product<'_, L::Float>,
) {
    let mut top = 0;
    while top < part.a.rows() {
        top += match part.a.rows() - top {
            // Two tiles of four keep the multipliers busier than six and two.
            left if left >= ROWS && (ROWS, left) != (6, 8) => tile::<L, ROWS, VECTORS>(zero, terms, part, top),
            // A narrow tile takes as long for one row as for several.
            6 | 7 if const { VECTORS == 1 } => tile::<L, 6, VECTORS>(zero, terms, part, top),
            5 if const { VECTORS <= 2 } => tile::<L, 5, VECTORS>(zero, terms, part, top),
            3 if const { VECTORS <= 2 } => tile::<L, 3, VECTORS>(zero, terms, part, top),
            4.. => tile::<L, 4, VECTORS>(zero, terms, part, top),
            2.. => tile::<L, 2, VECTORS>(zero, terms, part, top),
            _ => tile::<L, 1, VECTORS>(zero, terms, part, top),
        };
    }
}

/// Returns its number of rows.
#[inline(always)]
fn tile<L: HostLanes, const ROWS: usize, const VECTORS: usize>(
    zero: L,
    terms: impl Terms,
    part: &mut Product<'_, L::Float>,
    top: usize,
) -> usize {
    let (mut sums, rows, columns) = ([[zero; VECTORS]; ROWS], top..top + ROWS, part.out.shape()[1]);
    let a = part.a.part(rows.clone(), 0..part.a.columns());
    if const { L::HAS_MASKS && VECTORS <= 4 } && part.b.columns() < VECTORS * L::LEN {
        add_products_of::<L, ROWS, VECTORS, true>(terms, &mut sums, a, part.b, [0, 0]);
    } else {
        add_products_of::<L, ROWS, VECTORS, false>(terms, &mut sums, a, part.b, [0, 0]);
    }
    store_tile(sums, part.onto, &mut part.out.part(rows, 0..columns), [0, 0]);
    ROWS
}
