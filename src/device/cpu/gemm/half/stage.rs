//! Copies a block of a factor to the `f32` that the kernels read, in memory that stays in cache.

use std::ops::Range;

use half::{bf16, f16};

use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::square::SQUARE;
use crate::num::{HostLanes, Stored, load_widened, round_to_bf16, with_lanes};

/// A matrix of any type that computes in `f32`.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    F32(Matrix<'a, f32>),
    F16(Matrix<'a, f16>),
    BF16(Matrix<'a, bf16>),
}

/// Evaluates `$body` with `$matrix` as the matrix of a [`Source`].
macro_rules! with_matrix {
    ($source:expr, |$matrix:ident| $body:expr) => {
        match $source {
            Source::F32($matrix) => $body,
            Source::F16($matrix) => $body,
            Source::BF16($matrix) => $body,
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use with_matrix;

/// Like [`with_matrix`], for a body that gives another matrix of the same type.
macro_rules! map_matrix {
    ($source:expr, |$matrix:ident| $body:expr) => {
        match $source {
            Source::F32($matrix) => Source::F32($body),
            Source::F16($matrix) => Source::F16($body),
            Source::BF16($matrix) => Source::BF16($body),
        }
    };
}

impl Source<'_> {
    pub fn shape(self) -> [usize; 2] {
        with_matrix!(self, |matrix| [matrix.rows(), matrix.columns()])
    }

    /// Whether each row is contiguous.
    pub fn has_rows(self) -> bool {
        with_matrix!(self, |matrix| matrix.column_step() == 1)
    }

    pub fn t(self) -> Self {
        map_matrix!(self, |matrix| matrix.t())
    }

    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        map_matrix!(self, |matrix| matrix.part(rows, columns))
    }

    pub fn spaced_rows(self, first: usize, spacing: usize, count: usize) -> Self {
        map_matrix!(self, |matrix| matrix.spaced_rows(first, spacing, count))
    }
}

/// What a lane of a staged block holds.
#[derive(Clone, Copy)]
pub enum Encoding {
    Widened,
    /// An element that has been rounded to `bf16`.
    Rounded,
    /// Two neighbouring terms in `bf16`.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    Pairs(CopyPairs),
}

/// Copies a matrix with contiguous rows, to rows of lanes that are so far apart. The flag says whether the elements of a
/// pair come from one row, or else from two.
pub type CopyPairs = fn(Source<'_>, bool, &mut [f32], usize);

impl Encoding {
    /// The terms in a lane.
    pub fn terms(self) -> usize {
        if matches!(self, Self::Pairs(_)) { 2 } else { 1 }
    }
}

/// Room for one block at a time.
pub struct Stage {
    encoding: Encoding,
    lanes: Scratch<f32>,
}

/// From one staged row to the next: whole pairs of vectors, and no large power of two, whose rows would evict one another.
fn step_for(len: usize) -> usize {
    len.next_multiple_of(2 * SQUARE) + if len > 4 * SQUARE { SQUARE } else { 0 }
}

impl Stage {
    /// For blocks of up to so many rows and terms.
    pub fn new(encoding: Encoding, [rows, terms]: [usize; 2]) -> Self {
        let depth = terms.div_ceil(encoding.terms());
        Self { encoding, lanes: Scratch::new((rows * step_for(depth)).max(depth * step_for(rows))) }
    }

    /// A block whose columns are terms, and which is not empty. It keeps its order in memory, if it has one.
    pub fn load<'a>(&'a mut self, block: Source<'a>) -> Matrix<'a, f32> {
        let [rows, terms] = block.shape();
        if !block.t().has_rows() || (block.has_rows() && terms >= rows) {
            return self.load_rows(block);
        }
        let (depth, step) = (terms.div_ceil(self.encoding.terms()), step_for(rows));
        self.copy(block.t(), false, step);
        Matrix::new(&self.lanes, [depth, rows], step).t()
    }

    /// Like [`load`](Self::load), with contiguous rows whatever the layout.
    pub fn load_rows<'a>(&'a mut self, block: Source<'a>) -> Matrix<'a, f32> {
        let [rows, terms] = block.shape();
        let depth = terms.div_ceil(self.encoding.terms());
        match (block, self.encoding) {
            (Source::F32(floats), Encoding::Widened) if block.has_rows() => return floats,
            _ if block.has_rows() => self.copy(block, true, step_for(depth)),
            _ => {
                let mut dense = Scratch::new(rows * terms);
                with_matrix!(block, |matrix| for (i, row) in dense.chunks_exact_mut(terms).enumerate() {
                    row.iter_mut().enumerate().for_each(|(j, to)| *to = matrix.get(i, j).as_f64() as f32);
                });
                self.copy(Source::F32(Matrix::new(&dense, [rows, terms], terms)), true, step_for(depth));
            }
        }
        Matrix::new(&self.lanes, [rows, depth], step_for(depth))
    }

    fn copy(&mut self, from: Source<'_>, terms_in_rows: bool, step: usize) {
        #[inline(always)]
        fn widen<L: HostLanes>(zero: L, from: Matrix<'_, impl Stored>, rounds: bool, to: &mut [L::Float], step: usize) {
            for i in 0..from.rows() {
                let (from, to) = (from.row(i), &mut to[i * step..][..from.columns()]);
                for_vectors!(L, from.len(), |at| {
                    let x = load_widened(zero, at.of(from));
                    if rounds { round_to_bf16(x) } else { x }.store(at.of_mut(to));
                });
            }
        }
        let (to, rounds) = (&mut self.lanes[..], matches!(self.encoding, Encoding::Rounded));
        match (self.encoding, from) {
            (Encoding::Pairs(copy), _) => copy(from, terms_in_rows, to, step),
            (_, Source::F32(from)) => with_lanes!(f32, |zero| widen(zero, from, rounds, to, step)),
            (_, Source::F16(from)) => with_lanes!(f32, |zero| widen(zero, from, rounds, to, step)),
            (_, Source::BF16(from)) => with_lanes!(f32, |zero| widen(zero, from, false, to, step)),
        }
    }
}
