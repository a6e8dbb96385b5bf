//! Batched and complex products, on the real kernel.

use std::marker::PhantomData;

use crate::device::cpu::gemm::{Matrix, Onto, gemm, sparing_gemm};
use crate::device::cpu::map::{Offsets, dense_copy};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::vectors::{carve, for_vectors};
use crate::device::cpu::{Target, View, with_float};
use crate::num::{DType, Float, Lane, Twin, with_lanes};
use crate::prim::Form;
use crate::shape::Layout;

/// One real or complex matrix, as it is read.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    data: *const u8,
    shape: [usize; 2],
    strides: [isize; 2],
    dtype: DType,
    conjugate: bool,
    borrow: PhantomData<View<'a>>,
}

// SAFETY: a factor is a shared borrow of plain numbers.
unsafe impl Sync for Factor<'_> {}

impl<'a> Factor<'a> {
    /// All the rows of a tensor, which must be contiguous if it has more than two axes.
    #[inline(always)]
    pub fn rows(view: View<'a>, form: Form) -> Self {
        match *view.layout() {
            Layout { shape: &[rows, columns], strides: &[down, across], .. } => {
                Self::of(view, [rows, columns], [down, across], form)
            }
            Layout { shape: &[columns], strides: &[across], .. } => Self::of(view, [1, columns], [0, across], form),
            Layout { shape, contiguous, .. } => {
                let (&columns, leading) =
                    shape.split_last().filter(|_| contiguous).expect("the op has laid out its rows");
                Self::of(view, [leading.iter().product(), columns], [columns as isize, 1], form)
            }
        }
    }

    #[inline(always)]
    fn of(view: View<'a>, shape: [usize; 2], strides: [isize; 2], form: Form) -> Self {
        let (shape, strides) = (form.last_two(&shape), form.last_two(&strides));
        Self { data: view.data(), shape, strides, dtype: view.dtype(), conjugate: form.conjugate, borrow: PhantomData }
    }

    /// The matrix of real numbers or real parts, or with `part` 1 that of imaginary parts.
    #[inline(always)]
    fn matrix<T: Float>(self, part: usize) -> Matrix<'a, T> {
        let floats = if self.dtype.is_complex() { 2 } else { 1 };
        assert!(self.dtype.real() == T::DTYPE && part < floats as usize);
        let steps = [self.strides[0] * floats, self.strides[1] * floats];
        // SAFETY: these are the sizes and strides of a view.
        unsafe { Matrix::from_raw(self.data.cast::<T>().wrapping_add(part), self.shape, steps) }
    }

    /// The matrix that starts this many elements on.
    fn moved(self, offset: isize) -> Self {
        Self { data: self.data.wrapping_offset(offset * self.dtype.size() as isize), ..self }
    }

    fn sign(self) -> f64 {
        if self.conjugate { -1.0 } else { 1.0 }
    }
}

/// `a b + bias`. All have the type of `out`, which is contiguous, as is `bias`.
#[inline(always)]
pub fn matmul(a: Factor<'_>, b: Factor<'_>, bias: Option<View<'_>>, out: Target<'_>) {
    with_float!(out.dtype(), T => {
        let onto = bias.map_or(Onto::output_if(out.accumulate), |bias| Onto::Bias(bias.slice()));
        product::<T>(a, b, out.slice(), onto);
    });
}

#[inline(always)]
fn product<T: Float>(a: Factor<'_>, b: Factor<'_>, out: &mut [T], onto: Onto<'_, T>) {
    if a.dtype.is_complex() {
        complex_product(a, b, out, onto);
    } else {
        sparing_gemm(a.matrix(0), b.matrix(0), out, b.shape[1], onto);
    }
}

