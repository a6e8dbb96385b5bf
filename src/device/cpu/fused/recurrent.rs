//! LSTM and GRU cells, run over whole sequences.
//!
//! Sequences are ranked from the longest down, so those still running at a step are the first few. What a step keeps
//! is *packed*: a row for each step, one sequence after another. The products with the inputs and for the weights'
//! gradients then cover all steps at once, and only the product with the hidden state stays inside the loop. A thread
//! takes some of the sequences from start to end, so it waits for no other, and finds the same rows in those products.

use std::ops::Range;

use crate::device::cpu::fused::update::flush;
use crate::device::cpu::gemm::panels::Panels;
use crate::device::cpu::gemm::{Matrix, Onto};
use crate::device::cpu::memory::disjoint::Disjoint;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::SQUARE;
use crate::device::cpu::vector::vectors::{carve, for_vectors};
use crate::num::real::{sigmoid, tanh};
use crate::num::{Float, Lane, with_lanes};

/// The fewest sequences that are worth a pass over the weights of their own.
const GRAIN: usize = 2;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Cell {
    /// The gates are input, forget, candidate and output.
    Lstm,
    /// The gates are reset, update and candidate.
    Gru,
}

impl Cell {
    pub fn gates(self) -> usize {
        if self == Self::Lstm { 4 } else { 3 }
    }

    /// How many vectors make up its state.
    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

/// The order in which one direction of a layer visits a batch.
#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    /// The sequences by rank.
    pub order: &'a [usize],
    /// By sequence.
    pub lengths: &'a [usize],
    /// The first packed row of each rank, and then the number of rows.
    pub starts: &'a [usize],
    /// How many rows apart the caller keeps sequences, and times.
    pub strides: [usize; 2],
    pub reverse: bool,
}

impl Schedule<'_> {
    pub fn steps(&self) -> usize {
        self.starts.get(1).copied().unwrap_or(0)
    }

    /// The number of packed rows.
    pub fn rows(&self) -> usize {
        self.starts[self.order.len()]
    }

    /// How many sequences are still running.
    #[inline]
    pub fn running(&self, step: usize) -> usize {
        self.order.partition_point(|&sequence| self.lengths[sequence] > step)
    }

    /// The caller's row for what a sequence reads and writes at a step.
    #[inline]
    pub fn position(&self, rank: usize, step: usize) -> usize {
        let sequence = self.order[rank];
        let time = if self.reverse { self.lengths[sequence] - 1 - step } else { step };
        sequence * self.strides[0] + time * self.strides[1]
    }
}

/// One direction of one layer.
///
/// Its result is rows of `hidden` numbers: one for each of the caller's `positions`, and then the last state if it is
/// wanted. A state is the hidden vector of each sequence, followed by any cell vectors.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub cell: Cell,
    /// Not zero.
    pub hidden: usize,
    pub positions: usize,
    pub schedule: Schedule<'a>,
    /// If not, the first state is zero.
    pub has_state: bool,
    pub wants_last: bool,
}

/// The step between rows of `len` numbers: whole vectors, and an odd number so that the rows spread over the cache.
pub fn padded(len: usize) -> usize {
    (len.div_ceil(SQUARE) | 1) * SQUARE
}

