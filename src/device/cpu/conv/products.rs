//! The two products that convolutions reduce to. The rows of a factor lie wherever a table says, and may overlap.

use crate::device::cpu::memory::matrix::{Gathered, Indexed, MatrixMut, split_matrices};
use crate::device::cpu::reduce::{Monoid, Sum};
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{Onto, add_products, dot_products, store_tile};
use crate::num::{Float, HostLanes, with_lanes};

/// The most terms in one pass over the result, so that what they read stays in the first-level cache.
const DEPTH: usize = 96;
/// Threads get multiples of this many rows, which all heights of tile divide.
const GRAIN: usize = 12;
/// How many rows of `x` a tile of dot products has.
const ACROSS: usize = 4;

/// Sets row `i` of `out` to `bias[i] + Σₖ weights[i, k] x[k]`. The rows of `x` are whole vectors.
pub fn weighted_sums<T: Float>(weights: Indexed<'_, T>, x: Gathered<'_, T>, bias: Option<&[T]>, out: MatrixMut<'_, T>) {
    let cost = weights.rows() * weights.columns() * out.shape()[1] / 8;
    split_matrices([out], 0, GRAIN, cost, |_, [rows, _], mut out| {
        let sums =
            Sums { weights: weights.some_rows(rows.clone()), x, bias: bias.map(|bias| &bias[rows]), adds: false };
        with_lanes!(T, |zero| sums.run(zero, &mut out));
    });
}

/// The arguments of [`weighted_sums`], for some rows and terms.
#[derive(Clone, Copy)]
struct Sums<'a, T> {
    weights: Indexed<'a, T>,
    x: Gathered<'a, T>,
    bias: Option<&'a [T]>,
    /// Whether the output holds the bias and earlier terms.
    adds: bool,
}

impl<T: Float> Sums<'_, T> {
    #[inline(always)]
    fn run<L: HostLanes<Float = T>>(self, zero: L, out: &mut MatrixMut<'_, T>) {
        let (terms, len, mut left) = (self.weights.columns(), out.shape()[1], 0);
        let depth = terms.div_ceil(terms.div_ceil(DEPTH).max(1)).max(1);
        while left < len {
            let vectors = (len - left).div_ceil(L::LEN).min(if L::REGISTERS == 32 { 4 } else { 2 });
            for first in (0..terms.max(1)).step_by(depth) {
                let some = first..terms.min(first + depth);
                let (weights, x) = (self.weights.t().some_rows(some.clone()).t(), self.x.some_rows(some));
                let part = Self { weights, x, adds: first > 0, ..self };
                match vectors {
                    4 if const { L::REGISTERS == 32 } => part.tiles::<L, 4>(zero, out, left),
                    3 if const { L::REGISTERS == 32 } => part.tiles::<L, 3>(zero, out, left),
                    2 => part.tiles::<L, 2>(zero, out, left),
                    _ => part.tiles::<L, 1>(zero, out, left),
                }
            }
            left += vectors * L::LEN;
        }
    }

    #[inline(always)]
    fn tiles<L: HostLanes<Float = T>, const VECTORS: usize>(self, zero: L, out: &mut MatrixMut<'_, T>, left: usize) {
        let mut top = 0;
        while top < self.weights.rows() {
            top += match self.weights.rows() - top {
                1 => self.tile::<L, 1, VECTORS>(zero, out, [top, left]),
                2..=4 | 7 | 8 => self.tile::<L, 4, VECTORS>(zero, out, [top, left]),
                _ => self.tile::<L, 6, VECTORS>(zero, out, [top, left]),
            };
        }
    }

    /// Returns its number of rows.
    #[inline(always)]
    fn tile<L: HostLanes<Float = T>, const ROWS: usize, const VECTORS: usize>(
        self,
        zero: L,
        out: &mut MatrixMut<'_, T>,
        corner @ [top, left]: [usize; 2],
    ) -> usize {
        let mut sums = [[zero; VECTORS]; ROWS];
        if let (Some(bias), false) = (self.bias, self.adds) {
            for (i, sums) in sums.iter_mut().enumerate() {
                *sums = [zero.splat(*bias.get(top + i).unwrap_or(&T::default())); VECTORS];
            }
        }
        add_products::<L, ROWS, VECTORS, false>(&mut sums, self.weights, self.x, corner);
        let ([rows, columns], [bottom, right]) = (out.shape(), [top + ROWS, left + VECTORS * L::LEN]);
        if bottom <= rows && right <= columns {
            store_tile(sums, Onto::output_if(self.adds), &mut out.part(top..bottom, left..right), [0, 0]);
        } else {
            // A copy, so that indexing at run time does not keep the sums out of registers.
            store_at_edge({ sums }.as_flattened(), VECTORS, self.adds, out, corner);
        }
        ROWS
    }
}

