//! Selecting by index, its adjoint, and the indices that sorting gives.

use std::cmp::Ordering;

use super::pack::positions;
use super::reduce::{Max, Monoid};
use super::{Around, Scratch, Target, View, threads, with_float};
use crate::num::{Float, Lane, Stored, select, with_lanes, with_stored};

/// Which elements along an axis are picked.
#[derive(Clone, Copy)]
pub struct Picks<'a> {
    /// The tensor that is picked from.
    pub source: Around,
    /// One index for each picked element if `each`; otherwise one list, that picks whole slices.
    pub indices: &'a [usize],
    pub each: bool,
}

impl Picks<'_> {
    /// The length of the axis after picking.
    fn count(&self) -> usize {
        if self.each { self.indices.len() / (self.source.outer * self.source.inner) } else { self.indices.len() }
    }
}

/// Copies the picked elements of `x` to `out`. Both are contiguous.
pub fn gather(x: View<'_>, picks: Picks<'_>, out: Target<'_>) {
    fn run<T: Stored>(x: &[T], picks: Picks<'_>, out: &mut [T]) {
        let (Around { outer, len, inner }, count, cost) = (picks.source, picks.count(), 2 * out.len());
        threads::split_rows([out], outer * count, 1, cost, |rows, [out]| {
            let (mut slab, mut pick) = (rows.start / count, rows.start % count);
            for (row, out) in rows.zip(out.chunks_exact_mut(inner)) {
                let x = &x[slab * len * inner..][..len * inner];
                if picks.each {
                    for (i, (out, &index)) in out.iter_mut().zip(&picks.indices[row * inner..]).enumerate() {
                        *out = x[index * inner + i];
                    }
                } else if inner == 1 {
                    out[0] = x[picks.indices[pick]];
                } else {
                    out.copy_from_slice(&x[picks.indices[pick] * inner..][..inner]);
                }
                (slab, pick) = if pick + 1 == count { (slab + 1, 0) } else { (slab, pick + 1) };
            }
        });
    }
    if out.layout().len > 0 {
        with_stored!(x.dtype(), T => run::<T>(x.slice(), picks, out.slice()));
    }
}

/// Adds `values` to the picked elements of `out`: the adjoint of [`gather`].
pub fn scatter_add(values: View<'_>, picks: Picks<'_>, out: Target<'_>) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, values: &[L::Float], picks: Picks<'_>, floats: usize, out: &mut [L::Float]) {
        let (Around { len, inner, .. }, count) = (picks.source, picks.count());
        let width = inner * floats;
        for (slab, (values, out)) in values.chunks_exact(count * width).zip(out.chunks_mut(len * width)).enumerate() {
            for (pick, values) in values.chunks_exact(width).enumerate() {
                if picks.each || inner == 1 {
                    let indices = &picks.indices[if picks.each { (slab * count + pick) * inner } else { pick }..];
                    for (i, &value) in values.iter().enumerate() {
                        out[indices[i >> (floats - 1)] * width + i] += value;
                    }
                } else {
                    let out = &mut out[picks.indices[pick] * width..][..width];
                    for (values, out) in values.chunks(L::LEN).zip(out.chunks_mut(L::LEN)) {
                        zero.load(values).put(out, true);
                    }
                }
            }
        }
    }
    let (out, floats) = (out.zeroed(), if values.dtype().is_complex() { 2 } else { 1 });
    if values.len() > 0 {
        with_float!(values.dtype(), T => with_lanes!(T, |zero| on(zero, values.slice(), picks, floats, out.slice())));
    }
}

/// An integer that orders as `x` does, with NaN above everything and the two zeros equal.
#[inline]
fn rank<T: Float>(x: T, descending: bool) -> u64 {
    let bits = (x.as_f64() + 0.0).to_bits();
    let ascending = match (x.is_nan(), x < T::default()) {
        (true, _) => u64::MAX,
        (_, true) => !bits,
        _ => bits | 1 << 63,
    };
    if descending { !ascending } else { ascending }
}

#[inline(always)]
fn first_greatest<L: Lane>(zero: L, row: &[L::Float]) -> usize {
    let (greatest, positions) = (Max::of_row(zero, row), positions(zero));
    for (chunk, x) in row.chunks(L::LEN).enumerate() {
        let x = zero.lit(f64::NEG_INFINITY).load(x);
        let hits = x.equals(greatest) | x.is_nan();
        if L::any(hits) {
            return chunk * L::LEN + -select(hits, -positions, zero.lit(-16.0)).reduce_max().as_f64() as usize;
        }
    }
    unreachable!("the greatest is one of the elements")
}

/// For each row of `x`, the positions of its first elements in sorted order, as many as `out` has room for.
/// Equal elements keep their order.
pub fn sorted_positions<T: Float>(x: &[T], width: usize, descending: bool, out: &mut [usize]) {
    if out.is_empty() {
        return;
    }
    let rows = x.len() / width;
    let count = out.len() / rows;
    if count == 1 && descending {
        return threads::split_rows([out], rows, 1, 4 * x.len(), |rows, [out]| {
            with_lanes!(T, |zero| for (x, out) in x.chunks_exact(width).skip(rows.start).zip(out) {
                *out = first_greatest(zero, x);
            })
        });
    }
    threads::split_rows([out], rows, 1, 100 * x.len(), |rows, [out]| {
        // Pairs of a rank and a position, kept in the bits of floats.
        let mut pairs = Scratch::<f64>::new(2 * width);
        let pairs = pairs.as_chunks_mut::<2>().0;
        let order = |a: &[f64; 2], b: &[f64; 2]| -> Ordering { a.map(f64::to_bits).cmp(&b.map(f64::to_bits)) };
        for (x, out) in x.chunks_exact(width).skip(rows.start).zip(out.chunks_exact_mut(count)) {
            let ranks = x.iter().map(|&x| rank(x, descending)).zip(0_u64..);
            pairs
                .iter_mut()
                .zip(ranks)
                .for_each(|(pair, (rank, position))| *pair = [rank, position].map(f64::from_bits));
            if count < width {
                pairs.select_nth_unstable_by(count, order);
            }
            pairs[..count].sort_unstable_by(order);
            out.iter_mut().zip(&*pairs).for_each(|(out, pair)| *out = pair[1].to_bits() as usize);
        }
    });
}
