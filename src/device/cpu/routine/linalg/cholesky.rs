//! The Cholesky factor, and its pullback.

use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul_with_conj};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, MatRef, Par};

use super::scalar::{SMALL, Scalar, columns_mut, for_lower_triangle, hermitian, multiply};
use super::scalar::{rows, rows_mut, unrolled, with_stack};
use super::triangular;
use crate::prim::{Form, Triangle};

/// Returns the status. After a failure the factor is NaN.
pub fn factor<T: Scalar>(a: &[T], n: usize, l: &mut [T]) -> usize {
    unrolled::<T, _>(
        [n, n],
        #[inline(always)]
        |[n, _]| {
            let (a, l) = (&a[..n * n], &mut l[..n * n]);
            let done = if n <= SMALL { by_rows(a, n, l) } else { in_blocks(a, n, l) };
            // A pivot is what is left of a diagonal element, and means nothing if it is within the rounding of that.
            let is_sound = |i: usize| l[i * n + i].as_f64().powi(2) > 2.0 * T::EPSILON * a[i * n + i].as_f64();
            let Some(failed) = (0..n).find(|&i| i == done || !is_sound(i)) else { return 0 };
            l.fill(T::nan());
            failed + 1
        },
    )
}

/// Both return how many pivots were positive.
#[inline(always)]
fn by_rows<T: Scalar>(a: &[T], n: usize, l: &mut [T]) -> usize {
    l.fill(T::default());
    for i in 0..n {
        for j in 0..i + 1 {
            let rest = (0..j).fold(hermitian(a, n, [i, j]), |rest, k| rest - l[i * n + k] * l[j * n + k].conjugate());
            l[i * n + j] = match rest.as_f64() {
                _ if j < i => rest.over(l[j * n + j]),
                pivot if pivot > 0.0 => T::of(pivot.sqrt()),
                _ => return i,
            };
        }
    }
    n
}

/// faer is up to three times as quick on columns, so the factor is found as its mirror image.
fn in_blocks<T: Scalar>(a: &[T], n: usize, l: &mut [T]) -> usize {
    for_lower_triangle(n, |i, j| l[j * n + i] = hermitian(a, n, [i, j]));
    let outcome = with_stack(cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()), |stack| {
        cholesky_in_place(columns_mut(l, [n, n]), Default::default(), Par::Seq, stack, Default::default())
    });
    for_lower_triangle(n, |i, j| l[i * n + j] = std::mem::take(&mut l[j * n + i]));
    outcome.map_or_else(|LltError::NonPositivePivot { index }| index, |_| n)
}

/// The Hermitian cotangent of the matrix, from that of its factor `l`.
///
/// It undoes the factorisation block by block, in a sixth of the work of the formula with two triangular solves.
pub fn pullback<T: Scalar>(l: &[T], g: &[T], n: usize, out: &mut [T]) {
    unrolled::<T, _>(
        [n, n],
        #[inline(always)]
        |[n, _]| {
            out[..n * n].copy_from_slice(g);
            let (l, g) = (rows(l, [n, n]), rows_mut(out, [n, n]));
            if n <= SMALL { pull_by_columns(l, g) } else { pull_in_place(l, g) }
        },
    );
}

fn pull_in_place<T: Scalar>(l: MatRef<'_, T>, mut g: MatMut<'_, T>) {
    let n = l.nrows();
    if n <= SMALL {
        return pull_by_columns(l, g);
    }
    let half = (n / 2).next_multiple_of(8);
    let ((first, _, below, last), (mut g_first, mut g_beside, mut g_below, mut g_last)) =
        (l.split_at(half, half), g.rb_mut().split_at_mut(half, half));
    pull_in_place(last, g_last.rb_mut());
    multiply(g_below.rb_mut(), Accum::Add, -2.0, [g_last.rb(), below]);
    triangular::in_blocks(first, Triangle::Lower, Form::TRANSPOSE, g_below.rb_mut().transpose_mut());
    let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let (onto, left, minus) = (g_first.rb_mut(), g_below.rb().transpose(), T::of(-1.0));
    matmul_with_conj(onto, lower, Accum::Add, left, whole, Conj::Yes, below, whole, Conj::No, minus, Par::Seq);
    pull_in_place(first, g_first);
    // The block below the diagonal and its mirror image share what has been found for it.
    for top in (0..n - half).step_by(8) {
        for j in 0..half {
            for i in top..(n - half).min(top + 8) {
                let share = g_below[(i, j)].times(0.5);
                (g_below[(i, j)], g_beside[(j, i)]) = (share, share.conjugate());
            }
        }
    }
}

/// The same steps, with blocks of one column.
#[inline(always)]
fn pull_by_columns<T: Scalar>(l: MatRef<'_, T>, mut g: MatMut<'_, T>) {
    let n = l.nrows();
    for j in (0..n).rev() {
        let (pivot, mut diagonal) = (l[(j, j)], g[(j, j)].times(0.5));
        for i in j + 1..n {
            let share = (j + 1..n).fold(g[(i, j)].times(0.5), |rest, k| rest - g[(i, k)] * l[(k, j)]).over(pivot);
            (g[(i, j)], g[(j, i)]) = (share, share.conjugate());
            diagonal -= share.conjugate() * l[(i, j)];
        }
        g[(j, j)] = T::of(diagonal.as_f64()).over(pivot);
    }
}
