//! The matrix exponential: a Taylor polynomial of the matrix halved some times, which is then squared as often.
//!
//! For a derivative, each matrix is followed in memory by its tangent.

use faer::Accum;

use super::scalar::{Scalar, are_finite, multiply, rows, rows_mut};

/// The highest power that is computed by itself. The polynomial is evaluated by Horner's rule in that power.
const POWERS: usize = 4;

/// The elements of working memory that it needs, if its inputs have `len` in all.
pub fn room(len: usize) -> usize {
    (POWERS + 2) * len
}

/// With a `direction`, `out` is the derivative along that.
pub fn exponential<T: Scalar>(a: &[T], direction: Option<&[T]>, n: usize, out: &mut [T], room: &mut [T]) {
    if !are_finite(a) {
        return out.fill(T::nan());
    }
    let len = a.len() + direction.map_or(0, <[T]>::len);
    let (powers, rest) = room.split_at_mut(POWERS * len);
    let (mut sum, mut next) = rest.split_at_mut(len);
    let halvings = |norm: f64| if norm > 1.0 { norm.min(f64::MAX).log2().ceil() as i32 } else { 0 };
    // The powers must stay in range. Within that they are taken first, since they may be far smaller than the norm says.
    let early = halvings(norm(a, n) * T::EPSILON);
    let (inputs, scale) = (a.iter().chain(direction.into_iter().flatten()), 0.5_f64.powi(early));
    powers.iter_mut().zip(inputs).for_each(|(to, x)| *to = x.times(scale));
    for power in 1..POWERS {
        let (lower, own) = powers.split_at_mut(power * len);
        product(&mut own[..len], [&lower[(power - 1) * len..], &lower[..len]], n);
    }
    let late = halvings(norm(&powers[2 * len..], n).cbrt().max(norm(&powers[3 * len..], n).sqrt().sqrt()));
    for (power, own) in (1..).zip(powers.chunks_exact_mut(len)).filter(|_| late > 0) {
        let scale = 0.5_f64.powi(power * late);
        own.iter_mut().for_each(|x| *x = x.times(scale));
    }
    // With a norm of 1, the first term that is left out of the derivative is below the rounding.
    let terms = if T::EPSILON > 1e-10 { 12 } else { 20 };
    let mut coefficients = [1.0; 20];
    (1..terms).for_each(|k| coefficients[k] = coefficients[k - 1] / k as f64);
    sum.fill(T::default());
    for (step, own) in coefficients[..terms].chunks(POWERS).rev().enumerate() {
        if step > 0 {
            product(next, [sum, &powers[(POWERS - 1) * len..]], n);
            std::mem::swap(&mut sum, &mut next);
        }
        for (power, &coefficient) in powers.chunks_exact(len).zip(&own[1..]).rev() {
            sum.iter_mut().zip(power).for_each(|(sum, x)| *sum += x.times(coefficient));
        }
        (0..n).for_each(|i| sum[i * n + i] += T::of(own[0]));
    }
    for _ in 0..early + late {
        product(next, [sum, sum], n);
        std::mem::swap(&mut sum, &mut next);
    }
    out.copy_from_slice(&sum[len - n * n..]);
}

/// The largest sum of the sizes in one of the first `n` rows.
fn norm<T: Scalar>(a: &[T], n: usize) -> f64 {
    a.chunks_exact(n).take(n).map(|row| row.iter().map(|x| x.size()).sum()).fold(0.0, f64::max)
}

fn product<T: Scalar>(out: &mut [T], factors: [&[T]; 2], n: usize) {
    let [a, b] = factors.map(|x| rows(&x[..n * n], [n, n]));
    let (value, tangent) = out.split_at_mut(n * n);
    multiply(rows_mut(value, [n, n]), Accum::Replace, 1.0, [a, b]);
    if !tangent.is_empty() {
        let [a_tangent, b_tangent] = factors.map(|x| rows(&x[n * n..], [n, n]));
        multiply(rows_mut(tangent, [n, n]), Accum::Replace, 1.0, [a, b_tangent]);
        multiply(rows_mut(tangent, [n, n]), Accum::Add, 1.0, [a_tangent, b]);
    }
}
