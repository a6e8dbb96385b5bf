//! Chooses the rows that are held out.

use serde::{Deserialize, Serialize};
use wengert::prelude::*;

use super::distinct;

/// What is held out as a whole.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Split {
    #[default]
    Rows,
    /// All the rows that have the same inputs.
    Copies,
}

/// Which rows have the same inputs.
pub struct Copies {
    /// A number for each row, which its copies share. The numbers first appear in rising order.
    groups: Vec<usize>,
    pub distinct_rows: usize,
    /// How many distinct rows the columns' values could make, or at least more than there are rows.
    combinations: usize,
}

impl Copies {
    /// Each row on its own.
    pub fn none(rows: usize) -> Self {
        Self { groups: (0..rows).collect(), distinct_rows: rows, combinations: rows }
    }

    /// Each column numbers its distinct values from 0.
    pub fn find(rows: usize, columns: impl Iterator<Item = Vec<usize>>) -> Self {
        let mut copies = Self { groups: vec![0; rows], distinct_rows: 1, combinations: 1 };
        for codes in columns {
            let combinations = copies.combinations.saturating_mul(codes.iter().max().map_or(1, |last| last + 1));
            let (pairs, groups) = distinct(copies.groups.into_iter().zip(codes));
            copies = Self { groups, distinct_rows: pairs.len(), combinations };
            if copies.distinct_rows == rows {
                break;
            }
        }
        copies
    }

    /// Where the inputs can take only a few values, equal rows are separate observations, and new rows will equal them
    /// too. Holding out all of one kind would keep the model from learning it.
    pub fn split(&self) -> Split {
        let few = self.distinct_rows < 5 || self.combinations <= self.groups.len() / 5;
        if few { Split::Rows } else { Split::Copies }
    }

    /// The training rows and the held-out ones, which are a seeded fifth, or as near below it as whole groups come.
    pub fn hold_out(&self, seed: u64) -> [Vec<usize>; 2] {
        let mut order: Vec<usize> = (0..self.groups.len()).collect();
        Random::new(seed).shuffle(&mut order);
        let (mut first_rows, mut sizes) = (Vec::new(), vec![0; self.distinct_rows]);
        for (row, &group) in self.groups.iter().enumerate() {
            first_rows.extend((sizes[group] == 0).then_some(row));
            sizes[group] += 1;
        }
        // A group is drawn by its first row alone, so that large ones are no likelier.
        let (mut held, mut room) = (vec![false; self.distinct_rows], order.len() / 5);
        for (row, group) in order.iter().map(|&row| (row, self.groups[row])) {
            if row == first_rows[group] && sizes[group] <= room {
                (held[group], room) = (true, room - sizes[group]);
            }
        }
        order.into_iter().partition(|&row| !held[self.groups[row]]).into()
    }
}
