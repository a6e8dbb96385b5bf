//! Copies between layouts whose elements are adjacent along different axes, a square of vectors at a time.

use super::strided::{Transposition, for_transpositions};
use crate::device::cpu::vector::square::{SQUARE, transpose};
use crate::device::cpu::{Target, View};
use crate::num::{DType, Float, HostLanes, with_lanes};
use crate::shape::Layout;

/// Shorter axes leave too many lanes idle.
const SHORTEST: usize = 4;
/// The fewest rows that are read together. They are read from end to end while they are in cache.
const ROWS: usize = 32;

/// The axes along which the elements of `from` and of `to` are adjacent, if they differ and are worth transposing.
#[inline]
pub(super) fn crossing(from: View<'_>, to: &Layout<'_>) -> Option<[usize; 2]> {
    let (size, from, address) = (from.dtype().size(), from.layout(), from.data().addr());
    // A `Complex32` need not be aligned as the `f64` that it moves as.
    if from.len < 256 || !from.has_shape(to.shape) || !address.is_multiple_of(size.min(8)) {
        return None;
    }
    // Elements that must be widened first gain only in whole vectors.
    let shortest = if size < 4 { SQUARE } else { SHORTEST };
    let unit_axis = |strides: &[isize]| (0..strides.len()).rfind(|&i| strides[i] == 1 && to.shape[i] >= shortest);
    let [source, target] = [unit_axis(from.strides)?, unit_axis(to.strides)?];
    (source != target && from.strides[target] != 0).then_some([source, target])
}

/// Does the copy if it has a [`crossing`] and needs no conversion, and says whether it did.
pub(super) fn try_copy(from: View<'_>, out: &mut Target<'_>) -> bool {
    // Elements move as the bits of floats, which adds rightly only if they are floats.
    let movable = from.dtype() == out.dtype() && (!out.accumulate || matches!(from.dtype(), DType::F32 | DType::F64));
    let aligned = out.data().addr().is_multiple_of(from.dtype().size().min(8));
    let Some(axes) = crossing(from, out.layout()).filter(|_| movable && aligned) else { return false };
    let (out, height) = (out.reborrow(), (ROWS * ROWS / from.shape()[axes[0]]).next_multiple_of(ROWS).max(ROWS));
    match from.dtype().size() {
        1 => for_transpositions::<u8>(from, out, axes, height, |job| widened(job, |bits| bits as u8)),
        2 => for_transpositions::<u16>(from, out, axes, height, |job| widened(job, |bits| bits as u16)),
        4 => for_transpositions(from, out, axes, height, in_squares::<f32>),
        8 => for_transpositions(from, out, axes, height, in_squares::<f64>),
        _ => for_transpositions(from, out, axes, height, one_by_one::<[f64; 2]>),
    }
    true
}

/// Sets `to` to the transpose of a matrix of this shape, or adds that. `steps` are those between the rows of each.
pub fn matrix<T: Float>(from: &[T], shape: [usize; 2], steps: [usize; 2], to: &mut [T], accumulate: bool) {
    in_squares(Transposition::of(from, shape, steps, to, accumulate));
}

fn in_squares<T: Float>(job: Transposition<'_, T>) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, mut job: Transposition<'_, L::Float>) {
        let ([rows, columns], accumulate) = (job.shape(), job.accumulate);
        for column in (0..columns).step_by(L::LEN) {
            for row in (0..rows).step_by(L::LEN) {
                let mut square = [zero; SQUARE];
                for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                    *vector = zero.load(&job.source((row + i).min(rows - 1))[column..]);
                }
                transpose(&mut square);
                for (i, vector) in square[..L::LEN].iter().enumerate().filter(|(i, _)| column + i < columns) {
                    vector.put(&mut job.target(column + i)[row..], accumulate);
                }
            }
        }
    }
    with_lanes!(T, |zero| on(zero, job));
}

/// Like [`in_squares`], for elements that fill only part of a lane.
fn widened<T: Copy + Into<u32>>(job: Transposition<'_, T>, narrow: impl Fn(u32) -> T) {
    #[inline(always)]
    fn on<L: HostLanes<Float = f32>, T: Copy + Into<u32>>(
        zero: L,
        mut job: Transposition<'_, T>,
        narrow: impl Fn(u32) -> T,
    ) {
        let [rows, columns] = job.shape();
        // The last square overlaps the one before it.
        for column in (0..columns).step_by(L::LEN).map(|column| column.min(columns - L::LEN)) {
            for row in (0..rows).step_by(L::LEN).map(|row| row.min(rows - L::LEN)) {
                let (mut square, mut words) = ([zero; SQUARE], [0.0; SQUARE]);
                for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                    for (word, &x) in words.iter_mut().zip(&job.source(row + i)[column..][..L::LEN]) {
                        *word = f32::from_bits(x.into());
                    }
                    *vector = zero.load(&words);
                }
                transpose(&mut square);
                for (i, vector) in square[..L::LEN].iter().enumerate() {
                    vector.store(&mut words);
                    for (to, word) in job.target(column + i)[row..][..L::LEN].iter_mut().zip(words) {
                        *to = narrow(word.to_bits());
                    }
                }
            }
        }
    }
    if job.shape()[0] < SQUARE { one_by_one(job) } else { with_lanes!(f32, |zero| on(zero, job, narrow)) }
}

fn one_by_one<T: Copy>(mut job: Transposition<'_, T>) {
    let [rows, columns] = job.shape();
    for column in 0..columns {
        for row in 0..rows {
            job.target(column)[row] = job.source(row)[column];
        }
    }
}
