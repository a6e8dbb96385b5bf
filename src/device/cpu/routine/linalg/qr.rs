//! The QR decomposition, by Householder reflections.

use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch, recommended_block_size};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Conj, Par};

use super::scalar::{SMALL, Scalar, are_finite, columns_mut, norm, subtract_multiple, with_stack};

/// The elements of working memory that [`factor`] needs.
pub fn room([m, n]: [usize; 2]) -> usize {
    2 * m * n + n * n
}

/// Sets `out` to `Q` above `R`. The diagonal of `R` is positive, or 0 where a column is within rounding of the span of
/// those before it.
pub fn factor<T: Scalar>(a: &[T], shape @ [m, n]: [usize; 2], out: &mut [T], room: &mut [T]) {
    if !are_finite(a) {
        return out.fill(T::nan());
    }
    // Both are stored by columns. The first ends with `R` on and above its diagonal.
    let (reduced, rest) = room.split_at_mut(m * n);
    let (basis, factors) = rest.split_at_mut(m * n);
    let start = |reduced: &mut [T], basis: &mut [T]| {
        transpose(a, shape, reduced);
        basis.fill(T::default());
        (0..n).for_each(|j| basis[j * m + j] = T::of(1.0));
    };
    start(reduced, basis);
    if n <= SMALL {
        by_columns(reduced, shape, basis, factors);
    } else if !in_blocks(reduced, shape, basis, factors) {
        start(reduced, basis);
        by_columns(reduced, shape, basis, factors);
    }
    let (q, r) = out.split_at_mut(m * n);
    r.fill(T::default());
    for j in 0..n {
        let (pivot, length) = (reduced[j * m + j], norm(reduced[j * m..][..=j].iter().copied()));
        let phase = if pivot == T::default() { T::of(1.0) } else { pivot.over(T::of(pivot.modulus())) };
        basis[j * m..][..m].iter_mut().for_each(|x| *x *= phase);
        (j + 1..n).for_each(|k| r[j * n + k] = reduced[k * m + j] * phase.conjugate());
        r[j * n + j] = T::of(if pivot.modulus() > 8.0 * T::EPSILON * length { pivot.modulus() } else { 0.0 });
    }
    transpose(basis, [n, m], q);
}

fn transpose<T: Scalar>(from: &[T], [m, n]: [usize; 2], to: &mut [T]) {
    const BAND: usize = 16;
    for top in (0..m).step_by(BAND) {
        for j in 0..n {
            (top..m.min(top + BAND)).for_each(|i| to[j * m + i] = from[i * n + j]);
        }
    }
}

fn by_columns<T: Scalar>(reduced: &mut [T], [m, n]: [usize; 2], basis: &mut [T], weights: &mut [T]) {
    /// Applies `I - weight v vᴴ`, where `v` is a one followed by `tail`.
    fn reflect<T: Scalar>(tail: &[T], weight: T, column: &mut [T]) {
        let along = weight * tail.iter().zip(&column[1..]).fold(column[0], |sum, (&v, &x)| sum + v.conjugate() * x);
        column[0] -= along;
        subtract_multiple(&mut column[1..], along, tail);
    }
    for j in 0..n {
        let (column, later) = reduced[j * m..].split_at_mut(m);
        let (length, head) = (norm(column[j..].iter().copied()), column[j]);
        weights[j] = T::default();
        if column[j + 1..].iter().any(|&x| x != T::default()) {
            let phase = if head == T::default() { T::of(1.0) } else { head.over(T::of(head.modulus())) };
            (column[j], weights[j]) = (-phase.times(length), T::of(1.0 + head.modulus() / length));
            let divisor = head - column[j];
            column[j + 1..].iter_mut().for_each(|x| *x = x.over(divisor));
            later.chunks_exact_mut(m).for_each(|other| reflect(&column[j + 1..], weights[j], &mut other[j..]));
        }
    }
    for j in (0..n).rev() {
        let tail = &reduced[j * m..][j + 1..m];
        basis[j * m..].chunks_exact_mut(m).for_each(|column| reflect(tail, weights[j], &mut column[j..]));
    }
}

/// Says whether it has succeeded. faer skips a column that nearly depends on those before it, which loses digits.
fn in_blocks<T: Scalar>(reduced: &mut [T], shape @ [m, n]: [usize; 2], basis: &mut [T], factors: &mut [T]) -> bool {
    let block = recommended_block_size::<T>(m, n);
    let (mut reduced, mut basis) = (columns_mut(reduced, shape), columns_mut(basis, shape));
    let mut factors = columns_mut(&mut factors[..block * n], [block, n]);
    let need =
        qr_in_place_scratch::<T>(m, n, block, Par::Seq, Default::default()).or(reflect_scratch::<T>(m, block, n));
    with_stack(need, |stack| {
        let rank = qr_in_place(reduced.rb_mut(), factors.rb_mut(), Par::Seq, stack, Default::default()).rank;
        // The columns before a block are still the identity's, and it leaves them alone.
        for first in (0..n).step_by(block).rev().filter(|_| rank == n) {
            let width = block.min(n - first);
            let (vectors, factor) =
                (reduced.rb().get(first.., first..first + width), factors.rb().subcols(first, width));
            reflect(
                vectors,
                factor.subrows(0, width),
                Conj::No,
                basis.rb_mut().get_mut(first.., first..),
                Par::Seq,
                stack,
            );
        }
        rank == n
    })
}
