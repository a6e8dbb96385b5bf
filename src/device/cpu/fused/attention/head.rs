//! One head of one sequence, and its tiles of scores: what the forward and the backward pass have in common.

use std::ops::Range;

use crate::device::cpu::gemm::gemm;
use crate::device::cpu::map::dropout::Dropout;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut, split_blocks};
use crate::device::cpu::runtime::ranges::runs;
use crate::device::cpu::vector::square::{SQUARE, positions};
use crate::device::cpu::vector::tile::{Onto, repack};
use crate::device::cpu::{Call, View};
use crate::num::{Float, HostLanes, select};
use crate::prim::{Attention, Form};

/// The scores in a tile, which stays in the first-level cache beside its cotangent.
pub const TILE: usize = 4096;
/// The most queries in a tile.
pub const BLOCK: usize = 64;

/// The inputs, none of which is empty.
pub struct Problem<'a, T> {
    /// The queries, the keys and the values, with a row for each position of each sequence.
    pub operands: [Matrix<'a, T>; 3],
    /// How many sequences there are, and how many heads each has.
    pub grid: [usize; 2],
    pub scale: f64,
    /// Query `i` sees no key after `i` plus this.
    pub causal: Option<isize>,
    /// On the weights, whose positions are counted as in `[.., queries, keys]`.
    dropout: Option<Dropout>,
    /// Added to the scores: `[.., queries, keys]`, with one matrix for each head of each sequence.
    bias: Option<View<'a>>,
}

impl<'a, T: Float> Problem<'a, T> {
    pub fn of(how: &Attention, call: &Call<'_, 'a, '_>) -> Self {
        let (views, [bias, seed]) = (how.operands().map(|i| call.input(i)), how.extras());
        let operands = std::array::from_fn(|i| {
            let all = Matrix::<[T; 1]>::of_rows(views[i]).floats(0);
            let width = all.columns() / 3;
            if how.packed { all.part(0..all.rows(), i * width..(i + 1) * width) } else { all }
        });
        let grid = [operands[0].rows() / Form::PLAIN.last_two(views[0].shape())[0], how.heads];
        let dropout = how.dropout.zip(seed).map(|(p, seed)| Dropout::new(p, call.input(seed)));
        Self { operands, grid, scale: how.scale, causal: how.causal, dropout, bias: bias.map(|i| call.input(i)) }
    }

    /// The shape of the result.
    pub fn result(&self) -> [usize; 2] {
        [self.operands[0].rows(), self.operands[2].columns()]
    }

    /// Calls `work` for each head of each sequence, with its block of each output. It does `products` matrix products.
    pub fn for_heads<const N: usize>(
        &self,
        outputs: [MatrixMut<'_, T>; N],
        products: usize,
        work: impl Fn(Head<'_, T>, [MatrixMut<'_, T>; N]) + Sync,
    ) {
        let [queries, keys, values] = self.operands.map(|all| all.block(self.grid, 0));
        let scores = (self.grid[0] * self.grid[1] * queries.rows().max(SQUARE)).saturating_mul(keys.rows());
        let each = products * (keys.columns() + values.columns()) / 16 + 4;
        let cost = scores.saturating_mul(each) >> u8::from(self.causal.is_some());
        split_blocks(outputs, self.grid, cost, |index, outputs| {
            let [queries, keys, values] = self.operands.map(|all| all.block(self.grid, index));
            let batches = |bias: View<'a>| &bias.shape()[..bias.shape().len() - 2];
            let bias = self.bias.map(|bias| Matrix::<[T; 1]>::of_batch(bias, batches(bias), index).floats(0).t());
            work(Head { problem: self, index, queries, keys, values, bias }, outputs);
        });
    }
}

/// One head of one sequence.
pub struct Head<'a, T> {
    pub problem: &'a Problem<'a, T>,
    pub index: usize,
    pub queries: Matrix<'a, T>,
    pub keys: Matrix<'a, T>,
    pub values: Matrix<'a, T>,
    /// With a row for each key.
    pub bias: Option<Matrix<'a, T>>,
}

/// Some queries against some keys.
pub struct Tile {
    pub queries: Range<usize>,
    pub keys: Range<usize>,
    /// The number of queries, rounded up to whole vectors.
    pub width: usize,
}

