//! How the factors and the results of a convolution's products lie in scratch memory.

use std::ops::Range;

use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut, split_matrices};
use crate::device::cpu::vector::square::SQUARE;
use crate::num::Float;

/// Some matrices of one shape.
#[derive(Clone, Copy)]
pub struct Planes {
    count: usize,
    shape: [usize; 2],
    /// The floats from one row to the next, and from one matrix to the next.
    pub step: usize,
    pub size: usize,
}

/// Room for `len` floats. Long rows get an odd number of cache lines, so that they spread over the cache's sets.
pub fn padded(len: usize) -> usize {
    SQUARE * if len > 4 * SQUARE { len.div_ceil(SQUARE) | 1 } else { len.div_ceil(SQUARE).max(1) }
}

impl Planes {
    pub fn new(count: usize, shape: [usize; 2]) -> Self {
        Self { count, shape, step: padded(shape[1]), size: padded(shape[0] * padded(shape[1])) }
    }

    pub fn len(self) -> usize {
        self.count * self.size
    }

    pub fn matrix<T: Float>(self, data: &[T], plane: usize) -> Matrix<'_, T> {
        Matrix::new(&data[plane * self.size..], self.shape, self.step)
    }

    /// Where a row starts. A lone matrix counts as several that have `rows` rows each.
    #[inline(always)]
    pub fn start(self, rows: usize, plane: usize, row: usize) -> usize {
        plane * if self.count == 1 { rows * self.step } else { self.size } + row * self.step
    }

    /// New memory that `work` fills. It gets some of `rows`, as [`start`](Self::start) counts them, and for each matrix
    /// the stretch that holds them.
    pub fn filled<T: Float>(self, rows: usize, work: &(dyn Fn(Range<usize>, MatrixMut<'_, T>) + Sync)) -> Scratch<T> {
        let (mut data, count) = (Scratch::new(self.len()), self.count * self.shape[0] / rows);
        let all = MatrixMut::new(&mut data, [count, rows * self.step], self.start(rows, 1, 0));
        split_matrices([all], 1, self.step, self.len(), |_, [_, own], out| {
            work(own.start / self.step..own.end / self.step, out);
        });
        data
    }
}
