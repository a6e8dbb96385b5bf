//! Gaussian elimination with partial pivoting, and what its factors give.

use faer::Par;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use num_complex::Complex64;

use super::scalar::{SMALL, Scalar, are_finite, rows_mut, set_diagonal, subtract_multiple, unrolled, with_stack};
use super::triangular::substitute;
use crate::device::cpu::Scratch;
use crate::prim::{Form, Triangle};

/// Returns the sign of the order, and the status. A singular matrix has factors too.
pub fn factor<T: Scalar>(a: &[T], shape: [usize; 2], lu: &mut [T], order: &mut [T]) -> [T; 2] {
    unrolled::<T, _>(
        shape,
        #[inline(always)]
        |[m, n]| {
            let (a, lu, order) = (&a[..m * n], &mut lu[..m * n], &mut order[..m]);
            // faer divides by a zero pivot.
            let swaps = match (m.min(n) > SMALL).then(|| in_blocks(a, [m, n], lu, order)) {
                Some(swaps) if are_finite(lu) => swaps,
                _ => by_rows(a, [m, n], lu, order),
            };
            // A pivot means nothing if it is within the rounding of the terms that were taken from it.
            let is_sound = |i: usize| {
                let terms: f64 = (0..i).map(|k| lu[i * n + k].size() * lu[k * n + i].size()).sum();
                lu[i * n + i].size() > 4.0 * T::EPSILON * terms
            };
            let status = (0..m.min(n)).find(|&i| !is_sound(i)).map_or(0, |i| i + 1);
            [T::of(if swaps % 2 == 0 { 1.0 } else { -1.0 }), T::of(status as f64)]
        },
    )
}

/// Both return how many times they swapped two rows.
#[inline(always)]
fn by_rows<T: Scalar>(a: &[T], [m, n]: [usize; 2], lu: &mut [T], order: &mut [T]) -> usize {
    order.iter_mut().enumerate().for_each(|(i, row)| *row = T::of(i as f64));
    if !are_finite(a) {
        lu.fill(T::nan());
        return 0;
    }
    lu.copy_from_slice(a);
    let mut swaps = 0;
    for j in 0..m.min(n) {
        let best = (j + 1..m).fold(j, |best, i| if lu[i * n + j].size() > lu[best * n + j].size() { i } else { best });
        let (row, below) = lu[j * n..].split_at_mut(n);
        if best != j {
            row.swap_with_slice(&mut below[(best - j - 1) * n..][..n]);
            order.swap(j, best);
            swaps += 1;
        }
        for other in below.chunks_exact_mut(n).filter(|_| row[j] != T::default()) {
            other[j] = other[j].over(row[j]);
            let factor = other[j];
            subtract_multiple(&mut other[j + 1..], factor, &row[j + 1..]);
        }
    }
    swaps
}

fn in_blocks<T: Scalar>(a: &[T], [m, n]: [usize; 2], lu: &mut [T], order: &mut [T]) -> usize {
    let mut orders = Scratch::<usize>::new(2 * m);
    let (forward, back) = orders.split_at_mut(m);
    lu.copy_from_slice(a);
    let swaps = with_stack(lu_in_place_scratch::<usize, T>(m, n, Par::Seq, Default::default()), |stack| {
        lu_in_place(rows_mut(lu, [m, n]), forward, back, Par::Seq, stack, Default::default()).0.transposition_count
    });
    order.iter_mut().zip(forward).for_each(|(to, row)| *to = T::of(*row as f64));
    swaps
}

/// The results of [`factor`] for a square matrix.
pub struct Factors<'a, T> {
    lu: &'a [T],
    order: &'a [T],
    sign: T,
    has_failed: bool,
}

