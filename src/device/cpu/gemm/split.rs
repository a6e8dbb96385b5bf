//! Divides a product among threads, in a way that does not change the order in which an element is summed.

use std::ops::Range;

use super::product::PANEL_ROW;
use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::{MatrixMut, split_matrices};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::tile::Onto;
use crate::num::{Float, HostLanes, with_lanes};

/// Computes some rows, terms and columns of a product. It gets just those of the output and of what is added.
type Work<'a, T> = &'a (dyn Fn([Range<usize>; 3], Onto<'_, T>, MatrixMut<'_, T>) + Sync);

/// What the division depends on.
#[derive(Clone, Copy)]
pub struct Outline {
    /// The rows of the result, the terms of each element, and the columns.
    pub sizes: [usize; 3],
    /// Whether the columns of `a` are contiguous.
    pub a_by_columns: bool,
    /// Whether the rows of `b` are.
    pub b_by_rows: bool,
}

impl Outline {
    #[inline(always)]
    pub fn cost<T>(self) -> usize {
        let [m, k, n] = self.sizes;
        (m.max(4) * n).saturating_mul(k + 2) / 8 * (size_of::<T>() / 4)
    }
}

#[inline(never)]
pub fn on_threads<T: Float>(outline: Outline, onto: Onto<'_, T>, out: MatrixMut<'_, T>, work: Work<'_, T>) {
    let ([m, k, n], cost) = (outline.sizes, outline.cost::<T>());
    if outline.a_by_columns && k >= 256 && k * (2 * n + m) >= 4 * m * n && m > 1 && threads::pays(cost) {
        return in_halves(outline, onto, out, work);
    }
    // Rows of a weight are columns of a transposed `b` and rows of its gradient: each thread keeps the same ones.
    // But a batch is divided by its rows, so where it is the larger it stays put, and the weight moves between caches.
    let by_columns = if outline.b_by_rows { m < 24 && n > m } else { m * (2 * k + n) < 2 * k * n };
    let (axis, grain) = if by_columns { (1, PANEL_ROW / size_of::<T>()) } else { (0, 2) };
    split_matrices([out], axis, grain, cost, |_, [rows, columns], out| {
        work([rows, 0..k, columns.clone()], onto.skip(columns.start), out);
    });
}

/// For a weight's gradient over a large batch: each half of the terms has its own sum, on the threads that hold it.
fn in_halves<T: Float>(outline: Outline, onto: Onto<'_, T>, mut out: MatrixMut<'_, T>, work: Work<'_, T>) {
    #[inline(always)]
    fn add<L: HostLanes>(zero: L, terms: &[L::Float], sums: &mut [L::Float]) {
        for_vectors!(L, sums.len(), |at| zero.load(at.of(terms)).put(at.of_mut(sums), true));
    }
    let [m, k, n] = outline.sizes;
    let mut later = Scratch::<T>::new(m * n);
    let outs = [out.part(0..m, 0..n), MatrixMut::new(&mut later, [m, n], n)];
    split_matrices(outs, 0, 1, outline.cost::<T>(), |half, [rows, _], out| {
        let (terms, onto) = if half == 0 { (0..k / 2, onto) } else { (k / 2..k, Onto::Zero) };
        work([rows, terms, 0..n], onto, out);
    });
    let later = &later[..];
    split_matrices([out], 0, 2, m * n, |_, [rows, _], mut out| {
        with_lanes!(T, |zero| for (i, row) in rows.enumerate() {
            add(zero, &later[row * n..][..n], out.row(i));
        });
    });
}
