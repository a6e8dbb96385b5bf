//! Scaled dot-product attention, a tile of scores at a time.
//!
//! A tile has a row for each key and a lane for each query, so a softmax never sums across lanes. The forward pass keeps
//! a running maximum (Milakov and Gimelshein, 2018) and the backward pass computes each tile again (Dao and others,
//! 2022), so memory grows only with the length. Tiles that a causal mask hides are not visited.
//!
//! What is hidden has a weight of zero, which does not cancel an infinity or a NaN. So a head whose result is not finite
//! is computed again, with such numbers kept out of the products.

use std::ops::Range;

use super::update::are_finite;
use crate::device::cpu::View;
use crate::device::cpu::gemm::{Matrix, Onto, gemm};
use crate::device::cpu::map::dropout::Dropout;
use crate::device::cpu::map::{Offsets, copy};
use crate::device::cpu::memory::disjoint::Disjoint;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::{SQUARE, positions, read_up_to, sum_each};
use crate::device::cpu::vector::vectors::{carve, for_vectors, repack};
use crate::device::cpu::{Call, Scratch};
use crate::num::real::exp_of_negative;
use crate::num::{Float, Lane, Stored, select, with_lanes};
use crate::prim::{Attention, Form};
use crate::shape::{Layout, dense_strides};

/// The scores in a tile, which stays in the first-level cache beside its cotangent.
const TILE: usize = 4096;
/// The most queries in a tile.
const BLOCK: usize = 64;

/// Where the heads lie in a matrix that has a row for each position of each sequence.
#[derive(Clone, Copy)]
pub struct Heads {
    /// The length of a sequence.
    pub positions: usize,
    pub row_step: usize,
    pub first_column: usize,
    /// The columns of one head.
    pub size: usize,
}

/// The inputs, none of which is empty.
#[derive(Clone, Copy)]
pub struct Problem<'a, T> {
    /// The queries, the keys and the values.
    pub data: [&'a [T]; 3],
    pub places: [Heads; 3],
    pub heads: usize,
    pub scale: f64,
    /// Query `i` sees no key after `i` plus this.
    pub causal: Option<isize>,
    /// On the weights, whose positions are counted as in `[.., queries, keys]`.
    pub dropout: Option<Dropout>,
    /// Added to the scores: `[.., queries, keys]`, with one matrix for each head of each sequence.
    pub bias: Option<View<'a>>,
}

impl<T: Float> Problem<'_, T> {
    /// Where the heads lie in the result.
    fn result(&self) -> Heads {
        let size = self.places[2].size;
        Heads { positions: self.places[0].positions, row_step: self.heads * size, first_column: 0, size }
    }

    /// Calls `work` for each head of each sequence. `passes` is the number of matrix products in it.
    fn for_heads(&self, passes: usize, work: &(dyn Fn(Head<'_, T>) + Sync)) {
        let [queries, keys, values] = self.places;
        let count = self.data[0].len() / (queries.positions * queries.row_step) * self.heads;
        let scores = (count * queries.positions.max(SQUARE)).saturating_mul(keys.positions);
        let cost =
            scores.saturating_mul(passes * (keys.size + values.size) / 16 + 4) >> u8::from(self.causal.is_some());
        let biases = self.bias.map(|bias| {
            let (Layout { shape, strides, .. }, leading) = (*bias.layout(), bias.shape().len() - 2);
            assert!(bias.dtype() == T::DTYPE && shape[leading..] == [queries.positions, keys.positions]);
            let (own, dense) = (Layout::new(&shape[..leading], &strides[..leading]), dense_strides(&shape[..leading]));
            assert!(own.len == count);
            (bias, Offsets::new(&own, &Layout::new(own.shape, &dense)), [strides[leading + 1], strides[leading]])
        });
        threads::split(count, 1, cost, |own| {
            for index in own {
                let bias = biases
                    .as_ref()
                    .map(|(bias, heads, steps)| (bias.data().cast::<T>().wrapping_offset(heads.at(index)), *steps));
                work(Head { problem: self, index, bias });
            }
        });
    }
}

/// One head of one sequence.
struct Head<'a, T> {
    problem: &'a Problem<'a, T>,
    index: usize,
    /// Its first element, and its steps from key to key and from query to query.
    bias: Option<(*const T, [isize; 2])>,
}

