//! The real matrix product: the choice of a kernel, and of each thread's part.
//!
//! Both are made for the whole product, so threads do not change the order in which an element is summed.

use super::product::{PANEL_ROW, Product};
use super::{sparse, thin, tiled};
use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut, split_matrices};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::tile::Onto;
use crate::num::{Float, HostLanes, Isa, with_lanes};

type Kernel<T> = fn(&mut Product<'_, T>);

/// Those that a product may choose from.
#[derive(Clone, Copy, PartialEq)]
enum Kernels {
    /// Those that keep the promise of [`gemm`].
    ByRows,
    Dense,
    Sparse,
}

/// Sets `out`, whose rows start `out_step` apart, to `onto + a b`. If the rows of both factors are contiguous, the bits
/// of a row of the result do not depend on the other rows of `a`.
#[inline(always)]
pub fn gemm<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>, out: &mut [T], out_step: usize, onto: Onto<'_, T>) {
    multiply(&a, &b, out, out_step, onto, Kernels::ByRows);
}

/// Like [`gemm`] with a contiguous result, but quicker if much of `a` is zero, as after a ReLU.
#[inline(always)]
pub fn dense_or_sparse_gemm<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>, out: &mut [T], onto: Onto<'_, T>) {
    multiply(
        &a,
        &b,
        out,
        b.columns(),
        onto,
        if sparse::pays(a, b.columns()) { Kernels::Sparse } else { Kernels::Dense },
    );
}

fn multiply<T: Float>(
    &a: &Matrix<'_, T>,
    &b: &Matrix<'_, T>,
    out: &mut [T],
    out_step: usize,
    mut onto: Onto<'_, T>,
    kernels: Kernels,
) {
    if a.rows() == 0 || b.columns() == 0 {
        return;
    }
    // A column would fill one lane of each vector, but it is also a row.
    let is_column = b.columns() == 1 && a.rows() > 1 && out_step == 1;
    if let (Onto::Bias(bias), true) = (onto, is_column) {
        out[..a.rows()].fill(bias[0]);
        onto = Onto::Output;
    }
    let (a, b) = if is_column { (b.t(), a.t()) } else { (a, b) };
    let (m, k, n) = (a.rows(), a.columns(), b.columns());
    let out = MatrixMut::new(out, [m, n], out_step);
    let kernel = if kernels == Kernels::Sparse { sparse::multiply } else { quickest(a, b, kernels) };
    let cost = (m.max(4) * n).saturating_mul(k + 2) / 8 * (size_of::<T>() / 4);
    let mut whole = Product { a, b, onto, out };
    if threads::is_large(cost) { on_threads(whole, kernel, cost) } else { kernel(&mut whole) }
}