impl Layer<'_> {
    /// The step between rows of the gates that are kept. A GRU's fourth is the hidden state's share of its candidate.
    pub fn gate_step(&self) -> usize {
        padded(4 * self.hidden)
    }

    /// Where the cotangent of the product with the hidden state starts in a row, after that of the product with the input.
    /// An LSTM has one for both.
    pub fn recurrent_column(&self) -> usize {
        if self.cell == Cell::Lstm { 0 } else { 3 * self.hidden }
    }

    /// The step between rows of the gates' cotangents.
    pub fn cotangent_step(&self) -> usize {
        padded(self.recurrent_column() + self.cell.gates() * self.hidden)
    }

    /// The step between rows of the states that are kept.
    pub fn state_step(&self) -> usize {
        self.hidden.next_multiple_of(SQUARE)
    }

    /// The number of rows in the result.
    pub fn result_rows(&self) -> usize {
        self.positions + if self.wants_last { self.cell.states() * self.schedule.order.len() } else { 0 }
    }

    /// Shares out the ranks.
    fn for_ranks(&self, work: &(dyn Fn(Range<usize>) + Sync)) {
        let cost = (self.schedule.rows() * self.hidden).saturating_mul(self.hidden / 2 + 20);
        let (batch, shares) = (self.schedule.order.len(), (self.schedule.order.len() / GRAIN).max(1));
        threads::split(shares, 1, cost, |own| work(own.start * batch / shares..own.end * batch / shares));
    }

    /// Where a sequence has part `state` of its state, among the rows of a state.
    fn state_at(&self, state: usize, rank: usize) -> usize {
        (state * self.schedule.order.len() + self.schedule.order[rank]) * self.hidden
    }

    /// Sets `own`, a thread's states by rank, from those of the whole batch, or else to zero.
    fn take_states<T: Float>(&self, all: Option<&[T]>, ranks: &Range<usize>, own: [&mut [T]; 2]) {
        for (state, own) in own.into_iter().enumerate() {
            own.fill(T::default());
            if let Some(all) = all.filter(|_| state < self.cell.states()) {
                for (rank, own) in ranks.clone().zip(own.chunks_exact_mut(self.state_step())) {
                    own[..self.hidden].copy_from_slice(&all[self.state_at(state, rank)..][..self.hidden]);
                }
            }
        }
    }

    /// The reverse of [`take_states`](Self::take_states), unless `all` is empty.
    ///
    /// # Safety
    /// No other thread may have these ranks.
    unsafe fn give_states<T: Float>(&self, own: [&[T]; 2], ranks: &Range<usize>, all: Disjoint<'_, T>) {
        for (state, own) in own.into_iter().enumerate().take(if all.is_empty() { 0 } else { self.cell.states() }) {
            for (rank, own) in ranks.clone().zip(own.chunks_exact(self.state_step())) {
                // SAFETY: each rank has a row of its own.
                unsafe { all.part(self.state_at(state, rank), self.hidden) }.copy_from_slice(&own[..self.hidden]);
            }
        }
    }
}

/// The packed rows that the forward pass keeps.
#[derive(Clone, Copy)]
pub struct Kept<S> {
    /// They come in as the products with the input, and are replaced by the gates.
    pub gates: S,
    /// The hidden states before each step.
    pub hidden: S,
    /// An LSTM's cell states before each step.
    pub cells: S,
}

/// The part of `len` numbers in each gate of a row.
#[inline(always)]
fn quarters<T>(row: &mut [T], len: usize) -> [&mut [T]; 4] {
    let (first, second) = row.split_at_mut(2 * len);
    let ((a, b), (c, d)) = (first.split_at_mut(len), second.split_at_mut(len));
    [a, &mut b[..len], c, &mut d[..len]]
}