/// Some queries against some keys.
struct Tile {
    queries: Range<usize>,
    keys: Range<usize>,
    /// The number of queries, rounded up to whole vectors.
    width: usize,
}

impl<T: Float> Head<'_, T> {
    /// Where this head starts at a position.
    #[inline(always)]
    fn start(&self, place: Heads, position: usize) -> usize {
        let (sequence, head) = (self.index / self.problem.heads, self.index % self.problem.heads);
        (sequence * place.positions + position) * place.row_step + place.first_column + head * place.size
    }

    /// Copies `scale` times its part of these rows of `from` to rows of whole vectors.
    #[inline(always)]
    fn load<L: Lane<Float = T>>(&self, scale: L, from: &[T], place: Heads, rows: Range<usize>, to: &mut [T]) {
        let (zero, step) = (scale.lit(0.0), place.size.next_multiple_of(L::LEN));
        let from = from[self.start(place, rows.start)..][..(rows.len() - 1) * place.row_step + place.size].as_ptr();
        let to = to[..rows.len() * step].as_mut_ptr();
        for_vectors!(L, place.size, |at| for row in 0..rows.len() {
            // SAFETY: within the two slices above.
            unsafe {
                let lanes = read_up_to(zero, from.add(row * place.row_step + at.start), at.len);
                (lanes * scale).write(to.add(row * step + at.start));
            }
        });
    }

    /// The reverse of [`load`](Self::load), with a scale for each row.
    #[inline(always)]
    fn store<L: Lane<Float = T>>(
        &self,
        zero: L,
        from: &[T],
        scale: impl Fn(usize) -> T,
        rows: Range<usize>,
        to: Output<'_, T>,
    ) {
        let (first, Heads { size, row_step, .. }) = (self.start(to.place, rows.start), to.place);
        let step = size.next_multiple_of(L::LEN);
        let from = from[..rows.len() * step].as_ptr();
        for_vectors!(L, size, |at| for row in 0..rows.len() {
            // SAFETY: the reads are within the slice above, and no other head has these columns of this sequence.
            unsafe {
                let out = to.data.part(first + row * row_step + at.start, at.len);
                (zero.read(from.add(row * step + at.start)) * zero.splat(scale(row))).put(out, to.accumulate);
            }
        });
    }

    /// The runs of queries that share tiles. Short runs follow a causal mask more closely; long ones multiply faster.
    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let count = self.problem.places[0].positions;
        let block = if self.problem.causal.is_some() && count <= 4 * BLOCK { BLOCK / 2 } else { BLOCK };
        (0..count).step_by(block).map(move |first| first..count.min(first + block))
    }

    /// How many keys the causal mask leaves a query.
    #[inline(always)]
    fn horizon(&self, query: usize) -> usize {
        let keys = self.problem.places[1].positions;
        self.problem.causal.map_or(keys, |ahead| keys.min((query + 1).saturating_add_signed(ahead)))
    }

    /// Whether neither the causal mask nor a bias of `-inf` hides the key from the query.
    fn sees(&self, query: usize, key: usize) -> bool {
        assert!(query < self.problem.places[0].positions);
        key < self.horizon(query)
            && self.bias.is_none_or(|(first, steps)| {
                // SAFETY: the bias has an element for each key and query.
                unsafe { *first.offset(key as isize * steps[0] + query as isize * steps[1]) != T::neg_infinity() }
            })
    }

    /// The tiles in which these queries see any key, or else one in which they see none.
    fn tiles(&self, queries: Range<usize>, width: usize) -> impl Iterator<Item = Tile> {
        let (end, step) = (self.horizon(queries.end - 1).max(1), TILE / width.next_power_of_two());
        (0..end).step_by(step).map(move |first| Tile {
            queries: queries.clone(),
            keys: first..end.min(first + step),
            width,
        })
    }

    /// How many of a tile's keys the query in this column may see.
    #[inline(always)]
    fn seen(&self, tile: &Tile, column: usize) -> usize {
        tile.keys.len().min(self.horizon(tile.queries.start + column).saturating_sub(tile.keys.start))
    }

    /// Sets `scores` from all `keys`, as `load` left them, and the tile's scaled `queries`, transposed. A score that the
    /// causal mask hides becomes `-inf`, unless it hides the whole vector.
    #[inline(always)]
    fn score<L: Lane<Float = T>>(&self, zero: L, tile: &Tile, keys: &[T], queries: &[T], scores: &mut [T]) {
        let (size, width) = (self.problem.places[0].size, tile.width);
        if let Some((first, steps)) = self.bias {
            // SAFETY: the bias has an element for each key and query.
            let bias = unsafe {
                let corner = first.offset(tile.keys.start as isize * steps[0] + tile.queries.start as isize * steps[1]);
                Matrix::from_raw(corner, [tile.keys.len(), tile.queries.len()], steps)
            };
            repack(bias, scores, width);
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
    fn dropped<'r>(&self, tile: &Tile, room: &'r mut [T]) -> Option<&'r [T]> {
        let dropout = self.problem.dropout?;
        let [queries, keys] = [0, 1].map(|i| self.problem.places[i].positions as u64);
        let first = (self.index as u64 * queries + tile.queries.start as u64) * keys + tile.keys.start as u64;
        let ((by_query, by_key), [rows, columns]) = (room.split_at_mut(TILE), [tile.queries.len(), tile.keys.len()]);
        dropout.factors(first, keys, columns, &mut by_query[..rows * columns]);
        repack(Matrix::new(by_query, [rows, columns], columns).t(), by_key, tile.width);
        Some(&by_key[..columns * tile.width])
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
        let place = self.problem.places[2];
        for (key, weights) in tile.keys.clone().zip(weights.chunks(tile.width)) {
            let values = &self.problem.data[2][self.start(place, key)..][..place.size];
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

/// Multiplies the start of `x` by `factors`, which are whole vectors.
#[inline(always)]
fn multiply<L: Lane>(zero: L, x: &mut [L::Float], factors: &[L::Float]) {
    for (x, factors) in x.chunks_exact_mut(L::LEN).zip(factors.chunks_exact(L::LEN)) {
        (zero.load(x) * zero.load(factors)).store(x);
    }
}

/// Some rows of a matrix whose rows are `step` apart.
#[inline(always)]
fn rows_of<'a, T: Float>(matrix: &'a [T], rows: &Range<usize>, columns: usize, step: usize) -> Matrix<'a, T> {
    Matrix::new(&matrix[rows.start * step..], [rows.len(), columns], step)
}

