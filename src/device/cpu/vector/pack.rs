//! Rearranges matrices in registers.

use crate::device::cpu::gemm::Matrix;
use crate::device::cpu::reduce::{Monoid, Sum};
use crate::num::Lane;

/// The most lanes in a vector.
pub const SQUARE: usize = 16;

/// Transposes the first `L::LEN` vectors.
#[inline(always)]
pub fn transpose<L: Lane>(square: &mut [L; SQUARE]) {
    for _ in 0..L::LEN.ilog2() {
        let before = *square;
        for i in 0..L::LEN / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + L::LEN / 2]);
        }
    }
}

/// The sums of the first `L::LEN` vectors, one in each lane.
#[inline(always)]
pub fn sum_each<L: Lane>(vectors: [L; SQUARE]) -> L {
    Sum::across_each(vectors)
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub fn positions<L: Lane>(zero: L) -> L {
    zero.load(&std::array::from_fn::<_, SQUARE, _>(|i| (i as u8).into()))
}

/// `count` floats, or a whole vector if there are more; the other lanes are those of `zero`.
///
/// # Safety
/// That many floats must be readable.
#[inline(always)]
pub unsafe fn read_up_to<L: Lane>(zero: L, from: *const L::Float, count: usize) -> L {
    // SAFETY: passed on from the caller.
    unsafe { if count >= L::LEN { zero.read(from) } else { zero.read_first(from, count) } }
}

/// Copies `source` to rows that are `width` apart, filling each up to a whole vector with zeros.
///
/// # Safety
/// `to` must have room for the rows of `source`, rounded up to a multiple of `L::LEN`.
#[inline(always)]
pub unsafe fn pack<L: Lane>(zero: L, source: Matrix<'_, L::Float>, to: *mut L::Float, width: usize) {
    let (rows, columns) = (source.rows, source.columns);
    // SAFETY: every read is of an element of `source`, and the caller vouches for the writes.
    unsafe {
        if source.column_step == 1 || columns == 1 {
            for row in 0..rows {
                for column in (0..columns).step_by(L::LEN) {
                    read_up_to(zero, source.at(row, column), columns - column).write(to.add(row * width + column));
                }
            }
        } else if source.row_step == 1 {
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
