//! Eigenvalues of Hermitian matrices and singular values, with their vectors.

use faer::diag::DiagMut;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd, svd_scratch};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, Auto, Par};

use super::scalar::{Scalar, are_finite, columns_mut, for_lower_triangle, hermitian, multiply};
use super::scalar::{rows, rows_mut, with_stack};
use super::{jacobi, qr};

/// The elements of working memory that either needs.
pub fn room([m, n]: [usize; 2]) -> usize {
    m * n + 2 * (m + n) * n + if is_tall([m, n]) || jacobi::suits([m, n]) { qr::room([m, n]) } else { 0 }
}

/// Whether it pays to start with a QR decomposition. It is ours, since faer's loses the digits of small values.
fn is_tall([m, n]: [usize; 2]) -> bool {
    m >= 2 * n && m > 32
}

/// Has `work` fill the values and vectors for a copy of the matrix whose elements are of ordinary size, and say whether it
/// has succeeded. If not, they are NaN.
fn scaled<T: Scalar>(
    a: &[T],
    (values, mut vectors): (&mut [T], Option<&mut [T]>),
    room: &mut [T],
    work: impl FnOnce(&[T], &mut [T], Option<&mut [T]>, &mut [T]) -> bool,
) {
    let largest = a.iter().fold(0.0, |largest: f64, x| largest.max(x.size())).min(f64::MAX);
    // It is applied twice, so that it is within the range of the type.
    let root = if largest > 0.0 { f64::from_bits((((largest.to_bits() >> 52) + 1023) / 2) << 52) } else { 1.0 };
    let (copy, room) = room.split_at_mut(a.len());
    copy.iter_mut().zip(a).for_each(|(to, x)| *to = x.times(1.0 / root).times(1.0 / root));
    if are_finite(a) && work(copy, values, vectors.as_deref_mut(), room) {
        values.iter_mut().for_each(|x| *x = x.times(root).times(root));
    } else {
        values.iter_mut().chain(vectors.into_iter().flatten()).for_each(|x| *x = T::nan());
    }
}

pub fn eigen<T: Scalar>(a: &[T], values: &mut [T], vectors: Option<&mut [T]>, room: &mut [T]) {
    let (n, shape) = (values.len(), [values.len(); 2]);
    scaled(a, (values, vectors), room, |a, values, vectors, room| {
        let (lower, rest) = room.split_at_mut(n * n);
        if jacobi::suits(shape) {
            jacobi::eigen(a, values, vectors.unwrap_or(lower), rest);
            return true;
        }
        for_lower_triangle(n, |i, j| lower[j * n + i] = hermitian(a, n, [i, j]));
        let (lower, mut found) = (columns_mut(lower, shape), columns_mut(&mut rest[..n * n], shape));
        let wanted = if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
        let outcome = with_stack(self_adjoint_evd_scratch::<T>(n, wanted, Par::Seq, Default::default()), |stack| {
            let (values, found) = (DiagMut::from_slice_mut(values), vectors.is_some().then(|| found.rb_mut()));
            self_adjoint_evd(lower.rb(), values, found, Par::Seq, stack, Default::default())
        });
        vectors.into_iter().for_each(|vectors| rows_mut(vectors, shape).copy_from(found.rb()));
        outcome.is_ok()
    });
}

/// Of a matrix that is not wide. The left vectors go above the right ones.
pub fn singular<T: Scalar>(a: &[T], values: &mut [T], vectors: Option<&mut [T]>, room: &mut [T]) {
    let (m, n) = (a.len() / values.len(), values.len());
    scaled(a, (values, vectors), room, |a, values, vectors, room| {
        let (factors, rest) = room.split_at_mut((m + n) * n);
        if jacobi::suits([m, n]) {
            jacobi::singular(a, values, vectors.unwrap_or(factors), rest);
            return true;
        }
        let (found, room) = rest.split_at_mut((m + n) * n);
        let (basis, a) = if is_tall([m, n]) {
            qr::factor(a, [m, n], factors, room);
            let (q, r) = factors.split_at(m * n);
            (Some(rows(q, [m, n])), rows(r, [n, n]))
        } else {
            (None, rows(a, [m, n]))
        };
        let (left, right) = found[..(a.nrows() + n) * n].split_at_mut(a.nrows() * n);
        let (mut left, mut right) = (columns_mut(left, [a.nrows(), n]), columns_mut(right, [n, n]));
        let wanted = if vectors.is_some() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
        let params = SvdParams { qr_ratio_threshold: f64::INFINITY, ..<SvdParams as Auto<T>>::auto() };
        let outcome = with_stack(svd_scratch::<T>(a.nrows(), n, wanted, wanted, Par::Seq, params.into()), |stack| {
            let (left, right) = vectors.is_some().then(|| (left.rb_mut(), right.rb_mut())).unzip();
            svd(a, DiagMut::from_slice_mut(values), left, right, Par::Seq, stack, params.into())
        });
        if let Some(vectors) = vectors {
            let (mut above, mut below) = rows_mut(vectors, [m + n, n]).split_at_row_mut(m);
            below.copy_from(right.rb());
            match basis {
                Some(basis) => multiply(above, Accum::Replace, 1.0, [basis, left.rb()]),
                None => above.copy_from(left.rb()),
            }
        }
        outcome.is_ok()
    });
}
