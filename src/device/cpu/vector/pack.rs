//! Copies matrices into the order in which a kernel reads them, transposing them in registers.

#![expect(unsafe_code)]

use std::mem::MaybeUninit;

use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::num::{Float, HostLanes, with_lanes};

/// The most lanes in a vector.
pub const SQUARE: usize = 16;

/// Transposes the first `L::LEN` vectors.
#[inline(always)]
pub fn transpose<L: HostLanes>(square: &mut [L; SQUARE]) {
    for _ in 0..L::LEN.ilog2() {
        let before = *square;
        for i in 0..L::LEN / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + L::LEN / 2]);
        }
    }
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub fn positions<L: HostLanes>(zero: L) -> L {
    #[inline]
    fn counting<T: Float>() -> [T; SQUARE] {
        std::array::from_fn(|i| (i as u8).into())
    }
    zero.load(&counting())
}

/// `count` floats, or a whole vector if there are more; the other lanes are those of `zero`.
///
/// # Safety
/// That many floats must be readable.
#[inline(always)]
pub unsafe fn read_up_to<L: HostLanes>(zero: L, from: *const L::Float, count: usize) -> L {
    // SAFETY: passed on from the caller.
    unsafe { if count >= L::LEN { zero.read(from) } else { zero.read_first(from, count) } }
}

/// Copies `source` to rows that are `width` apart, filling each up to a whole vector with zeros.
///
/// # Safety
/// `source` must have columns, and `to` room for its rows and its columns, each rounded up to a multiple of `L::LEN`.
#[inline(always)]
unsafe fn pack<L: HostLanes>(zero: L, source: Matrix<'_, L::Float>, to: *mut L::Float, width: usize) {
    let (rows, columns) = (source.rows(), source.columns());
    // SAFETY: every read is of an element of `source`, and the caller vouches for the writes.
    unsafe {
        if source.column_step() == 1 || columns == 1 {
            for row in 0..rows {
                for column in (0..columns).step_by(L::LEN) {
                    read_up_to(zero, source.at(row, column), columns - column).write(to.add(row * width + column));
                }
            }
        } else if source.row_step() == 1 {
            for column in (0..columns).step_by(L::LEN) {
                for row in (0..rows).step_by(L::LEN) {
                    let mut square = [zero; SQUARE];
                    if column + L::LEN <= columns && row + L::LEN <= rows {
                        for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                            *vector = zero.read(source.at(row, column + i));
                        }
                    } else {
                        for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                            if column + i < columns {
                                *vector = read_up_to(zero, source.at(row, column + i), rows - row);
                            }
                        }
                    }
                    transpose(&mut square);
                    for (i, vector) in square[..L::LEN].iter().enumerate() {
                        vector.write(to.add((row + i) * width + column));
                    }
                }
            }
        } else {
            for row in 0..rows {
                zero.write(to.add(row * width + (columns - 1) / L::LEN * L::LEN));
                for column in 0..columns {
                    to.add(row * width + column).write(*source.at(row, column));
                }
            }
        }
    }
}

/// A checked [`pack`]. `width` is a whole number of vectors, and `to` has room for a multiple of [`SQUARE`] rows.
#[inline(never)]
pub fn repack<T: Float>(source: Matrix<'_, T>, to: &mut [T], width: usize) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, source: Matrix<'_, L::Float>, to: &mut [L::Float], width: usize) {
        assert!(source.columns().next_multiple_of(L::LEN) <= width);
        assert!(source.rows().next_multiple_of(SQUARE) * width <= to.len());
        if source.columns() > 0 {
            // SAFETY: there is room, as just checked.
            unsafe { pack(zero, source, to.as_mut_ptr(), width) }
        }
    }
    with_lanes!(T, |zero| on(zero, source, to, width));
}

/// Room on the stack for a packed matrix.
#[repr(align(64))]
pub struct Panel<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Panel<BYTES> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    /// A copy of `source` whose rows follow one another, each filled up to a whole vector with zeros.
    #[inline(always)]
    pub fn pack<L: HostLanes>(&mut self, zero: L, source: Matrix<'_, L::Float>) -> Matrix<'_, L::Float> {
        let (to, width) = (self.0.as_mut_ptr().cast(), source.columns().next_multiple_of(L::LEN));
        let floats = source.rows().next_multiple_of(L::LEN).saturating_mul(width);
        assert!(width > 0 && floats <= BYTES / size_of::<L::Float>());
        // SAFETY: there is room, and `pack` writes every element of the copy.
        unsafe {
            pack(zero, source, to, width);
            Matrix::from_raw(to, [source.rows(), width], [width as isize, 1])
        }
    }
}

/// Copies `scale` times `from`, whose rows are contiguous, to rows of whole vectors that follow one another.
#[inline(always)]
pub fn pack_scaled<L: HostLanes>(scale: L, from: Matrix<'_, L::Float>, to: &mut [L::Float]) {
    let step = from.columns().next_multiple_of(L::LEN);
    assert!((from.column_step() == 1 || from.columns() == 1) && from.rows().saturating_mul(step) <= to.len());
    scale.out_of_line(
        #[inline(always)]
        move || {
            for column in (0..step).step_by(L::LEN) {
                for row in 0..from.rows() {
                    // SAFETY: the reads are of elements, and the writes within the length that was checked.
                    unsafe {
                        let values = read_up_to(scale.lit(0.0), from.at(row, column), from.columns() - column);
                        (values * scale).write(to.as_mut_ptr().add(row * step + column));
                    }
                }
            }
        },
    );
}

/// The reverse of [`pack_scaled`], with a scale for each row. It sets `to`, or adds to it.
#[inline(always)]
pub fn unpack_scaled<L: HostLanes>(
    zero: L,
    from: &[L::Float],
    scale: impl Fn(usize) -> L::Float,
    mut to: MatrixMut<'_, L::Float>,
    accumulate: bool,
) {
    let ([rows, columns], (origin, to_step)) = (to.shape(), to.parts());
    let step = columns.next_multiple_of(L::LEN);
    assert!(rows.saturating_mul(step) <= from.len());
    zero.out_of_line(
        #[inline(always)]
        move || {
            for column in (0..step).step_by(L::LEN) {
                for row in 0..rows {
                    // SAFETY: the reads are within the length that was checked, and the writes are of elements.
                    unsafe {
                        let to = std::slice::from_raw_parts_mut(origin.add(row * to_step + column), columns - column);
                        (zero.read(from.as_ptr().add(row * step + column)) * zero.splat(scale(row)))
                            .put(to, accumulate);
                    }
                }
            }
        },
    );
}
