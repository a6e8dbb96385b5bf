//! Reads and writes strided memory, converting the type of the elements on the way.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::mem::{MaybeUninit, transmute_copy};
use std::slice;

use half::f16;
use smallvec::SmallVec;

use super::offsets::Offsets;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::stream::{MAX_INPUTS, MAX_PACKET};
use crate::num::{DType, Float, Stored, narrow_bf16, narrow_f16, nearest_bf16, widen_f16, with_lanes, with_stored};
use crate::shape::{Dims, Layout, Strided, Strides, dense_strides};

/// How many elements a conversion in two steps takes at a time.
const RELAY: usize = 128;
/// Fewer elements do not pay for choosing an instruction set.
const FEW: usize = 32;

/// Converts a run: from, its step, to, its step, and the number of elements.
pub type Convert = unsafe fn(*const u8, isize, *mut u8, isize, usize);

/// Whether a conversion is worth a loop for each instruction set: one between a type and what it computes in.
const fn is_common(from: DType, to: DType) -> bool {
    use DType::*;
    matches!(
        (from, to),
        (BF16 | Bool | C32 | F64, F32)
            | (F32, Bool | C32 | F64 | Index)
            | (Bool | C64, F64)
            | (F64, Bool | C64 | Index)
    )
}

/// Whether a conversion is one between `f16` and `f32`, which is quick only on contiguous runs, or may start with one.
const fn is_through_f32(from: DType, to: DType) -> bool {
    matches!((from, to), (DType::F16, DType::F32 | DType::F64 | DType::C32) | (DType::F32, DType::F16))
}

#[inline(always)]
fn cast<S: Stored, D: Stored>(x: S) -> D {
    // SAFETY: each arm has matched the types that it transmutes between, and a float is in range when it is cast.
    unsafe {
        match (S::DTYPE, D::DTYPE) {
            (from, to) if from == to => transmute_copy(&x),
            (DType::F32, DType::BF16) => transmute_copy(&nearest_bf16(transmute_copy(&x))),
            // `as` does the same, but is not vectorized.
            (DType::F32 | DType::F64, DType::Index) => {
                let (x, limit) = (x.as_f64(), usize::MAX as f64);
                let within = if x > 0.0 && x < limit { x } else { 0.0 }.to_int_unchecked::<usize>();
                transmute_copy(&(within | if x >= limit { usize::MAX } else { 0 }))
            }
            _ => D::narrow(x.widen()),
        }
    }
}

/// The target may be scratch, whose bytes are numbers but need not be a mask.
#[inline(always)]
fn convert_slice<S: Stored, D: Stored>(source: &[S], target: &mut [MaybeUninit<D>]) {
    for (target, &source) in target.iter_mut().zip(source) {
        target.write(cast(source));
    }
}

/// A functor that reads a vector at once would have to wait for narrower stores.
#[inline(never)]
fn fill<T: Stored>(target: &mut [MaybeUninit<T>], value: T) {
    with_lanes!(f32, |_zero| for target in target {
        target.write(value);
    });
}

#[inline(always)]
fn reverse<S: Stored, D: Stored>(source: &[S], target: &mut [MaybeUninit<D>]) {
    for (target, &source) in target.iter_mut().zip(source.iter().rev()) {
        target.write(cast(source));
    }
}

unsafe fn convert<S: Stored, D: Stored>(from: *const u8, from_step: isize, to: *mut u8, to_step: isize, len: usize) {
    use slice::{from_raw_parts as run, from_raw_parts_mut as run_mut};
    let (source, target) = (from.cast::<S>(), to.cast::<D>());
    // SAFETY: the caller vouches for both runs.
    unsafe {
        match (from_step, to_step, S::DTYPE, D::DTYPE) {
            (1, 1, DType::F16, DType::F32) => widen_f16(run(from.cast(), len), run_mut(to.cast(), len)),
            (1, 1, DType::F32, DType::F16) => narrow_f16(run(from.cast(), len), run_mut(to.cast(), len)),
            (1, 1, DType::F32, DType::BF16) => narrow_bf16(run(from.cast(), len), run_mut(to.cast(), len)),
            (1, 1, ..) if const { S::DTYPE as u8 == D::DTYPE as u8 } => {
                to.copy_from_nonoverlapping(from, len * size_of::<S>())
            }
            (1, 1, ..) if const { is_common(S::DTYPE, D::DTYPE) } && len >= FEW => {
                with_lanes!(f32, |_zero| convert_slice::<S, D>(run(source, len), run_mut(to.cast(), len)));
            }
            (-1, 1, ..) | (1, -1, ..) if const { S::DTYPE as u8 == D::DTYPE as u8 } && len >= FEW => {
                let lowest = |step: isize| if step < 0 { 1 - len as isize } else { 0 };
                let (source, target) = (source.offset(lowest(from_step)), target.offset(lowest(to_step)));
                with_lanes!(f32, |_zero| reverse::<S, D>(run(source, len), run_mut(target.cast(), len)));
            }
            (0, 1, ..) if len >= 16 => fill::<D>(run_mut(to.cast(), len), cast(*source)),
            _ if const { is_through_f32(S::DTYPE, D::DTYPE) } && len >= 8 => {
                let (mut halves, mut singles) = ([f16::ZERO; RELAY], [0.0_f32; RELAY]);
                let (halves, singles) = (halves.as_mut_ptr().cast(), singles.as_mut_ptr().cast());
                for done in (0..len).step_by(RELAY) {
                    let from = source.offset(done as isize * from_step).cast();
                    let (to, len) = (target.offset(done as isize * to_step).cast(), RELAY.min(len - done));
                    if S::DTYPE == DType::F16 {
                        convert::<f16, f16>(from, from_step, halves, 1, len);
                        convert::<f16, f32>(halves, 1, singles, 1, len);
                        convert::<f32, D>(singles, 1, to, to_step, len);
                    } else {
                        convert::<f32, f32>(from, from_step, singles, 1, len);
                        convert::<f32, f16>(singles, 1, halves, 1, len);
                        convert::<f16, f16>(halves, 1, to, to_step, len);
                    }
                }
            }
            _ => (0..len as isize).for_each(|i| target.offset(i * to_step).write(cast(*source.offset(i * from_step)))),
        }
    }
}