/// A matrix that each head writes its own part of.
#[derive(Clone, Copy)]
pub struct Output<'a, T> {
    data: Disjoint<'a, T>,
    place: Heads,
    accumulate: bool,
}

/// Sets `out`, and for each head, `statistics` to each query's greatest score and then the reciprocal of its total.
/// A query that sees no key gives zeros.
pub fn forward<T: Float>(problem: &Problem<'_, T>, out: &mut [T], statistics: &mut [T]) {
    /// Unless it is `careful`, it gives up and returns false where something hidden may have spoilt the result.
    #[inline(always)]
    fn on<L: Lane>(
        zero: L,
        head: &Head<'_, L::Float>,
        out: Output<'_, L::Float>,
        statistics: &mut [L::Float],
        careful: bool,
    ) -> bool {
        let Problem { data, places, scale, .. } = *head.problem;
        let (count, one) = (places[1].positions, zero.lit(1.0));
        let [size, value_size] = [places[1].size, places[2].size].map(|size| size.next_multiple_of(L::LEN));
        let (mut room, across) = (None, BLOCK * size.next_multiple_of(SQUARE));
        let [keys, values, queries, queries_t, sums, weights, peaks, totals, fades, mask] = carve(
            &mut room,
            [count * size, count * value_size, across, across, BLOCK * value_size, TILE, BLOCK, BLOCK, BLOCK, 2 * TILE],
        );
        let (shifts, factors) = statistics.split_at_mut(places[0].positions);
        head.load(one, data[1], places[1], 0..count, keys);
        head.load(one, data[2], places[2], 0..count, values);
        if careful {
            values.iter_mut().filter(|value| !value.as_f64().is_finite()).for_each(|value| *value = Default::default());
        }
        for block in head.blocks() {
            let (rows, width, mut is_blind) = (block.len(), block.len().next_multiple_of(L::LEN), false);
            head.load(zero.lit(scale), data[0], places[0], block.clone(), queries);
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
            head.store(zero, sums, |row| factors[block.start + row], block.clone(), out);
        }
        true
    }
    let out = Output { data: Disjoint::new(out), place: problem.result(), accumulate: false };
    let (statistics, each) = (Disjoint::new(statistics), 2 * problem.places[0].positions);
    problem.for_heads(2, &|head| {
        // SAFETY: this head's own.
        let statistics = unsafe { statistics.part(head.index * each, each) };
        for careful in [false, true] {
            if with_lanes!(T, |zero| on(zero, &head, out, statistics, careful)) {
                break;
            }
        }
    });
}

