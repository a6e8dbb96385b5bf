//! The kernel for an `a` with many zeros: the result of a ReLU, its cotangent, or the background of an image.
//!
//! One row of the result stays in registers while it takes in those rows of a panel of `b` that it has a use for.

#![expect(clippy::needless_range_loop, reason = "the indices are those of the registers")]

use super::tiles::panels;
use super::{Matrix, Product};
use crate::device::cpu::Scratch;
use crate::device::cpu::fused::update::are_finite;
use crate::device::cpu::vector::pack::SQUARE;
use crate::device::cpu::vector::sparse::{WORD, add_terms, density, mask_of};
use crate::device::cpu::vector::vectors::{carve, repack};
use crate::num::{Float, Lane, with_lanes};

/// The rows of a panel.
const DEPTH: usize = WORD;
/// The width of a panel: enough sums to keep the multipliers busy, and no more than the first-level cache holds.
const VECTORS: usize = 8;
/// Bytes in a row of the widest panel.
const PANEL_ROW: usize = 64 * VECTORS;
/// The rows and columns of `a` that are taken together, and stay in the second-level cache.
const BLOCK: [usize; 2] = [192, 8 * DEPTH];

/// Whether a sample of `a` has enough zeros to pay for skipping them in a product with `n` columns.
#[inline]
pub(super) fn pays<T: Float>(a: Matrix<'_, T>, n: usize) -> bool {
    a.rows >= 48
        && a.columns >= 32
        && n >= PANEL_ROW / size_of::<T>()
        && (a.row_step == 1 || a.column_step == 1)
        && density(a, 32) <= 0.625
}

pub(super) unsafe fn skip_zeros<T: Float>(product: &Product<'_, T>) {
    let (m, k, n) = (product.a.rows, product.a.columns, product.b.columns);
    let (mut room, step) = (None, k.min(BLOCK[1]).next_multiple_of(SQUARE) + SQUARE);
    let copied = if product.a.column_step == 1 { 0 } else { m.min(BLOCK[0]).next_multiple_of(SQUARE) * step };
    let [panel, copy] = carve(&mut room, [DEPTH * PANEL_ROW / size_of::<T>(), copied]);
    let mut masks = Scratch::<f64>::new(BLOCK[0] * BLOCK[1] / DEPTH);
    for top in (0..m).step_by(BLOCK[0]) {
        for first in (0..k).step_by(BLOCK[1]) {
            let mut block = product.part(top..m.min(top + BLOCK[0]), 0..n).terms(first..k.min(first + BLOCK[1]));
            if copied > 0 {
                repack(block.a, copy, step);
                block.a = Matrix::new(copy, [block.a.rows, block.a.columns], step);
            }
            // SAFETY: passed on from the caller.
            with_lanes!(T, |zero| unsafe { cover(zero, &block, &mut masks, panel) });
        }
    }
}

/// One block, whose `a` has contiguous rows. The masks are kept in the bits of floats so that their memory is recycled.
#[inline(always)]
unsafe fn cover<L: Lane>(zero: L, block: &Product<'_, L::Float>, masks: &mut [f64], panel: &mut [L::Float]) {
    let (m, k, n) = (block.a.rows, block.a.columns, block.b.columns);
    let runs = (0..k).step_by(DEPTH).map(|first| first..k.min(first + DEPTH));
    for (terms, masks) in runs.clone().zip(masks.chunks_exact_mut(m)) {
        for (row, mask) in masks.iter_mut().enumerate() {
            // SAFETY: these are elements of `a`.
            let row = unsafe { std::slice::from_raw_parts(block.a.at(row, terms.start), terms.len()) };
            *mask = f64::from_bits(mask_of(zero, row));
        }
    }
    let width = VECTORS * L::LEN;
    for left in (0..n).step_by(width) {
        for (terms, masks) in runs.clone().zip(masks.chunks_exact(m)) {
            let part = block.part(0..m, left..n.min(left + width)).terms(terms);
            // Zero times infinity must still be NaN. The dense kernel sums so few terms in the same order as this one.
            let may_skip = part.b.columns == width && {
                repack(part.b, panel, width);
                are_finite(zero, &panel[..part.b.rows * width])
            };
            // SAFETY: the panel holds the part's `b`, and the rest is passed on from the caller.
            unsafe { if may_skip { rows(zero, part, masks, panel.as_ptr()) } else { panels(&part) } }
        }
    }
}

#[inline(always)]
unsafe fn rows<L: Lane>(zero: L, part: Product<'_, L::Float>, masks: &[f64], panel: *const L::Float) {
    for (row, mask) in masks.iter().enumerate() {
        let (mut sums, in_order) = ([zero; VECTORS], std::array::from_fn(|j| j * L::LEN));
        // SAFETY: a mask has bits only for the part's terms, and the part is `VECTORS` wide.
        unsafe {
            add_terms(
                &mut sums,
                mask.to_bits(),
                part.a.at(row, 0),
                |term| panel.add(term * VECTORS * L::LEN),
                in_order,
            );
            for j in 0..VECTORS {
                part.finish(sums[j], row, j * L::LEN, L::LEN);
            }
        }
    }
}
