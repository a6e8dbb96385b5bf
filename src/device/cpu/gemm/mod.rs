//! The real matrix product: the choice of a kernel, and of each thread's part.
//!
//! Both are made for the whole product, so threads do not change the order in which an element is summed.

pub mod matmul;
pub mod panels;
mod sparse;
mod thin;
mod tiles;

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr;

use crate::device::cpu::Scratch;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::read_up_to;
use crate::device::cpu::vector::vectors::for_vectors;
use crate::num::{Float, Isa, Lane, with_lanes};

/// Bytes in a row of the widest panel.
pub(super) const PANEL_ROW: usize = 256;

/// A matrix with any strides.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    data: *const T,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_step: isize,
    pub(super) column_step: isize,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: a matrix is a shared borrow of its elements.
unsafe impl<T: Sync> Sync for Matrix<'_, T> {}

impl<'a, T: Float> Matrix<'a, T> {
    /// Rows that start `row_step` apart in `elements`.
    #[inline]
    pub fn new(elements: &'a [T], [rows, columns]: [usize; 2], row_step: usize) -> Self {
        assert!(rows == 0 || columns == 0 || (rows - 1) * row_step + columns <= elements.len());
        // SAFETY: the last element is within the slice.
        unsafe { Self::from_raw(elements.as_ptr(), [rows, columns], [row_step as isize, 1]) }
    }

    /// # Safety
    /// Every element must be readable for `'a`.
    #[inline]
    pub unsafe fn from_raw(data: *const T, [rows, columns]: [usize; 2], [row_step, column_step]: [isize; 2]) -> Self {
        Self { data, rows, columns, row_step, column_step, borrow: PhantomData }
    }

    /// The transpose.
    #[inline]
    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row_step: self.column_step, column_step: self.row_step, ..self }
    }

    #[inline]
    pub(super) fn get(self, row: usize, column: usize) -> T {
        assert!(row < self.rows && column < self.columns);
        // SAFETY: it is an element.
        unsafe { *self.at(row, column) }
    }

    #[inline(always)]
    pub(super) fn at(self, row: usize, column: usize) -> *const T {
        self.data.wrapping_offset(row as isize * self.row_step + column as isize * self.column_step)
    }

    #[inline(always)]
    fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Self { data: self.at(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a, T> {
    Zero,
    /// What the output holds.
    Output,
    /// This row, in every row.
    Bias(&'a [T]),
}

impl<T> Onto<'_, T> {
    pub fn output_if(accumulate: bool) -> Self {
        if accumulate { Self::Output } else { Self::Zero }
    }
}

/// `out = base + a b`, where a null `base` stands for zero.
#[derive(Clone, Copy)]
struct Product<'a, T> {
    a: Matrix<'a, T>,
    b: Matrix<'a, T>,
    out: *mut T,
    out_step: usize,
    base: *const T,
    base_step: usize,
}

// SAFETY: threads get disjoint parts of the output.
unsafe impl<T> Sync for Product<'_, T> {}

impl<T: Float> Product<'_, T> {
    #[inline(always)]
    fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let base = self.base.wrapping_add(rows.start * self.base_step + columns.start);
        Self {
            out: self.out.wrapping_add(rows.start * self.out_step + columns.start),
            base: if self.base.is_null() { self.base } else { base },
            a: self.a.part(rows, 0..self.a.columns),
            b: self.b.part(0..self.b.rows, columns),
            ..*self
        }
    }

    /// Some of its terms. All but the first are added to what the output holds by then.
    #[inline(always)]
    fn terms(&self, terms: Range<usize>) -> Self {
        let (base, base_step) =
            if terms.start > 0 { (self.out.cast_const(), self.out_step) } else { (self.base, self.base_step) };
        let (a, b) = (self.a.part(0..self.a.rows, terms.clone()), self.b.part(terms, 0..self.b.columns));
        Self { a, b, base, base_step, ..*self }
    }

    /// Writes one vector of the result, or as much of it as the row has room for.
    #[inline(always)]
    unsafe fn finish<L: Lane<Float = T>>(&self, sum: L, row: usize, column: usize, room: usize) {
        // SAFETY: the caller names `room` elements of the result.
        unsafe {
            let base = self.base.wrapping_add(row * self.base_step + column);
            let sum = if self.base.is_null() { sum } else { sum + read_up_to(sum, base, room) };
            let out = self.out.add(row * self.out_step + column);
            if room >= L::LEN { sum.write(out) } else { sum.write_first(out, room) }
        }
    }
}

/// Computes a product whose pointers are valid for its sizes.
type Kernel<T> = unsafe fn(&Product<'_, T>);

/// Sets `out`, whose rows start `out_step` apart, to `onto + a b`. If the rows of both factors are contiguous, the bits
/// of a row of the result do not depend on the other rows of `a`.
#[inline(always)]
pub fn gemm<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>, out: &mut [T], out_step: usize, onto: Onto<'_, T>) {
    multiply(&a, &b, out, out_step, onto, false);
}

/// Like [`gemm`], but quicker if much of `a` is zero, as after a ReLU.
#[inline(always)]
pub fn sparing_gemm<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>, out: &mut [T], out_step: usize, onto: Onto<'_, T>) {
    multiply(&a, &b, out, out_step, onto, sparse::pays(a, b.columns));
}

