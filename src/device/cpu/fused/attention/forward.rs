//! The result, under a running maximum of the scores.

use std::ops::Range;

use super::head::{BLOCK, Head, Problem, TILE, Tile, multiply, rows_of};
use crate::device::cpu::Call;
use crate::device::cpu::gemm::gemm;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::reduce::are_finite;
use crate::device::cpu::vector::rows::carve;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{Onto, pack_scaled, repack, unpack_scaled};
use crate::num::real::exp_of_negative;
use crate::num::{Float, HostLanes, Stored, select, with_lanes};
use crate::prim::Attention;

/// Sets `out`, and for each head, `statistics` to each query's greatest score and then the reciprocal of its total.
/// A query that sees no key gives zeros.
pub fn forward<T: Float>(how: &Attention, call: &Call<'_, '_, '_>, out: &mut [T], statistics: &mut [T]) {
    /// Unless it is `careful`, it gives up and returns false where something hidden may have spoilt the result.
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        head: &Head<'_, L::Float>,
        out: &mut MatrixMut<'_, L::Float>,
        statistics: &mut [L::Float],
        careful: bool,
    ) -> bool {
        let (count, scale, one) = (head.keys.rows(), head.problem.scale, zero.lit(1.0));
        let [size, value_size] = head.padded_sizes(L::LEN);
        let (mut room, across) = (None, BLOCK * size.next_multiple_of(SQUARE));
        let [keys, values, queries, queries_t, sums, weights, peaks, totals, fades, mask] = carve(
            &mut room,
            [count * size, count * value_size, across, across, BLOCK * value_size, TILE, BLOCK, BLOCK, BLOCK, 2 * TILE],
        );
        let (shifts, factors) = statistics.split_at_mut(head.queries.rows());
        pack_scaled(one, head.keys, keys);
        pack_scaled(one, head.values, values);
        if careful {
            values.iter_mut().filter(|value| !value.as_f64().is_finite()).for_each(|value| *value = Default::default());
        }
        for block in head.blocks() {
            let (rows, width, mut is_blind) = (block.len(), block.len().next_multiple_of(L::LEN), false);
            pack_scaled(zero.lit(scale), head.queries.part(block.clone(), 0..head.queries.columns()), queries);
            repack(Matrix::new(queries, [rows, size], size).t(), queries_t, width);
            for tile in head.tiles(block.clone(), width) {
                let (first, weights) = (tile.keys.start == 0, &mut weights[..]);
                head.score(zero, &tile, keys, queries_t, weights);
                if careful {
                    head.hide(&tile, weights);
                }
                for column in (0..width).step_by(L::LEN) {
                    let (lanes, seen) = (column..column + L::LEN, head.seen(&tile, column + L::LEN - 1));
                    let (visible, hidden) = weights[..tile.keys.len() * width].split_at_mut(seen * width);
                    let before = if first { zero.lit(f64::NEG_INFINITY) } else { zero.load(&peaks[lanes.clone()]) };
                    let mut pair = [before; 2];
                    for row in visible.chunks_exact(width) {
                        pair = [pair[1], zero.load(&row[lanes.clone()]).max(pair[0])];
                    }
                    let peak = pair[0].max(pair[1]);
                    let shift = select(peak.equals(f64::NEG_INFINITY), zero, peak);
                    let mut total = zero;
                    for row in visible.chunks_exact_mut(width) {
                        let weight = exp_of_negative(zero.load(&row[lanes.clone()]) - shift);
                        weight.store(&mut row[lanes.clone()]);
                        total = total + weight;
                    }
                    for row in hidden.chunks_exact_mut(width) {
                        zero.store(&mut row[lanes.clone()]);
                    }
                    if !first {
                        let fade = exp_of_negative(before - shift);
                        fade.store(&mut fades[lanes.clone()]);
                        total = zero.load(&totals[lanes.clone()]).quick_mul_add(fade, total);
                    }
                    peak.store(&mut peaks[lanes.clone()]);
                    total.store(&mut totals[lanes]);
                    shift.store(&mut shifts[block.start + column..block.end]);
                    select(total.equals(0.0), zero, one / total).store(&mut factors[block.start + column..block.end]);
                    is_blind |= L::any(total.equals(0.0));
                }
                if let Some(dropped) = head.dropped(&tile, mask) {
                    multiply(zero, weights, dropped);
                }
                if !first {
                    for (sums, &fade) in sums.chunks_exact_mut(value_size).zip(&fades[..rows]) {
                        for sums in sums.chunks_exact_mut(L::LEN) {
                            (zero.load(sums) * zero.splat(fade)).store(sums);
                        }
                    }
                }
                gemm(
                    Matrix::new(weights, [tile.keys.len(), rows], width).t(),
                    rows_of(values, &tile.keys, value_size, value_size),
                    sums,
                    value_size,
                    Onto::output_if(!first),
                );
                if careful {
                    head.add_not_finite(&tile, weights, sums, value_size);
                }
            }
            let hides = head.problem.causal.is_some() || head.bias.is_some();
            if hides && !careful && !are_finite(zero, &sums[..rows * value_size]) {
                return false;
            }
            if is_blind {
                head.expose_overflow(block.clone(), factors);
            }
            let out = out.part(block.clone(), 0..head.values.columns());
            unpack_scaled(zero, sums, |row| factors[block.start + row], out, false);
        }
        true
    }
    let problem = Problem::<T>::of(how, call);
    let (shape @ [_, width], each) = (problem.result(), statistics.len() / problem.grid[0]);
    let outputs = [MatrixMut::new(out, shape, width), MatrixMut::new(statistics, [problem.grid[0], each], each)];
    problem.for_heads(outputs, 2, |head, [mut out, mut statistics]| {
        for careful in [false, true] {
            if with_lanes!(T, |zero| on(zero, &head, &mut out, statistics.row(0), careful)) {
                break;
            }
        }
    });
}

