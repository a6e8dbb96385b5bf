//! Examples as arrays, and the encoding that makes them from a user's files.

mod cell;
mod columns;
mod date;
mod examples;
mod feature;
mod header;
mod idx;
mod rows;
mod split;
mod table;
mod target;

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::options::Choices;
pub use cell::fold;
pub use examples::{Examples, InputRows, Targets};
use split::Split;
pub use table::Format;
use table::Table;

/// See CREDIT.md.
const DIGITS: &str = include_str!("digits.csv");
/// Up to this many distinct values can be classes or categories, whatever they look like.
const FEW: usize = 20;
const MOST_CLASSES: usize = 1000;
const MOST_EXAMPLES: usize = 1 << 24;
/// Of a table's columns, and of the network's inputs.
const MOST_INPUTS: usize = 1 << 18;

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
            file => columns::prepare(table(file, choices.format, None)?, choices),
        }
    }

    /// The examples of a saved run, which have this checksum. A table gets the run's own split and encoding.
    pub fn reload(path: Option<&Path>, choices: &Choices, encoding: &Encoding, checksum: u32) -> Result<Self> {
        let checked = |data: Self| {
            let is_same = data.checksum() == checksum && data.encoding.outline() == encoding.outline();
            if is_same { Ok(data) } else { Err(format!("{} holds other examples", data.name)) }
        };
        match &encoding.inputs {
            Inputs::Pixels { .. } => Self::load(path, choices).and_then(checked),
            Inputs::Columns(columns) => columns::restore(path, choices, encoding, columns, checked),
        }
    }

    /// Tells whether a resumed run sees the same examples.
    pub fn checksum(&self) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        self.train.hash(&mut crc);
        self.test.hash(&mut crc);
        crc.finalize()
    }

    /// The held-out score of always giving the training rows' commonest class, or their mean.
    pub fn baseline(&self) -> f64 {
        let held_out = self.test.len() as f64;
        match (&self.test.targets, &self.encoding.target) {
            (Targets::Labels(labels), _) => {
                let commonest = self.train.targets.commonest();
                labels.iter().filter(|&&label| Some(label) == commonest).count() as f64 / held_out
            }
            (Targets::Values(values), Target::Number(scale)) => {
                let squares: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
                (squares / held_out).sqrt() * scale.deviation
            }
            (Targets::Values(_), Target::Classes(_)) => unreachable!("classes have labels"),
        }
    }
}

/// The table in a file, or else the embedded digits.
fn table(path: Option<&Path>, format: Format, wanted: Option<&header::Wanted>) -> Result<Table> {
    match path {
        Some(file) => Table::read(file, format, wanted),
        None => Table::parse("handwritten digits", DIGITS, format, wanted),
    }
}

/// All that is needed to present new rows to a trained network, and to read its answers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Encoding {
    pub inputs: Inputs,
    pub target_name: String,
    pub target: Target,
    #[serde(default)]
    split: Split,
}

impl Encoding {
    /// What the network's form depends on.
    fn outline(&self) -> (usize, Option<[usize; 2]>, Task, usize) {
        (self.inputs.width(), self.inputs.image(), self.target.task(), self.target.width())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Inputs {
    Columns(Vec<feature::Column>),
    Pixels { shape: [usize; 2], scale: Scale },
}

impl Inputs {
    /// The number of inputs of the network.
    pub fn width(&self) -> usize {
        match self {
            Self::Columns(columns) => columns.iter().map(feature::Column::width).sum(),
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
    pub fn read_new(&self, path: &Path, choices: &Choices, notes: &mut Vec<String>) -> Result<InputRows> {
        match self {
            Self::Columns(columns) => columns::read_new(path, choices, columns, notes),
            Self::Pixels { shape, scale } => idx::read_new(path, *shape, *scale).map(InputRows::dense),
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

    /// A regression, given the scale of the training targets.
    fn number(scale: Scale) -> Result<Self> {
        if scale.deviation == 0.0 {
            return Err(format!(
                "the target is {} in every training example, so there is nothing to learn",
                scale.mean
            ));
        }
        Ok(Self::Number(scale))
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

/// The distinct items in the order in which they first appear, and the position of each item among those.
fn distinct<T: Hash + Eq + Clone>(items: impl Iterator<Item = T>) -> (Vec<T>, Vec<usize>) {
    let (mut found, mut positions) = (Vec::new(), HashMap::new());
    let position = |item: T| {
        *positions.entry(item).or_insert_with_key(|item| {
            found.push(item.clone());
            found.len() - 1
        })
    };
    let codes = items.map(position).collect();
    (found, codes)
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
