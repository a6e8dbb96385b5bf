//! Batched and complex products, on the real kernel.

use super::dispatch::{dense_or_sparse_gemm, gemm};
use super::half::{Source, half_gemm};
use crate::device::cpu::map::dense_copy;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::{carve, for_vectors};
use crate::device::cpu::vector::tile::Onto;
use crate::device::cpu::{Target, View};
use crate::num::{DType, Float, HostLanes, Stored, Twin, with_float, with_lanes};
use crate::prim::{Form, Matmul};

/// A complex product of no more terms than this costs less than arranging its factors.
const TINY: usize = 100;

/// A real or complex tensor, and how its matrices are read.
#[derive(Clone, Copy)]
struct Factor<'a> {
    view: View<'a>,
    form: Form,
}

impl<'a> Factor<'a> {
    /// The matrix of all rows, or that at one position among some leading axes.
    #[inline(always)]
    fn matrix<T: Stored, const PARTS: usize>(self, batch: Option<(&[usize], usize)>) -> Matrix<'a, [T; PARTS]> {
        let matrix = match batch {
            Some((batches, index)) => Matrix::of_batch(self.view, batches, index),
            None => Matrix::of_rows(self.view),
        };
        if self.form.transpose { matrix.t() } else { matrix }
    }

    fn source(self, batch: Option<(&[usize], usize)>) -> Source<'a> {
        match self.view.dtype() {
            DType::F16 => Source::F16(self.matrix::<_, 1>(batch).floats(0)),
            DType::BF16 => Source::BF16(self.matrix::<_, 1>(batch).floats(0)),
            _ => Source::F32(self.matrix::<_, 1>(batch).floats(0)),
        }
    }
}

/// The factors, and whether they are to be rounded or widened on their way to the sums.
#[inline(always)]
fn factors_of(how: Matmul, [a, b]: [View<'_>; 2]) -> ([Factor<'_>; 2], bool) {
    let factors = [Factor { view: a, form: how.forms[0] }, Factor { view: b, form: how.forms[1] }];
    (factors, how.rounds | a.dtype().is_half() | b.dtype().is_half())
}

