//! Moves elements between a strided tensor and a contiguous run, converting their type on the way.

use std::mem::{MaybeUninit, transmute_copy};
use std::slice;

use half::f16;
use smallvec::{SmallVec, smallvec};

use crate::num::{DType, Stored, narrow_f16, widen_f16, with_lanes, with_stored};
use crate::shape::Layout;

/// Shorter rows are moved down their columns, this many rows at a time.
const SHORT_ROW: usize = 8;
const COLUMN: usize = 256;
/// How many elements a conversion in two steps takes at a time.
const RELAY: usize = 128;

/// Converts a row: from, its step, to, its step, and the number of elements.
type Convert = unsafe fn(*const u8, isize, *mut u8, isize, usize);

/// Whether a conversion is worth a loop for each instruction set: one between a type and what it computes in.
const fn is_common(from: DType, to: DType) -> bool {
    use DType::*;
    matches!(
        (from, to),
        (BF16 | Bool | C32 | F64, F32) | (F32, BF16 | Bool | C32 | F64) | (Bool | C64, F64) | (F64, Bool | C64)
    )
}

/// Whether a conversion is one between `f16` and `f32`, which is quick only on contiguous runs, or may start with one.
const fn is_through_f32(from: DType, to: DType) -> bool {
    matches!((from, to), (DType::F16, DType::F32 | DType::F64 | DType::C32) | (DType::F32, DType::F16))
}

#[inline(always)]
pub fn cast<S: Stored, D: Stored>(x: S) -> D {
    // SAFETY: each arm has matched the types that it transmutes between.
    unsafe {
        match (S::DTYPE, D::DTYPE) {
            (from, to) if from == to => transmute_copy(&x),
            (DType::F32, DType::BF16) => transmute_copy(&upper_half(transmute_copy(&x))),
            _ => D::narrow(x.widen()),
        }
    }
}

/// The bits of the nearest `bf16`, in a form that vectorizes to half the work of the `half` crate's.
#[inline(always)]
fn upper_half(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = if x.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
    (rounded >> 16) as u16
}

/// The target may be scratch, whose bytes are numbers but need not be a mask.
#[inline(always)]
fn convert_slice<S: Stored, D: Stored>(source: &[S], target: &mut [MaybeUninit<D>]) {
    for (target, &source) in target.iter_mut().zip(source) {
        target.write(cast(source));
    }
}

