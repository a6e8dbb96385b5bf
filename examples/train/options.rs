//! The command line.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::data::{Format, Task, fold};
use crate::device::DeviceName;
use crate::model::Kind;

/// Trains a small network on a CSV file, on a folder of IDX images or, by default, on embedded handwritten digits.
#[derive(clap::Parser)]
#[command(name = "train", version, after_help = "Exit status: 0 on success, 2 if an option or a file is at fault.")]
pub struct Options {
    /// A CSV file, of which a fifth is held out, or a folder of MNIST-style IDX files with their own test split
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// How many passes to make over the training rows, in all [default: --decay-epochs]
    #[arg(long, value_name = "N")]
    pub epochs: Option<NonZero<usize>>,
    /// How many threads to use; the result does not depend on it [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
    /// Where to compute
    #[arg(long, value_enum, ignore_case = true, default_value = "cpu")]
    pub device: DeviceName,
    /// Write a checkpoint after every epoch
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Continue the run that wrote this checkpoint, on the same --data
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
    /// Do not train, but print what the model from --resume makes of these rows or images
    #[arg(long, value_name = "FILE", requires = "resume", conflicts_with_all = ["save", "plot"])]
    pub predict: Option<PathBuf>,
    /// Draw the learning curves
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    pub plot: Option<PathBuf>,
    /// Print one JSON object, without a progress bar or a summary
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub choices: Choices,
}

/// The options that make a run what it is. A checkpoint remembers them.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Choices {
    /// The column to predict [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// What kind of target it is [default: classification for text or a few distinct integers]
    #[arg(long, ignore_case = true)]
    pub task: Option<Task>,
    /// Take this column as categories, each exactly as it is written (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub text: Vec<String>,
    /// Take this column as categories, with Red and RED, or 1 and 1.0, as one (repeatable)
    #[arg(long, value_name = "COLUMN")]
    #[serde(default)]
    pub merge: Vec<String>,
    /// Take this column as numbers, even if it looks like a row number (repeatable)
    #[arg(long, value_name = "COLUMN")]
    #[serde(default)]
    pub number: Vec<String>,
    /// Leave this column out (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub ignore: Vec<String>,
    /// Take cells that hold exactly this text as empty (repeatable)
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    #[serde(default)]
    pub missing: Vec<String>,
    /// The network [default: mlp]
    #[arg(long, ignore_case = true)]
    pub model: Option<Kind>,
    /// Decides the held-out rows, the initial weights, the shuffling and the dropout [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Over how many epochs the learning rate falls, to stay low after [default: chosen for the model and the data]
    #[arg(long, value_name = "N")]
    pub decay_epochs: Option<NonZero<usize>>,
    #[command(flatten)]
    #[serde(default)]
    pub format: Format,
}

impl Choices {
    pub fn kind(&self) -> Kind {
        self.model.unwrap_or(Kind::Mlp)
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// The options that can be repeated.
    pub fn lists(&self) -> [(&'static str, &[String]); 5] {
        let Self { text, merge, number, ignore, missing, .. } = self;
        [("text", text), ("merge", merge), ("number", number), ("ignore", ignore), ("missing", missing)]
    }

    /// The first of these options that differs from a saved run's, as that run had it. One that is not given agrees.
    pub fn conflict_with(&self, saved: &Self) -> Option<String> {
        let mut pairs = self.spelled().zip(saved.spelled());
        let ((name, _), (_, values)) = pairs.find(|((_, ours), (_, theirs))| !ours.is_empty() && ours != theirs)?;
        let values = Vec::from_iter(values.iter().map(|value| format!("--{name} {value:?}")));
        Some(if values.is_empty() { format!("no --{name}") } else { values.join(" ") })
    }

    fn spelled(&self) -> impl Iterator<Item = (&'static str, BTreeSet<String>)> {
        fn set(values: impl IntoIterator<Item: ToString>) -> BTreeSet<String> {
            values.into_iter().map(|value| fold(&value.to_string())).collect()
        }
        let single = [
            ("model", set(self.model)),
            ("target", set(&self.target)),
            ("task", set(self.task.map(|task| format!("{task:?}")))),
            ("seed", set(self.seed)),
            ("decay-epochs", set(self.decay_epochs)),
        ];
        single.into_iter().chain(self.lists().map(|(name, list)| (name, set(list))))
    }
}

fn svg_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    if is_svg { Ok(path) } else { Err("the plot is SVG, so its name must end in .svg") }
}
