//! LSTM and GRU cells over whole sequences. Only the product with the hidden state, and the cell, take a launch a step.

use crate::device::gpu::map;
use crate::device::gpu::plain::reduce;
use crate::device::gpu::product::{Head, matmul, store};
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::{Lines, Monoid, Multiplication};
use crate::num::DType;
use crate::prim::{Fold, Form, Matmul, Recurrent};
use crate::shape::dense_strides;

/// The most sequences that each read the weights for themselves. More share them in tiles, at a second launch a step.
const FEW_SEQUENCES: usize = 32;

/// The gates, `[rows, 4, hidden]`, and the states, `[parts, rows, hidden]`, in the result that keeps them.
fn kept_parts(layer: &Recurrent<'_>, kept: &Tensor) -> [Tensor; 2] {
    let (rows, hidden) = (layer.schedule.rows(), layer.hidden);
    let parts = [(0, [rows, 4, hidden]), (4 * rows * hidden, [layer.cell.states(), rows, hidden])];
    parts.map(|(start, shape)| kept.strided(start as isize, &shape, &dense_strides(&shape)).split_at(&[1, 2]))
}

/// The rows of the result for the positions, and any for the last state.
fn result_parts(layer: &Recurrent<'_>, y: &Tensor) -> (Tensor, Option<Tensor>) {
    let (y, rows) = (y.reshaped(&[layer.result_rows(), layer.hidden]).split_at(&[1]), layer.positions);
    (y.narrowed(0, 0, rows), layer.wants_last.then(|| y.narrowed(0, rows, y.shape[0] - rows)))
}

/// A kernel that knows the schedule.
fn scheduled(queue: &mut Queue, layer: &Recurrent<'_>) -> Kernel {
    let (schedule, mut kernel) = (layer.schedule, Kernel::default());
    map::elementary(&mut kernel);
    kernel.include(include_str!("recurrent.wgsl")).constant("GATES", layer.cell.gates());
    for (name, numbers) in [("starts", schedule.starts), ("order", schedule.order)] {
        let table = queue.temporary(&[numbers.len()], DType::Index);
        queue.upload(&numbers.iter().flat_map(|number| number.to_ne_bytes()).collect::<Vec<_>>(), &table);
        kernel.read(name, &table);
    }
    kernel
        .number("hidden", layer.hidden)
        .number("batch", schedule.order.len())
        .number("reverse", schedule.reverse.into());
    kernel.number("sequence_stride", schedule.strides[0]).number("time_stride", schedule.strides[1]).take()
}

/// Has `kernel` multiply a row for each of `rows` sequences by a matrix.
fn times(kernel: &mut Kernel, rows: usize, matrix: &Tensor) -> Multiplication {
    let (terms, columns) = (matrix.shape[0], matrix.shape[1]);
    kernel.read("right", &matrix.seen_as(DType::C32).split_at(&[0, 1]));
    let (dtype, along_k) = (DType::F32, [true, matrix.strides[0] == 1]);
    Multiplication { matrices: 1, rows, terms, columns, dtype, along_k, conjugates: [false; 2], has_holes: false }
}