unsafe fn convert<S: Stored, D: Stored>(from: *const u8, from_step: isize, to: *mut u8, to_step: isize, len: usize) {
    let (source, target) = (from.cast::<S>(), to.cast::<D>());
    // SAFETY: the caller vouches for both rows.
    unsafe {
        match (from_step, to_step, S::DTYPE, D::DTYPE) {
            (1, 1, DType::F16, DType::F32) => {
                widen_f16(slice::from_raw_parts(from.cast(), len), slice::from_raw_parts_mut(to.cast(), len));
            }
            (1, 1, DType::F32, DType::F16) => {
                narrow_f16(slice::from_raw_parts(from.cast(), len), slice::from_raw_parts_mut(to.cast(), len));
            }
            (1, 1, ..) if const { S::DTYPE as u8 == D::DTYPE as u8 } => {
                to.copy_from_nonoverlapping(from, len * size_of::<S>())
            }
            (1, 1, ..) if const { is_common(S::DTYPE, D::DTYPE) } && len >= 32 => {
                let (source, target) =
                    (slice::from_raw_parts(source, len), slice::from_raw_parts_mut(target.cast(), len));
                with_lanes!(f32, |_zero| convert_slice::<S, D>(source, target));
            }
            (-1, 1, ..) | (1, -1, ..) if const { S::DTYPE as u8 == D::DTYPE as u8 } => {
                let lowest = |step: isize| if step < 0 { 1 - len as isize } else { 0 };
                let (source, target) = (source.offset(lowest(from_step)), target.offset(lowest(to_step)));
                (0..len).for_each(|i| target.add(i).write(cast(*source.add(len - 1 - i))));
            }
            (0, 1, ..) => slice::from_raw_parts_mut(target.cast(), len).fill(MaybeUninit::<D>::new(cast(*source))),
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

fn converter(from: DType, to: DType) -> Convert {
    with_stored!(from, S => with_stored!(to, D => convert::<S, D>))
}

/// The elements of a tensor in row-major order of a shape that it broadcasts to.
pub struct Walk {
    data: *mut u8,
    dtype: DType,
    /// Size and stride, innermost first, with neighbours merged where they can be. Never empty.
    axes: SmallVec<[(usize, isize); 8]>,
}

// SAFETY: threads read a walk's tensor, or write disjoint ranges of it.
unsafe impl Sync for Walk {}

impl Walk {
    pub fn new(data: *const u8, dtype: DType, layout: &Layout<'_>, over: &Layout<'_>) -> Self {
        let mut axes: SmallVec<[(usize, isize); 8]> = SmallVec::new();
        if layout.len == 1 || (layout.contiguous && layout.len == over.len) {
            axes.push((over.len, isize::from(layout.len == over.len)));
        } else {
            let strides = layout.broadcast(over.shape).expect("the op has checked its shapes");
            for (&size, &stride) in over.shape.iter().zip(&strides).rev().filter(|(size, _)| **size != 1) {
                match axes.last_mut() {
                    Some((inner, step)) if stride == *step * *inner as isize => *inner *= size,
                    _ => axes.push((size, stride)),
                }
            }
        }
        Self { data: data.cast_mut(), dtype, axes }
    }

    /// Of `len` elements that follow one another.
    pub fn dense(data: *const u8, dtype: DType, len: usize) -> Self {
        Self { data: data.cast_mut(), dtype, axes: smallvec![(len, 1)] }
    }

    /// The length and step of the evenly spaced runs.
    pub fn row(&self) -> (usize, isize) {
        self.axes[0]
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// After how many elements the walk repeats.
    pub fn period(&self) -> usize {
        let moving = self.axes.iter().rposition(|&(_, stride)| stride != 0).map_or(0, |axis| axis + 1);
        self.axes[..moving].iter().map(|&(size, _)| size).product()
    }

    /// The address of element `index`.
    pub fn at(&self, mut index: usize) -> *mut u8 {
        let (&(_, last), inner) = self.axes.split_last().expect("a walk has an axis");
        let mut offset = 0;
        for &(size, stride) in inner {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        self.data.wrapping_offset((offset + index as isize * last) * self.dtype.size() as isize)
    }

    /// Visits `start..start + count` as evenly spaced runs: each one's address and step, its first position and step
    /// among the elements visited, and its length.
    #[inline(always)]
    fn runs(&self, start: usize, count: usize, mut visit: impl FnMut(*mut u8, isize, usize, isize, usize)) {
        let ((width, step), size) = (self.row(), self.dtype.size() as isize);
        let mut row = self.at(start);
        if self.axes.len() == 1 {
            return visit(row, step, 0, 1, count);
        }
        let mut position: SmallVec<[usize; 8]> = smallvec![];
        self.axes.iter().fold(start, |index, &(len, _)| {
            position.push(index % len);
            index / len
        });
        let mut done = (width - position[0]).min(count);
        visit(row, step, 0, 1, done);
        row = row.wrapping_offset(-(position[0] as isize) * step * size);
        let (outer, position) = (&self.axes[1..], &mut position[1..]);
        let (height, down) = outer[0];
        let by_columns = width < SHORT_ROW && height > 2 * width;
        while done < count {
            for (index, &(len, stride)) in position.iter_mut().zip(outer) {
                *index += 1;
                row = row.wrapping_offset(stride * size);
                if *index < len {
                    break;
                }
                *index = 0;
                row = row.wrapping_offset(-(len as isize) * stride * size);
            }
            if by_columns && count - done >= width {
                let rows = ((count - done) / width).min(height - position[0]).min(COLUMN);
                for column in 0..width {
                    visit(
                        row.wrapping_offset(column as isize * step * size),
                        down,
                        done + column,
                        width as isize,
                        rows,
                    );
                }
                position[0] += rows - 1;
                row = row.wrapping_offset((rows - 1) as isize * down * size);
                done += rows * width;
            } else {
                let len = width.min(count - done);
                visit(row, step, done, 1, len);
                done += len;
            }
        }
    }

    /// Copies `count > 0` elements from `start` on into a run of `dtype`.
    ///
    /// # Safety
    /// Those elements must be readable and the run writable.
    pub unsafe fn gather(&self, start: usize, count: usize, run: *mut u8, dtype: DType) {
        let (convert, size) = (converter(self.dtype, dtype), dtype.size());
        // SAFETY: passed on from the caller.
        self.runs(start, count, |own, step, at, gap, len| unsafe { convert(own, step, run.add(at * size), gap, len) });
    }

    /// The reverse of [`gather`](Self::gather).
    ///
    /// # Safety
    /// Those elements must be writable and the run readable.
    pub unsafe fn scatter(&self, start: usize, count: usize, run: *const u8, dtype: DType) {
        let (convert, size) = (converter(dtype, self.dtype), dtype.size());
        // SAFETY: passed on from the caller.
        self.runs(start, count, |own, step, at, gap, len| unsafe { convert(run.add(at * size), gap, own, step, len) });
    }
}