/// For a head in which something is not finite.
impl<T: Float> Head<'_, T> {
    /// Whether neither the causal mask nor a bias of `-inf` hides the key from the query.
    fn sees(&self, query: usize, key: usize) -> bool {
        key < self.horizon(query) && self.bias.is_none_or(|bias| bias.get(key, query) != T::neg_infinity())
    }

    /// Sets the hidden scores to `-inf`, whatever they came to.
    #[cold]
    fn hide(&self, tile: &Tile, scores: &mut [T]) {
        for (key, scores) in tile.keys.clone().zip(scores.chunks_mut(tile.width)) {
            for (_, score) in tile.queries.clone().zip(scores).filter(|&(query, _)| !self.sees(query, key)) {
                *score = T::neg_infinity();
            }
        }
    }

    /// Adds the terms of the values that are not finite to the `sums`, `step` apart, of the queries that see them.
    #[cold]
    fn add_not_finite(&self, tile: &Tile, weights: &[T], sums: &mut [T], step: usize) {
        for (key, weights) in tile.keys.clone().zip(weights.chunks(tile.width)) {
            let values = self.values.row(key);
            if values.iter().all(|value| value.as_f64().is_finite()) {
                continue;
            }
            for ((query, &weight), sums) in tile.queries.clone().zip(weights).zip(sums.chunks_mut(step)) {
                if self.sees(query, key) {
                    for (sum, &value) in sums.iter_mut().zip(values).filter(|(_, value)| !value.as_f64().is_finite()) {
                        *sum += weight * value;
                    }
                }
            }
        }
    }

    /// A query with no weights, and so a factor of 0, sees nothing, unless all its scores overflowed: that gives NaN.
    #[cold]
    fn expose_overflow(&self, queries: Range<usize>, factors: &mut [T]) {
        for query in queries {
            if factors[query] == T::default() && (0..self.horizon(query)).any(|key| self.sees(query, key)) {
                factors[query] = T::of(f64::NAN);
            }
        }
    }
}
