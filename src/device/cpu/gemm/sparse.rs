//! The kernel for an `a` with many zeros: the result of a ReLU, its cotangent, or the background of an image.
//!
//! One row of the result stays in registers while it takes in those rows of a panel of `b` that it has a use for.

use super::product::Product;
use super::tiled;
use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::reduce::are_finite;
use crate::device::cpu::runtime::ranges::runs;
use crate::device::cpu::vector::rows::carve;
use crate::device::cpu::vector::sparse::{WORD, density, mask_of};
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{SparseTile, repack, store_tile};
use crate::num::{Float, HostLanes, with_lanes};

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
pub fn pays<T: Float>(a: Matrix<'_, T>, n: usize) -> bool {
    a.rows() >= 48
        && a.columns() >= 32
        && n >= PANEL_ROW / size_of::<T>()
        && (a.row_step() == 1 || a.column_step() == 1)
        && density(a, 32) <= 0.625
}

pub fn multiply<T: Float>(product: &mut Product<'_, T>) {
    let [m, k, n] = product.sizes();
    let (mut room, step) = (None, k.min(BLOCK[1]).next_multiple_of(SQUARE) + SQUARE);
    let copied = if product.a.column_step() == 1 { 0 } else { m.min(BLOCK[0]).next_multiple_of(SQUARE) * step };
    let [panel, copy] = carve(&mut room, [DEPTH * PANEL_ROW / size_of::<T>(), copied]);
    let mut masks = Scratch::new(BLOCK[0] * BLOCK[1] / DEPTH);
    for rows in runs(0..m, BLOCK[0]) {
        for terms in runs(0..k, BLOCK[1]) {
            let mut block = product.part(rows.clone(), terms, 0..n);
            if copied > 0 {
                repack(block.a, copy, step);
                block.a = Matrix::new(copy, [block.a.rows(), block.a.columns()], step);
            }
            with_lanes!(T, |zero| multiply_block(zero, block, &mut masks, panel));
        }
    }
}

/// The rows of its `a` are contiguous.
#[inline(always)]
fn multiply_block<L: HostLanes>(zero: L, mut block: Product<'_, L::Float>, masks: &mut [u64], panel: &mut [L::Float]) {
    let ([m, k, n], width) = (block.sizes(), VECTORS * L::LEN);
    for (terms, masks) in runs(0..k, DEPTH).zip(masks.chunks_exact_mut(m)) {
        for (row, mask) in masks.iter_mut().enumerate() {
            *mask = mask_of(zero, &block.a.row(row)[terms.clone()]);
        }
    }
    for left in (0..n).step_by(width) {
        for (terms, masks) in runs(0..k, DEPTH).zip(masks.chunks_exact(m)) {
            let (depth, mut part) = (terms.len(), block.part(0..m, terms.clone(), left..n.min(left + width)));
            // Zero times infinity must still be NaN. The dense kernel sums so few terms in the same order as this one.
            let may_skip = left + width <= n && {
                repack(part.b, panel, width);
                are_finite(zero, &panel[..depth * width])
            };
            if !may_skip {
                tiled::multiply(&mut block.part(0..m, terms, left..n.min(left + width)));
                continue;
            }
            let (b, mut out) = (Matrix::new(panel, [depth, width], width), part.out.part(0..m, 0..width));
            for (row, &mask) in masks.iter().enumerate() {
                let mut sums = [zero; VECTORS];
                SparseTile::new(|j| j * L::LEN).add_terms(&mut sums, mask, part.a.row(row), b);
                store_tile([sums], part.onto, &mut out, [row, 0]);
            }
        }
    }
}
