//! The real matrix product.
//!
//! A tile of the result stays in registers while a panel of `b` streams past and `a` is broadcast from wherever it
//! lies. Each element is summed in an order that depends only on the whole shape, so threads do not change its bits.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::pack::{SQUARE, pack, read_up_to, sum_each};
use super::{Scratch, threads};
use crate::num::{Float, Lane, with_lanes};

/// The most terms that one pass over the result adds.
const DEPTH: usize = 160;
/// The most rows that meet one panel, so that their part of `a` stays in the second-level cache.
const HEIGHT: usize = 504;
/// Bytes in a row of the widest panel.
const PANEL_ROW: usize = 256;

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

/// Sets `out`, whose rows start `out_step` apart, to `onto + a b`.
pub fn gemm<T: Float>(a: Matrix<'_, T>, b: Matrix<'_, T>, out: &mut [T], out_step: usize, onto: Onto<'_, T>) {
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
    let by_dots = m <= 4 && k >= 16 && a.column_step == 1 && b.row_step == 1 && b.column_step != 1;
    // SAFETY: each part is within the whole, which was checked above.
    let run = |part: Product<'_, T>| unsafe { if by_dots { dots(&part) } else { panels(&part) } };
    let cost = (m.max(4) * n).saturating_mul(k + 2) / 8 * (size_of::<T>() / 4);
    // Rows of a weight are columns of a transposed `b` and rows of its gradient: each thread keeps the same ones.
    let by_columns = if b.column_step == 1 { m < 24 && n > m } else { n >= 128 || n > m };
    let whole = &whole;
    if by_columns {
        threads::split(n, PANEL_ROW / size_of::<T>(), cost, |columns| run(whole.part(0..m, columns)));
    } else {
        threads::split(m, 2, cost, |rows| run(whole.part(rows, 0..n)));
    }
}