fn multiply<T: Float>(
    &a: &Matrix<'_, T>,
    &b: &Matrix<'_, T>,
    out: &mut [T],
    out_step: usize,
    onto: Onto<'_, T>,
    is_sparse: bool,
) {
    let (m, k, n) = (a.rows, a.columns, b.columns);
    if m == 0 || n == 0 {
        return;
    }
    assert!(k == b.rows && (n <= out_step || m == 1) && (m - 1) * out_step + n <= out.len());
    let out = out.as_mut_ptr();
    let (base, base_step) = match onto {
        Onto::Zero => (ptr::null(), 0),
        Onto::Output => (out.cast_const(), out_step),
        Onto::Bias(bias) => (bias[..n].as_ptr(), 0),
    };
    let mut whole = Product { a, b, out, out_step, base, base_step };
    if n == 1 && m > 1 && out_step == 1 {
        // A column would fill one lane of each vector, but it is also a row.
        if let Onto::Bias(bias) = onto {
            // SAFETY: the output is `m` contiguous elements.
            unsafe { std::slice::from_raw_parts_mut(out, m) }.fill(bias[0]);
        }
        whole = Product { a: b.t(), b: a.t(), base: if base.is_null() { base } else { out }, ..whole };
    }
    let Product { a, b, .. } = whole;
    let (m, n) = (a.rows, b.columns);
    let kernel = if is_sparse { sparse::skip_zeros } else { quickest(a, b) };
    // SAFETY: each part is within the whole, which was checked above.
    let run = |part: Product<'_, T>| unsafe { kernel(&part) };
    let cost = (m.max(4) * n).saturating_mul(k + 2) / 8 * (size_of::<T>() / 4);
    if !threads::is_large(cost) {
        // SAFETY: the whole was checked above.
        return unsafe { kernel(&whole) };
    }
    // Rows of a weight are columns of a transposed `b` and rows of its gradient: each thread keeps the same ones.
    // But a batch is shared by its rows, so where it is the larger it stays put, and the weight moves between caches.
    let by_columns = if b.column_step == 1 { m < 24 && n > m } else { m * (2 * k + n) < 2 * k * n };
    let whole = &whole;
    if a.row_step == 1 && k >= 256 && k * (2 * n + m) >= 4 * m * n && m > 1 && threads::pays(cost) {
        // SAFETY: as above.
        unsafe { in_halves(whole, kernel, cost) }
    } else if by_columns {
        threads::split(n, PANEL_ROW / size_of::<T>(), cost, |columns| run(whole.part(0..m, columns)));
    } else {
        threads::split(m, 2, cost, |rows| run(whole.part(rows, 0..n)));
    }
}

/// The dense kernel that suits these shapes and layouts, by an estimate of its time in multiplications.
#[inline]
fn quickest<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>) -> Kernel<T> {
    /// The time that it takes to transpose an element.
    const TRANSPOSING: u64 = 10;
    if a.rows == 1 && b.columns == 1 && a.column_step == 1 && b.row_step == 1 {
        return thin::dot;
    }
    let (a_is_transposed, b_is_transposed) = (a.column_step != 1, b.column_step != 1);
    // The other kernels want exactly one factor transposed, with its columns contiguous.
    let has_choice = a_is_transposed != b_is_transposed && if a_is_transposed { a } else { b }.row_step == 1;
    if a.columns < 16 || !has_choice {
        return tiles::panels;
    }
    let ([m, k, n], lanes) = ([a.rows, a.columns, b.columns].map(|len| len as u64), Isa::current().lanes::<T>() as u64);
    // Each step is a power of two, which spares `next_multiple_of` its division.
    let whole = |len: u64, step: u64| (len + step - 1) & !(step - 1);
    // A tile of one vector is bound by its loads.
    let across = |len: u64| whole(len, lanes).max(lanes * 5 / 4);
    let packing = if b_is_transposed { TRANSPOSING } else { 0 };
    let mut best: (u64, Kernel<T>) = (k * across(n) * (m + packing), tiles::panels);
    let mut consider = |time: u64, kernel: Kernel<T>| best = if time < best.0 { (time, kernel) } else { best };
    consider(across(m) * (k * (n + packing) + 2 * TRANSPOSING * whole(n, lanes)), thin::turned);
    if b_is_transposed {
        let each = whole(k, lanes) + 5 * lanes;
        consider(m * whole(n, lanes) * each * 3 / 2, thin::dots::<T, 1>);
        consider(whole(m, 4) * whole(n, 4) * each * 5 / 4, thin::dots::<T, 4>);
    }
    best.1
}

/// For a weight's gradient over a large batch: each half of the terms is summed apart, by the threads that hold it.
unsafe fn in_halves<T: Float>(whole: &Product<'_, T>, kernel: Kernel<T>, cost: usize) {
    #[inline(always)]
    unsafe fn add<L: Lane>(zero: L, product: &Product<'_, L::Float>, later: &[L::Float], rows: Range<usize>) {
        let n = product.b.columns;
        for row in rows {
            // SAFETY: these are elements of the result.
            for_vectors!(L, n, |at| unsafe {
                product.finish(zero.load(at.of(&later[row * n..])), row, at.start, at.len)
            });
        }
    }
    let (m, k, n) = (whole.a.rows, whole.a.columns, whole.b.columns);
    let mut later = Scratch::<T>::new(m * n);
    let halves = &[
        whole.terms(0..k / 2),
        Product { out: later.as_mut_ptr(), out_step: n, base: ptr::null(), ..whole.terms(k / 2..k) },
    ];
    threads::split(2 * m, 1, cost, |rows| {
        for (half, first) in halves.iter().zip([0, m]) {
            let [start, end] = [rows.start, rows.end].map(|row| row.clamp(first, first + m) - first);
            // SAFETY: passed on from the caller.
            unsafe { kernel(&half.part(start..end, 0..n)) };
        }
    });
    let (sum, later) = (&whole.terms(k..k), &later[..]);
    // SAFETY: as above.
    threads::split(m, 2, m * n, |rows| with_lanes!(T, |zero| unsafe { add(zero, sum, later, rows) }));
}