pub fn converter(from: DType, to: DType) -> Convert {
    with_stored!(from, S => with_stored!(to, D => convert::<S, D>))
}

/// The elements of a tensor, in row-major order of a shape that it broadcasts to.
#[derive(Clone, PartialEq)]
pub struct Elements {
    data: *mut u8,
    pub dtype: DType,
    size: usize,
    pub offsets: Offsets,
}

// SAFETY: threads read the tensor, or write disjoint ranges of it.
unsafe impl Sync for Elements {}

impl Elements {
    #[inline]
    pub fn new(data: *const u8, dtype: DType, layout: &Layout<'_>, over: &Layout<'_>) -> Self {
        Self { data: data.cast_mut(), dtype, size: dtype.size(), offsets: Offsets::new(layout, over) }
    }

    /// The address of element `index`.
    #[inline]
    pub fn at(&self, index: usize) -> *mut u8 {
        self.address(self.offsets.at(index))
    }

    #[inline(always)]
    fn address(&self, offset: isize) -> *mut u8 {
        self.data.wrapping_offset(offset * self.size as isize)
    }

    /// Copies `count > 0` elements from `start` on to contiguous ones of `dtype`.
    ///
    /// # Safety
    /// The former must be readable and the latter writable.
    pub unsafe fn gather(&self, start: usize, count: usize, to: *mut u8, dtype: DType) {
        let (convert, size) = (converter(self.dtype, dtype), dtype.size());
        // SAFETY: passed on from the caller.
        self.offsets.runs(start, count, |run| unsafe {
            convert(self.address(run.offset), run.step, to.add(run.position * size), run.gap as isize, run.len);
        });
    }

    /// The reverse of [`gather`](Self::gather).
    ///
    /// # Safety
    /// The elements of the tensor must be writable and the contiguous ones readable.
    pub unsafe fn scatter(&self, start: usize, count: usize, from: *const u8, dtype: DType) {
        let (convert, size) = (converter(dtype, self.dtype), dtype.size());
        // SAFETY: passed on from the caller.
        self.offsets.runs(start, count, |run| unsafe {
            convert(from.add(run.position * size), run.gap as isize, self.address(run.offset), run.step, run.len);
        });
    }
}

/// Overwrites `out` with `from`. One of them must be contiguous and have all the elements.
pub fn overwrite(from: View<'_>, out: Target<'_>) {
    let over = out.layout();
    assert!(over.len > 0 && (over.contiguous || (from.layout().contiguous && from.len() == over.len)));
    if over.contiguous && from.layout().contiguous && from.len() == over.len && !threads::is_large(over.len) {
        // SAFETY: both are that many contiguous elements.
        return unsafe { converter(from.dtype(), out.dtype())(from.data(), 1, out.data(), 1, over.len) };
    }
    let source = Elements::new(from.data(), from.dtype(), from.layout(), over);
    let target = Elements::new(out.data(), out.dtype(), over, over);
    // SAFETY: the ranges are disjoint and within both, and the side taken as contiguous is so.
    threads::split(over.len, MAX_PACKET, over.len, |range| unsafe {
        if over.contiguous {
            source.gather(range.start, range.len(), target.at(range.start), target.dtype);
        } else {
            target.scatter(range.start, range.len(), source.at(range.start), source.dtype);
        }
    });
}

