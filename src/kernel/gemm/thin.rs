//! Products of few rows with a transposed `b`, which it would cost too much to pack.

use std::ptr;

use super::Product;
use super::tiles::panels;
use crate::kernel::Scratch;
use crate::kernel::pack::{SQUARE, read_up_to, sum_each, transpose};
use crate::num::{Float, Lane, with_lanes};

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

/// Each element as the dot product of two rows.
pub(super) unsafe fn dots<T: Float>(product: &Product<'_, T>) {
    #[inline(always)]
    unsafe fn on<L: Lane>(zero: L, product: &Product<'_, L::Float>) {
        let Product { a, b, .. } = *product;
        for column in (0..b.columns).step_by(L::LEN) {
            let room = b.columns - column;
            for row in 0..a.rows {
                let mut sums = [zero; SQUARE];
                // SAFETY: every read is of an element of `a` or `b`; past the last column, that one is read again.
                unsafe {
                    for depth in (0..a.columns).step_by(L::LEN) {
                        let left = a.columns - depth;
                        let x = read_up_to(zero, a.at(row, depth), left);
                        if left >= L::LEN && room >= L::LEN {
                            for (i, sum) in sums[..L::LEN].iter_mut().enumerate() {
                                *sum = x.quick_mul_add(zero.read(b.at(depth, column + i)), *sum);
                            }
                        } else {
                            for (i, sum) in sums[..L::LEN].iter_mut().enumerate() {
                                let w = read_up_to(zero, b.at(depth, column + i.min(room - 1)), left);
                                *sum = x.quick_mul_add(w, *sum);
                            }
                        }
                    }
                    product.finish(sum_each(sums), row, column, room);
                }
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(T, |zero| unsafe { on(zero, product) })
}
