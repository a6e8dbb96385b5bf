//! Matrices that borrow their elements. Their bounds are checked as they are made, so kernels need check only indices.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

use super::scratch::Scratch;
use super::view::View;
use crate::device::cpu::runtime::threads;
use crate::num::{Float, Stored};
use crate::shape::Layout;

/// Where the rows of a matrix lie, or its columns, in elements from its origin.
///
/// # Safety
/// Neither method may change its answer.
pub unsafe trait Axis: Copy {
    fn len(self) -> usize;
    fn offset(self, index: usize) -> isize;
}

/// Evenly spaced rows or columns.
#[derive(Clone, Copy)]
pub struct Stride {
    pub len: usize,
    pub step: isize,
}

// SAFETY: it is plain data.
unsafe impl Axis for Stride {
    #[inline(always)]
    fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn offset(self, index: usize) -> isize {
        index as isize * self.step
    }
}

// SAFETY: as for `Stride`.
unsafe impl Axis for &[usize] {
    #[inline(always)]
    fn len(self) -> usize {
        <[usize]>::len(self)
    }

    #[inline(always)]
    fn offset(self, index: usize) -> isize {
        self[index] as isize
    }
}

/// Rows or columns that lie wherever a table says, and may overlap.
pub struct OffsetTable {
    table: Scratch<usize>,
    greatest: usize,
}

impl OffsetTable {
    /// `outer * step + offset` for each `outer` below `count` and, within that, each of `offsets`.
    pub fn grid(count: usize, step: usize, offsets: impl Iterator<Item = usize> + Clone) -> Self {
        let each = offsets.clone().count();
        let mut table = Scratch::new(count * each);
        table.iter_mut().zip(offsets).for_each(|(entry, offset)| *entry = offset);
        for i in each..table.len() {
            table[i] = table[i - each] + step;
        }
        Self { greatest: table.iter().copied().max().unwrap_or(0), table }
    }

    #[inline(always)]
    pub fn table(&self) -> &[usize] {
        &self.table
    }
}

/// A matrix that can be read for `'a`. An element lies at its row's offset plus its column's.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T, R = Stride, C = Stride> {
    origin: *const T,
    rows: R,
    columns: C,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: a matrix is a shared borrow of its elements.
unsafe impl<T: Sync, R: Sync, C: Sync> Sync for Matrix<'_, T, R, C> {}

/// A matrix whose rows are contiguous, and start where a table says.
pub type Gathered<'a, T> = Matrix<'a, T, &'a [usize]>;

/// A matrix whose rows and columns both lie where tables say.
pub type Indexed<'a, T> = Matrix<'a, T, &'a [usize], &'a [usize]>;

/// Whether `len` elements hold such a matrix.
#[inline(always)]
fn holds(len: usize, [rows, columns]: [usize; 2], step: usize) -> bool {
    rows == 0 || columns == 0 || (columns <= len && (rows - 1).checked_mul(step).is_some_and(|at| at <= len - columns))
}

impl<'a, T: Copy, R: Axis, C: Axis> Matrix<'a, T, R, C> {
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub fn columns(self) -> usize {
        self.columns.len()
    }

    /// The address of an element. It is valid if the indices are.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *const T {
        self.origin.wrapping_offset(self.rows.offset(row) + self.columns.offset(column))
    }

    /// What [`at`](Self::at) adds up, for a kernel that keeps the terms in registers.
    #[inline(always)]
    pub fn parts(self) -> (*const T, R, C) {
        (self.origin, self.rows, self.columns)
    }

    #[inline(always)]
    pub fn get(self, row: usize, column: usize) -> T {
        assert!(row < self.rows() && column < self.columns());
        // SAFETY: it is an element.
        unsafe { *self.at(row, column) }
    }

    /// The transpose.
    #[inline(always)]
    pub fn t(self) -> Matrix<'a, T, C, R> {
        Matrix { origin: self.origin, rows: self.columns, columns: self.rows, borrow: PhantomData }
    }
}

impl<'a, T: Copy, R: Axis> Matrix<'a, T, R> {
    #[inline(always)]
    pub fn column_step(self) -> isize {
        self.columns.step
    }

    /// A row, which must be contiguous and not empty.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [T] {
        assert!(row < self.rows() && self.columns() > 0 && (self.columns.step == 1 || self.columns() == 1));
        // SAFETY: these are its elements.
        unsafe { slice::from_raw_parts(self.at(row, 0), self.columns()) }
    }
}

impl<'a, T: Copy, C: Axis> Matrix<'a, T, &'a [usize], C> {
    #[inline(always)]
    pub fn some_rows(self, rows: Range<usize>) -> Self {
        Self { rows: &self.rows[rows], ..self }
    }
}

impl<'a, T> Gathered<'a, T> {
    #[inline]
    pub fn gathered(elements: &'a [T], rows: &'a OffsetTable, columns: usize) -> Self {
        assert!(rows.table.is_empty() || holds(elements.len(), [2, columns], rows.greatest));
        let columns = Stride { len: columns, step: 1 };
        Self { origin: elements.as_ptr(), rows: rows.table(), columns, borrow: PhantomData }
    }
}