impl<'a, T: Scalar> Factors<'a, T> {
    pub fn of([lu, order, sign, status]: [&'a [T]; 4]) -> Self {
        Self { lu, order, sign: sign[0], has_failed: status[0] != T::default() }
    }

    /// Solves with the matrix in this form, for `width` right sides.
    pub fn solve(&self, form: Form, b: &[T], width: usize, x: &mut [T], room: &mut [T]) {
        if self.has_failed {
            return x.fill(T::nan());
        }
        unrolled::<T, _>(
            [self.order.len(), width],
            #[inline(always)]
            |shape @ [n, width]| {
                let (lu, x, room) = (&self.lu[..n * n], &mut x[..n * width], &mut room[..n * width]);
                if form.transpose {
                    let form = Form { transpose: true, ..form };
                    room.copy_from_slice(b);
                    substitute(lu, Triangle::Upper, form, room, shape);
                    return self.finish_transposed(form, room, shape, x);
                }
                for i in 0..n {
                    x[i * width..][..width].copy_from_slice(&b[self.source(i) * width..][..width]);
                }
                substitute(lu, Triangle::UnitLower, Form { transpose: false, ..form }, x, shape);
                substitute(lu, Triangle::Upper, Form { transpose: false, ..form }, x, shape);
            },
        );
    }

    /// The row of the matrix that a row of the factors comes from.
    #[inline(always)]
    fn source(&self, row: usize) -> usize {
        self.order[row].as_f64() as u32 as usize
    }

    /// What follows the solve with `Uᵀ`.
    #[inline(always)]
    fn finish_transposed(&self, form: Form, partial: &mut [T], [n, width]: [usize; 2], x: &mut [T]) {
        substitute(&self.lu[..n * n], Triangle::UnitLower, form, partial, [n, width]);
        for i in 0..n {
            x[self.source(i) * width..][..width].copy_from_slice(&partial[i * width..][..width]);
        }
    }

    /// The determinant times the transposed inverse, or the limit of that.
    pub fn cofactors(&self, out: &mut [T], room: &mut [T]) {
        unrolled::<T, _>(
            [self.order.len(); 2],
            #[inline(always)]
            |[n, _]| {
                let (lu, room) = (&self.lu[..n * n], &mut room[..n * n]);
                // A product that has fallen to zero or below the normal range has lost its digits.
                let normal = |det: T| (det.times(T::EPSILON) != T::default()).then_some(det);
                let det = (0..n).try_fold(self.sign, |det, i| normal(det * lu[i * n + i]));
                if let Some(det) = det {
                    set_diagonal(room, n, T::of(1.0));
                    substitute(lu, Triangle::Upper, Form::TRANSPOSE, room, [n, n]);
                    room.iter_mut().for_each(|x| *x *= det);
                }
                if det.is_none() || !are_finite(room) {
                    self.cofactors_of_upper(room);
                }
                self.finish_transposed(Form::TRANSPOSE, room, [n, n], out);
            },
        );
    }

    /// `U` is `D V`, where `V` has ones and zeros on its diagonal, and so cofactors that need no division. Those of
    /// `D` come from the product of its elements.
    #[inline(never)]
    fn cofactors_of_upper(&self, z: &mut [T]) {
        let (n, zero, one) = (self.order.len(), T::default(), T::of(1.0));
        let scale = |i: usize| Some(self.lu[i * n + i]).filter(|&pivot| pivot != zero).unwrap_or(one);
        // A zero pivot is a factor of the rows before it, and of the diagonal after it.
        let (mut first, mut diagonal) = (0, one);
        z.fill(zero);
        for j in 0..n {
            let (before, rest) = z.split_at_mut(j * n);
            rest[j] = diagonal;
            for i in first..j {
                subtract_multiple(&mut rest[..=i], self.lu[i * n + j].over(scale(i)), &before[i * n..]);
            }
            if self.lu[j * n + j] == zero {
                before[first * n..].fill(zero);
                (first, diagonal) = (j, zero);
            }
        }
        let product = (0..n).map(scale).fold(Wide::from(self.sign), Wide::times);
        for (j, row) in z.chunks_exact_mut(n).enumerate().skip(first) {
            let others = product.over(scale(j));
            row[..=j].iter_mut().for_each(|x| *x *= others);
        }
    }
}

/// A number times a power of [`Wide::BASE`], for a product that may leave the range on its way.
#[derive(Clone, Copy)]
struct Wide(Complex64, i32);

impl Wide {
    /// 2¹²⁸
    const BASE: f64 = u128::MAX as f64;

    fn from<T: Scalar>(x: T) -> Self {
        let mut wide = Self(x.widen(), 0);
        while wide.0.size() > Self::BASE && wide.0.is_finite() {
            wide = Self(wide.0 / Self::BASE, wide.1 + 1);
        }
        while wide.0.size() < 1.0 / Self::BASE && wide.0 != Complex64::ZERO {
            wide = Self(wide.0 * Self::BASE, wide.1 - 1);
        }
        wide
    }

    fn times<T: Scalar>(self, factor: T) -> Self {
        let Self(factor, power) = Self::from(factor);
        let Self(product, more) = Self::from(self.0 * factor);
        Self(product, self.1 + power + more)
    }

    fn over<T: Scalar>(self, divisor: T) -> T {
        let Self(divisor, power) = Self::from(divisor);
        let (power, quotient) = (self.1 - power, self.0.over(divisor));
        T::narrow((0..power.abs().min(12)).fold(quotient, |x, _| x * Self::BASE.powi(power.signum())))
    }
}