/// A contiguous tensor of any type, in the memory of as many floats as it fills. `write` must fill it.
pub fn in_scratch<T: Float>(shape: &[usize], dtype: DType, write: impl FnOnce(Target<'_>)) -> Scratch<T> {
    let strides = dense_strides(shape);
    let layout = Layout::new(shape, &strides);
    let mut floats = Scratch::<T>::new((layout.len * dtype.size()).div_ceil(size_of::<T>()));
    // SAFETY: the scratch is aligned, and as large as the elements.
    write(unsafe { Target::new(View::new(floats.as_mut_ptr().cast(), &layout, dtype), false) });
    floats
}

/// [`View::with_order`] for several views.
pub fn with_order_of_all(views: &[View<'_>], shape: &[usize], order: &[usize], work: impl FnOnce(&[View<'_>])) {
    let arranged: SmallVec<[_; MAX_INPUTS]> =
        views.iter().map(|x| Strided::arranged(x.layout(), shape, order)).collect();
    let layouts: SmallVec<[_; MAX_INPUTS]> = arranged.iter().map(Strided::layout).collect();
    // SAFETY: each has the same elements as before.
    let views = views.iter().zip(&layouts).map(|(x, layout)| unsafe { x.window(0, layout) });
    work(&views.collect::<SmallVec<[_; MAX_INPUTS]>>());
}

/// A matrix with contiguous rows, and the place for its transpose.
pub struct Transposition<'a, T> {
    source: *const T,
    target: *mut T,
    shape: [usize; 2],
    /// From row to row of the source, and of the target.
    steps: [isize; 2],
    pub accumulate: bool,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Transposition<'a, T> {
    pub fn of(from: &'a [T], shape: [usize; 2], steps: [usize; 2], to: &'a mut [T], accumulate: bool) -> Self {
        let source = from[..(shape[0] - 1) * steps[0] + shape[1]].as_ptr();
        let target = to[..(shape[1] - 1) * steps[1] + shape[0]].as_mut_ptr();
        Self { source, target, shape, steps: steps.map(|step| step as isize), accumulate, borrow: PhantomData }
    }

    /// The shape of the source.
    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// A row of the source.
    #[inline(always)]
    pub fn source(&self, row: usize) -> &'a [T] {
        assert!(row < self.shape[0]);
        // SAFETY: the row is in the matrix.
        unsafe { slice::from_raw_parts(self.source.offset(row as isize * self.steps[0]), self.shape[1]) }
    }

    /// Where a column of the source goes.
    #[inline(always)]
    pub fn target(&mut self, column: usize) -> &mut [T] {
        assert!(column < self.shape[1]);
        // SAFETY: the column is in the matrix, and is borrowed alone.
        unsafe { slice::from_raw_parts_mut(self.target.offset(column as isize * self.steps[1]), self.shape[0]) }
    }
}

/// Divides a copy among threads, in transpositions of up to `height` rows. The elements of `from` are adjacent `along`
/// one axis and those of `out` `across` it. They are handed over as `T`, plain bits which `work` must only move or add.
pub fn for_transpositions<T>(
    from: View<'_>,
    out: Target<'_>,
    [along, across]: [usize; 2],
    height: usize,
    work: fn(Transposition<'_, T>),
) {
    let (shape, strides) = (from.shape(), [from.layout().strides, out.layout().strides]);
    assert!(out.layout().has_shape(shape) && along != across && [strides[0][along], strides[1][across]] == [1; 2]);
    assert!(from.dtype() == out.dtype() && from.dtype().size() == size_of::<T>());
    assert!(from.data().cast::<T>().is_aligned() && out.data().cast::<T>().is_aligned());
    let others = || (0..shape.len()).filter(|&axis| axis != along && axis != across);
    let corners = |data: *const u8, strides: &[isize]| {
        let (shape, strides): (Dims, Strides) = others().map(|axis| (shape[axis], strides[axis])).unzip();
        let rest = Layout::new(&shape, &strides);
        Elements::new(data, from.dtype(), &rest, &rest)
    };
    let (sources, targets) = (corners(from.data(), strides[0]), corners(out.data(), strides[1]));
    let (rows, columns, steps) = (shape[across], shape[along], [strides[0][across], strides[1][along]]);
    let (parts, accumulate) = (rows.div_ceil(height), out.accumulate);
    threads::split(from.len() / (rows * columns) * parts, 1, 2 * from.len(), |range| {
        for (matrix, top) in range.map(|index| (index / parts, index % parts * height)) {
            let source = sources.at(matrix).cast::<T>().wrapping_offset(top as isize * steps[0]);
            let (target, shape) = (targets.at(matrix).cast::<T>().wrapping_add(top), [height.min(rows - top), columns]);
            work(Transposition { source, target, shape, steps, accumulate, borrow: PhantomData });
        }
    });
}