impl<'a, T> Indexed<'a, T> {
    /// The matrix whose element `[i, k]` is `elements[rows[i] + columns[k]]`.
    pub fn indexed(elements: &'a [T], rows: &'a OffsetTable, columns: &'a OffsetTable) -> Self {
        let is_empty = rows.table.is_empty() || columns.table.is_empty();
        assert!(is_empty || rows.greatest.saturating_add(columns.greatest) < elements.len());
        Self { origin: elements.as_ptr(), rows: rows.table(), columns: columns.table(), borrow: PhantomData }
    }
}

impl<'a, T: Copy> Matrix<'a, T> {
    /// Rows that start `row_step` apart in `elements`.
    #[inline(always)]
    pub fn new(elements: &'a [T], shape: [usize; 2], row_step: usize) -> Self {
        assert!(holds(elements.len(), shape, row_step));
        // SAFETY: the last element is within the slice.
        unsafe { Self::from_raw(elements.as_ptr(), shape, [row_step as isize, 1]) }
    }

    /// # Safety
    /// Every element must be readable for `'a`.
    #[inline(always)]
    pub unsafe fn from_raw(origin: *const T, [rows, columns]: [usize; 2], [down, across]: [isize; 2]) -> Self {
        let (rows, columns) = (Stride { len: rows, step: down }, Stride { len: columns, step: across });
        Self { origin, rows, columns, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn row_step(self) -> isize {
        self.rows.step
    }

    #[inline(always)]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows() && columns.end <= self.columns());
        let (shape, steps) = ([rows.len(), columns.len()], [self.rows.step, self.columns.step]);
        // SAFETY: they are some of its elements.
        unsafe { Self::from_raw(self.at(rows.start, columns.start), shape, steps) }
    }

    /// `count` rows that are `spacing` apart, from `first` on.
    #[inline]
    pub fn spaced_rows(self, first: usize, spacing: usize, count: usize) -> Self {
        assert!(count > 0 && first.saturating_add(spacing.saturating_mul(count - 1)) < self.rows());
        let steps = [self.rows.step.wrapping_mul(spacing as isize), self.columns.step];
        // SAFETY: they are some of its elements.
        unsafe { Self::from_raw(self.at(first, 0), [count, self.columns()], steps) }
    }

    /// One of `down` by `across` equal blocks, counted along the rows.
    #[inline]
    pub fn block(self, [down, across]: [usize; 2], index: usize) -> Self {
        let (height, width) = (self.rows() / down, self.columns() / across);
        let (top, left) = (index / across * height, index % across * width);
        self.part(top..top + height, left..left + width)
    }
}

/// Matrices of a tensor's elements, which are `PARTS` floats each: one if they are real and two if complex.
impl<'a, T: Stored, const PARTS: usize> Matrix<'a, [T; PARTS]> {
    /// All the rows of a tensor, which must be contiguous if it has more than two axes.
    #[inline(always)]
    pub fn of_rows(view: View<'a>) -> Self {
        assert!(view.dtype().real() == T::DTYPE && view.dtype().size() == size_of::<[T; PARTS]>());
        let (shape, steps) = match (view.shape(), view.layout().strides) {
            (&[rows, columns], &[down, across]) => ([rows, columns], [down, across]),
            (&[columns], &[across]) => ([1, columns], [0, across]),
            (&[ref leading @ .., columns], _) if view.layout().contiguous => {
                ([leading.iter().product(), columns], [columns as isize, 1])
            }
            _ => unreachable!("the op has laid out its rows"),
        };
        // SAFETY: these are the view's elements.
        unsafe { Self::from_raw(view.data().cast(), shape, steps) }
    }

    /// The last two axes of a tensor, at one position among `batches`, to which its other axes broadcast.
    #[inline]
    pub fn of_batch(view: View<'a>, batches: &[usize], mut index: usize) -> Self {
        assert!(view.dtype().real() == T::DTYPE && view.dtype().size() == size_of::<[T; PARTS]>());
        let (sizes, &shape) = view.shape().split_last_chunk().expect("a matrix has two axes");
        let (strides, &steps) = view.layout().strides.split_last_chunk().expect("a matrix has two axes");
        assert!(sizes.len() <= batches.len());
        let mut offset = 0;
        for ((&size, &stride), &count) in sizes.iter().zip(strides).rev().zip(batches.iter().rev()) {
            assert!(size == count || size == 1);
            let (rest, position) = if index < count { (0, index) } else { (index / count, index % count) };
            (index, offset) = (rest, offset + if size == 1 { 0 } else { position as isize * stride });
        }
        // SAFETY: each position was within its axis.
        unsafe { Self::from_raw(view.data().cast::<[T; PARTS]>().wrapping_offset(offset), shape, steps) }
    }

    /// The real parts, or with `part` 1 the imaginary ones.
    #[inline(always)]
    pub fn floats(self, part: usize) -> Matrix<'a, T> {
        assert!(part < PARTS);
        let steps = [self.rows.step * PARTS as isize, self.columns.step * PARTS as isize];
        // SAFETY: each is a part of an element.
        unsafe { Matrix::from_raw(self.origin.cast::<T>().wrapping_add(part), [self.rows(), self.columns()], steps) }
    }
}

