//! Three published models, written with wengert. `tools/check_published.py` runs this program.

mod minilm;
mod resnet;
mod smollm;

use std::error::Error;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use wengert::prelude::*;

use minilm::MiniLm;
use resnet::ResNet;
use smollm::{Caches, SmolLm};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Of an error's norm over that of the tensor.
const TOLERANCE: f64 = 1e-3;

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Minilm,
    Resnet,
    Smollm,
    /// It is not compared
    SmollmBf16,
}

/// Loads a published model, and compares its output and gradients with a record of PyTorch's.
#[derive(Parser)]
struct Arguments {
    model: Name,
    /// The published model.safetensors
    weights: PathBuf,
    /// Files with an `input`, an `output`, a `cotangent` and each `grad.NAME`
    records: Vec<PathBuf>,
    /// Times SmolLM2 as it decodes so many tokens through its cache
    #[arg(long)]
    decode: Option<NonZero<usize>>,
}

enum Model {
    MiniLm(MiniLm),
    ResNet(ResNet),
    SmolLm(SmolLm),
    SmolLmBf16(SmolLm<bf16>),
}

fn tokens<'t>(tape: &'t Tape<'_>, record: &Checkpoint) -> Result<Indices<'t>> {
    Ok(tape.constant(record.tensor::<f32>("input")?).cast())
}

fn norm(x: &ArrayD<f32>) -> f64 {
    x.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt()
}

/// Prints an error, and fails unless it is small.
fn judge(what: &str, error: f64) -> Result<()> {
    println!("  {what}: {error:.1e}");
    if error <= TOLERANCE { Ok(()) } else { Err(format!("the error of {what} exceeds {TOLERANCE:e}").into()) }
}

fn compare(model: &Model, params: &Params, record: &Checkpoint) -> Result<()> {
    let (tape, expected) = (Tape::with_params(params), record.tensor::<f32>("output")?);
    let error = |output: Var<'_>| norm(&(output.to_array() - &expected)) / norm(&expected);
    tape.set_training(record.metadata("mode") == Some("training"));
    let output = match model {
        Model::ResNet(model) => model.logits(tape.constant(record.tensor("input")?)),
        Model::MiniLm(model) => {
            let states = model.states(tokens(&tape, record)?);
            concat(&[states, model.pooled(states).unsqueeze(1)], 1)
        }
        Model::SmolLm(model) => {
            let (tokens, mut caches) = (tokens(&tape, record)?, Caches::default());
            let step = |time| model.logits(tokens.narrow(1, time, 1), Some(&mut caches));
            judge("the output, a token at a time", error(concat(&Vec::from_iter((0..tokens.len_of(1)).map(step)), 1)))?;
            model.logits(tokens, None)
        }
        Model::SmolLmBf16(_) => return Err("the records are for f32".into()),
    };
    judge(if tape.is_training() { "the output in training" } else { "the output" }, error(output))?;

    let (gradients, mut errors) = (output.backward_with(record.tensor("cotangent")?), Vec::new());
    for key in params.keys().filter(|&key| params.role(key) == Role::Trainable) {
        let name = params.name(key);
        let ours = gradients.param(params.find::<f32>(name).ok_or("every parameter is f32")?);
        let theirs = record.tensor::<f32>(&format!("grad.{name}"))?;
        errors.push((name, norm(&(&ours - &theirs)), norm(&theirs)));
    }
    if errors.len() != record.shapes().filter(|(name, _)| name.starts_with("grad.")).count() {
        return Err("PyTorch has more gradients".into());
    }
    // The gradient of a key's bias is zero but for rounding, so it is measured against the largest.
    let largest = errors.iter().map(|&(.., size)| size).fold(0.0, f64::max);
    let relative = |&(name, error, size)| (name, error / if size < 1e-9 * largest { largest } else { size });
    let (name, worst) =
        errors.iter().map(relative).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).ok_or("no gradient")?;
    judge(&format!("the worst of {} gradients, {name}", errors.len()), worst)
}

/// Prints the median time of a token, each of which is the likeliest after those before it.
fn decode<T: RealElement>(model: &SmolLm<T>, params: &Params, count: NonZero<usize>) {
    let (mut caches, mut token, mut times) = (Caches::default(), 1, Vec::new());
    for _ in 0..count.get() {
        let (start, tape) = (Instant::now(), Tape::with_params(params));
        token = model.logits(tape.copy([token]), Some(&mut caches)).argmax(-1).item();
        times.push(start.elapsed());
    }
    times.sort();
    println!("  a token takes {:.1?}", times[times.len() / 2]);
}

/// The most memory that this process has had, in bytes, if the system tells.
fn peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(1024.0 * status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()?)
}

fn main() -> Result<()> {
    let (arguments, start, mut params) = (Arguments::parse(), Instant::now(), Params::new(0));
    let model = match arguments.model {
        Name::Minilm => Model::MiniLm(MiniLm::new(&mut params)),
        Name::Resnet => Model::ResNet(ResNet::new(&mut params, 1000)),
        Name::Smollm => Model::SmolLm(SmolLm::new(&mut params)),
        Name::SmollmBf16 => Model::SmolLmBf16(SmolLm::new(&mut params)),
    };
    Checkpoint::open(&arguments.weights)?.only(|name| name != "embeddings.position_ids").load(&mut params)?;
    let (seconds, bytes) = (start.elapsed().as_secs_f64(), params.summary().bytes as f64);
    let memory = peak_memory().map_or(String::new(), |peak| format!(", at a peak of {:.3} times that", peak / bytes));
    println!("  built and loaded {:.0} MB in {seconds:.3} s{memory}", bytes / 1e6);
    for record in &arguments.records {
        compare(&model, &params, &Checkpoint::open(record)?)?;
    }
    match (arguments.decode, &model) {
        (None, _) => {}
        (Some(count), Model::SmolLm(model)) => decode(model, &params, count),
        (Some(count), Model::SmolLmBf16(model)) => decode(model, &params, count),
        _ => return Err("only SmolLM2 decodes".into()),
    }
    Ok(())
}
