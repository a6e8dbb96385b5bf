//! Examples as arrays, and the encoding that makes them from a user's files.

mod cell;
mod columns;
mod idx;
mod table;

use std::path::Path;

use serde::{Deserialize, Serialize};
use wengert::prelude::*;

use crate::Result;
use crate::options::Choices;
pub use cell::fold;
use table::Table;

/// See CREDIT.md.
const DIGITS: &str = include_str!("digits.csv");
/// Up to this many distinct values can be classes or categories, whatever they look like.
const FEW: usize = 20;
const MOST_CLASSES: usize = 1000;
const MOST_EXAMPLES: usize = 1 << 24;
/// Of a table's columns, and of the network's inputs.
const MOST_INPUTS: usize = 1 << 18;
/// Of all the inputs of all the examples in a file. Compression or categories can make a small file hold that many.
const MOST_VALUES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Task {
    Classification,
    Regression,
}

pub struct Data {
    pub name: String,
    pub train: Examples,
    pub test: Examples,
    pub encoding: Encoding,
    /// What was assumed, filled in or left out.
    pub notes: Vec<String>,
}

impl Data {
    /// Reads a CSV file or a folder of IDX files, or else takes the embedded digits.
    pub fn load(path: Option<&Path>, choices: &Choices) -> Result<Self> {
        match path {
            Some(folder) if folder.is_dir() => idx::prepare(folder, choices),
            Some(file) => columns::prepare(Table::read(file, 2)?, choices),
            None => columns::prepare(Table::parse("handwritten digits", DIGITS, 2)?, choices),
        }
    }

    /// Tells whether a resumed run sees the same examples.
    pub fn checksum(&self) -> u32 {
        let (mut crc, mut bytes) = (crc32fast::Hasher::new(), Vec::new());
        for part in [&self.train, &self.test] {
            for (row, inputs) in part.inputs.rows().into_iter().enumerate() {
                bytes.clear();
                bytes.extend(inputs.iter().flat_map(|input| input.to_le_bytes()));
                bytes.extend(match &part.targets {
                    Targets::Labels(labels) => (labels[row] as u32).to_le_bytes(),
                    Targets::Values(values) => values[row].to_le_bytes(),
                });
                crc.update(&bytes);
            }
        }
        crc.finalize()
    }
}

pub struct Examples {
    /// One example in each row.
    pub inputs: Array2<f32>,
    pub targets: Targets,
}

impl Examples {
    pub fn len(&self) -> usize {
        self.inputs.nrows()
    }
}

pub enum Targets {
    Labels(Vec<usize>),
    /// Scaled like the inputs.
    Values(Vec<f32>),
}

impl Targets {
    fn scaled(numbers: &[f64], scale: Scale) -> Self {
        Self::Values(numbers.iter().map(|&number| scale.apply(number)).collect())
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        match self {
            Self::Labels(labels) => Self::Labels(rows.iter().map(|&row| labels[row]).collect()),
            Self::Values(values) => Self::Values(rows.iter().map(|&row| values[row]).collect()),
        }
    }
}

/// All that is needed to present new rows to a trained network, and to read its answers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Encoding {
    pub inputs: Inputs,
    pub target_name: String,
    pub target: Target,
}

impl Encoding {
    /// What the network's form depends on.
    pub fn outline(&self) -> (usize, Option<[usize; 2]>, Task, usize) {
        (self.inputs.width(), self.inputs.image(), self.target.task(), self.target.width())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Inputs {
    Columns(Vec<columns::Column>),
    Pixels { shape: [usize; 2], scale: Scale },
}

impl Inputs {
    /// The number of inputs of the network.
    pub fn width(&self) -> usize {
        match self {
            Self::Columns(columns) => columns.iter().map(columns::Column::width).sum(),
            Self::Pixels { shape, .. } => shape[0].saturating_mul(shape[1]),
        }
    }

    /// The height and width of an example as an image. Columns make one if there is a square number of them.
    pub fn image(&self) -> Option<[usize; 2]> {
        match self {
            Self::Columns(_) => Some([self.width().isqrt(); 2]).filter(|[side, _]| side * side == self.width()),
            Self::Pixels { shape, .. } => Some(*shape),
        }
    }

    /// Encodes a file of new examples, which is of the kind that the model was trained on.
    pub fn read_new(&self, path: &Path, notes: &mut Vec<String>) -> Result<Array2<f32>> {
        match self {
            Self::Columns(columns) => columns::read_new(path, columns, notes),
            Self::Pixels { shape, scale } => idx::read_new(path, *shape, *scale),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Target {
    Classes(Vec<String>),
    Number(Scale),
}

impl Target {
    fn classes(names: Vec<String>) -> Result<Self> {
        match names.len() {
            2..=MOST_CLASSES => Ok(Self::Classes(names)),
            found => Err(format!("classification needs 2 to {MOST_CLASSES} classes, but there are {found}")),
        }
    }

    pub fn task(&self) -> Task {
        match self {
            Self::Classes(_) => Task::Classification,
            Self::Number(_) => Task::Regression,
        }
    }

    /// The number of outputs of the network.
    pub fn width(&self) -> usize {
        match self {
            Self::Classes(names) => names.len(),
            Self::Number(_) => 1,
        }
    }
}

/// Takes the numbers that it was learnt from to mean 0 and standard deviation 1.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scale {
    pub mean: f64,
    pub deviation: f64,
}

impl Scale {
    fn of(numbers: impl Iterator<Item = f64> + Clone) -> Self {
        // Measuring from one of the numbers makes the deviation of a constant column exactly 0.
        let origin = numbers.clone().next().unwrap_or(0.0);
        let (count, sum) = numbers.clone().fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + (x - origin)));
        let mean = origin + sum / f64::max(count, 1.0);
        let squares: f64 = numbers.map(|x| (x - mean).powi(2)).sum();
        Self { mean, deviation: (squares / f64::max(count, 1.0)).sqrt() }
    }

    /// What never varied in training carries no information, and gives 0. The bound keeps a network's `f32` finite.
    fn apply(self, number: f64) -> f32 {
        if self.deviation == 0.0 { 0.0 } else { ((number - self.mean) / self.deviation).clamp(-1e12, 1e12) as f32 }
    }

    pub fn undo(self, scaled: f32) -> f64 {
        self.mean + self.deviation * f64::from(scaled)
    }
}

/// `1 row`, `2 rows`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A number to five significant digits.
pub fn round(number: f64) -> f64 {
    format!("{number:.4e}").parse().expect("a printed number parses")
}

/// A user's text for a message: cut short, and with control characters escaped.
fn quote(text: &str) -> String {
    let shown: String = text.chars().take(60).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// The first few texts, quoted.
pub fn list(texts: &[String]) -> String {
    let shown: Vec<String> = texts.iter().take(12).map(|text| quote(text)).collect();
    match texts.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
