//! Encoded examples in memory.

use wengert::prelude::*;

use super::{MOST_CLASSES, Scale};

pub struct Examples {
    pub inputs: InputRows,
    pub targets: Targets,
}

impl Examples {
    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    /// Feeds each example's inputs, zeros included, and then its target to `crc`.
    pub(super) fn hash(&self, crc: &mut crc32fast::Hasher) {
        let mut bytes = vec![[0; 4]; self.inputs.width];
        for row in 0..self.len() {
            bytes.as_flattened_mut().fill(0);
            self.inputs.entries(row).for_each(|(place, value)| bytes[place] = value.to_le_bytes());
            crc.update(bytes.as_flattened());
            crc.update(&match &self.targets {
                Targets::Labels(labels) => (labels[row] as u32).to_le_bytes(),
                Targets::Values(values) => values[row].to_le_bytes(),
            });
        }
    }
}

/// The network's inputs for many examples. A column of a table sets at most one input, so only that one is stored.
pub struct InputRows {
    pub width: usize,
    /// One example in each row.
    pub values: Array2<f32>,
    /// The input that each value sets, unless there is a value for every input.
    pub(super) places: Option<Array2<u32>>,
}

impl InputRows {
    pub(super) fn dense(values: Array2<f32>) -> Self {
        Self { width: values.ncols(), values, places: None }
    }

    pub fn len(&self) -> usize {
        self.values.nrows()
    }

    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f32)> {
        let place = move |column| self.places.as_ref().map_or(column, |places| places[[row, column]] as usize);
        self.values.row(row).into_iter().enumerate().map(move |(column, &value)| (place(column), value))
    }

    /// These rows, with all their inputs.
    pub fn select(&self, rows: &[usize]) -> Array2<f32> {
        if self.places.is_none() {
            return self.values.select(Axis(0), rows);
        }
        let mut inputs = Array2::zeros((rows.len(), self.width));
        for (mut inputs, &row) in inputs.rows_mut().into_iter().zip(rows) {
            self.entries(row).for_each(|(place, value)| inputs[place] = value);
        }
        inputs
    }
}

pub enum Targets {
    Labels(Vec<usize>),
    /// Scaled like the inputs.
    Values(Vec<f32>),
}

impl Targets {
    pub(super) fn scaled(numbers: &[f64], scale: Scale) -> Self {
        Self::Values(numbers.iter().map(|&number| scale.apply(number)).collect())
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        match self {
            Self::Labels(labels) => Self::Labels(rows.iter().map(|&row| labels[row]).collect()),
            Self::Values(values) => Self::Values(rows.iter().map(|&row| values[row]).collect()),
        }
    }

    /// The number of examples of each class.
    pub(super) fn class_sizes(&self) -> Option<Vec<usize>> {
        let Self::Labels(labels) = self else { return None };
        let mut sizes = vec![0; MOST_CLASSES];
        labels.iter().for_each(|&label| sizes[label] += 1);
        Some(sizes)
    }

    /// The first of the classes with the most examples.
    pub fn commonest(&self) -> Option<usize> {
        self.class_sizes()?.into_iter().enumerate().rev().max_by_key(|&(_, size)| size).map(|(class, _)| class)
    }
}
