//! The command line.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::data::{Task, fold};
use crate::model::Kind;

/// Trains a small network on a CSV file, on a folder of IDX images or, by default, on embedded handwritten digits.
#[derive(clap::Parser)]
#[command(name = "train", version, after_help = "Exit status: 0 on success, 2 if an option or a file is at fault.")]
pub struct Options {
    /// A CSV file, of which a fifth is held out, or a folder of MNIST-style IDX files with their own test split
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub choices: Choices,
    /// How many passes to make over the training rows, in all [default: --decay-epochs]
    #[arg(long, value_name = "N")]
    pub epochs: Option<NonZero<usize>>,
    /// How many threads to use; the result does not depend on it [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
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
    /// Take this column as categories, whatever it holds (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub text: Vec<String>,
    /// Leave this column out (repeatable)
    #[arg(long, value_name = "COLUMN")]
    pub ignore: Vec<String>,
    /// The network [default: mlp]
    #[arg(long, ignore_case = true)]
    pub model: Option<Kind>,
    /// Decides the held-out rows, the initial weights, the shuffling and the dropout [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Over how many epochs the learning rate falls, to stay low after [default: chosen for the model and the data]
    #[arg(long, value_name = "N")]
    pub decay_epochs: Option<NonZero<usize>>,
}

impl Choices {
    pub fn kind(&self) -> Kind {
        self.model.unwrap_or(Kind::Mlp)
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// The first of these options that differs from a saved run's, as that run had it. One that is not given agrees.
    pub fn conflict_with(&self, saved: &Self) -> Option<String> {
        let mut pairs = self.spelled().into_iter().zip(saved.spelled());
        let ((name, _), (_, values)) = pairs.find(|((_, ours), (_, theirs))| !ours.is_empty() && ours != theirs)?;
        let values = Vec::from_iter(values.iter().map(|value| format!("--{name} {value:?}")));
        Some(if values.is_empty() { format!("no --{name}") } else { values.join(" ") })
    }

    fn spelled(&self) -> [(&'static str, BTreeSet<String>); 7] {
        fn set(values: impl IntoIterator<Item: ToString>) -> BTreeSet<String> {
            values.into_iter().map(|value| fold(&value.to_string())).collect()
        }
        [
            ("model", set(self.model)),
            ("target", set(&self.target)),
            ("task", set(self.task.map(|task| format!("{task:?}")))),
            ("text", set(&self.text)),
            ("ignore", set(&self.ignore)),
            ("seed", set(self.seed)),
            ("decay-epochs", set(self.decay_epochs)),
        ]
    }
}

fn svg_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    if is_svg { Ok(path) } else { Err("the plot is SVG, so its name must end in .svg") }
}
