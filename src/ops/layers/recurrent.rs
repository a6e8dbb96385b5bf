//! One direction of one recurrent layer, over all its steps, as one op.

use smallvec::SmallVec;

use super::elementwise::common_dtype;
use super::join::concat;
use super::matmul::Matmul;
pub(crate) use crate::device::cpu::fused::recurrent::Cell;
use crate::device::cpu::fused::recurrent::{Kept, Layer, Schedule, backward, forward};
use crate::device::cpu::gemm::matmul::Form;
use crate::device::cpu::gemm::{Matrix, Onto, gemm};
use crate::device::cpu::{View, with_float};
use crate::num::{DType, Float};
use crate::tape::{Core, Op, Sweep, Tensor};

/// Indices on the tape, which `write` fills.
fn indices<'t>(core: &'t Core, len: usize, write: impl FnOnce(&mut [usize])) -> View<'t> {
    core.value(core.dense(&[len]), DType::Index, |out| write(out.zeroed().slice()))
}

/// A batch of sequences, as every layer and direction of a recurrent network sees it.
#[derive(Clone, Copy)]
pub(crate) struct Sequences<'t>(Schedule<'t>);

impl<'t> Sequences<'t> {
    /// Each of `lengths` is at most `times`, which is also their default.
    pub fn new(core: &'t Core, [batch, times]: [usize; 2], batch_first: bool, lengths: Option<&[usize]>) -> Self {
        let lengths: &[usize] =
            core.collect((0..batch).map(|sequence| lengths.map_or(times, |lengths| lengths[sequence])));
        let order = indices(core, batch, |order| {
            order.iter_mut().enumerate().for_each(|(sequence, slot)| *slot = sequence);
            order.sort_unstable_by_key(|&sequence| (times - lengths[sequence], sequence));
        });
        let order: &[usize] = order.slice();
        let starts = indices(core, batch + 1, |starts| {
            (0..batch).for_each(|rank| starts[rank + 1] = starts[rank] + lengths[order[rank]]);
        });
        let strides = if batch_first { [times, 1] } else { [1, batch] };
        Self(Schedule { order, lengths, starts: starts.slice(), strides, reverse: false })
    }

    /// Runs a cell over `x`, which has a row for each position, and returns the rows that [`Layer`] describes.
    #[track_caller]
    pub fn run(
        self,
        cell: Cell,
        reverse: bool,
        x: Tensor<'t>,
        weights: Weights<'t>,
        state: Option<Tensor<'t>>,
        wants_last: bool,
    ) -> Tensor<'t> {
        let (core, schedule) = (x.core(), Schedule { reverse, ..self.0 });
        let hidden = weights.matrices[1].len_of(-1);
        let layer = Layer { cell, hidden, positions: x.shape()[0], schedule, has_state: state.is_some(), wants_last };
        let positions = indices(core, schedule.rows(), |positions| {
            let steps =
                |(rank, &sequence): (usize, &usize)| (0..schedule.lengths[sequence]).map(move |step| (rank, step));
            let all = schedule.order.iter().enumerate().flat_map(steps);
            positions
                .iter_mut()
                .zip(all)
                .for_each(|(position, (rank, step))| *position = schedule.position(rank, step));
        });
        let in_order = schedule.rows() == layer.positions && positions.slice::<usize>().is_sorted();
        let packed = if in_order { x } else { x.take(core.constant(positions).typed::<usize>(), 0) };
        let given =
            [packed].into_iter().chain(weights.matrices).chain(weights.biases.into_iter().flatten()).chain(state);
        let mut inputs: SmallVec<[_; 6]> = given.collect();
        let dtype = common_dtype(&inputs).compute();
        for input in &mut inputs {
            *input = input.expect_real(name(cell)).converted(dtype).contiguous();
        }
        let mut op = Recur { layer, has_biases: weights.biases.is_some(), kept: None };
        let y = core.value(core.dense(&[layer.result_rows(), hidden]), dtype, |out| {
            let kept = core.dense(&[schedule.rows() * (layer.gate_step() + cell.states() * layer.state_step())]);
            op.kept = Some(core.value(kept, dtype, |kept| {
                with_float!(dtype, T => op.run::<T>(&inputs, kept.slice(), out.slice()));
            }));
        });
        core.record(op, &inputs, y)
    }
}

/// The parameters of one direction of one layer: for the input, and for the hidden state.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'t> {
    pub matrices: [Tensor<'t>; 2],
    pub biases: Option<[Tensor<'t>; 2]>,
}

pub(crate) fn name(cell: Cell) -> &'static str {
    if cell == Cell::Lstm { "lstm" } else { "gru" }
}

/// Its inputs are the packed rows, the two weights, the two biases if it has them, and any first state.
#[derive(Clone, Copy)]
struct Recur<'a> {
    layer: Layer<'a>,
    has_biases: bool,
    /// The parts of [`Kept`], one after another.
    kept: Option<View<'a>>,
}