/// Runs the layer. `weight` and `bias` are those of the hidden state.
pub fn forward<T: Float>(
    layer: &Layer<'_>,
    weight: &[T],
    [bias, first]: [Option<&[T]>; 2],
    kept: Kept<&mut [T]>,
    out: &mut [T],
) {
    /// One sequence at one step. The gates are finished in passes of their own, whose turns do not wait on each other.
    #[inline(always)]
    fn advance<L: Lane>(
        zero: L,
        cell: Cell,
        products: &[L::Float],
        kept: Kept<&mut [L::Float]>,
        [h, c, out]: [&mut [L::Float]; 3],
    ) {
        let len = out.len();
        let squashed: &[Range<usize>] =
            if cell == Cell::Lstm { &[0..2 * len, 3 * len..4 * len] } else { &[0..2 * len, 0..0] };
        for range in squashed {
            let (gates, products) = (&mut kept.gates[range.clone()], &products[range.clone()]);
            for_vectors!(L, gates.len(), |at| sigmoid(zero.load(at.of(gates)) + zero.load(at.of(products)))
                .store(at.of_mut(gates)));
        }
        let ([first, second, candidate, fourth], products) = (quarters(kept.gates, len), &products[2 * len..][..len]);
        if cell == Cell::Lstm {
            for_vectors!(L, len, |at| {
                let (new, before) =
                    (tanh(zero.load(at.of(candidate)) + zero.load(at.of(products))), zero.load(at.of(c)));
                new.store(at.of_mut(candidate));
                before.store(at.of_mut(kept.cells));
                zero.load(at.of(first)).quick_mul_add(new, zero.load(at.of(second)) * before).store(at.of_mut(c));
            });
        }
        for_vectors!(L, len, |at| {
            let before = zero.load(at.of(h));
            let after = if cell == Cell::Lstm {
                zero.load(at.of(fourth)) * tanh(zero.load(at.of(c)))
            } else {
                let share = zero.load(at.of(products));
                let new = tanh(zero.load(at.of(first)).quick_mul_add(share, zero.load(at.of(candidate))));
                share.store(at.of_mut(fourth));
                new.store(at.of_mut(candidate));
                zero.load(at.of(second)).quick_mul_add(before - new, new)
            };
            before.store(at.of_mut(kept.hidden));
            after.store(at.of_mut(h));
            after.store(at.of_mut(out));
        });
    }
    let Layer { cell, hidden, schedule, .. } = *layer;
    let (width, gate_step, state_step) = (cell.gates() * hidden, layer.gate_step(), layer.state_step());
    let (transposed, step, mut room) = (Panels::new(weight, [width, hidden], true), padded(width), None);
    let [whole_bias] = carve(&mut room, [width]);
    whole_bias.fill(T::default());
    bias.inspect(|bias| whole_bias[..width].copy_from_slice(bias));
    let (out, last) = out.split_at_mut(layer.positions * hidden);
    if schedule.rows() < layer.positions {
        out.fill(T::default());
    }
    let [gates, states, cells, out, last] = [kept.gates, kept.hidden, kept.cells, out, last].map(Disjoint::new);
    layer.for_ranks(&|ranks| {
        let mut room = None;
        let [h, c, products] = carve(&mut room, [state_step, state_step, step].map(|len| ranks.len() * len));
        layer.take_states(first, &ranks, [h, c]);
        for time in (0..schedule.steps()).take_while(|&time| schedule.running(time) > ranks.start) {
            let count = schedule.running(time).min(ranks.end) - ranks.start;
            let depth = if time > 0 || layer.has_state { hidden } else { 0 };
            let a = Matrix::new(h, [count, depth], state_step);
            transposed.multiply(a, products, step, Onto::Bias(whole_bias), time % 2 == 1);
            with_lanes!(T, |zero| for i in 0..count {
                let (rank, own) = (ranks.start + i, i * state_step..(i + 1) * state_step);
                let row = schedule.starts[rank] + time;
                // SAFETY: these rows belong to this rank, and it to this thread.
                let (kept, out) = unsafe {
                    let (gates, states) =
                        (gates.part(row * gate_step, gate_step), states.part(row * state_step, hidden));
                    let cells = if cell == Cell::Lstm { cells.part(row * state_step, hidden) } else { &mut [] };
                    (Kept { gates, hidden: states, cells }, out.part(schedule.position(rank, time) * hidden, hidden))
                };
                advance(zero, cell, &products[i * step..], kept, [&mut h[own.clone()], &mut c[own], out]);
            });
        }
        // SAFETY: the ranks are this thread's.
        unsafe { layer.give_states([h, c], &ranks, last) };
    });
}