/// For a few rows against a transposed `b`, where packing would cost more than the product.
unsafe fn dots<T: Float>(product: &Product<'_, T>) {
    #[inline(always)]
    unsafe fn on<L: Lane>(zero: L, product: &Product<'_, L::Float>) {
        let Product { a, b, .. } = *product;
        for column in (0..b.columns).step_by(L::LEN) {
            let room = b.columns - column;
            for row in 0..a.rows {
                let mut sums = [zero; SQUARE];
                // SAFETY: every read is of an element of `a` or `b`; past the last column, that one is read again.
                unsafe {
                    for depth in (0..a.columns).step_by(L::LEN) {
                        let left = a.columns - depth;
                        let x = read_up_to(zero, a.at(row, depth), left);
                        if left >= L::LEN && room >= L::LEN {
                            for (i, sum) in sums[..L::LEN].iter_mut().enumerate() {
                                *sum = x.quick_mul_add(zero.read(b.at(depth, column + i)), *sum);
                            }
                        } else {
                            for (i, sum) in sums[..L::LEN].iter_mut().enumerate() {
                                let w = read_up_to(zero, b.at(depth, column + i.min(room - 1)), left);
                                *sum = x.quick_mul_add(w, *sum);
                            }
                        }
                    }
                    product.finish(sum_each(sums), row, column, room);
                }
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(T, |zero| unsafe { on(zero, product) })
}

#[repr(align(64))]
struct Panel(#[expect(dead_code, reason = "used through a pointer")] MaybeUninit<[u8; DEPTH * PANEL_ROW]>);

unsafe fn panels<T: Float>(product: &Product<'_, T>) {
    #[inline(always)]
    unsafe fn on<L: Lane>(zero: L, product: &Product<'_, L::Float>) {
        let mut panel = Panel(MaybeUninit::uninit());
        let panel = ptr::from_mut(&mut panel).cast::<L::Float>();
        let (m, k, n) = (product.a.rows, product.a.columns, product.b.columns);
        let width = L::LEN * if L::REGISTERS == 32 { 4 } else { 2 };
        let depth = if k <= DEPTH { DEPTH } else { k.div_ceil(k.div_ceil(DEPTH)).next_multiple_of(SQUARE) };
        for top in (0..m).step_by(HEIGHT) {
            for first in (0..k.max(1)).step_by(depth) {
                let terms = first..k.min(first + depth);
                let mut a = product.a.part(top..m.min(top + HEIGHT), terms.clone());
                // Columns a large power of two apart would evict one another, for every panel.
                let mut spread;
                if a.row_step == 1 && n >= 8 * width && (a.column_step * size_of::<L::Float>() as isize) % 2048 == 0 {
                    let step = a.rows.next_multiple_of(2 * SQUARE) + SQUARE;
                    spread = Scratch::new(step * DEPTH);
                    // SAFETY: the scratch has room for `DEPTH` rows.
                    unsafe { pack(zero, a.t(), spread.as_mut_ptr(), step) };
                    a = Matrix::new(&spread, [a.columns, a.rows], step).t();
                }
                let mut left = 0;
                while left < n {
                    // A last panel of one vector would be bound by its loads, so the one before it gives one up.
                    let leaves_one = width > 2 * L::LEN && (width + 1..=width + L::LEN).contains(&(n - left));
                    let right = n.min(left + width - if leaves_one { L::LEN } else { 0 });
                    let mut block = product.part(top..m.min(top + HEIGHT), left..right);
                    left = right;
                    block.a = a;
                    block.b = block.b.part(terms.clone(), 0..block.b.columns);
                    if first > 0 {
                        (block.base, block.base_step) = (block.out, block.out_step);
                    }
                    let b = block.b;
                    let vectors = b.columns.div_ceil(L::LEN);
                    // Rows far apart, or astride cache lines, are worth copying if many tiles will read them.
                    let bytes_apart = b.row_step.unsigned_abs() * size_of::<L::Float>();
                    let awkward = bytes_apart >= 1024 || !(b.data.addr() | bytes_apart).is_multiple_of(size_of::<L>());
                    // SAFETY: the panel has room for `DEPTH` rows, and `b` is whole vectors wide from here on.
                    unsafe {
                        if b.column_step != 1 || !b.columns.is_multiple_of(L::LEN) || (awkward && block.a.rows >= 48) {
                            pack(zero, b, panel, vectors * L::LEN);
                            block.b = Matrix::from_raw(panel, [b.rows, b.columns], [(vectors * L::LEN) as isize, 1]);
                        }
                        match (vectors, L::REGISTERS) {
                            (4, 32) => tiles::<L, 6, 4>(zero, &block),
                            (3, 32) => tiles::<L, 8, 3>(zero, &block),
                            (2, 32) => tiles::<L, 8, 2>(zero, &block),
                            (2, _) => tiles::<L, 6, 2>(zero, &block),
                            _ => tiles::<L, 8, 1>(zero, &block),
                        }
                    }
                }
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(T, |zero| unsafe { on(zero, product) })
}

/// Covers one panel's rows with the tallest tiles that fit.
#[inline(always)]
unsafe fn tiles<L: Lane, const ROWS: usize, const VECTORS: usize>(zero: L, block: &Product<'_, L::Float>) {
    let mut row = 0;
    while row < block.a.rows {
        // SAFETY: each tile is within the block.
        row += unsafe {
            match block.a.rows - row {
                // Two tiles of four keep the multipliers busier than six and two.
                left if left >= ROWS && (ROWS, left) != (6, 8) => tile::<L, ROWS, VECTORS>(zero, block, row),
                4.. => tile::<L, 4, VECTORS>(zero, block, row),
                2.. => tile::<L, 2, VECTORS>(zero, block, row),
                _ => tile::<L, 1, VECTORS>(zero, block, row),
            }
        };
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices are those of the tile")]
unsafe fn tile<L: Lane, const ROWS: usize, const VECTORS: usize>(
    zero: L,
    block: &Product<'_, L::Float>,
    row: usize,
) -> usize {
    let Product { a, b, .. } = *block;
    let mut sums = [[zero; VECTORS]; ROWS];
    let (mut a_column, mut b_row) = (a.at(row, 0), b.data);
    // Left to itself, the compiler may reach each row from the one before, which a narrow tile has no time for.
    let mut offsets: [isize; ROWS] = std::array::from_fn(|i| i as isize * a.row_step);
    if VECTORS == 1 {
        offsets = std::hint::black_box(offsets);
    }
    // SAFETY: the caller has `ROWS` rows from `row` on, and `b` is `VECTORS` wide.
    unsafe {
        for _ in 0..a.columns {
            let mut w = [zero; VECTORS];
            for j in 0..VECTORS {
                w[j] = zero.read(b_row.add(j * L::LEN));
            }
            for i in 0..ROWS {
                let x = zero.splat(*a_column.offset(offsets[i]));
                for j in 0..VECTORS {
                    sums[i][j] = x.quick_mul_add(w[j], sums[i][j]);
                }
            }
            (a_column, b_row) = (a_column.wrapping_offset(a.column_step), b_row.wrapping_offset(b.row_step));
        }
        let last_room = b.columns - (VECTORS - 1) * L::LEN;
        for i in 0..ROWS {
            for j in 0..VECTORS {
                block.finish(sums[i][j], row + i, j * L::LEN, if j + 1 < VECTORS { L::LEN } else { last_room });
            }
        }
    }
    ROWS
}