impl<T: Float> Head<'_, T> {
    /// The runs of queries that share tiles. Short runs follow a causal mask more closely; long ones multiply faster.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let count = self.queries.rows();
        let block = if self.problem.causal.is_some() && count <= 4 * BLOCK { BLOCK / 2 } else { BLOCK };
        runs(0..count, block)
    }

    /// The sizes of a key and of a value, rounded up to a multiple of `lanes`.
    #[inline(always)]
    pub fn padded_sizes(&self, lanes: usize) -> [usize; 2] {
        [self.keys.columns().next_multiple_of(lanes), self.values.columns().next_multiple_of(lanes)]
    }

    /// How many keys the causal mask leaves a query.
    #[inline(always)]
    pub fn horizon(&self, query: usize) -> usize {
        let keys = self.keys.rows();
        self.problem.causal.map_or(keys, |ahead| keys.min((query + 1).saturating_add_signed(ahead)))
    }

    /// The tiles in which these queries see any key, or else one in which they see none.
    pub fn tiles(&self, queries: Range<usize>, width: usize) -> impl Iterator<Item = Tile> {
        let (end, step) = (self.horizon(queries.end - 1).max(1), TILE / width.next_power_of_two());
        (0..end).step_by(step).map(move |first| Tile {
            queries: queries.clone(),
            keys: first..end.min(first + step),
            width,
        })
    }

    /// How many of a tile's keys the query in this column may see.
    #[inline(always)]
    pub fn seen(&self, tile: &Tile, column: usize) -> usize {
        tile.keys.len().min(self.horizon(tile.queries.start + column).saturating_sub(tile.keys.start))
    }

    /// Sets `scores` from all `keys`, in rows of whole vectors, and the tile's scaled `queries`, transposed. A score that the
    /// causal mask hides becomes `-inf`, unless it hides the whole vector.
    #[inline(always)]
    pub fn score<L: HostLanes<Float = T>>(&self, zero: L, tile: &Tile, keys: &[T], queries: &[T], scores: &mut [T]) {
        let (size, width) = (self.keys.columns(), tile.width);
        if let Some(bias) = self.bias {
            repack(bias.part(tile.keys.clone(), tile.queries.clone()), scores, width);
        }
        let keys = rows_of(keys, &tile.keys, size, size.next_multiple_of(L::LEN));
        gemm(keys, Matrix::new(queries, [size, width], width), scores, width, Onto::output_if(self.bias.is_some()));
        let Some(ahead) = self.problem.causal else { return };
        for column in (0..width).step_by(L::LEN) {
            let first = self.seen(tile, column);
            let mut hidden =
                zero.lit(((tile.keys.start + first) as isize - (tile.queries.start + column) as isize - ahead) as f64);
            for key in first..self.seen(tile, column + L::LEN - 1) {
                let scores = &mut scores[key * width + column..][..L::LEN];
                select(positions(zero).lt(hidden), zero.lit(f64::NEG_INFINITY), zero.load(scores)).store(scores);
                hidden = hidden + 1.0;
            }
        }
    }

    /// What dropout multiplies a tile's weights by, if there is any. `room` is two tiles long.
    pub fn dropped<'r>(&self, tile: &Tile, room: &'r mut [T]) -> Option<&'r [T]> {
        let dropout = self.problem.dropout?;
        let [queries, keys] = [self.queries.rows() as u64, self.keys.rows() as u64];
        let first = (self.index as u64 * queries + tile.queries.start as u64) * keys + tile.keys.start as u64;
        let ((by_query, by_key), [rows, columns]) = (room.split_at_mut(TILE), [tile.queries.len(), tile.keys.len()]);
        dropout.factors(first, keys, columns, &mut by_query[..rows * columns]);
        repack(Matrix::new(by_query, [rows, columns], columns).t(), by_key, tile.width);
        Some(&by_key[..columns * tile.width])
    }
}

/// Multiplies the start of `x` by `factors`, which are whole vectors.
#[inline(always)]
pub fn multiply<L: HostLanes>(zero: L, x: &mut [L::Float], factors: &[L::Float]) {
    for (x, factors) in x.chunks_exact_mut(L::LEN).zip(factors.chunks_exact(L::LEN)) {
        (zero.load(x) * zero.load(factors)).store(x);
    }
}

/// Some rows of a matrix whose rows are `step` apart.
#[inline(always)]
pub fn rows_of<'a, T: Float>(matrix: &'a [T], rows: &Range<usize>, columns: usize, step: usize) -> Matrix<'a, T> {
    Matrix::new(&matrix[rows.start * step..], [rows.len(), columns], step)
}
