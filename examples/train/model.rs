//! The networks, and the settings that each is trained with.

use std::fmt;

use serde::{Deserialize, Serialize};
use wengert::prelude::*;

use crate::Result;
use crate::data::{Encoding, InputRows, Task};

/// The width of the last hidden layer. Either network has at least this many weights for each input and output.
pub const HIDDEN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Kind {
    /// Two hidden layers
    Mlp,
    /// Two convolutions with pooling, then one hidden layer
    Cnn,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Mlp { "mlp" } else { "cnn" })
    }
}

/// A network from `[examples, inputs]` to `[examples, outputs]`.
pub fn network(kind: Kind, encoding: &Encoding, params: &mut Params) -> Result<Sequential> {
    let (inputs, outputs) = (encoding.inputs.width(), encoding.target.width());
    // Dropout's noise would blur a regression.
    let dropout = Dropout::new(if encoding.target.task() == Task::Classification { 0.2 } else { 0.0 });
    let (body, features) = match (kind, encoding.inputs.image()) {
        (Kind::Mlp, _) => (Sequential::new().then(Linear::new(params, "input", inputs, 256)).then(Relu), 256),
        (Kind::Cnn, Some([height @ 8..=usize::MAX, width @ 8..=usize::MAX])) => {
            let body = Sequential::new()
                .then_fn(move |x| x.reshape([x.shape()[0], 1, height, width]))
                .then(stage(params, 1, 1, 32))
                .then(stage(params, 2, 32, 64))
                .then(Flatten);
            (body, 64 * (height / 4) * (width / 4))
        }
        (Kind::Cnn, _) => {
            let needs = "images of at least 8x8 pixels: IDX files, or a square number of numeric columns";
            return Err(format!("--model cnn needs {needs}; this data has {inputs} inputs"));
        }
    };
    Ok(body
        .then(dropout)
        .then(Linear::new(params, "hidden", features, HIDDEN))
        .then(Relu)
        .then(dropout)
        .then(Linear::new(params, "output", HIDDEN, outputs)))
}

/// Halves the height and the width. Pooling comes first, so that the norm and the activation have a quarter of the work.
fn stage(params: &mut Params, number: usize, inputs: usize, outputs: usize) -> Sequential {
    Sequential::new()
        .then(Conv2d::without_bias(params, &format!("conv{number}"), inputs, outputs, 3).padding(1))
        .then(MaxPool2d::new(2))
        .then(BatchNorm::new(params, &format!("norm{number}"), outputs))
        .then(Relu)
}

/// Small batches for little data, so that an epoch still takes many steps.
pub fn batches(rows: usize) -> Batches {
    Batches::new(rows, if rows < 10_000 { 32 } else { 128 })
}

/// About 1,500 steps, within what suits the network.
pub fn default_epochs(kind: Kind, rows: usize) -> usize {
    1500_usize.div_ceil(batches(rows).per_epoch()).clamp(if kind == Kind::Mlp { 20 } else { 8 }, 100)
}

/// The schedule does not depend on `--epochs`, so a run that is extended equals one that was long from the start.
pub fn optimizer(params: &Params, rows: usize, decay_epochs: usize) -> AdamW {
    let steps = decay_epochs.saturating_mul(batches(rows).per_epoch()) as u64;
    let vectors = params.matching(|_, shape| shape.len() < 2);
    // Few rows are learnt by heart, noise and all, unless the weights are held back more.
    let weight_decay = (400.0 / rows as f64).clamp(0.1, 1.0);
    AdamW::new(3e-3)
        .with_weight_decay(weight_decay)
        .with_group(Group::new(vectors).with_weight_decay(0.0))
        .with_schedule(Schedule::cosine(steps, 0.01).with_warm_up(steps / 30))
}

/// A few rows at a time, so that the memory of inference stays flat.
pub fn blocks(rows: usize) -> impl Iterator<Item = Batch> {
    Batches::new(rows, 128).epoch(0)
}

/// Each block, with its outputs in evaluation mode.
pub fn infer(
    network: &Sequential,
    params: &Params,
    inputs: &InputRows,
    blocks: impl Iterator<Item = Batch>,
) -> impl Iterator<Item = (Batch, ArrayD<f32>)> {
    blocks.map(|rows| {
        let outputs = network.forward(Tape::with_params(params).constant(&inputs.select(&rows))).to_array();
        (rows, outputs)
    })
}

/// The position of the largest output.
pub fn most_likely(outputs: ArrayViewD<f32>) -> usize {
    outputs.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(class, _)| class)
}
