//! Fine-tunes the published ResNet-18 on a folder of IDX images: first a new head, and then all of it.

#[path = "common/device.rs"]
mod device;
#[path = "common/idx.rs"]
mod idx;
#[path = "common/program.rs"]
mod program;
#[path = "published/resnet.rs"]
mod resnet;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use wengert::prelude::*;

use device::DeviceName;
use idx::Split;
use program::{Result, about, check_destination, exit_status, print};
use resnet::ResNet;

const BATCH: usize = 32;
const MOST_CLASSES: usize = 1000;
/// Of each colour in ImageNet, which the published weights expect to have been taken out.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// Trains a new head for ResNet-18, then unfreezes the rest, and reports the accuracy on the test images.
#[derive(Parser)]
struct Arguments {
    /// The model.safetensors of timm/resnet18.a1_in1k
    weights: PathBuf,
    /// A folder of four IDX files, named as MNIST's are
    data: PathBuf,
    /// How many epochs train the head alone
    #[arg(long, default_value_t = 1)]
    head_epochs: u16,
    /// How many epochs then train everything
    #[arg(long, default_value_t = 2)]
    epochs: u16,
    /// The height and the width that images are resized to
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(32..=512))]
    size: u16,
    /// Where to write the model after each epoch
    #[arg(long)]
    save: Option<PathBuf>,
    /// Decides the new head and the batches
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many threads to use [default: all cores]
    #[arg(long)]
    threads: Option<NonZero<usize>>,
    /// Where to compute
    #[arg(long, value_enum, ignore_case = true, default_value = "cpu")]
    device: DeviceName,
}

/// Grey images from 0 to 1, and their classes.
struct Examples {
    images: Array4<f32>,
    labels: Array1<usize>,
}

/// The training examples, the test examples, and the label of each class.
fn read(folder: &Path) -> Result<([Examples; 2], Vec<f64>)> {
    let splits = idx::read_folder(folder)?;
    let mut classes = Vec::from_iter(splits.iter().flat_map(|split| split.labels.iter().copied()));
    classes.sort_by(f64::total_cmp);
    classes.dedup();
    if !(2..=MOST_CLASSES).contains(&classes.len()) || classes.iter().any(|label| label.fract() != 0.0) {
        return Err(about(folder)(format!("the labels must be whole numbers, of 2 to {MOST_CLASSES} kinds")));
    }
    let [least, most] = [f32::min, f32::max].map(|pick| splits[0].images.fold(f32::NAN, |a, &b| pick(a, b)));
    let examples = splits.map(|Split { images, shape: [height, width], labels }| {
        let scaled = images.mapv_into(|pixel| (pixel - least) / (most - least).max(f32::MIN_POSITIVE));
        Examples {
            images: scaled.into_shape_with_order((labels.len(), 1, height, width)).expect("each image is a row"),
            labels: labels.iter().map(|label| classes.partition_point(|class| class < label)).collect(),
        }
    });
    Ok((examples, classes))
}

fn logits<'t>(model: &ResNet, grey: Var<'t>, size: u16) -> Var<'t> {
    let [mean, deviation] = [MEAN, DEVIATION].map(|colours| grey.tape().copy(colours).reshape([3, 1, 1]));
    model.logits((grey.interpolate([usize::from(size); 2], Interpolation::Linear) - mean) / deviation)
}

fn accuracy(model: &ResNet, params: &Params, test: &Examples, size: u16) -> f64 {
    let right = |batch: Batch| {
        let tape = Tape::with_params(params);
        logits(model, tape.constant(batch.of(&test.images)), size).argmax(-1).eq(&batch.of(&test.labels)).count()
    };
    Batches::new(test.labels.len(), BATCH).epoch(0).map(right).sum::<usize>() as f64 / test.labels.len() as f64
}

fn describe(path: &Path) -> impl Fn(CheckpointError) -> String {
    move |error| if matches!(error, CheckpointError::Io { .. }) { error.to_string() } else { about(path)(error) }
}

fn run(arguments: &Arguments) -> Result<()> {
    let (weights, size) = (&arguments.weights, arguments.size);
    if let Some(path) = &arguments.save {
        check_destination(path)?;
        if path.canonicalize().is_ok_and(|path| weights.canonicalize().ok() == Some(path)) {
            return Err(about(weights)("--save would replace the published weights; choose another name"));
        }
    }
    let ([train, test], classes) = read(&arguments.data)?;
    let mut params = Params::new(arguments.seed);
    let model = ResNet::new(&mut params, classes.len());
    let is_body = |name: &str| !name.starts_with("fc.");
    Checkpoint::open(weights).and_then(|file| file.only(is_body).load(&mut params)).map_err(describe(weights))?;
    params.move_to(&arguments.device.open());

    let (mut body, batches) = (params.matching(|name, _| is_body(name)), Batches::new(train.labels.len(), BATCH));
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len}, {msg}, {eta} left").expect("it is valid");
    let mut epoch = 0;
    params.freeze(body.clone());
    // The batch norms keep their statistics, or the features that the head has learned would shift.
    body.retain(|&key| params.role(key) != Role::Buffer);
    for (stage, epochs, rate) in [("the head", arguments.head_epochs, 1e-2), ("everything", arguments.epochs, 1e-3)] {
        let steps = u64::from(epochs.max(1)) * batches.per_epoch() as u64;
        let mut optimizer = AdamW::new(rate).with_schedule(Schedule::cosine(steps, 0.0).with_warm_up(steps / 10));
        for _ in 0..epochs {
            epoch += 1;
            let (title, mut total) = (format!("epoch {epoch}, {stage}:"), 0.0);
            let progress = ProgressBar::new(batches.per_epoch() as u64).with_style(style.clone()).with_prefix(title);
            for batch in batches.shuffled(arguments.seed).epoch(epoch) {
                let (images, labels) = (batch.of(&train.images), batch.of(&train.labels));
                let loss = optimizer
                    .step(&mut params, |tape| logits(&model, tape.constant(&images), size).cross_entropy(&labels))
                    .map_err(|error| format!("in epoch {epoch}: {error}"))?;
                total += f64::from(loss) * batch.len() as f64;
                progress.set_message(format!("loss {loss:.3}"));
                progress.inc(1);
            }
            progress.set_message("testing");
            let (loss, percent) = (total / train.labels.len() as f64, 100.0 * accuracy(&model, &params, &test, size));
            progress.finish_and_clear();
            print(format!("{} loss {loss:.3}, test accuracy {percent:.1}%\n", progress.prefix()))?;
            if let Some(path) = &arguments.save {
                let saved = Checkpoint::new(&params).with_metadata("classes", format!("{classes:?}"));
                saved.with_metadata("size", size).save(path).map_err(describe(path))?;
            }
        }
        params.unfreeze(body.clone());
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(threads) = arguments.threads {
        wengert::set_threads(threads.get());
    }
    exit_status(run(&arguments))
}
