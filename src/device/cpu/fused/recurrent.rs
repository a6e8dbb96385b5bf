//! LSTM and GRU cells, run over whole sequences.
//!
//! Since the rows are packed, the products with the inputs and for the weights'
//! gradients cover all steps at once, and only the product with the hidden state stays inside the loop. A thread
//! takes some of the sequences from start to end, so it waits for no other, and finds the same rows in those products.

use std::ops::Range;

use crate::device::cpu::gemm::gemm;
use crate::device::cpu::gemm::packed::Packed;
use crate::device::cpu::map::copy;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::reduce::{Fold, reduce};
use crate::device::cpu::runtime::threads::{self, OwnedRows};
use crate::device::cpu::vector::rows::{carve, for_vectors};
use crate::device::cpu::vector::tile::Onto;
use crate::device::cpu::{Call, Scratch, View};
use crate::num::real::{sigmoid, tanh};
use crate::num::{Float, HostLanes, with_lanes};
use crate::prim::flush;
use crate::prim::{Cell, Form, Recurrent, padded};
use crate::shape::Layout;

/// The fewest sequences that are worth a pass over the weights of their own.
const GRAIN: usize = 2;

/// What the rows of an output stand for.
enum Rows {
    /// The packed rows, and then one for each rank.
    Packed,
    /// The caller's.
    Positions,
    States,
}

impl Recurrent<'_> {
    /// Divides the ranks among threads. Each gets its own rows of the outputs, which come with the width of a row.
    fn for_ranks<T: Float, const N: usize>(
        &self,
        outputs: [(&mut [T], usize, Rows); N],
        work: impl Fn(Range<usize>, [OwnedRows<'_, T>; N]) + Sync,
    ) {
        let (schedule, batch, rows) = (self.schedule, self.schedule.order.len(), self.schedule.rows());
        let groups = (batch / GRAIN).max(1);
        let ranks = |own: Range<usize>| own.start * batch / groups..own.end * batch / groups;
        let mut owners = Scratch::new(rows + batch + self.positions + self.cell.states() * batch);
        let (packed, result) = owners.split_at_mut(rows + batch);
        for group in 0..groups {
            for rank in ranks(group..group + 1) {
                let own = schedule.starts[rank]..schedule.starts[rank + 1];
                (0..own.len()).for_each(|time| result[schedule.position(rank, time)] = group);
                (0..self.cell.states()).for_each(|state| result[self.positions + self.state_row(state, rank)] = group);
                packed[own].fill(group);
                packed[rows + rank] = group;
            }
        }
        let outputs = outputs.map(|(output, width, kind)| match kind {
            Rows::Packed => (output, width, &*packed),
            Rows::Positions => (output, width, &result[..self.positions]),
            Rows::States => (output, width, &result[self.positions..]),
        });
        let cost = (rows * self.hidden).saturating_mul(self.hidden / 2 + 20);
        threads::split_owned(outputs, groups, cost, |own, outputs| work(ranks(own), outputs));
    }

    /// The row in which a sequence has part `state` of its state.
    fn state_row(&self, state: usize, rank: usize) -> usize {
        state * self.schedule.order.len() + self.schedule.order[rank]
    }

    /// Sets `own`, a thread's states by rank, from those of the whole batch, or else to zero.
    fn take_states<T: Float>(&self, all: Option<&[T]>, ranks: &Range<usize>, own: [&mut [T]; 2]) {
        for (state, own) in own.into_iter().enumerate() {
            own.fill(T::default());
            if let Some(all) = all.filter(|_| state < self.cell.states()) {
                for (rank, own) in ranks.clone().zip(own.chunks_exact_mut(self.state_step())) {
                    own[..self.hidden]
                        .copy_from_slice(&all[self.state_row(state, rank) * self.hidden..][..self.hidden]);
                }
            }
        }
    }

    /// The reverse of [`take_states`](Self::take_states).
    fn give_states<T: Float>(&self, own: [&[T]; 2], ranks: &Range<usize>, mut all: OwnedRows<'_, T>) {
        for (state, own) in own.into_iter().enumerate().take(self.cell.states()) {
            for (rank, own) in ranks.clone().zip(own.chunks_exact(self.state_step())) {
                all.row(self.state_row(state, rank)).copy_from_slice(&own[..self.hidden]);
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
    layer: &Recurrent<'_>,
    weight: &[T],
    [bias, first]: [Option<&[T]>; 2],
    kept: Kept<&mut [T]>,
    out: &mut [T],
) {
    /// One sequence at one step. The gates are finished in passes of their own, whose turns do not wait on each other.
    #[inline(always)]
    fn step_forward<L: HostLanes>(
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
                let recurrent = zero.load(at.of(products));
                let new = tanh(zero.load(at.of(first)).quick_mul_add(recurrent, zero.load(at.of(candidate))));
                recurrent.store(at.of_mut(fourth));
                new.store(at.of_mut(candidate));
                zero.load(at.of(second)).quick_mul_add(before - new, new)
            };
            before.store(at.of_mut(kept.hidden));
            after.store(at.of_mut(h));
            after.store(at.of_mut(out));
        });
    }
    let Recurrent { cell, hidden, schedule, .. } = *layer;
    let (width, gate_step, state_step) = (cell.gates() * hidden, layer.gate_step(), layer.state_step());
    let (transposed, step, mut room) =
        (Packed::new(Matrix::new(weight, [width, hidden], hidden).t()), padded(width), None);
    let [whole_bias] = carve(&mut room, [width]);
    whole_bias.fill(T::default());
    bias.inspect(|bias| whole_bias[..width].copy_from_slice(bias));
    let (out, last) = out.split_at_mut(layer.positions * hidden);
    if schedule.rows() < layer.positions {
        out.fill(T::default());
    }
    let outputs = [
        (kept.gates, gate_step, Rows::Packed),
        (kept.hidden, state_step, Rows::Packed),
        (kept.cells, if cell == Cell::Lstm { state_step } else { 0 }, Rows::Packed),
        (out, hidden, Rows::Positions),
        (last, hidden, Rows::States),
    ];
    layer.for_ranks(outputs, |ranks, [mut gates, mut states, mut cells, mut out, last]| {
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
                let kept = Kept { gates: gates.row(row), hidden: states.row(row), cells: cells.row(row) };
                let out = out.row(schedule.position(rank, time));
                step_forward(zero, cell, &products[i * step..], kept, [&mut h[own.clone()], &mut c[own], out]);
            });
        }
        if layer.wants_last {
            layer.give_states([h, c], &ranks, last);
        }
    });
}