/// Stores or adds what lies within `out` of a tile whose rows are `width` vectors. Tiles of all shapes share it.
#[inline(always)]
fn store_at_edge<L: HostLanes>(
    sums: &[L],
    width: usize,
    adds: bool,
    out: &mut MatrixMut<'_, L::Float>,
    [top, left]: [usize; 2],
) {
    sums[0].out_of_line(
        #[inline(always)]
        move || {
            for (row, sums) in (top..out.shape()[0]).zip(sums.chunks(width)) {
                for (sum, to) in sums.iter().zip(out.row(row)[left..].chunks_mut(L::LEN)) {
                    sum.put(to, adds);
                }
            }
        },
    );
}

/// Adds the dot product of `g[i]` and `x[k]` to `out[i, k]`.
pub fn add_dot_products<T: Float>(g: Gathered<'_, T>, x: Gathered<'_, T>, out: &mut [T]) {
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        g: Gathered<'_, L::Float>,
        x: Gathered<'_, L::Float>,
        out: &mut MatrixMut<'_, L::Float>,
    ) {
        let mut top = 0;
        while top < g.rows() {
            top += if g.rows() - top <= if L::REGISTERS == 32 { 1 } else { 2 } {
                dots::<L, 1, ACROSS>(zero, g, x, out, top)
            } else if const { L::REGISTERS != 32 } {
                dots::<L, 3, { 3 * ACROSS }>(zero, g, x, out, top)
            } else if matches!(g.rows() - top, 2..=4 | 7 | 8) {
                dots::<L, 4, { 4 * ACROSS }>(zero, g, x, out, top)
            } else {
                dots::<L, 6, { 6 * ACROSS }>(zero, g, x, out, top)
            };
        }
    }
    let (out, cost) = (MatrixMut::new(out, [g.rows(), x.rows()], x.rows()), g.rows() * x.rows() * x.columns() / 8);
    split_matrices([out], 0, GRAIN, cost, |_, [rows, _], mut out| {
        with_lanes!(T, |zero| on(zero, g.some_rows(rows), x, &mut out));
    });
}

/// Up to `ROWS` rows of [`add_dot_products`], from `top` on. Returns `ROWS`.
#[inline(always)]
fn dots<L: HostLanes, const ROWS: usize, const SUMS: usize>(
    zero: L,
    g: Gathered<'_, L::Float>,
    x: Gathered<'_, L::Float>,
    out: &mut MatrixMut<'_, L::Float>,
    top: usize,
) -> usize {
    for left in (0..x.rows()).step_by(ACROSS) {
        let sums = dot_products::<L, ROWS, SUMS>(zero, g, x, [top, left], ACROSS);
        let mut totals = [L::Float::default(); 2 * SQUARE];
        for vector in 0..SUMS.div_ceil(L::LEN) {
            let mut square = [zero; SQUARE];
            for (lane, sum) in square[..L::LEN].iter_mut().enumerate() {
                let i = vector * L::LEN + lane;
                if i < SUMS {
                    *sum = sums[i % ACROSS * ROWS + i / ACROSS];
                }
            }
            Sum::across_each(square).store(&mut totals[vector * L::LEN..]);
        }
        for (row, totals) in (top..g.rows().min(top + ROWS)).zip(totals.as_chunks::<ACROSS>().0) {
            let out = &mut out.row(row)[left..];
            match out.first_chunk_mut::<ACROSS>() {
                Some(out) => *out = std::array::from_fn(|k| out[k] + totals[k]),
                None => out.iter_mut().zip(totals).for_each(|(out, &total)| *out += total),
            }
        }
    }
    ROWS
}
