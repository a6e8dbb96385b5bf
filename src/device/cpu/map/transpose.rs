//! Copies between layouts whose elements are adjacent along different axes, a square of vectors at a time.

use std::ops::Range;
use std::slice;

use crate::device::cpu::map::stage::Walk;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::{SQUARE, read_up_to, transpose};
use crate::device::cpu::{Target, View};
use crate::num::{DType, Float, Lane, with_lanes};
use crate::shape::{Dims, Layout, Strides};

/// Shorter axes leave too many lanes idle.
const SHORTEST: usize = 4;
/// The fewest rows that are read together. They are read from end to end while they are in cache.
pub const BAND: usize = 32;

/// The axis along which the elements are adjacent, if it is long enough.
fn unit_axis(layout: &Layout<'_>) -> Option<usize> {
    (0..layout.shape.len()).rfind(|&axis| layout.strides[axis] == 1 && layout.shape[axis] >= SHORTEST)
}

/// The unit axes of `from` and of `to`, if copying from one to the other is worth doing in squares.
pub fn crossing(from: &Layout<'_>, to: &Layout<'_>) -> Option<[usize; 2]> {
    if from.len < 256 || !from.has_shape(to.shape) {
        return None;
    }
    Some([unit_axis(from)?, unit_axis(to)?]).filter(|&[source, target]| source != target && from.strides[target] != 0)
}

/// Does the copy if it has a [`crossing`] and needs no conversion, and says whether it did.
pub fn try_copy(from: View<'_>, out: &mut Target<'_>) -> bool {
    // Elements move as the bits of floats, which adds rightly only if they are floats.
    let movable = from.dtype() == out.dtype() && (!out.accumulate || matches!(from.dtype(), DType::F32 | DType::F64));
    // A `Complex32` need not be aligned as the `f64` that it moves as.
    let aligned = (from.data().addr() | out.data().addr()).is_multiple_of(from.dtype().size().min(8));
    let Some(axes) = crossing(from.layout(), out.layout()).filter(|_| movable && aligned) else { return false };
    match from.dtype().size() {
        // Elements that must be widened first gain only in whole vectors.
        1 | 2 if axes.iter().any(|&axis| from.shape()[axis] < SQUARE) => return false,
        1 => planes(from, out, axes, band::<f32, 1>),
        2 => planes(from, out, axes, band::<f32, 2>),
        4 => planes(from, out, axes, band::<f32, 4>),
        8 => planes(from, out, axes, band::<f64, 8>),
        _ => planes(from, out, axes, band_of_pairs),
    }
    true
}

/// A matrix whose rows are read, and whose columns are written as rows. Steps are in bytes.
#[derive(Clone, Copy)]
struct Plane {
    source: *const u8,
    target: *mut u8,
    rows: usize,
    columns: usize,
    source_step: isize,
    target_step: isize,
    accumulate: bool,
}

impl Plane {
    #[inline(always)]
    fn source(&self, row: usize, column: usize, size: usize) -> *const u8 {
        self.source.wrapping_offset(row as isize * self.source_step).wrapping_add(column * size)
    }

    #[inline(always)]
    fn target(&self, row: usize, column: usize, size: usize) -> *mut u8 {
        self.target.wrapping_offset(column as isize * self.target_step).wrapping_add(row * size)
    }
}

fn planes(from: View<'_>, out: &mut Target<'_>, [along, across]: [usize; 2], band: unsafe fn(Plane)) {
    let others = || (0..from.shape().len()).filter(|&axis| axis != along && axis != across);
    let shape: Dims = others().map(|axis| from.shape()[axis]).collect();
    let walk = |data: *const u8, layout: &Layout<'_>| {
        let strides: Strides = others().map(|axis| layout.strides[axis]).collect();
        let rest = Layout::new(&shape, &strides);
        Walk::new(data, from.dtype(), &rest, &rest)
    };
    let (sources, targets) = (walk(from.data(), from.layout()), walk(out.data(), out.layout()));
    let (rows, columns, size) = (from.shape()[across], from.shape()[along], from.dtype().size());
    let [source_step, target_step] =
        [from.layout().strides[across], out.layout().strides[along]].map(|stride| stride * size as isize);
    let (height, accumulate) = ((BAND * BAND / columns).next_multiple_of(BAND).max(BAND), out.accumulate);
    let bands = rows.div_ceil(height);
    threads::split(from.len() / (rows * columns) * bands, 1, 2 * from.len(), |range| {
        for index in range {
            let (source, target, top) = (sources.at(index / bands), targets.at(index / bands), index % bands * height);
            let plane = Plane { source, target, rows, columns, source_step, target_step, accumulate };
            let (source, target) = (plane.source(top, 0, size), plane.target(top, 0, size));
            // SAFETY: the band is within both views, and no other range has it.
            unsafe { band(Plane { source, target, rows: height.min(rows - top), ..plane }) }
        }
    });
}

