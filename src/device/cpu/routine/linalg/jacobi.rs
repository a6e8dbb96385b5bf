//! The eigenvalues and singular values of tiny matrices, by Jacobi's rotations. The elements must be of ordinary size.

use super::qr;
use super::scalar::{Scalar, hermitian, norm, set_diagonal, unrolled};

/// It converges quadratically, so far fewer are ever needed.
const SWEEPS: usize = 30;

/// Whether rotations are quicker than faer.
pub fn suits([m, n]: [usize; 2]) -> bool {
    n <= 4 && m <= 16
}

/// What makes a Hermitian matrix of 2 by 2 diagonal.
struct Rotation<T> {
    cosine: f64,
    sine: T,
    /// What the second diagonal element gains, and the first loses.
    shift: f64,
}

impl<T: Scalar> Rotation<T> {
    /// `None` if the element beside the diagonal is within the rounding of those on it.
    #[inline(always)]
    fn new([first, second]: [f64; 2], beside: T) -> Option<Self> {
        let (square, gap) = (beside.widen().norm_sqr(), second - first);
        (square > T::EPSILON.powi(2) * (first * second).abs().max(T::EPSILON.powi(4))).then(|| {
            let ratio = 2.0 / (gap + (gap * gap + 4.0 * square).sqrt().copysign(gap));
            let cosine = (1.0 + ratio * ratio * square).sqrt().recip();
            Self { cosine, sine: beside.times(ratio * cosine), shift: ratio * square }
        })
    }

    /// Turns two of the `n` columns of a matrix.
    #[inline(always)]
    fn turn(&self, matrix: &mut [T], n: usize, [p, q]: [usize; 2]) {
        for row in matrix.chunks_exact_mut(n) {
            let (x, y) = (row[p], row[q]);
            (row[p], row[q]) = (x.times(self.cosine) - self.sine.conjugate() * y, self.sine * x + y.times(self.cosine));
        }
    }
}

/// Offers each pair of columns in turn to `rotate`, until it declines them all.
#[inline(always)]
fn sweep(n: usize, mut rotate: impl FnMut([usize; 2]) -> bool) {
    for _ in 0..SWEEPS {
        let mut has_turned = false;
        for q in 1..n {
            for p in 0..q {
                has_turned |= rotate([p, q]);
            }
        }
        if !has_turned {
            return;
        }
    }
}

/// Sorts the values so that times `sign` they ascend, and the columns of the matrices along with them.
#[inline(always)]
fn sort<T: Scalar, const N: usize>(values: &mut [T], sign: f64, mut matrices: [&mut [T]; N]) {
    let n = values.len();
    for q in 1..n {
        for p in 0..q {
            if values[p].as_f64() * sign > values[q].as_f64() * sign {
                values.swap(p, q);
                matrices.iter_mut().flat_map(|matrix| matrix.chunks_exact_mut(n)).for_each(|row| row.swap(p, q));
            }
        }
    }
}

pub fn eigen<T: Scalar>(given: &[T], values: &mut [T], vectors: &mut [T], room: &mut [T]) {
    unrolled::<T, _>(
        [values.len(); 2],
        #[inline(always)]
        |[n, _]| {
            let (a, values, vectors) = (&mut room[..n * n], &mut values[..n], &mut vectors[..n * n]);
            (0..n * n).for_each(|at| a[at] = hermitian(given, n, [at / n, at % n]));
            set_diagonal(vectors, n, T::of(1.0));
            sweep(
                n,
                #[inline(always)]
                |[p, q]| {
                    let diagonal = [a[p * n + p].as_f64(), a[q * n + q].as_f64()];
                    let Some(rotation) = Rotation::new(diagonal, a[p * n + q]) else { return false };
                    rotation.turn(a, n, [p, q]);
                    rotation.turn(vectors, n, [p, q]);
                    for k in 0..n {
                        (a[p * n + k], a[q * n + k]) = (a[k * n + p].conjugate(), a[k * n + q].conjugate());
                    }
                    (a[p * n + p], a[q * n + q]) =
                        (T::of(diagonal[0] - rotation.shift), T::of(diagonal[1] + rotation.shift));
                    (a[p * n + q], a[q * n + p]) = (T::default(), T::default());
                    true
                },
            );
            (0..n).for_each(|i| values[i] = T::of(a[i * n + i].as_f64()));
            sort(values, 1.0, [vectors]);
        },
    );
}

/// Turns the columns until they are orthogonal. A QR decomposition then gives a direction even to those that are zero.
pub fn singular<T: Scalar>(given: &[T], values: &mut [T], vectors: &mut [T], room: &mut [T]) {
    let shape @ [m, n] = [given.len() / values.len(), values.len()];
    let (a, room) = room.split_at_mut(m * n);
    let (right, room) = room.split_at_mut(n * n);
    unrolled::<T, _>(
        shape,
        #[inline(always)]
        |[m, n]| {
            let (a, right, values) = (&mut a[..m * n], &mut right[..n * n], &mut values[..n]);
            let dot = |a: &[T], p: usize, q: usize| {
                a.chunks_exact(n).fold(T::default(), |sum, row| sum + row[p].conjugate() * row[q])
            };
            a.copy_from_slice(given);
            set_diagonal(right, n, T::of(1.0));
            sweep(
                n,
                #[inline(always)]
                |[p, q]| {
                    let Some(rotation) = Rotation::new([dot(a, p, p).as_f64(), dot(a, q, q).as_f64()], dot(a, p, q))
                    else {
                        return false;
                    };
                    rotation.turn(a, n, [p, q]);
                    rotation.turn(right, n, [p, q]);
                    true
                },
            );
            (0..n).for_each(|j| values[j] = T::of(norm((0..m).map(|i| a[i * n + j]))));
            sort(values, -1.0, [a, right]);
        },
    );
    qr::factor(a, shape, vectors, room);
    vectors[m * n..].copy_from_slice(right);
}
