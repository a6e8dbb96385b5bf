//! The real matrix product: the choice of a kernel.
//!
//! It is made for the whole product, so threads do not change the order in which an element is summed.

use super::product::{Kernel, Product};
use super::split::{Outline, on_threads};
use super::{sparse, thin, tiled};
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::tile::Onto;
use crate::num::{Float, Isa};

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
    let is_column = out_step == 1 && takes_as_row([a.rows(), b.columns()], out, &mut onto);
    let (a, b) = if is_column { (b.t(), a.t()) } else { (a, b) };
    let (m, k, n) = (a.rows(), a.columns(), b.columns());
    let out = MatrixMut::new(out, [m, n], out_step);
    let kernel = if kernels == Kernels::Sparse { sparse::multiply } else { quickest(a, b, kernels) };
    let outline = Outline { sizes: [m, k, n], a_by_columns: a.row_step() == 1, b_by_rows: b.column_step() == 1 };
    if !threads::is_large(outline.cost::<T>()) {
        return kernel(&mut Product { a, b, onto, out });
    }
    on_threads(outline, onto, out, &move |[rows, terms, columns], onto, out| {
        kernel(&mut Product { a: a.part(rows, terms.clone()), b: b.part(terms, columns), onto, out });
    });
}

/// Whether a contiguous result is a column, which would fill one lane of each vector. If so, readies it to be computed
/// as a row, from the transposed factors.
#[inline(always)]
pub fn takes_as_row<T: Float>([m, n]: [usize; 2], out: &mut [T], onto: &mut Onto<'_, T>) -> bool {
    let is_column = n == 1 && m > 1;
    if let (Onto::Bias(bias), true) = (*onto, is_column) {
        out[..m].fill(bias[0]);
        *onto = Onto::Output;
    }
    is_column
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