impl<'a, T: Float> Matrix<'a, [T; 2]> {
    /// Rows of real and imaginary parts in turn. The rows must be contiguous.
    pub fn interleaved(self) -> Matrix<'a, T> {
        assert!(self.columns.step == 1);
        // SAFETY: these are the parts of its elements.
        unsafe { Matrix::from_raw(self.origin.cast(), [self.rows(), 2 * self.columns()], [2 * self.rows.step, 1]) }
    }

    pub fn with_view<R>(self, read: impl FnOnce(View<'_>) -> R) -> R {
        let (shape, strides) = ([self.rows(), self.columns()], [self.rows.step, self.columns.step]);
        let layout = Layout::new(&shape, &strides);
        // SAFETY: they are the same elements.
        read(unsafe { View::new(self.origin.cast(), &layout, T::DTYPE.complex()) })
    }
}

/// A matrix of contiguous rows, which can be written for `'a`.
pub struct MatrixMut<'a, T> {
    origin: *mut T,
    shape: [usize; 2],
    step: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: only `alias` writes through a shared reference, and its caller vouches for that.
unsafe impl<T: Send> Sync for MatrixMut<'_, T> {}

impl<'a, T> MatrixMut<'a, T> {
    /// Rows that start `step` apart in `elements`, and do not overlap.
    #[inline(always)]
    pub fn new(elements: &'a mut [T], shape: [usize; 2], step: usize) -> Self {
        assert!(holds(elements.len(), shape, step) && (shape[1] <= step || shape[0] <= 1));
        Self { origin: elements.as_mut_ptr(), shape, step, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The first element, and the step between rows.
    #[inline(always)]
    pub fn parts(&mut self) -> (*mut T, usize) {
        (self.origin, self.step)
    }

    /// A row, which must not be empty.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.shape[0] && self.shape[1] > 0);
        // SAFETY: these are its elements.
        unsafe { slice::from_raw_parts_mut(self.origin.add(row * self.step), self.shape[1]) }
    }

    #[inline(always)]
    pub fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_, T> {
        // SAFETY: the part borrows the whole.
        unsafe { self.alias(rows, columns) }
    }

    /// `N` equal matrices, from left to right.
    pub fn side_by_side<const N: usize>(self) -> [Self; N] {
        let [rows, width] = [self.shape[0], self.shape[1] / N];
        // SAFETY: they are disjoint, and replace the whole.
        std::array::from_fn(|i| unsafe { self.alias(0..rows, i * width..(i + 1) * width) })
    }

    /// # Safety
    /// Nothing else may use these elements while the part does.
    #[inline(always)]
    unsafe fn alias(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.shape[0] && columns.end <= self.shape[1]);
        let origin = self.origin.wrapping_add(rows.start * self.step + columns.start);
        Self { origin, shape: [rows.len(), columns.len()], ..*self }
    }
}

/// Like [`threads::split`], over the rows (`axis` 0) or the columns (1) of matrices of one shape that follow one another
/// along it. `work` gets a matrix's number, the rows and columns of a part of it, and that part.
#[inline]
pub fn split_matrices<T: Send, const N: usize>(
    outputs: [MatrixMut<'_, T>; N],
    axis: usize,
    grain: usize,
    cost: usize,
    work: impl Fn(usize, [Range<usize>; 2], MatrixMut<'_, T>) + Sync,
) {
    let shape = outputs[0].shape;
    threads::split(N * shape[axis], grain, cost, |own| {
        for (which, output) in outputs.iter().enumerate() {
            let within = |at: usize| at.saturating_sub(which * shape[axis]).min(shape[axis]);
            let mut ranges = shape.map(|len| 0..len);
            ranges[axis] = within(own.start)..within(own.end);
            if !ranges[axis].is_empty() {
                // SAFETY: the threads' ranges are disjoint.
                work(which, ranges.clone(), unsafe { output.alias(ranges[0].clone(), ranges[1].clone()) });
            }
        }
    });
}

/// Cuts each matrix into `down` by `across` equal blocks, and divides those among threads. `work` gets the number of a
/// block, counted along the rows, and that block of each matrix.
pub fn split_blocks<T: Send, const N: usize>(
    outputs: [MatrixMut<'_, T>; N],
    [down, across]: [usize; 2],
    cost: usize,
    work: impl Fn(usize, [MatrixMut<'_, T>; N]) + Sync,
) {
    let sizes = outputs.each_ref().map(|output| [output.shape[0] / down, output.shape[1] / across]);
    threads::split_erased(down * across, 1, cost, &|own| {
        for index in own {
            let (row, column) = (index / across, index % across);
            let block = |i: usize| {
                let [height, width] = sizes[i];
                // SAFETY: the blocks are disjoint, and each is visited once.
                unsafe { outputs[i].alias(row * height..(row + 1) * height, column * width..(column + 1) * width) }
            };
            work(index, std::array::from_fn(block));
        }
    });
}