/// Pulls `g` back through time. It sets `d_gates` to packed rows of the products' cotangents, followed by their sum for
/// each rank, and `d_first`, unless it is empty, to the cotangent of the first state.
pub fn backward<T: Float>(
    layer: &Recurrent<'_>,
    weight: &[T],
    kept: Kept<&[T]>,
    g: &[T],
    [d_gates, d_first]: [&mut [T]; 2],
) {
    /// One sequence at one step. A cotangent that fades over many steps is flushed before it turns subnormal and slow.
    #[inline(always)]
    fn step_backward<L: HostLanes>(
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
    fn keep_row<L: HostLanes>(zero: L, row: &[L::Float], [copy, sum]: [&mut [L::Float]; 2]) {
        let both = copy.chunks_exact_mut(L::LEN).zip(sum.chunks_exact_mut(L::LEN));
        for (row, (copy, sum)) in row.chunks_exact(L::LEN).zip(both) {
            zero.load(row).store(copy);
            zero.load(row).put(sum, true);
        }
    }
    let Recurrent { cell, hidden, schedule, .. } = *layer;
    let (width, gate_step, state_step) = (cell.gates() * hidden, layer.gate_step(), layer.state_step());
    let (d_step, weight) = (layer.cotangent_step(), Packed::new(Matrix::new(weight, [width, hidden], hidden)));
    let ((g, g_last), wants_first) = (g.split_at(layer.positions * hidden), !d_first.is_empty());
    let outputs = [(d_gates, d_step, Rows::Packed), (d_first, hidden, Rows::States)];
    layer.for_ranks(outputs, |ranks, [mut d_gates, d_first]| {
        let mut room = None;
        let [d_h, d_c, latest, sums] =
            carve(&mut room, [state_step, state_step, d_step, d_step].map(|len| ranks.len() * len));
        layer.take_states(layer.wants_last.then_some(g_last), &ranks, [d_h, d_c]);
        sums.fill(T::default());
        for time in (0..schedule.steps()).rev().filter(|&time| schedule.running(time) > ranks.start) {
            let count = schedule.running(time).min(ranks.end) - ranks.start;
            with_lanes!(T, |zero| for (i, latest) in latest.chunks_exact_mut(d_step).take(count).enumerate() {
                let row = schedule.starts[ranks.start + i] + time;
                let (state, own) = (row * state_step, i * state_step..(i + 1) * state_step);
                let cells = kept.cells.get(state..).unwrap_or_default();
                let kept = Kept { gates: &kept.gates[row * gate_step..], hidden: &kept.hidden[state..], cells };
                let g = &g[schedule.position(ranks.start + i, time) * hidden..][..hidden];
                step_backward(zero, cell, kept, g, [&mut d_h[own.clone()], &mut d_c[own], latest]);
                keep_row(zero, latest, [d_gates.row(row), &mut sums[i * d_step..]]);
            });
            if time > 0 || wants_first {
                let a = Matrix::new(&latest[layer.recurrent_column()..], [count, width], d_step);
                weight.multiply(a, d_h, state_step, Onto::output_if(cell == Cell::Gru), time % 2 == 1);
            }
        }
        for (rank, sum) in ranks.clone().zip(sums.chunks_exact(d_step)) {
            d_gates.row(schedule.rows() + rank).copy_from_slice(sum);
        }
        if wants_first {
            layer.give_states([d_h, d_c], &ranks, d_first);
        }
    });
}

fn matrix<T: Float>(view: View<'_>) -> Matrix<'_, T> {
    Matrix::new(view.slice(), Form::PLAIN.last_two(view.shape()), view.shape()[1])
}

/// Runs `layer` as a primitive.
pub fn run<T: Float>(layer: &Recurrent<'_>, call: &Call<'_, '_, '_>, kept: &mut [T], out: &mut [T]) {
    let (gates, states) = kept.split_at_mut(layer.kept_lens()[0]);
    let (hidden, cells) = states.split_at_mut(layer.kept_lens()[1]);
    let [input_bias, bias, first] = layer.optional_inputs().map(|i| Some(call.input(i?).slice()));
    let onto = input_bias.map_or(Onto::Zero, Onto::Bias);
    gemm(matrix(call.input(0)), matrix(call.input(1)).t(), gates, layer.gate_step(), onto);
    forward(layer, call.input(2).slice(), [bias, first], Kept { gates, hidden, cells }, out);
}

/// Runs the pullback of `layer` as a primitive.
pub fn pullback<T: Float>(layer: &Recurrent<'_>, call: &mut Call<'_, '_, '_>) {
    let (rows, batch, step) = (layer.schedule.rows(), layer.schedule.order.len(), layer.cotangent_step());
    let (width, [input_bias, bias, first]) = (layer.cell.gates() * layer.hidden, layer.optional_inputs());
    let (gates, states) = call.input(call.count() - 2).slice::<T>().split_at(layer.kept_lens()[0]);
    let (hidden, cells) = states.split_at(layer.kept_lens()[1]);
    let (g, first) = (call.input(call.count() - 1).slice(), first.and_then(|i| call.out(i)));
    let mut d_first = Scratch::new(first.as_ref().map_or(0, |first| first.layout().len));
    let mut d_gates = Scratch::new((rows + batch) * step);
    backward(layer, call.input(2).slice(), Kept { gates, hidden, cells }, g, [&mut d_gates, &mut d_first]);
    first.into_iter().for_each(|out| copy(View::of(&d_first, out.layout()), out));

    let columns = [0, layer.recurrent_column()];
    let [by_input, by_state] =
        columns.map(|first| Matrix::new(d_gates.get(first..).unwrap_or(&[]), [rows, width], step));
    let products = [
        (by_input, matrix(call.input(1))),
        (by_input.t(), matrix(call.input(0))),
        (by_state.t(), Matrix::new(hidden, [rows, layer.hidden], layer.state_step())),
    ];
    for (input, (a, b)) in products.into_iter().enumerate() {
        if let Some(out) = call.out(input) {
            let (step, onto) = (out.layout().shape[1], Onto::output_if(out.accumulate));
            gemm(a, b, out.slice(), step, onto);
        }
    }
    let biases = [input_bias, bias].map(|input| call.out(input?));
    if biases.iter().any(Option::is_some) {
        let (shape, strides) = ([batch, step], [step as isize, 1]);
        let (each, layout) = (&d_gates[rows * step..], Layout::new(&shape, &strides));
        Temporary::new(&[step], T::DTYPE, |sums| reduce(Fold::Sum, View::of(each, &layout), 1, 1.0, sums)).with_view(
            |sums| {
                let wanted = columns.into_iter().zip(biases).filter_map(|(first, out)| Some((first, out?)));
                wanted.for_each(|(first, out)| copy(View::of(&sums.slice::<T>()[first..][..width], out.layout()), out));
            },
        );
    }
}
