//! Products for which packing a transposed `b` would cost too much, or whose rows are too short to fill the lanes.

use std::{ptr, slice};

use super::Product;
use super::tiles::panels;
use crate::device::cpu::Scratch;
use crate::device::cpu::reduce::{Monoid, Sum};
use crate::device::cpu::vector::pack::{SQUARE, read_up_to, sum_each, transpose};
use crate::device::cpu::vector::vectors::for_vectors;
use crate::num::{Float, Lane, Twin, with_lanes};

/// The transpose of `bᵀ aᵀ`, which leaves `b` where it lies.
pub(super) unsafe fn turned<T: Float>(product: &Product<'_, T>) {
    #[inline(always)]
    unsafe fn turn_back<L: Lane>(zero: L, turned: &[L::Float], step: usize, product: &Product<'_, L::Float>) {
        let (m, n, product) = (product.a.rows, product.b.columns, *product);
        for column in (0..n).step_by(L::LEN) {
            for row in (0..m).step_by(L::LEN) {
                let (mut square, corner) =
                    ([zero; SQUARE], turned[column * step + row..][..(L::LEN - 1) * step + L::LEN].as_ptr());
                for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                    // SAFETY: within the slice above.
                    *vector = unsafe { zero.read(corner.add(i * step)) };
                }
                transpose(&mut square);
                // SAFETY: these are elements of the result.
                unsafe {
                    if row + L::LEN <= m && column + L::LEN <= n {
                        for (i, vector) in square[..L::LEN].iter().enumerate() {
                            product.finish(*vector, row + i, column, L::LEN);
                        }
                    } else {
                        for (i, vector) in { square }[..L::LEN].iter().enumerate().take(m - row) {
                            product.finish(*vector, row + i, column, n - column);
                        }
                    }
                }
            }
        }
    }
    let (a, b, step) = (product.b.t(), product.a.t(), product.a.rows.next_multiple_of(SQUARE));
    let mut turned = Scratch::<T>::new(a.rows.next_multiple_of(SQUARE) * step);
    // SAFETY: the scratch has room for the transpose, and the rest is passed on from the caller.
    unsafe {
        panels(&Product { a, b, out: turned.as_mut_ptr(), out_step: step, base: ptr::null(), base_step: 0 });
        with_lanes!(T, |zero| turn_back(zero, &turned, step, product));
    }
}

/// Each element as the dot product of two rows, `ROWS` rows of the result at a time.
pub(super) unsafe fn dots<T: Float, const ROWS: usize>(product: &Product<'_, T>) {
    /// A tile has a sum for each lane. Past the last row or column, it repeats that one and stores nothing.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the indices are those of the tile")]
    unsafe fn on<L: Lane, const ROWS: usize>(zero: L, product: Product<'_, L::Float>) {
        let (Product { a, b, .. }, height) = (product, ROWS.min(L::LEN));
        let width = L::LEN / height;
        for left in (0..b.columns).step_by(width) {
            let (room, mut columns) = (width.min(b.columns - left), [b.at(0, left); SQUARE]);
            for j in 1..width {
                columns[j] = columns[j - 1].wrapping_offset(if j < room { b.column_step } else { 0 });
            }
            for top in (0..a.rows).step_by(height) {
                let (mut sums, mut x) = ([zero; SQUARE], [zero; ROWS]);
                // SAFETY: every read is of an element of `a` or `b`, and every write of one of the result.
                unsafe {
                    for_vectors!(L, a.columns, |at| {
                        for i in 0..height {
                            x[i] = read_up_to(zero, a.at((top + i).min(a.rows - 1), 0).add(at.start), at.len);
                        }
                        for j in 0..width {
                            let w = read_up_to(zero, columns[j].add(at.start), at.len);
                            for i in 0..height {
                                sums[j * height + i] = x[i].quick_mul_add(w, sums[j * height + i]);
                            }
                        }
                    });
                    let mut totals = [sum_each(sums); ROWS];
                    for round in 0..height.ilog2() {
                        for i in 0..1 << round {
                            (totals[i], totals[i + (1 << round)]) = totals[i].deinterleave(totals[i]);
                        }
                    }
                    for i in 0..height {
                        if top + i < a.rows {
                            product.finish(totals[i], top + i, left, room);
                        }
                    }
                }
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(T, |zero| unsafe { on::<_, ROWS>(zero, *product) })
}

/// A row times a column.
pub(super) unsafe fn dot<T: Float>(product: &Product<'_, T>) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, a: &[L::Float], b: &[L::Float]) -> L {
        let (two, mut total) = (Twin(zero, zero), Twin(zero, zero));
        // In runs, so that the error grows slowly with the length.
        for (a, b) in a.chunks(128 * L::LEN).zip(b.chunks(128 * L::LEN)) {
            let mut sum = two;
            for_vectors!(Twin<L>, a.len(), |at| sum = two.load(at.of(a)).quick_mul_add(two.load(at.of(b)), sum));
            total = total + sum;
        }
        Sum::across(total.0 + total.1)
    }
    // SAFETY: both are this many contiguous elements, and the result is one.
    unsafe {
        let [a, b] = [product.a, product.b].map(|factor| slice::from_raw_parts(factor.at(0, 0), product.a.columns));
        with_lanes!(T, |zero| product.finish(on(zero, a, b), 0, 0, 1));
    }
}
