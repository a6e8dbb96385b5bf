//! The four types that matrices are made of, and the way from slices of them to faer.

use std::cell::Cell;

use faer::dyn_stack::{MemStack, StackReq};
use faer::traits::ComplexField;
use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_complex::{Complex, Complex64};

use crate::num::Stored;
use crate::prim::Form;

/// Up to this many rows, faer's set-up costs more than its kernels save.
pub const SMALL: usize = 12;

/// `f32`, `f64` or a complex number of one.
pub trait Scalar: ComplexField + Stored {
    const EPSILON: f64;

    fn conjugate(self) -> Self;

    /// Times a real number, which is rounded to this precision.
    fn times(self, factor: f64) -> Self;

    /// The quotient. No square of the divisor is taken, which could leave the range.
    fn over(self, divisor: Self) -> Self;

    /// `|re| + |im|`, which is quicker than the modulus.
    fn size(self) -> f64;

    fn modulus(self) -> f64;

    fn is_finite(self) -> bool;

    #[inline(always)]
    fn nan() -> Self {
        Self::narrow(Complex64::new(f64::NAN, f64::NAN))
    }
}

macro_rules! scalars {
    ($($real:ty),*) => {$(
        impl Scalar for $real {
            const EPSILON: f64 = <$real>::EPSILON as f64;
            crate::num::inlined! {
                conjugate(self) -> Self = self;
                times(self, factor: f64) -> Self = self * factor as $real;
                over(self, divisor: Self) -> Self = self / divisor;
                size(self) -> f64 = self.abs().into();
                modulus(self) -> f64 = self.abs().into();
                is_finite(self) -> bool = self.abs() < <$real>::INFINITY;
            }
        }

        impl Scalar for Complex<$real> {
            const EPSILON: f64 = <$real>::EPSILON as f64;
            crate::num::inlined! {
                conjugate(self) -> Self = Self::new(self.re, -self.im);
                times(self, factor: f64) -> Self = self.scale(factor as $real);
                over(self, divisor: Self) -> Self = {
                    let size = divisor.re.abs().max(divisor.im.abs());
                    let unit = divisor.unscale(size);
                    (self * unit.conjugate()).unscale(unit.norm_sqr()).unscale(size)
                };
                size(self) -> f64 = self.re.size() + self.im.size();
                modulus(self) -> f64 = self.widen().norm();
                is_finite(self) -> bool = Scalar::is_finite(self.re) & Scalar::is_finite(self.im);
            }
        }
    )*};
}
scalars!(f32, f64);

/// Calls `work`, which must be `#[inline(always)]`. The sides of the smallest real matrices and vectors become constants
/// in it, so that its loops are unrolled.
#[inline(always)]
pub fn unrolled<T: Scalar, R>(sides: [usize; 2], mut work: impl FnMut([usize; 2]) -> R) -> R {
    if const { T::IS_REAL } {
        match sides {
            [2, 1] => return work([2, 1]),
            [3, 1] => return work([3, 1]),
            [2, 2] => return work([2, 2]),
            [3, 3] => return work([3, 3]),
            [4, 4] => return work([4, 4]),
            _ => {}
        }
    }
    work(sides)
}

#[inline(always)]
pub fn are_finite<T: Scalar>(elements: &[T]) -> bool {
    elements.iter().fold(true, |all, &x| all & x.is_finite())
}

/// The Euclidean norm, over the whole range.
pub fn norm<T: Scalar>(elements: impl Iterator<Item = T> + Clone) -> f64 {
    let squares: f64 = elements.clone().map(|x| x.widen().norm_sqr()).sum();
    if (1e-280..1e280).contains(&squares) { squares.sqrt() } else { elements.map(T::modulus).fold(0.0, f64::hypot) }
}

/// Subtracts a multiple of one row from another.
#[inline(always)]
pub fn subtract_multiple<T: Scalar>(from: &mut [T], factor: T, row: &[T]) {
    from.iter_mut().zip(row).for_each(|(from, &x)| *from -= factor * x);
}

/// Sets a matrix of `n` columns to a multiple of the identity.
#[inline(always)]
pub fn set_diagonal<T: Scalar>(matrix: &mut [T], n: usize, diagonal: T) {
    matrix.fill(T::default());
    for i in 0..n {
        matrix[i * n + i] = diagonal;
    }
}

/// Visits each position on or below the diagonal, in tiles that stay in cache along with their mirror images.
#[inline(always)]
pub fn for_lower_triangle(n: usize, mut visit: impl FnMut(usize, usize)) {
    const TILE: usize = 8;
    for top in (0..n).step_by(TILE) {
        for left in (0..=top).step_by(TILE) {
            for i in top..n.min(top + TILE) {
                (left..(i + 1).min(left + TILE)).for_each(|j| visit(i, j));
            }
        }
    }
}

/// An element of the Hermitian part of a matrix.
#[inline(always)]
pub fn hermitian<T: Scalar>(a: &[T], n: usize, [i, j]: [usize; 2]) -> T {
    let own = a[i * n + j];
    own + (a[j * n + i].conjugate().times(0.5) - own.times(0.5))
}

pub fn rows<T>(elements: &[T], [m, n]: [usize; 2]) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(elements, m, n)
}

pub fn rows_mut<T>(elements: &mut [T], [m, n]: [usize; 2]) -> MatMut<'_, T> {
    MatMut::from_row_major_slice_mut(elements, m, n)
}

pub fn columns_mut<T>(elements: &mut [T], [m, n]: [usize; 2]) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_mut(elements, m, n)
}

/// A matrix in a form, as faer takes it.
pub fn in_form<T>(matrix: MatRef<'_, T>, form: Form) -> (MatRef<'_, T>, Conj) {
    (if form.transpose { matrix.transpose() } else { matrix }, if form.conjugate { Conj::Yes } else { Conj::No })
}

/// Sets `out` to `factor a b`, or adds that.
pub fn multiply<T: Scalar>(out: MatMut<'_, T>, onto: Accum, factor: f64, [a, b]: [MatRef<'_, T>; 2]) {
    faer::linalg::matmul::matmul_with_conj(out, onto, a, Conj::No, b, Conj::No, T::of(factor), Par::Seq);
}

/// Lends `work` the working memory that faer asks for. A thread keeps up to 1 MiB of it.
pub fn with_stack<R>(need: StackReq, work: impl FnOnce(&mut MemStack) -> R) -> R {
    thread_local! {
        static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut bytes = KEPT.try_with(Cell::take).unwrap_or_default();
    bytes.reserve_exact(need.unaligned_bytes_required());
    let result = work(MemStack::new(bytes.spare_capacity_mut()));
    if bytes.capacity() <= 1 << 20 {
        _ = KEPT.try_with(|kept| kept.set(bytes));
    }
    result
}
