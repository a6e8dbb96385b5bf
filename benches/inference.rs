//! What a program gains or loses by the planner in ways that a training step does not show: the memory of inference,
//! and the time of a step whose values are read before its sweep. `benches/peers/inference.py` is PyTorch's side.

#[path = "../tests/support/counting.rs"]
mod counting;

use std::hint::black_box;
use std::time::Instant;

use wengert::nn::TransformerBlock;
use wengert::prelude::*;

/// BERT-base's width and heads, on 32 sequences of 256 tokens.
const SHAPE: [usize; 3] = [32, 256, 768];
const HEADS: usize = 12;

fn encoder_megabytes(depth: usize) -> f64 {
    let mut params = Params::new(0);
    let blocks: Vec<TransformerBlock> =
        (0..depth).map(|i| TransformerBlock::new(&mut params, &i.to_string(), SHAPE[2], HEADS)).collect();
    // The weights are drawn when they are first read, which must not be counted.
    params.keys().for_each(|key| _ = params.to_array::<f32>(key));
    let tokens = Array3::<f32>::from_shape_fn(SHAPE, |(i, j, k)| ((i * j + k) as f32).sin());
    let infer = || {
        let tape = Tape::with_params(&params);
        black_box(blocks.iter().fold(tape.constant(&tokens), |x, block| block.forward(x)).value());
    };
    // A new thread holds no memory from earlier tapes.
    let peak = std::thread::scope(|scope| scope.spawn(|| counting::usage_of(infer).peak).join());
    peak.expect("it does not panic") as f64 / 1e6
}

/// The least microseconds of a pass through an MLP that reads its loss, and perhaps every layer's mean, before the sweep.
fn reading_pass([rows, width]: [usize; 2], reads_layers: bool) -> f64 {
    let mut params = Params::new(0);
    let layers: Vec<Linear> = (0..4).map(|i| Linear::new(&mut params, &i.to_string(), width, width)).collect();
    let data = Array2::<f32>::from_shape_fn([rows, width], |(i, j)| ((i * j) as f32).sin());
    let pass = |_| {
        let (start, tape) = (Instant::now(), Tape::with_params(&params));
        let y = layers.iter().fold(tape.constant(&data), |x, layer| {
            let y = x + layer.forward(x).gelu() * 0.5;
            black_box(reads_layers.then(|| y.mean().item()));
            y
        });
        let loss = y.square().mean();
        black_box((loss.item(), loss.backward()));
        start.elapsed().as_secs_f64() * 1e6
    };
    (0..100).map(pass).fold(f64::INFINITY, f64::min)
}

fn main() {
    wengert::set_threads(1);
    for shape in [[256, 64], [2048, 64], [512, 256]] {
        let [loss, layers] = [false, true].map(|reads_layers| reading_pass(shape, reads_layers));
        println!("{shape:?}: {loss:.0} µs reading the loss, {layers:.0} µs reading each layer too");
    }
    for depth in [2, 12] {
        println!("an encoder of {depth} blocks: {:.0} MB beyond its weights and input", encoder_megabytes(depth));
    }
}
