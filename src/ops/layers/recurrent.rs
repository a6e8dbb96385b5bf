//! One direction of one recurrent layer, over all its steps, as one op.

use smallvec::SmallVec;

use crate::ops::arrange::join::concat;
use crate::ops::elementwise::map::common_dtype;
use crate::prim::{Cell, Fused, Recurrent, Schedule};
use crate::tape::{Core, Tensor};

/// A batch of sequences, as every layer and direction of a recurrent network sees it.
#[derive(Clone, Copy)]
pub(crate) struct Sequences<'t>(Schedule<'t>);

impl<'t> Sequences<'t> {
    /// Each of `lengths` is at most `times`, which is also their default.
    pub fn new(core: &'t Core, [batch, times]: [usize; 2], batch_first: bool, lengths: Option<&[usize]>) -> Self {
        let lengths: &[usize] =
            core.collect((0..batch).map(|sequence| lengths.map_or(times, |lengths| lengths[sequence])));
        let (order, starts) = (core.arena().collect(0..batch), core.arena().collect(0..batch + 1));
        order.sort_unstable_by_key(|&sequence| (times - lengths[sequence], sequence));
        (0..batch).for_each(|rank| starts[rank + 1] = starts[rank] + lengths[order[rank]]);
        let strides = if batch_first { [times, 1] } else { [1, batch] };
        Self(Schedule { order, lengths, starts, strides, reverse: false })
    }

    /// Runs a cell over `x`, which has a row for each position, and returns the rows that [`Recurrent`] describes.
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
        let (has_biases, has_state) = (weights.biases.is_some(), state.is_some());
        let layer = Recurrent { cell, hidden, positions: x.shape()[0], schedule, has_biases, has_state, wants_last };
        let steps = |(rank, &sequence): (usize, &usize)| (0..schedule.lengths[sequence]).map(move |step| (rank, step));
        let mut all =
            schedule.order.iter().enumerate().flat_map(steps).map(|(rank, step)| schedule.position(rank, step));
        let positions = core.collect((0..schedule.rows()).map(|_| all.next().expect("there is one for each row")));
        let packed = if positions.len() == layer.positions && positions.is_sorted() { x } else { x.take(positions, 0) };
        let given =
            [packed].into_iter().chain(weights.matrices).chain(weights.biases.into_iter().flatten()).chain(state);
        let mut inputs: SmallVec<[_; 6]> = given.collect();
        let dtype = common_dtype(&inputs).compute();
        for input in &mut inputs {
            *input = input.expect_real(cell.name()).contiguous_in(dtype);
        }
        core.fuse(Fused::Recurrent(core.arena().alloc(layer)), &inputs)
    }
}

/// The parameters of one direction of one layer: for the input, and for the hidden state.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'t> {
    pub matrices: [Tensor<'t>; 2],
    pub biases: Option<[Tensor<'t>; 2]>,
}

pub fn define<'t>(layer: &Recurrent<'_>, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let (Recurrent { cell, hidden, schedule, positions, .. }, core) = (*layer, inputs[0].core());
    let (batch, dtype) = (schedule.order.len(), inputs[0].dtype());
    let [input_bias, bias, first] = layer.optional_inputs().map(|input| Some(inputs[input?]));
    // The rows a step at a time, and where each step starts among them.
    let (mut by_step, mut starts) = (Vec::new(), Vec::new());
    for step in 0..schedule.steps() {
        starts.push(by_step.len());
        by_step.extend(schedule.starts[..schedule.running(step)].iter().map(|first| first + step));
    }
    let projected = inputs[0].take(&by_step[..], 0).unrounded_linear(inputs[1], input_bias);
    let first = first.unwrap_or_else(|| core.zeros(&[cell.states() * batch, hidden], dtype));
    // For each part of the state, its rows by rank: first the given ones, then those after each step.
    let ranked = |part: usize| vec![first.narrow(0, part * batch, batch).take(schedule.order, 0)];
    let mut history: Vec<_> = (0..cell.states()).map(ranked).collect();
    for step in 0..schedule.steps() {
        let count = schedule.running(step);
        let (x, h) = (projected.narrow(0, starts[step], count), history[0][step].narrow(0, 0, count));
        if cell == Cell::Lstm {
            let [input, forget, new, output] = (x + h.unrounded_linear(inputs[2], bias)).chunks(-1);
            let c = forget.sigmoid() * history[1][step].narrow(0, 0, count) + input.sigmoid() * new.tanh();
            history[0].push(output.sigmoid() * c.tanh());
            history[1].push(c);
        } else {
            let ([x_reset, x_update, x_new], [reset, update, new]) =
                (x.chunks(-1), h.unrounded_linear(inputs[2], bias).chunks(-1));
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
    concat(&history.concat(), 0).take(&picks[..layer.result_rows()], 0)
}
