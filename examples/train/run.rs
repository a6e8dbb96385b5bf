//! The training loop, and what a checkpoint remembers of it.

use std::num::NonZero;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wengert::prelude::*;

use crate::data::{Data, Encoding, Examples, Inputs, Target, Targets};
use crate::options::Choices;
use crate::{Result, about, model};

/// The key of a checkpoint's metadata that holds the [`Run`], as JSON.
const KEY: &str = "train.run";

/// What is known of a run apart from its tensors.
#[derive(Serialize, Deserialize)]
pub struct Run {
    /// With the defaults filled in.
    pub choices: Choices,
    pub encoding: Encoding,
    /// Of the examples.
    checksum: u32,
    /// How many epochs were asked for.
    pub epochs: usize,
    /// The epochs that are done.
    pub history: Vec<Epoch>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Epoch {
    /// The mean over the epoch's steps.
    pub train_loss: f64,
    pub test_loss: f64,
    /// On the held-out examples: the accuracy, or the root mean squared error in the target's unit.
    pub score: f64,
}

impl Run {
    pub fn new(choices: Choices, data: &Data) -> Self {
        let (encoding, default_epochs) =
            (data.encoding.clone(), model::default_epochs(choices.kind(), data.train.len()));
        let epochs = choices.decay_epochs.map_or(default_epochs, usize::from);
        let choices = Choices {
            target: matches!(encoding.inputs, Inputs::Columns(_)).then(|| encoding.target_name.clone()),
            task: Some(encoding.target.task()),
            model: Some(choices.kind()),
            seed: Some(choices.seed()),
            decay_epochs: NonZero::new(epochs),
            ..choices
        };
        Self { choices, encoding, checksum: data.checksum(), epochs, history: Vec::new() }
    }

    /// Reads a checkpoint of a run with which `choices` agree.
    pub fn open(path: &Path, choices: &Choices) -> Result<(Self, Checkpoint)> {
        let checkpoint = Checkpoint::open(path).map_err(describe(path))?;
        let run = checkpoint.metadata(KEY).and_then(|json| serde_json::from_str::<Self>(json).ok());
        let run = run.filter(|run| run.could_be_in(&checkpoint));
        let run =
            run.ok_or_else(|| about(path)("the checkpoint is of another model: train --save did not write it"))?;
        match choices.conflict_with(&run.choices) {
            Some(option) => Err(about(path)(format!("the checkpoint is of another model, trained with {option}"))),
            None => Ok((run, checkpoint)),
        }
    }

    /// Whether a network can be built from it, and one no larger than the checkpoint's tensors could fill.
    fn could_be_in(&self, checkpoint: &Checkpoint) -> bool {
        let size = |(_, shape): (_, &[usize])| shape.iter().fold(1, |size: usize, &len| size.saturating_mul(len));
        let weights: usize = checkpoint.shapes().map(size).sum();
        let widths = [self.encoding.inputs.width(), self.encoding.target.width()];
        self.epochs > 0 && widths.iter().all(|width| (1..=weights / model::HIDDEN).contains(width))
    }

    /// The examples at `path`, as this run saw them.
    pub fn data(&self, path: Option<&Path>) -> Result<Data> {
        Data::reload(path, &self.choices, &self.encoding, self.checksum)
    }

    /// How many of this run's epochs the file that `--save` names holds already. It must hold nothing else.
    pub fn epochs_saved_in(&self, path: &Path) -> Result<usize> {
        if !path.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(0);
        }
        let saved = Checkpoint::open(path).ok().and_then(|file| serde_json::from_str::<Self>(file.metadata(KEY)?).ok());
        let identity = |run: &Self| serde_json::json!([run.choices, run.encoding, run.checksum]);
        let cause = match saved {
            None => "it is not a checkpoint of train".into(),
            Some(saved) if identity(&saved) != identity(self) => "it holds another run".into(),
            Some(saved) if saved.history.len() > self.epochs => format!("it holds {} epochs", saved.history.len()),
            Some(saved) => return Ok(saved.history.len()),
        };
        Err(about(path)(format!("--save would replace this, and {cause}; choose another name, or delete it first")))
    }
}

/// A checkpoint's error, with the name of its file.
pub fn describe(path: &Path) -> impl Fn(CheckpointError) -> String {
    move |error| if matches!(error, CheckpointError::Io { .. }) { error.to_string() } else { about(path)(error) }
}

pub struct Trainer<'a> {
    pub run: Run,
    pub params: Params,
    pub optimizer: AdamW,
    pub world: &'a World,
    network: Sequential,
    data: &'a Data,
}

impl<'a> Trainer<'a> {
    pub fn new(run: Run, data: &'a Data, device: &Device, world: &'a World) -> Result<Self> {
        let mut params = Params::new(run.choices.seed());
        params.move_to(device);
        let network = model::network(run.choices.kind(), &run.encoding, &mut params)?;
        let decay_epochs = run.choices.decay_epochs.map_or(run.epochs, usize::from);
        let optimizer = model::optimizer(&params, data.train.len(), decay_epochs);
        Ok(Self { run, params, optimizer, world, network, data })
    }

    /// Makes the next pass over the training examples, calling `stepped` after each batch.
    pub fn train_epoch(&mut self, stepped: impl Fn()) -> Result<Epoch> {
        let (examples, done) = (&self.data.train, self.run.history.len());
        let mut total = 0.0;
        for batch in model::batches(examples.len()).shuffled(self.run.choices.seed()).shard(self.world).epoch(done) {
            let (inputs, targets) = (examples.inputs.select(&batch), examples.targets.select(&batch));
            let step = self
                .optimizer
                .step(&mut self.params, |tape| loss(self.network.forward(tape.constant(&inputs)), &targets));
            total += f64::from(step.map_err(|error| format!("in epoch {}: {error}", done + 1))?) * batch.len() as f64;
            stepped();
        }
        let (test_loss, score) = self.evaluate(&self.data.test);
        let epoch = Epoch { train_loss: self.world.sum([total])[0] / examples.len() as f64, test_loss, score };
        self.run.history.push(epoch);
        Ok(epoch)
    }

    fn evaluate(&self, examples: &Examples) -> (f64, f64) {
        let (mut total, mut right) = (0.0, 0);
        let own = model::blocks(examples.len()).skip(self.world.rank()).step_by(self.world.size());
        for (rows, outputs) in model::infer(&self.network, &self.params, &examples.inputs, own) {
            let targets = examples.targets.select(&rows);
            total += f64::from(loss(Tape::new().constant(&outputs), &targets).item()) * rows.len() as f64;
            if let Targets::Labels(labels) = targets {
                right += outputs.outer_iter().map(model::most_likely).zip(labels).filter(|(a, b)| a == b).count();
            }
        }
        let [loss, accuracy] = self.world.sum([total, right as f64]).map(|sum| sum / examples.len() as f64);
        match self.run.encoding.target {
            Target::Classes(_) => (loss, accuracy),
            Target::Number(scale) => (loss, loss.sqrt() * scale.deviation),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let run = serde_json::to_string(&self.run).map_err(about(path))?;
        let checkpoint = Checkpoint::with_optimizer(&self.params, &self.optimizer).with_metadata(KEY, run);
        checkpoint.save(path).map_err(describe(path))
    }
}

fn loss<'t>(outputs: Var<'t>, targets: &Targets) -> Var<'t> {
    match targets {
        Targets::Labels(labels) => outputs.cross_entropy(labels),
        Targets::Values(values) => outputs.flatten().mse(values),
    }
}