impl Recur<'_> {
    fn biases<'t>(&self, inputs: &[Tensor<'t>]) -> [Option<Tensor<'t>>; 2] {
        [3, 4].map(|i| self.has_biases.then(|| inputs[i]))
    }

    fn state<'t>(&self, inputs: &[Tensor<'t>]) -> Option<Tensor<'t>> {
        inputs.last().copied().filter(|_| self.layer.has_state)
    }

    /// The lengths of the gates and of the hidden states that are kept.
    fn kept_lens(&self) -> [usize; 2] {
        [self.layer.gate_step(), self.layer.state_step()].map(|step| step * self.layer.schedule.rows())
    }

    fn run<T: Float>(&self, inputs: &[Tensor<'_>], kept: &mut [T], out: &mut [T]) {
        let (gates, states) = kept.split_at_mut(self.kept_lens()[0]);
        let (hidden, cells) = states.split_at_mut(self.kept_lens()[1]);
        let matrix = |i: usize| {
            Matrix::new(inputs[i].data().slice(), Form::PLAIN.last_two(inputs[i].shape()), inputs[i].len_of(-1))
        };
        let [input_bias, bias] = self.biases(inputs).map(|bias| bias.map(|bias| bias.data().slice()));
        gemm(matrix(0), matrix(1).t(), gates, self.layer.gate_step(), input_bias.map_or(Onto::Zero, Onto::Bias));
        let first = self.state(inputs).map(|state| state.data().slice());
        forward(&self.layer, inputs[2].data().slice(), [bias, first], Kept { gates, hidden, cells }, out);
    }

    fn definition<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let (Layer { cell, hidden, schedule, positions, .. }, core) = (self.layer, inputs[0].core());
        let (batch, dtype, [input_bias, bias]) = (schedule.order.len(), inputs[0].dtype(), self.biases(inputs));
        // The rows a step at a time, and where each step starts among them.
        let (mut by_step, mut starts) = (Vec::new(), Vec::new());
        for step in 0..schedule.steps() {
            starts.push(by_step.len());
            by_step.extend(schedule.starts[..schedule.running(step)].iter().map(|first| first + step));
        }
        let projected = inputs[0].take(&by_step[..], 0).linear(inputs[1], input_bias);
        let first = self.state(inputs).unwrap_or_else(|| core.zeros(&[cell.states() * batch, hidden], dtype));
        // For each part of the state, its rows by rank: first the given ones, then those after each step.
        let ranked = |part: usize| vec![first.narrow(0, part * batch, batch).take(schedule.order, 0)];
        let mut history: Vec<_> = (0..cell.states()).map(ranked).collect();
        for step in 0..schedule.steps() {
            let count = schedule.running(step);
            let (x, h) = (projected.narrow(0, starts[step], count), history[0][step].narrow(0, 0, count));
            if cell == Cell::Lstm {
                let [input, forget, new, output] = (x + h.linear(inputs[2], bias)).chunks(-1);
                let c = forget.sigmoid() * history[1][step].narrow(0, 0, count) + input.sigmoid() * new.tanh();
                history[0].push(output.sigmoid() * c.tanh());
                history[1].push(c);
            } else {
                let ([x_reset, x_update, x_new], [reset, update, new]) =
                    (x.chunks(-1), h.linear(inputs[2], bias).chunks(-1));
                let new = (x_new + (x_reset + reset).sigmoid() * new).tanh();
                history[0].push(new + (x_update + update).sigmoid() * (h - new));
            }
        }
        let (each, after) =
            (batch + schedule.rows(), |steps: usize| steps.checked_sub(1).map_or(0, |last| batch + starts[last]));
        let mut picks = vec![cell.states() * each; positions + cell.states() * batch];
        for (rank, &sequence) in schedule.order.iter().enumerate() {
            let length = schedule.lengths[sequence];
            (0..length).for_each(|step| picks[schedule.position(rank, step)] = after(step + 1) + rank);
            (0..cell.states())
                .for_each(|part| picks[positions + part * batch + sequence] = part * each + after(length) + rank);
        }
        history.push(vec![core.zeros(&[1, hidden], dtype)]);
        concat(&history.concat(), 0).take(&picks[..self.layer.result_rows()], 0)
    }
}

impl Op for Recur<'_> {
    fn name(&self) -> &'static str {
        name(self.layer.cell)
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (inputs, core, dtype, layer) = (y.node().inputs, y.core(), y.dtype(), &self.layer);
        if sweep.is_recording() {
            return sweep.pull_through(g, || self.definition(inputs));
        }
        let (g, kept) = (g.contiguous().data(), self.kept.expect("the forward pass left them"));
        let (rows, width, [gates_len, states_len]) =
            (layer.schedule.rows(), layer.cell.gates() * layer.hidden, self.kept_lens());
        let batch = layer.schedule.order.len();
        let (state, mut d_state) = (self.state(inputs).filter(|&state| sweep.needs(state)), None);
        let d_gates = core.value(core.dense(&[rows + batch, layer.cotangent_step()]), dtype, |d_gates| {
            d_state = Some(core.value(core.dense(&[state.map_or(0, Tensor::len)]), dtype, |d_state| {
                with_float!(dtype, T => {
                    let (gates, states) = kept.slice::<T>().split_at(gates_len);
                    let (hidden, cells) = states.split_at(states_len);
                    let out = [d_gates.slice(), d_state.slice()];
                    backward(layer, inputs[2].data().slice(), Kept { gates, hidden, cells }, g.slice(), out);
                });
            }));
        });
        if let Some((state, d_state)) = state.zip(d_state) {
            sweep.pass(state, core.constant(d_state));
        }
        let (both, columns) = (core.constant(d_gates), [0, layer.recurrent_column()]);
        let (d_gates, sums) = (both.narrow(0, 0, rows), both.narrow(0, rows, batch));
        Matmul::LINEAR.pull([inputs[0], inputs[1]], d_gates.narrow(1, columns[0], width), sweep);
        let states = core.constant(kept).narrow(0, gates_len, states_len).reshaped(&[rows, layer.state_step()]);
        Matmul::LINEAR.pull(
            [states.narrow(1, 0, layer.hidden), inputs[2]],
            d_gates.narrow(1, columns[1], width),
            sweep,
        );
        if self.biases(inputs).into_iter().flatten().any(|bias| sweep.needs(bias)) {
            let sums = sums.sum_over(0);
            (0..2).for_each(|i| sweep.pass(inputs[3 + i], sums.narrow(0, columns[i], width)));
        }
    }
}