/// The products of the last two axes, over leading axes that broadcast to those of `out`, which is contiguous.
pub fn batched(factors: [(View<'_>, Form); 2], out: Target<'_>) {
    let Layout { shape, strides, len, .. } = *out.layout();
    if len == 0 {
        return;
    }
    let over = Layout::new(&shape[..shape.len() - 2], &strides[..shape.len() - 2]);
    let [(a, a_batches), (b, b_batches)] = factors.map(|(view, form)| {
        let (Layout { shape, strides, .. }, leading) = (*view.layout(), view.shape().len() - 2);
        let first = Factor::of(view, Form::PLAIN.last_two(shape), Form::PLAIN.last_two(strides), form);
        (first, Offsets::new(&Layout::new(&shape[..leading], &strides[..leading]), &over))
    });
    with_float!(out.dtype(), T => {
        let (onto, out) = (Onto::output_if(out.accumulate), out.slice::<T>());
        let (each, cost) = (out.len() / over.len, out.len().max(4 * over.len).saturating_mul(a.shape[1]) / 8);
        let (a, b) = (&a, &b);
        threads::split_rows([out], over.len, 1, cost, |batches, [out]| {
            for (i, out) in batches.zip(out.chunks_mut(each)) {
                product(a.moved(a_batches.at(i)), b.moved(b_batches.at(i)), out, onto);
            }
        });
    });
}

/// With rows of interleaved parts, `a b` is two real products: `Re(a) b + Im(a) (i b)`.
fn complex_product<T: Float>(a: Factor<'_>, b: Factor<'_>, out: &mut [T], onto: Onto<'_, T>) {
    /// Sets `turned` to `i b` and, unless it is empty, `conjugated` to `b`, each as the factors are to be read.
    #[inline(always)]
    fn turn<L: Lane>(zero: L, b: &[L::Float], [conjugated, turned]: [&mut [L::Float]; 2], [a_sign, b_sign]: [f64; 2]) {
        for_vectors!(Twin<L>, b.len(), |at| {
            let Twin(low, high) = Twin(zero, zero).load(at.of(b));
            let (re, im) = low.deinterleave(high);
            let (low, high) = (im * (-a_sign * b_sign)).interleave(re * a_sign);
            Twin(low, high).store(at.of_mut(turned));
            if !conjugated.is_empty() {
                let (low, high) = re.interleave(-im);
                Twin(low, high).store(at.of_mut(conjugated));
            }
        });
    }
    let ([m, k], n) = (a.shape, b.shape[1]);
    if (1..=4).contains(&m) && 4 * m <= k.min(n) && b.strides.contains(&1) {
        return few_complex_rows(a, b, out, onto);
    }
    let layout = Layout::new(&b.shape, &b.strides);
    // SAFETY: these are the sizes and strides of a view.
    let view = unsafe { View::new(b.data, &layout, b.dtype) };
    let (dense, mut room) = ((!layout.contiguous).then(|| dense_copy::<T>(view)), None);
    let given = dense.as_deref().unwrap_or_else(|| view.slice());
    let [conjugated, turned] = carve(&mut room, [if b.conjugate { given.len() } else { 0 }, given.len()]);
    with_lanes!(T, |zero| turn(zero, given, [conjugated, turned], [a.sign(), b.sign()]));
    gemm(a.matrix(0), Matrix::new(if b.conjugate { conjugated } else { given }, [k, 2 * n], 2 * n), out, 2 * n, onto);
    gemm(a.matrix(1), Matrix::new(turned, [k, 2 * n], 2 * n), out, 2 * n, Onto::Output);
}

/// Leaves `b` where it lies, as a real matrix with twice the columns or twice the rows, and makes two rows of each of `a`.
fn few_complex_rows<T: Float>(a: Factor<'_>, b: Factor<'_>, out: &mut [T], onto: Onto<'_, T>) {
    let ([m, k], n, by_rows) = (a.shape, b.shape[1], b.strides[1] == 1);
    let (shape, steps) =
        if by_rows { ([k, 2 * n], [2 * b.strides[0], 1]) } else { ([2 * k, n], [1, 2 * b.strides[1]]) };
    let ([a_sign, b_sign], [terms, width], mut room) = ([a.sign(), b.sign()].map(T::of), shape, None);
    let [rows, sums] = carve(&mut room, [2 * m * terms, 2 * m * width]);
    for (i, pair) in rows.chunks_exact_mut(2 * terms).take(m).enumerate() {
        let (first, second) = pair.split_at_mut(terms);
        for p in 0..k {
            let (re, im) = (a.matrix::<T>(0).get(i, p), a.matrix::<T>(1).get(i, p) * a_sign);
            if by_rows {
                (first[p], second[p]) = (re, im);
            } else {
                (first[2 * p], first[2 * p + 1], second[2 * p], second[2 * p + 1]) =
                    (re, -im * b_sign, im, re * b_sign);
            }
        }
    }
    assert!(b.dtype == T::DTYPE.complex());
    // SAFETY: these are the parts of the elements of `b`.
    let real = unsafe { Matrix::from_raw(b.data.cast(), shape, steps) };
    gemm(Matrix::new(rows, [2 * m, terms], terms), real, sums, width, Onto::Zero);
    for (pair, out) in sums.chunks_exact(2 * width).zip(out.chunks_exact_mut(2 * n)) {
        match onto {
            Onto::Zero => out.fill(T::default()),
            Onto::Bias(bias) => out.copy_from_slice(bias),
            Onto::Output => {}
        }
        let (first, second) = pair.split_at(width);
        for (j, [re, im]) in out.as_chunks_mut().0.iter_mut().enumerate() {
            *re += if by_rows { first[2 * j] - second[2 * j + 1] * b_sign } else { first[j] };
            *im += if by_rows { first[2 * j + 1] * b_sign + second[2 * j] } else { second[j] };
        }
    }
}