/// Where the gradients go. They are laid out as the inputs are.
pub enum Gradients<'a, T> {
    /// One matrix for queries, keys and values, and whether to add to it.
    Packed(&'a mut [T], bool),
    Apart([&'a mut [T]; 3]),
}

/// Pulls `g` back from the result `y`, given the `statistics` that [`forward`] left.
pub fn backward<T: Float>(problem: &Problem<'_, T>, [y, g, statistics]: [&[T]; 3], out: Gradients<'_, T>) {
    #[inline(always)]
    fn on<L: Lane>(
        zero: L,
        head: &Head<'_, L::Float>,
        [y, g, statistics]: [&[L::Float]; 3],
        out: [Output<'_, L::Float>; 3],
    ) {
        let (Problem { data, places, scale, .. }, result) = (*head.problem, head.problem.result());
        let (count, one) = (places[1].positions, zero.lit(1.0));
        let [size, value_size] = [places[1].size, places[2].size].map(|size| size.next_multiple_of(L::LEN));
        let [across, value_across] = [size, value_size].map(|size| BLOCK * size.next_multiple_of(SQUARE));
        let mut rooms = [None, None, None];
        let [room, key_room, value_room] = &mut rooms;
        let [weights, d_scores, means, mask] = carve(room, [TILE, TILE, BLOCK, 2 * TILE]);
        let [keys, d_keys, queries, queries_t, d_queries] =
            carve(key_room, [count * size, count * size, across, across, across]);
        let [values, d_values, g_rows, g_t] =
            carve(value_room, [count * value_size, count * value_size, value_across, value_across]);
        let (shifts, factors) = statistics.split_at(places[0].positions);
        head.load(one, data[1], places[1], 0..count, keys);
        head.load(one, data[2], places[2], 0..count, values);
        d_keys.fill(Default::default());
        d_values.fill(Default::default());
        for block in head.blocks() {
            let (rows, width) = (block.len(), block.len().next_multiple_of(L::LEN));
            head.load(zero.lit(scale), data[0], places[0], block.clone(), queries);
            head.load(one, g, result, block.clone(), g_rows);
            repack(Matrix::new(queries, [rows, size], size).t(), queries_t, width);
            repack(Matrix::new(g_rows, [rows, value_size], value_size).t(), g_t, width);
            // The weighted mean of the weights' cotangents is the product of the result with its own.
            let y = &y[head.start(result, block.start)..];
            for column in (0..width).step_by(L::LEN) {
                let mut products = [zero; SQUARE];
                for_vectors!(L, result.size, |at| for (sum, row) in products[..L::LEN].iter_mut().zip(column..rows) {
                    let (y, g) = (at.plus(row * result.row_step).of(y), at.plus(row * value_size).of(g_rows));
                    *sum = zero.load(y).quick_mul_add(zero.load(g), *sum);
                });
                sum_each(products).store(&mut means[column..][..L::LEN]);
            }
            for tile in head.tiles(block.clone(), width) {
                head.score(zero, &tile, keys, queries_t, weights);
                let g_t = Matrix::new(g_t, [result.size, width], width);
                gemm(rows_of(values, &tile.keys, result.size, value_size), g_t, d_scores, width, Onto::Zero);
                let dropped = head.dropped(&tile, mask);
                if let Some(dropped) = dropped {
                    multiply(zero, d_scores, dropped);
                }
                for column in (0..width).step_by(L::LEN) {
                    let (lanes, seen) = (column..column + L::LEN, head.seen(&tile, column + L::LEN - 1));
                    let own = block.start + column..block.end;
                    let (shift, factor) = (zero.load(&shifts[own.clone()]), zero.load(&factors[own]));
                    let mean = zero.load(&means[lanes.clone()]);
                    let both = weights.chunks_exact_mut(width).zip(d_scores.chunks_exact_mut(width));
                    for (key, (weights, d_scores)) in both.take(tile.keys.len()).enumerate() {
                        let (weights, d_scores) = (&mut weights[lanes.clone()], &mut d_scores[lanes.clone()]);
                        if key < seen {
                            let weight = exp_of_negative(zero.load(weights) - shift) * factor;
                            weight.store(weights);
                            (weight * (zero.load(d_scores) - mean)).store(d_scores);
                        } else {
                            zero.store(weights);
                            zero.store(d_scores);
                        }
                    }
                }
                if let Some(dropped) = dropped {
                    multiply(zero, weights, dropped);
                }
                let [weights, d_scores] =
                    [&*weights, d_scores].map(|tiled| Matrix::new(tiled, [tile.keys.len(), rows], width));
                let (first, own) = (tile.keys.start, &(0..rows));
                gemm(
                    weights,
                    rows_of(g_rows, own, value_size, value_size),
                    &mut d_values[first * value_size..],
                    value_size,
                    Onto::Output,
                );
                gemm(d_scores, rows_of(queries, own, size, size), &mut d_keys[first * size..], size, Onto::Output);
                gemm(d_scores.t(), rows_of(keys, &tile.keys, size, size), d_queries, size, Onto::output_if(first > 0));
            }
            head.store(zero, d_queries, |_| Stored::of(scale), block, out[0]);
        }
        head.store(zero, d_keys, |_| Stored::of(1.0), 0..count, out[1]);
        head.store(zero, d_values, |_| Stored::of(1.0), 0..count, out[2]);
    }
    let (data, accumulate) = match out {
        Gradients::Packed(all, accumulate) => ([Disjoint::new(all); 3], accumulate),
        Gradients::Apart(each) => (each.map(Disjoint::new), false),
    };
    let out = std::array::from_fn(|i| Output { data: data[i], place: problem.places[i], accumulate });
    let each = 2 * problem.places[0].positions;
    problem.for_heads(5, &|head| {
        with_lanes!(T, |zero| on(zero, &head, [y, g, &statistics[head.index * each..][..each]], out));
    });
}

impl<'a, T: Float> Problem<'a, T> {
    pub fn of(how: &Attention, call: &Call<'_, 'a, '_>) -> Self {
        let (operands, [bias, seed]) = (how.operands().map(|i| call.input(i)), how.extras());
        let places = std::array::from_fn(|i| {
            let [positions, row_step] = Form::PLAIN.last_two(operands[i].shape());
            let (first_column, width) = if how.packed { (i * row_step / 3, row_step / 3) } else { (0, row_step) };
            Heads { positions, row_step, first_column, size: width / how.heads }
        });
        let dropout = how.dropout.zip(seed).map(|(p, seed)| Dropout::new(p, call.input(seed)));
        let (data, bias) = (operands.map(View::slice), bias.map(|i| call.input(i)));
        Self { data, places, heads: how.heads, scale: how.scale, causal: how.causal, dropout, bias }
    }
}

/// Runs the pullback of `how` as a primitive. The bias gets no cotangent.
pub fn pullback<T: Float>(how: &Attention, call: &mut Call<'_, '_, '_>) {
    let (problem, count) = (Problem::<T>::of(how, call), call.count());
    let known = [count - 3, count - 1, count - 2].map(|i| call.input(i).slice());
    if how.packed {
        let out = call.out(0).expect("its one operand is wanted");
        let accumulate = out.accumulate;
        return backward(&problem, known, Gradients::Packed(out.slice(), accumulate));
    }
    // The kernel writes all three, and cannot add to them.
    let mut outs = [0, 1, 2].map(|i| {
        let out = call.out(i);
        let is_direct = out.as_ref().is_some_and(|out| !out.accumulate);
        (out, (!is_direct).then(|| Scratch::<T>::new(problem.data[i].len())))
    });
    let slices = outs.each_mut().map(|(out, scratch)| match scratch {
        Some(scratch) => &mut scratch[..],
        None => out.as_mut().expect("it is direct").reborrow().slice(),
    });
    backward(&problem, known, Gradients::Apart(slices));
    for (out, scratch) in outs.into_iter().filter_map(|(out, scratch)| out.zip(scratch)) {
        copy(View::of(&scratch, out.layout()), out);
    }
}
