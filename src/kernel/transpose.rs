//! Copies between layouts whose elements are adjacent along different axes, a square of vectors at a time.

use super::pack::{SQUARE, read_up_to, transpose};
use super::stage::Walk;
use super::{Dims, Layout, Strides, Target, View, threads};
use crate::num::{DType, Float, Lane, with_lanes};

/// Shorter axes leave too many lanes idle.
const SHORTEST: usize = 6;

/// The axis along which the elements are adjacent, if it is long enough.
fn unit_axis(layout: &Layout<'_>) -> Option<usize> {
    (0..layout.shape.len()).rfind(|&axis| layout.strides[axis] == 1 && layout.shape[axis] >= SHORTEST)
}

/// The unit axes of `from` and of `to`, if copying from one to the other is worth doing in squares.
pub fn crossing(from: View<'_>, to: &Layout<'_>) -> Option<[usize; 2]> {
    if from.len() < 256 || !matches!(from.dtype().size(), 4 | 8) || !from.layout().has_shape(to.shape) {
        return None;
    }
    Some([unit_axis(from.layout())?, unit_axis(to)?]).filter(|[source, target]| source != target)
}

/// Does the copy if it has a [`crossing`] and needs no conversion, and says whether it did.
pub fn try_copy(from: View<'_>, out: &mut Target<'_>) -> bool {
    // Elements move as floats of their size, which adds rightly only if they are floats.
    let movable = from.dtype() == out.dtype() && (!out.accumulate || matches!(from.dtype(), DType::F32 | DType::F64));
    // A `Complex32` need not be aligned as the `f64` that it moves as.
    let aligned = (from.data().addr() | out.data().addr()).is_multiple_of(from.dtype().size());
    let Some(axes) = crossing(from, out.layout()).filter(|_| movable && aligned) else { return false };
    if from.dtype().size() == 4 {
        planes::<f32>(from, out, axes)
    } else {
        planes::<f64>(from, out, axes)
    }
    true
}

/// A matrix whose rows are read, and whose columns are written as rows.
#[derive(Clone, Copy)]
struct Plane {
    rows: usize,
    columns: usize,
    source_step: isize,
    target_step: isize,
    accumulate: bool,
}

fn planes<T: Float>(from: View<'_>, out: &mut Target<'_>, [along, across]: [usize; 2]) {
    let others = || (0..from.shape().len()).filter(|&axis| axis != along && axis != across);
    let shape: Dims = others().map(|axis| from.shape()[axis]).collect();
    let walk = |data: *const u8, layout: &Layout<'_>| {
        let strides: Strides = others().map(|axis| layout.strides[axis]).collect();
        let rest = Layout::new(&shape, &strides);
        Walk::new(data, from.dtype(), &rest, &rest)
    };
    let (sources, targets) = (walk(from.data(), from.layout()), walk(out.data(), out.layout()));
    let (rows, columns) = (from.shape()[across], from.shape()[along]);
    let (source_step, target_step) = (from.layout().strides[across], out.layout().strides[along]);
    let plane = Plane { rows, columns, source_step, target_step, accumulate: out.accumulate };
    // A band of rows is read from end to end while it is in cache.
    let bands = rows.div_ceil(BAND);
    threads::split(from.len() / (rows * columns) * bands, 1, 2 * from.len(), |range| {
        with_lanes!(T, |zero| for index in range {
            let (which, top) = (index / bands, index % bands * BAND);
            // SAFETY: the band is within both views, and no other range has it.
            unsafe {
                let source = sources.at(which).cast::<T>().offset(top as isize * source_step);
                band(
                    zero,
                    source,
                    targets.at(which).cast::<T>().add(top),
                    Plane { rows: BAND.min(rows - top), ..plane },
                );
            }
        })
    });
}

const BAND: usize = 32;

#[inline(always)]
unsafe fn band<L: Lane>(zero: L, source: *const L::Float, target: *mut L::Float, plane: Plane) {
    for column in (0..plane.columns).step_by(L::LEN) {
        for row in (0..plane.rows).step_by(L::LEN) {
            let (height, width) = (plane.rows - row, plane.columns - column);
            let mut square = [zero; SQUARE];
            // SAFETY: only elements of the plane are touched.
            unsafe {
                for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                    let from = source.offset((row + i.min(height - 1)) as isize * plane.source_step).add(column);
                    *vector = read_up_to(zero, from, width);
                }
                transpose(&mut square);
                for (i, vector) in square[..L::LEN.min(width)].iter().enumerate() {
                    let to = target.offset((column + i) as isize * plane.target_step).add(row);
                    vector.put(std::slice::from_raw_parts_mut(to, height.min(L::LEN)), plane.accumulate);
                }
            }
        }
    }
}