/// `a b + bias`, where each factor is one matrix of all its rows. `out` and `bias` are contiguous, and of the type that
/// the factors compute in.
#[inline(never)]
pub fn matmul(how: Matmul, factors: [View<'_>; 2], bias: Option<View<'_>>, out: Target<'_>) {
    #[inline(always)]
    fn onto<T: Float>(bias: Option<View<'_>>, accumulate: bool) -> Onto<'_, T> {
        if let Some(bias) = bias { Onto::Bias(bias.slice()) } else { Onto::output_if(accumulate) }
    }
    let ((factors, in_halves), accumulate) = (factors_of(how, factors), out.accumulate);
    if in_halves {
        return half_product(factors, None, how.rounds, out.slice(), onto(bias, accumulate));
    }
    with_float!(out.dtype(), T => product::<T>(factors, None, out.slice(), onto(bias, accumulate)));
}

#[inline(always)]
fn product<T: Float>([a, b]: [Factor<'_>; 2], batch: Option<(&[usize], usize)>, out: &mut [T], onto: Onto<'_, T>) {
    if a.view.dtype().is_complex() {
        complex_product([a, b], batch, out, onto);
    } else {
        dense_or_sparse_gemm(a.matrix::<T, 1>(batch).floats(0), b.matrix::<T, 1>(batch).floats(0), out, onto);
    }
}

#[inline(never)]
fn half_product(
    [a, b]: [Factor<'_>; 2],
    batch: Option<(&[usize], usize)>,
    rounds: bool,
    out: &mut [f32],
    onto: Onto<'_, f32>,
) {
    half_gemm(a.source(batch), b.source(batch), rounds, out, onto);
}

/// The products of the last two axes, over leading axes that broadcast to those of `out`, which is contiguous.
pub fn batched(how: Matmul, factors: [View<'_>; 2], out: Target<'_>) {
    #[inline(always)]
    fn each<T: Float>(out: Target<'_>, terms: usize, multiply: impl Fn((&[usize], usize), &mut [T]) + Sync) {
        let (shape, out) = (out.layout().shape, out.slice::<T>());
        let batches = &shape[..shape.len() - 2];
        let count = batches.iter().product::<usize>();
        let (each, cost) = (out.len() / count, out.len().max(4 * count).saturating_mul(terms) / 8);
        threads::split_rows([out], count, 1, cost, |own, [out]| {
            own.zip(out.chunks_mut(each)).for_each(|(index, out)| multiply((batches, index), out));
        });
    }
    let (terms, add) = (how.forms[0].last_two(factors[0].shape())[1], out.accumulate);
    match factors_of(how, factors) {
        _ if out.layout().len == 0 => {}
        (factors, true) => {
            each(out, terms, |at, out| half_product(factors, Some(at), how.rounds, out, Onto::output_if(add)));
        }
        (factors, false) => with_float!(out.dtype(), T => {
            each::<T>(out, terms, |at, out| product(factors, Some(at), out, Onto::output_if(add)));
        }),
    }
}

/// With rows of interleaved parts, `a b` is two real products: `Re(a) b + Im(a) (i b)`.
#[inline(never)]
fn complex_product<T: Float>(
    factors: [Factor<'_>; 2],
    batch: Option<(&[usize], usize)>,
    out: &mut [T],
    onto: Onto<'_, T>,
) {
    /// Sets `rotated` to `i b` and, unless it is empty, `conjugated` to `b`, each as the factors are to be read.
    #[inline(always)]
    fn rotate<L: HostLanes>(
        zero: L,
        b: &[L::Float],
        [conjugated, rotated]: [&mut [L::Float]; 2],
        [a_sign, b_sign]: [f64; 2],
    ) {
        for_vectors!(Twin<L>, b.len(), |at| {
            let Twin(low, high) = Twin(zero, zero).load(at.of(b));
            let (re, im) = low.deinterleave(high);
            let (low, high) = (im * (-a_sign * b_sign)).interleave(re * a_sign);
            Twin(low, high).store(at.of_mut(rotated));
            if !conjugated.is_empty() {
                let (low, high) = re.interleave(-im);
                Twin(low, high).store(at.of_mut(conjugated));
            }
        });
    }
    let [a, b] = factors.map(|factor| factor.matrix::<T, 2>(batch));
    let signs = factors.map(|factor| if factor.form.conjugate { -1.0 } else { 1.0 });
    let (m, k, n, conjugate) = (a.rows(), a.columns(), b.columns(), factors[1].form.conjugate);
    if (1..=TINY).contains(&(m * n).saturating_mul(k)) {
        return tiny_complex([a, b], signs, out, onto);
    }
    if (1..=4).contains(&m) && 4 * m <= k.min(n) && (b.row_step() == 1 || b.column_step() == 1) {
        return few_complex_rows([a, b], signs, out, onto);
    }
    b.with_view(|b| {
        let (dense, mut room) = ((!b.layout().contiguous).then(|| dense_copy::<T>(b)), None);
        let given = dense.as_deref().unwrap_or_else(|| b.slice());
        let [conjugated, rotated] = carve(&mut room, [if conjugate { given.len() } else { 0 }, given.len()]);
        with_lanes!(T, |zero| rotate(zero, given, [conjugated, rotated], signs));
        gemm(a.floats(0), Matrix::new(if conjugate { conjugated } else { given }, [k, 2 * n], 2 * n), out, 2 * n, onto);
        gemm(a.floats(1), Matrix::new(rotated, [k, 2 * n], 2 * n), out, 2 * n, Onto::Output);
    });
}

/// The textbook loops.
fn tiny_complex<T: Float>([a, b]: [Matrix<'_, [T; 2]>; 2], signs: [f64; 2], out: &mut [T], onto: Onto<'_, T>) {
    let ([a_sign, b_sign], zero) = (signs.map(T::of), T::default());
    for i in 0..a.rows() {
        for (j, out) in out[2 * i * b.columns()..][..2 * b.columns()].as_chunks_mut().0.iter_mut().enumerate() {
            let (mut by_real, mut by_imaginary) = ([zero; 2], [zero; 2]);
            for p in 0..a.columns() {
                let ([re, im], term) = (a.get(i, p), b.get(p, j));
                by_real = [0, 1].map(|part| by_real[part] + re * term[part]);
                by_imaginary = [0, 1].map(|part| by_imaginary[part] + im * term[part]);
            }
            let [re, im] = match onto {
                Onto::Zero => [zero; 2],
                Onto::Output => *out,
                Onto::Bias(bias) => [bias[2 * j], bias[2 * j + 1]],
            };
            *out = [
                re + (by_real[0] - by_imaginary[1] * a_sign * b_sign),
                im + (by_real[1] * b_sign + by_imaginary[0] * a_sign),
            ];
        }
    }
}

/// Leaves `b` where it lies, as a real matrix with twice the columns or twice the rows, and makes two rows of each of `a`.
fn few_complex_rows<T: Float>([a, b]: [Matrix<'_, [T; 2]>; 2], signs: [f64; 2], out: &mut [T], onto: Onto<'_, T>) {
    let (m, k, n, by_rows) = (a.rows(), a.columns(), b.columns(), b.column_step() == 1);
    let real = if by_rows { b.interleaved() } else { b.t().interleaved().t() };
    let ([a_sign, b_sign], terms, width, mut room) = (signs.map(T::of), real.rows(), real.columns(), None);
    let [rows, sums] = carve(&mut room, [2 * m * terms, 2 * m * width]);
    for (i, pair) in rows.chunks_exact_mut(2 * terms).take(m).enumerate() {
        let (first, second) = pair.split_at_mut(terms);
        for p in 0..k {
            let (re, im) = (a.get(i, p)[0], a.get(i, p)[1] * a_sign);
            if by_rows {
                (first[p], second[p]) = (re, im);
            } else {
                (first[2 * p], first[2 * p + 1], second[2 * p], second[2 * p + 1]) =
                    (re, -im * b_sign, im, re * b_sign);
            }
        }
    }
    gemm(Matrix::new(rows, [2 * m, terms], terms), real, sums, width, Onto::Zero);
    for (pair, out) in sums.chunks_exact(2 * width).zip(out.chunks_exact_mut(2 * n)) {
        onto.start(out);
        let (first, second) = pair.split_at(width);
        for (j, [re, im]) in out.as_chunks_mut().0.iter_mut().enumerate() {
            *re += if by_rows { first[2 * j] - second[2 * j + 1] * b_sign } else { first[j] };
            *im += if by_rows { first[2 * j + 1] * b_sign + second[2 * j] } else { second[j] };
        }
    }
}
