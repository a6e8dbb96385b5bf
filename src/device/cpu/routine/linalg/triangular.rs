//! Solves with a triangular matrix.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj, solve_unit_lower_triangular_in_place_with_conj,
};
use faer::{MatMut, MatRef, Par};

use super::scalar::{SMALL, Scalar, in_form, rows, rows_mut, subtract_multiple, unrolled};
use crate::prim::{Form, Triangle};

/// A zero on the diagonal makes the whole result NaN.
pub fn solve<T: Scalar>(a: &[T], triangle: Triangle, form: Form, b: &[T], shape: [usize; 2], x: &mut [T]) {
    unrolled::<T, _>(
        shape,
        #[inline(always)]
        |[n, width]| {
            let (a, x) = (&a[..n * n], &mut x[..n * width]);
            if !triangle.is_unit() && (0..n).any(|i| a[i * n + i] == T::default()) {
                return x.fill(T::nan());
            }
            x.copy_from_slice(b);
            substitute(a, triangle, form, x, [n, width]);
        },
    );
}

/// Replaces the right sides with the solution.
#[inline(always)]
pub fn substitute<T: Scalar>(a: &[T], triangle: Triangle, form: Form, x: &mut [T], [n, width]: [usize; 2]) {
    if n > SMALL {
        return in_blocks(rows(a, [n, n]), triangle, form, rows_mut(x, [n, width]));
    }
    let is_forward = triangle.is_lower() != form.transpose;
    let at = |i: usize, j: usize| {
        let element = a[if form.transpose { j * n + i } else { i * n + j }];
        if form.conjugate { element.conjugate() } else { element }
    };
    for step in 0..n {
        let (i, known) = if is_forward { (step, 0..step) } else { (n - 1 - step, n - step..n) };
        if width == 1 {
            x[i] = known.fold(x[i], |rest, j| rest - at(i, j) * x[j]);
        } else {
            let (before, rest) = x.split_at_mut(i * width);
            let (row, after) = rest.split_at_mut(width);
            let others = if is_forward { before } else { after };
            for (position, j) in known.enumerate() {
                subtract_multiple(row, at(i, j), &others[position * width..]);
            }
        }
        if !triangle.is_unit() {
            let pivot = at(i, i);
            x[i * width..][..width].iter_mut().for_each(|x| *x = x.over(pivot));
        }
    }
}

#[inline(never)]
pub fn in_blocks<T: Scalar>(a: MatRef<'_, T>, triangle: Triangle, form: Form, x: MatMut<'_, T>) {
    let (a, conjugate) = in_form(a, form);
    let (a, x) =
        if triangle.is_lower() != form.transpose { (a, x) } else { (a.reverse_rows_and_cols(), x.reverse_rows_mut()) };
    if triangle.is_unit() {
        solve_unit_lower_triangular_in_place_with_conj(a, conjugate, x, Par::Seq);
    } else {
        solve_lower_triangular_in_place_with_conj(a, conjugate, x, Par::Seq);
    }
}
