//! Products of matrices whose elements a kernel supplies: by tiles, by tiles over runs of the terms, or by teams.

use super::lines::{Lines, Monoid};
use super::{MOST_TURNS, NUMBERS};
use crate::device::gpu::runtime::{Kernel, Queue};
use crate::num::DType;

/// Defines `tile_product`.
pub const TILES: &str = include_str!("tile.wgsl");
/// The side of a block of a tile.
pub const TILE: usize = 64;
/// So many workgroups keep a device busy.
const BUSY: usize = 256;
/// The fewest terms that are worth a split of their own.
const LEAST_SPLIT: usize = 256;
/// Teams take a product with at most so many multiplications in less time than a second dispatch would.
const SMALL: usize = 1 << 21;

/// The sizes of a batch of products.
pub struct Multiplication {
    pub matrices: usize,
    pub rows: usize,
    pub terms: usize,
    pub columns: usize,
    /// `F32` or `C32`.
    pub dtype: DType,
    /// For each factor, whether its terms are neighbours in memory.
    pub along_k: [bool; 2],
    pub conjugates: [bool; 2],
    /// Whether the kernel defines `is_hole`.
    pub has_holes: bool,
}

impl Multiplication {
    /// Queues all but the last launch of `products.wgsl` with the hooks of `factors`, and returns that one to be given
    /// its `emit`.
    pub fn launch(&self, queue: &mut Queue, factors: &Kernel) -> Kernel {
        let Self { matrices, rows, terms, columns, dtype, along_k, conjugates, has_holes } = *self;
        let (len, parts) = (matrices * rows * columns, 1 + usize::from(dtype.is_complex()));
        let mut kernel = Kernel::new(include_str!("products.wgsl"));
        kernel.extend(factors).flag("COMPLEX", dtype.is_complex());
        kernel.number("rows", rows).number("terms", terms).number("columns", columns);
        for (name, conjugates) in ["left_sign", "right_sign"].into_iter().zip(conjugates) {
            kernel.real(name, if conjugates { -1.0 } else { 1.0 });
        }

        let tiles = |side: usize| matrices * rows.div_ceil(side * TILE) * (columns * parts).div_ceil(side * TILE);
        // A lane has a turn for each term, and may go through them again for each of its 16 sums.
        let most_terms = MOST_TURNS / parts / if has_holes { 18 } else { 2 };
        let wanted = (BUSY / tiles(1).max(1)).min(terms / LEAST_SPLIT).max(terms.div_ceil(most_terms)).max(1);
        let split_len = terms.div_ceil(wanted).next_multiple_of(16).max(1);
        let splits = terms.div_ceil(split_len).max(1);
        if rows.min(columns) <= 4 || rows * columns <= 4 * TILE || (splits > 1 && len * terms <= SMALL) {
            let abreast = !along_k[usize::from(columns >= rows)];
            return Lines::new(len, terms, abreast).fold(queue, &kernel, &[Monoid::Sum]);
        }

        let side = if !has_holes && rows.min(columns) > TILE && 2 * tiles(2) >= BUSY { 2 } else { 1 };
        let mut tiled = Kernel::new(NUMBERS);
        tiled.include(TILES).include(include_str!("tiled.wgsl")).extend(&kernel);
        tiled.constant("SIDE", side).flag("HOLES", has_holes).number("splits", splits).number("split_len", split_len);
        tiled.number("left_along_k", along_k[0].into()).number("right_along_k", along_k[1].into());
        tiled.groups(tiles(side) * splits);
        if splits == 1 {
            return tiled;
        }
        let sums = queue.temporary(&[splits, len], dtype).seen_as(DType::C32).split_at(&[1]);
        queue.push(tiled.write("split_sums", &sums).bind("emit", "keep_split").take());
        kernel.read("split_sums", &sums).bind("first_term", "split_term");
        Lines::new(len, splits, true).fold(queue, &kernel, &[Monoid::Sum])
    }
}
