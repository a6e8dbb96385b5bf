//! Products for which packing a transposed `b` would cost too much, or whose rows are too short to fill the lanes.

use std::cell::Cell;

use super::product::Product;
use super::tiled;
use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::reduce::{Monoid, Sum};
use crate::device::cpu::vector::square::{SQUARE, transpose};
use crate::device::cpu::vector::sum;
use crate::device::cpu::vector::tile::{Floats, Onto, Terms, dot_products_of, store_tile};
use crate::num::{Float, HostLanes, Isa, Stored, with_lanes};

thread_local! {
    /// The address of the last weight that one row was multiplied by, and whether that was from its end.
    static LAST: Cell<(usize, bool)> = const { Cell::new((0, false)) };
}

/// Whether to read a weight from its end. If it has just been read, that starts with the part that is still in cache. But
/// the processor fetches any other sooner in ascending order.
#[inline]
fn starts_at_end(weight: usize) -> bool {
    let backwards = LAST.get() == (weight, false);
    LAST.set((weight, backwards));
    backwards
}

/// Whole vectors of columns in tiles, and the rest, at most a quarter of a vector, as a thin product. The rows or the
/// columns of `a` must be contiguous.
pub fn tiled_with_rest<T: Float>(product: &mut Product<'_, T>) {
    let ([m, k, n], lanes) = (product.sizes(), Isa::current().lanes::<T>());
    let (whole, count) = (n - n % lanes, n % lanes);
    if whole > 0 {
        tiled::multiply(&mut product.part(0..m, 0..k, 0..whole));
    }
    if count == 0 {
        return;
    }
    let mut rest = product.part(0..m, 0..k, whole..n);
    if rest.a.column_step() != 1 {
        return transposed(&mut rest);
    }
    let mut columns = Scratch::<T>::new(count * k);
    for (j, column) in columns.chunks_exact_mut(k).enumerate() {
        column.iter_mut().enumerate().for_each(|(term, to)| *to = rest.b.get(term, j));
    }
    let rest = &mut Product { b: Matrix::new(&columns, [count, k], k).t(), ..rest };
    if 8 * count <= lanes { dots::<T, 8>(rest) } else { dots::<T, 4>(rest) }
}

/// The transpose of `bᵀ aᵀ`, which leaves `b` where it lies.
pub fn transposed<T: Float>(product: &mut Product<'_, T>) {
    #[inline(always)]
    fn store_transposed<L: HostLanes>(zero: L, from: &[L::Float], step: usize, product: &mut Product<'_, L::Float>) {
        let [m, _, n] = product.sizes();
        for left in (0..n).step_by(L::LEN) {
            for top in (0..m).step_by(L::LEN) {
                let (mut square, mut tile) = ([zero; SQUARE], [[zero]; SQUARE]);
                let from = Matrix::new(&from[left * step + top..], [L::LEN; 2], step);
                for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                    *vector = zero.load(from.row(i));
                }
                transpose(&mut square);
                tile.as_flattened_mut().copy_from_slice(&square);
                if top + L::LEN <= m && left + L::LEN <= n {
                    let out = &mut product.out.part(top..top + L::LEN, left..left + L::LEN);
                    store_tile(tile, product.onto.skip(left), out, [0, 0]);
                } else {
                    store_tile(tile, product.onto, &mut product.out.part(top..m.min(top + L::LEN), 0..n), [0, left]);
                }
            }
        }
    }
    let [m, _, n] = product.sizes();
    let step = m.next_multiple_of(SQUARE);
    let mut result = Scratch::<T>::new(n.next_multiple_of(SQUARE) * step);
    let out = MatrixMut::new(&mut result, [n, m], step);
    tiled::multiply(&mut Product { a: product.b.t(), b: product.a.t(), onto: Onto::Zero, out });
    with_lanes!(T, |zero| store_transposed(zero, &result, step, product));
}

/// Each element as the dot product of two rows, `ROWS` rows of the result at a time. A vector has at least `ROWS` lanes.
pub fn dots<T: Float, const ROWS: usize>(product: &mut Product<'_, T>) {
    dots_of::<T, ROWS>(Floats, product);
}

/// [`dots`] of any kind of terms, with a `b` that may be of a half type.
pub fn dots_of<T: Float, const ROWS: usize>(terms: impl Terms, product: &mut Product<'_, T, impl Stored>) {
    #[inline(always)]
    fn if_wide_enough<L: HostLanes, const ROWS: usize>(
        zero: L,
        terms: impl Terms,
        product: &mut Product<'_, L::Float, impl Stored>,
    ) {
        if const { L::LEN >= ROWS } {
            dots_on::<L, ROWS>(zero, terms, product)
        } else {
            unreachable!("it is not chosen")
        }
    }
    with_lanes!(T, |zero| if_wide_enough::<_, ROWS>(zero, terms, product))
}

/// [`dots_of`] on these lanes. A tile has a sum for each.
#[inline(always)]
pub fn dots_on<L: HostLanes, const ROWS: usize>(
    zero: L,
    terms: impl Terms,
    product: &mut Product<'_, L::Float, impl Stored>,
) {
    let ([m, _, n], width, Product { a, b, onto, .. }) = (product.sizes(), L::LEN / ROWS, &*product);
    let (a, b, onto) = (*a, b.t(), *onto);
    let (tiles, backwards) = (n.div_ceil(width), m == 1 && starts_at_end(b.at(0, 0).addr()));
    for tile in 0..tiles {
        let left = width * if backwards { tiles - 1 - tile } else { tile };
        let mut out = product.out.part(0..m, left..n.min(left + width));
        for top in (0..m).step_by(ROWS) {
            let sums = dot_products_of::<L, _, ROWS, SQUARE>(terms, zero, a, b, [top, left], width);
            let mut totals = [[Sum::across_each(sums)]; ROWS];
            for round in 0..ROWS.ilog2() {
                for i in 0..1 << round {
                    (totals[i][0], totals[i + (1 << round)][0]) = totals[i][0].deinterleave(totals[i][0]);
                }
            }
            store_tile(totals, onto.skip(left), &mut out, [top, 0]);
        }
    }
}

/// A row times a column.
pub fn dot<T: Float>(product: &mut Product<'_, T>) {
    let (a, b) = (product.a.row(0), product.b.t().row(0));
    with_lanes!(T, |zero| store_tile([[Sum::across(sum::dot(zero, a, b))]], product.onto, &mut product.out, [0, 0]));
}