/// The dense kernel that suits these shapes and layouts, by an estimate of its time in multiplications.
#[inline]
fn quickest<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>, kernels: Kernels) -> Kernel<T> {
    /// The time that it takes to transpose an element.
    const TRANSPOSING: u64 = 10;
    if a.rows() == 1 && b.columns() == 1 && a.column_step() == 1 && b.row_step() == 1 && a.columns() > 0 {
        return thin::dot;
    }
    let (a_is_transposed, b_is_transposed) = (a.column_step() != 1, b.column_step() != 1);
    // The other kernels want exactly one factor transposed, with its columns contiguous.
    let has_choice = a_is_transposed != b_is_transposed && if a_is_transposed { a } else { b }.row_step() == 1;
    if a.columns() < 16 {
        return tiled::multiply;
    }
    let [m, k, n, lanes] = [a.rows(), a.columns(), b.columns(), Isa::current().lanes::<T>()].map(|len| len as u64);
    // A few columns past the last whole vector would cost as much as a vector of them.
    let has_rest = k >= 32 && n > lanes && (1..=lanes / 4).contains(&(n & (lanes - 1))) && m >= 32;
    let splits = has_rest && kernels == Kernels::Dense && (!a_is_transposed || a.row_step() == 1);
    let tiled: Kernel<T> = if splits { thin::tiled_with_rest } else { tiled::multiply };
    if !has_choice {
        return tiled;
    }
    // Each step is a power of two, which spares `next_multiple_of` its division.
    let whole = |len: u64, step: u64| (len + step - 1) & !(step - 1);
    // A tile of one vector is bound by its loads.
    let across = |len: u64| whole(len, lanes).max(lanes * 5 / 4);
    let (packing, saved) = (if b_is_transposed { TRANSPOSING } else { 0 }, if splits { lanes / 2 } else { 0 });
    let mut best: (u64, Kernel<T>) = (k * (across(n) - saved) * (m + packing), tiled);
    let mut consider = |time: u64, kernel: Kernel<T>| best = if time < best.0 { (time, kernel) } else { best };
    consider(across(m) * (k * (n + packing) + 2 * TRANSPOSING * whole(n, lanes)), thin::transposed);
    if b_is_transposed {
        let each = whole(k, lanes) + 5 * lanes;
        consider(m * whole(n, lanes) * each * 3 / 2, thin::dots::<T, 1>);
        if lanes >= 4 {
            consider(whole(m, 4) * whole(n, 4) * each * 5 / 4, thin::dots::<T, 4>);
        }
    }
    best.1
}

#[inline(never)]
fn on_threads<T: Float>(whole: Product<'_, T>, kernel: Kernel<T>, cost: usize) {
    let ([m, k, n], Product { a, b, onto, .. }) = (whole.sizes(), &whole);
    let (a, b, onto) = (*a, *b, *onto);
    if a.row_step() == 1 && k >= 256 && k * (2 * n + m) >= 4 * m * n && m > 1 && threads::pays(cost) {
        return in_halves(whole, kernel, cost);
    }
    // Rows of a weight are columns of a transposed `b` and rows of its gradient: each thread keeps the same ones.
    // But a batch is divided by its rows, so where it is the larger it stays put, and the weight moves between caches.
    let by_columns = if b.column_step() == 1 { m < 24 && n > m } else { m * (2 * k + n) < 2 * k * n };
    let (axis, grain) = if by_columns { (1, PANEL_ROW / size_of::<T>()) } else { (0, 2) };
    split_matrices([whole.out], axis, grain, cost, |_, [rows, columns], out| {
        kernel(&mut Product { onto: onto.skip(columns.start), a: a.part(rows, 0..k), b: b.part(0..k, columns), out });
    });
}

/// For a weight's gradient over a large batch: each half of the terms has its own sum, on the threads that hold it.
fn in_halves<T: Float>(whole: Product<'_, T>, kernel: Kernel<T>, cost: usize) {
    #[inline(always)]
    fn add<L: HostLanes>(zero: L, terms: &[L::Float], sums: &mut [L::Float]) {
        for_vectors!(L, sums.len(), |at| zero.load(at.of(terms)).put(at.of_mut(sums), true));
    }
    let ([m, k, n], Product { a, b, onto, mut out }) = (whole.sizes(), whole);
    let mut later = Scratch::<T>::new(m * n);
    let outs = [out.part(0..m, 0..n), MatrixMut::new(&mut later, [m, n], n)];
    split_matrices(outs, 0, 1, cost, |half, [rows, _], out| {
        let (terms, onto) = if half == 0 { (0..k / 2, onto) } else { (k / 2..k, Onto::Zero) };
        kernel(&mut Product { a: a.part(rows, terms.clone()), b: b.part(terms, 0..n), onto, out });
    });
    let later = &later[..];
    split_matrices([out], 0, 2, m * n, |_, [rows, _], mut out| {
        with_lanes!(T, |zero| for (i, row) in rows.enumerate() {
            add(zero, &later[row * n..][..n], out.row(i));
        });
    });
}