/// Sets `to` to the transpose of a matrix of this shape, or adds that. `steps` are those between the rows of each.
pub fn matrix<T: Float>(from: &[T], [rows, columns]: [usize; 2], steps: [usize; 2], to: &mut [T], accumulate: bool) {
    let source = from[..(rows - 1) * steps[0] + columns].as_ptr().cast();
    let target = to[..(columns - 1) * steps[1] + rows].as_mut_ptr().cast();
    let [source_step, target_step] = steps.map(|step| (step * size_of::<T>()) as isize);
    let band = if T::SINGLE { band::<f32, 4> } else { band::<f64, 8> };
    // SAFETY: both matrices are within their slices.
    unsafe { band(Plane { source, target, rows, columns, source_step, target_step, accumulate }) }
}

/// Copies elements of `SIZE` bytes, each in one lane of `T`.
unsafe fn band<T: Float, const SIZE: usize>(plane: Plane) {
    #[inline(always)]
    unsafe fn on<L: Lane, const SIZE: usize>(zero: L, plane: Plane) {
        for column in (0..plane.columns).step_by(L::LEN) {
            for row in (0..plane.rows).step_by(L::LEN) {
                // SAFETY: only elements of the plane are touched.
                unsafe {
                    if const { SIZE < 4 } {
                        narrow_square::<L, SIZE>(zero, plane, row, column);
                    } else {
                        square::<L>(zero, plane, row, column);
                    }
                }
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(T, |zero| unsafe { on::<_, SIZE>(zero, plane) })
}

#[inline(always)]
unsafe fn square<L: Lane>(zero: L, plane: Plane, row: usize, column: usize) {
    let (height, width, size) = (plane.rows - row, plane.columns - column, size_of::<L::Float>());
    let mut square = [zero; SQUARE];
    for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
        // SAFETY: that much of the row is in the plane.
        *vector = unsafe { read_up_to(zero, plane.source(row + i.min(height - 1), column, size).cast(), width) };
    }
    transpose(&mut square);
    for (i, vector) in square[..L::LEN].iter().enumerate().filter(|(i, _)| *i < width) {
        // SAFETY: that much of the column is in the plane.
        let to = unsafe { slice::from_raw_parts_mut(plane.target(row, column + i, size).cast(), height.min(L::LEN)) };
        vector.put(to, plane.accumulate);
    }
}

/// Like [`square`], for elements that fill only part of a lane.
#[inline(always)]
unsafe fn narrow_square<L: Lane, const SIZE: usize>(zero: L, plane: Plane, row: usize, column: usize) {
    if plane.rows < L::LEN {
        // SAFETY: passed on from the caller.
        return unsafe { one_by_one::<SIZE>(plane, row..plane.rows, column..plane.columns.min(column + L::LEN)) };
    }
    // The last square overlaps the one before it.
    let (row, column) = (row.min(plane.rows - L::LEN), column.min(plane.columns - L::LEN));
    let (mut square, mut words) = ([zero; SQUARE], [0_u32; SQUARE]);
    // SAFETY: the square is in the plane, and a word has room for an element.
    unsafe {
        for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
            let from = plane.source(row + i, column, SIZE);
            for (j, word) in words[..L::LEN].iter_mut().enumerate() {
                *word = if SIZE == 1 { (*from.add(j)).into() } else { (*from.cast::<u16>().add(j)).into() };
            }
            *vector = zero.read(words.as_ptr().cast());
        }
        transpose(&mut square);
        for (i, vector) in square[..L::LEN].iter().enumerate() {
            vector.write(words.as_mut_ptr().cast());
            let to = plane.target(row, column + i, SIZE);
            for (j, &word) in words[..L::LEN].iter().enumerate() {
                if SIZE == 1 { to.add(j).write(word as u8) } else { to.cast::<u16>().add(j).write(word as u16) }
            }
        }
    }
}

/// Copies elements of 16 bytes, which are vectors already.
unsafe fn band_of_pairs(plane: Plane) {
    // SAFETY: passed on from the caller.
    unsafe { one_by_one::<16>(plane, 0..plane.rows, 0..plane.columns) }
}

#[inline(never)]
unsafe fn one_by_one<const SIZE: usize>(plane: Plane, rows: Range<usize>, columns: Range<usize>) {
    for column in columns {
        for row in rows.clone() {
            // SAFETY: the caller vouches for the ranges.
            unsafe { plane.target(row, column, SIZE).copy_from_nonoverlapping(plane.source(row, column, SIZE), SIZE) }
        }
    }
}