pub fn forward(queue: &mut Queue, layer: &Recurrent<'_>, inputs: &[Tensor], out: &Tensor, kept: Option<&Tensor>) {
    let (Recurrent { cell, hidden, schedule, .. }, batch) = (*layer, layer.schedule.order.len());
    let [input_bias, bias, first] = layer.optional_inputs().map(|input| Some(&inputs[input?]));
    let kept = kept.cloned().unwrap_or_else(|| queue.temporary(&[6 * schedule.rows() * hidden], DType::F32));
    let ([gates, states], (y, last)) = (kept_parts(layer, &kept), result_parts(layer, out));
    let projected = matmul::product(queue, Matmul::LINEAR, [&inputs[0], &inputs[1]], None).biased(input_bias, true);
    store(queue, projected, &gates.narrowed(1, 0, cell.gates()).split_at(&[]));
    if schedule.rows() < layer.positions && !y.accumulates {
        queue.push(Kernel::zero(&y.split_at(&[])));
    }

    let mut kernel = scheduled(queue, layer);
    kernel.write("states", &states).write_any("last_state", last.as_ref());
    let mut begin = kernel.clone();
    begin.read_any("first_state", first.map(|first| first.split_at(&[1])).as_ref());
    queue.push(begin.bind("each", "begin_states").over(cell.states() * batch * hidden).take());

    let shape = [batch, cell.gates(), hidden];
    let multiplied = (batch > FEW_SEQUENCES).then(|| queue.temporary(&shape, DType::F32));
    for time in 0..schedule.steps() {
        let (running, mut step) = (schedule.running(time), kernel.clone());
        step.number("time", time);
        if let Some(multiplied) = &multiplied {
            let mut factors = step.clone();
            let product = times(factors.bind("left", "state_factor"), running, &inputs[2].permuted(&[1, 0]));
            let head = Head::new(queue, &product, &factors);
            store(queue, head, multiplied);
            step.read("multiplied", &multiplied.split_at(&[1, 2]));
        }
        step.read("weight", &inputs[2].reshaped(&[cell.gates(), hidden, hidden]).split_at(&[1, 2]));
        step.read_any("hidden_bias", bias.map(|bias| bias.reshaped(&shape[1..]).split_at(&[1])).as_ref());
        step.write("gates", &gates).write("y", &y);
        step.bind("begin_line", "begin_step").bind("first_term", "gate_term").bind("finish_line", "finish_step");
        let lines = Lines::new(running * hidden, if multiplied.is_some() { 0 } else { hidden }, false);
        let last = lines.fold(queue, &step, &[Monoid::Sum]);
        queue.push(last);
    }
}

pub fn pullback(queue: &mut Queue, layer: &Recurrent<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    let (Recurrent { cell, hidden, schedule, .. }, batch) = (*layer, layer.schedule.order.len());
    let [input_bias, bias, first] = layer.optional_inputs().map(|input| outs[input?].as_ref());
    let [kept, g] = inputs.last_chunk().expect("it takes its results");
    let ([gates, states], (g, last)) = (kept_parts(layer, kept), result_parts(layer, g));
    let (width, column) = (cell.gates() * hidden, layer.recurrent_column());
    let of_gates = queue.temporary(&[schedule.rows(), column + width], DType::F32).split_at(&[1]);
    let [by_input, by_state] = [0, column].map(|column| of_gates.narrowed(1, column, width));

    let mut kernel = scheduled(queue, layer);
    kernel.read("gates", &gates).read("states", &states).read("y", &g).read_any("last_state", last.as_ref());
    kernel.write("of_gates", &of_gates).read("of_hidden_gates", &by_state).bind("left", "cotangent_factor");
    kernel.write("passed", &queue.temporary(&[batch, hidden], DType::F32).split_at(&[1]));
    let first = first.map(|first| first.reshaped(&[cell.states() * batch, hidden]).split_at(&[1]));
    kernel.write_any("first_state", first.as_ref());
    for time in (usize::from(first.is_none())..=schedule.steps()).rev() {
        let mut step = kernel.clone();
        let sequences = time.checked_sub(1).map_or(batch, |before| schedule.running(before));
        let product = times(step.number("time", time), sequences, &inputs[2]);
        let mut last = product.launch(queue, &step);
        queue.push(last.bind("emit", "step_back").take());
    }

    let before = states.narrowed(0, 0, 1).reshaped(&[schedule.rows(), hidden]);
    let products = [
        (Form::PLAIN, [&by_input, &inputs[1]]),
        (Form::TRANSPOSE, [&by_input, &inputs[0]]),
        (Form::TRANSPOSE, [&by_state, &before]),
    ];
    for ((form, factors), out) in products.into_iter().zip(outs) {
        if let Some(out) = out {
            let head = matmul::product(queue, Matmul { forms: [form, Form::PLAIN], ..Matmul::LINEAR }, factors, None);
            store(queue, head, out);
        }
    }
    for (of_gates, out) in [(by_input, input_bias), (by_state, bias)] {
        out.inspect(|out| reduce::fold(queue, Fold::Sum, 0b01, &[of_gates], out));
    }
}
