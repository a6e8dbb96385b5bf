//! Trains a small GPT on the characters of a text file, and writes some text of its own.

#[path = "../common/device.rs"]
mod device;
mod model;
#[path = "../common/program.rs"]
#[expect(dead_code, reason = "it writes no file")]
mod program;

use std::collections::BTreeSet;
use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use wengert::prelude::*;

use device::DeviceName;
use model::{CONTEXT, Caches, Gpt};
use program::{Result, about, exit_status, print};

const BATCH: usize = 12;
/// The shortest text whose last tenth holds a prediction.
const SHORTEST: usize = 20;
const MOST_BYTES: u64 = 1 << 28;
const MOST_KINDS: usize = 1 << 16;

/// Trains a 4-layer GPT on the characters of a text, judges it on the last tenth, and prints a sample.
#[derive(Parser)]
struct Arguments {
    /// A text in UTF-8
    file: PathBuf,
    /// How many batches to train on
    #[arg(long, default_value = "2000")]
    steps: NonZero<u64>,
    /// Decides the first weights, the batches and the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many threads to use [default: all cores]
    #[arg(long)]
    threads: Option<NonZero<usize>>,
    /// Where to compute
    #[arg(long, value_enum, ignore_case = true, default_value = "cpu")]
    device: DeviceName,
    /// How many characters to write
    #[arg(long, default_value_t = 500)]
    sample: usize,
    /// Print only {"val_loss": ..., "seconds": ...}
    #[arg(long)]
    json: bool,
}

/// The distinct characters of a text, and the text as positions among them.
fn read(path: &Path) -> std::result::Result<(Vec<char>, Vec<usize>), Box<dyn Error>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
        return Err("it is over the limit of 256 MiB".into());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err("it is not UTF-8 text; save it in UTF-8".into());
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    if alphabet.len() > MOST_KINDS {
        return Err(format!("it has {} kinds of character, and the limit is {MOST_KINDS}", alphabet.len()).into());
    }
    let tokens = Vec::from_iter(text.chars().map(|character| alphabet.partition_point(|&other| other < character)));
    if tokens.len() < SHORTEST {
        return Err(format!("it has {} characters, and training needs at least {SHORTEST}", tokens.len()).into());
    }
    Ok((alphabet, tokens))
}

fn train(
    world: &World,
    (model, params): (&Gpt, &mut Params),
    text: &[usize],
    random: &mut Random,
    progress: &ProgressBar,
    steps: u64,
) -> Result<()> {
    let mut optimizer = AdamW::new(1e-3)
        .with_betas(0.9, 0.99)
        .with_weight_decay(0.1)
        .with_group(Group::new(params.matching(|_, shape| shape.len() < 2)).with_weight_decay(0.0))
        .with_schedule(Schedule::cosine(steps, 0.1).with_warm_up(steps / 20))
        .with_clip_norm(1.0);
    let (length, mut recent) = (text.len().min(CONTEXT + 1), None);
    let mut windows = Array2::zeros([BATCH, length]);
    // Every rank draws the whole batch, and trains on its own part.
    let own = Batches::new(BATCH, BATCH).shard(world).epoch(0).next().expect("there is one batch");
    for _ in 0..steps {
        for mut window in windows.rows_mut() {
            window.assign(&ArrayView1::from(&text[random.below(text.len() - length + 1)..][..length]));
        }
        let loss = optimizer.step(params, |tape| model.loss(tape.constant(own.of(&windows))));
        let loss = loss.map_err(|error| error.to_string())?;
        let smooth = *recent.insert(0.95 * recent.unwrap_or(loss) + 0.05 * loss);
        progress.set_message(format!("loss {smooth:.3}"));
        progress.inc(1);
    }
    progress.finish();
    Ok(())
}

/// The mean loss of every character but the first, in consecutive windows.
fn evaluate(model: &Gpt, params: &Params, text: &[usize]) -> f64 {
    let window = |start: usize| {
        let window = &text[start..text.len().min(start + CONTEXT + 1)];
        f64::from(model.loss(Tape::with_params(params).constant(window)).item()) * (window.len() - 1) as f64
    };
    (0..text.len() - 1).step_by(CONTEXT).map(window).sum::<f64>() / (text.len() - 1) as f64
}

/// `count` tokens that follow `first`, each drawn from the model's prediction.
fn sample(model: &Gpt, params: &Params, first: usize, count: usize, random: &mut Random) -> Vec<usize> {
    let (mut tokens, mut caches) = (vec![first], Caches::default());
    for _ in 0..count {
        // The model knows only so many positions, so a full cache starts again from its second half.
        let mut unseen = 1;
        if caches[0].len() == CONTEXT {
            (caches, unseen) = (Caches::default(), CONTEXT / 2);
        }
        let tape = Tape::with_params(params);
        let logits = model.logits_after(tape.copy(&tokens[tokens.len() - unseen..]), &mut caches);
        let (totals, drawn) = (logits.slice(s![-1]).softmax(0).cumsum(0).to_vec(), random.uniform() as f32);
        tokens.push(totals.partition_point(|&total| total <= drawn).min(totals.len() - 1));
    }
    tokens
}

fn run(arguments: &Arguments) -> Result<()> {
    let (world, start) = (World::join().map_err(|error| error.to_string())?, Instant::now());
    let (alphabet, tokens) = read(&arguments.file).map_err(about(&arguments.file))?;
    let (training, held_out) = tokens.split_at(tokens.len() * 9 / 10);
    let (mut params, mut random) = (Params::new(arguments.seed), Random::new(arguments.seed));
    let model = Gpt::new(&mut params, alphabet.len(), &mut random);
    params.move_to(&arguments.device.open());
    params.share(&world).map_err(|error| error.to_string())?;

    let (steps, is_quiet) = (arguments.steps.get(), arguments.json || world.rank() > 0);
    let progress = if is_quiet { ProgressBar::hidden() } else { ProgressBar::new(steps) };
    progress
        .set_style(ProgressStyle::with_template("{bar:30} step {pos}/{len}, {msg}, {eta} left").expect("it is valid"));
    if !is_quiet {
        let (all, kinds, last) = (tokens.len(), alphabet.len(), held_out.len());
        print(format!("{all} characters of {kinds} kinds, the last {last} held out\n"))?;
    }
    train(&world, (&model, &mut params), training, &mut random, &progress, steps)?;
    if world.rank() > 0 {
        return Ok(());
    }
    let (loss, seconds) = (evaluate(&model, &params, held_out), start.elapsed().as_secs_f64());
    if arguments.json {
        let mut object = serde_json::json!({ "val_loss": loss, "seconds": seconds });
        if cfg!(feature = "mpi") {
            object["ranks"] = world.size().into();
        }
        return print(format!("{object}\n"));
    }
    print(format!("held-out loss {loss:.3} nats a character, after {seconds:.1} s\n\n"))?;
    let written =
        sample(&model, &params, tokens[0], arguments.sample, &mut random).into_iter().map(|token| alphabet[token]);
    // A terminal would obey a control character that the text had taught the model.
    let shown = written.map(|c| if c.is_control() && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c });
    print(shown.skip(1).chain(['\n']).collect())
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(threads) = arguments.threads {
        wengert::set_threads(threads.get());
    }
    exit_status(run(&arguments))
}