/// Pulls `g` back through time. It sets `d_gates` to packed rows of the products' cotangents, followed by their sum for
/// each rank, and `d_first`, unless it is empty, to the cotangent of the first state.
pub fn backward<T: Float>(
    layer: &Layer<'_>,
    weight: &[T],
    kept: Kept<&[T]>,
    g: &[T],
    [d_gates, d_first]: [&mut [T]; 2],
) {
    /// One sequence at one step. A cotangent that fades over many steps is flushed before it turns subnormal and slow.
    #[inline(always)]
    fn retreat<L: Lane>(
        zero: L,
        cell: Cell,
        kept: Kept<&[L::Float]>,
        g: &[L::Float],
        [d_h, d_c, d_gates]: [&mut [L::Float]; 3],
    ) {
        let (len, one) = (g.len(), zero.lit(1.0));
        let gate = |i: usize| &kept.gates[i * len..][..len];
        let [first, second, candidate, fourth] = [gate(0), gate(1), gate(2), gate(3)];
        if cell == Cell::Lstm {
            let [d_input, d_forget, d_new, d_output] = quarters(d_gates, len);
            for_vectors!(L, len, |at| {
                let (input, forget) = (zero.load(at.of(first)), zero.load(at.of(second)));
                let (new, output) = (zero.load(at.of(candidate)), zero.load(at.of(fourth)));
                let retained = forget * zero.load(at.of(kept.cells));
                let squashed = tanh(input.quick_mul_add(new, retained));
                let through = flush(zero.load(at.of(d_h)) + zero.load(at.of(g))) * output;
                let d_cell =
                    flush(through.quick_mul_add(squashed.quick_mul_add(-squashed, one), zero.load(at.of(d_c))));
                (d_cell * input * (one - input) * new).store(at.of_mut(d_input));
                (d_cell * retained * (one - forget)).store(at.of_mut(d_forget));
                (d_cell * input * new.quick_mul_add(-new, one)).store(at.of_mut(d_new));
                (through * squashed * (one - output)).store(at.of_mut(d_output));
                (d_cell * forget).store(at.of_mut(d_c));
            });
            d_gates[4 * len..].fill(Default::default());
        } else {
            for_vectors!(L, len, |at| {
                let (reset, update, new) =
                    (zero.load(at.of(first)), zero.load(at.of(second)), zero.load(at.of(candidate)));
                let d_after = flush(zero.load(at.of(d_h)) + zero.load(at.of(g)));
                let d_new = d_after * (one - update) * new.quick_mul_add(-new, one);
                let d_reset = d_new * reset * (one - reset) * zero.load(at.of(fourth));
                let d_update = d_after * update * (one - update) * (zero.load(at.of(kept.hidden)) - new);
                for (i, d) in [d_reset, d_update, d_new, d_reset, d_update, d_new * reset].iter().enumerate() {
                    d.store(at.plus(i * len).of_mut(d_gates));
                }
                (d_after * update).store(at.of_mut(d_h));
            });
            d_gates[6 * len..].fill(Default::default());
        }
    }
    #[inline(always)]
    fn keep_row<L: Lane>(zero: L, row: &[L::Float], [copy, sum]: [&mut [L::Float]; 2]) {
        let both = copy.chunks_exact_mut(L::LEN).zip(sum.chunks_exact_mut(L::LEN));
        for (row, (copy, sum)) in row.chunks_exact(L::LEN).zip(both) {
            zero.load(row).store(copy);
            zero.load(row).put(sum, true);
        }
    }
    let Layer { cell, hidden, schedule, .. } = *layer;
    let (width, gate_step, state_step) = (cell.gates() * hidden, layer.gate_step(), layer.state_step());
    let (d_step, weight) = (layer.cotangent_step(), Panels::new(weight, [width, hidden], false));
    let ((g, g_last), [d_gates, d_first]) =
        (g.split_at(layer.positions * hidden), [d_gates, d_first].map(Disjoint::new));
    layer.for_ranks(&|ranks| {
        let mut room = None;
        let [d_h, d_c, latest] = carve(&mut room, [state_step, state_step, d_step].map(|len| ranks.len() * len));
        layer.take_states(layer.wants_last.then_some(g_last), &ranks, [d_h, d_c]);
        // SAFETY: the ranks are this thread's.
        let sums = unsafe { d_gates.part((schedule.rows() + ranks.start) * d_step, ranks.len() * d_step) };
        sums.fill(T::default());
        for time in (0..schedule.steps()).rev().filter(|&time| schedule.running(time) > ranks.start) {
            let count = schedule.running(time).min(ranks.end) - ranks.start;
            with_lanes!(T, |zero| for (i, latest) in latest.chunks_exact_mut(d_step).take(count).enumerate() {
                let row = schedule.starts[ranks.start + i] + time;
                let (state, own) = (row * state_step, i * state_step..(i + 1) * state_step);
                let cells = kept.cells.get(state..).unwrap_or_default();
                let kept = Kept { gates: &kept.gates[row * gate_step..], hidden: &kept.hidden[state..], cells };
                let g = &g[schedule.position(ranks.start + i, time) * hidden..][..hidden];
                retreat(zero, cell, kept, g, [&mut d_h[own.clone()], &mut d_c[own], latest]);
                // SAFETY: this row belongs to one of this thread's ranks.
                keep_row(zero, latest, [unsafe { d_gates.part(row * d_step, d_step) }, &mut sums[i * d_step..]]);
            });
            if time > 0 || !d_first.is_empty() {
                let a = Matrix::new(&latest[layer.recurrent_column()..], [count, width], d_step);
                weight.multiply(a, d_h, state_step, Onto::output_if(cell == Cell::Gru), time % 2 == 1);
            }
        }
        // SAFETY: the ranks are this thread's.
        unsafe { layer.give_states([d_h, d_c], &ranks, d_first) };
    });
}
