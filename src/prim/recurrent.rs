//! The primitive that runs an LSTM or GRU cell over whole sequences.
//!
//! Sequences are ranked from the longest down, so those still running at a step are the first few. Rows are *packed*:
//! one for each step, one sequence after another.

/// The most floats in a vector. Rows that are kept are padded to whole ones.
const VECTOR: usize = 16;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Cell {
    /// The gates are input, forget, candidate and output.
    Lstm,
    /// The gates are reset, update and candidate.
    Gru,
}

impl Cell {
    pub fn name(self) -> &'static str {
        if self == Self::Lstm { "lstm" } else { "gru" }
    }

    pub fn gates(self) -> usize {
        if self == Self::Lstm { 4 } else { 3 }
    }

    /// How many vectors make up its state.
    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

/// The order in which one direction of a layer visits a batch.
#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    /// The sequences by rank.
    pub order: &'a [usize],
    /// By sequence.
    pub lengths: &'a [usize],
    /// The first packed row of each rank, and then the number of rows.
    pub starts: &'a [usize],
    /// How many rows apart the caller keeps sequences, and times.
    pub strides: [usize; 2],
    pub reverse: bool,
}

impl Schedule<'_> {
    pub fn steps(&self) -> usize {
        self.starts.get(1).copied().unwrap_or(0)
    }

    /// The number of packed rows.
    pub fn rows(&self) -> usize {
        self.starts[self.order.len()]
    }

    /// How many sequences are still running.
    #[inline]
    pub fn running(&self, step: usize) -> usize {
        self.order.partition_point(|&sequence| self.lengths[sequence] > step)
    }

    /// The caller's row for what a sequence reads and writes at a step.
    #[inline]
    pub fn position(&self, rank: usize, step: usize) -> usize {
        let sequence = self.order[rank];
        let time = if self.reverse { self.lengths[sequence] - 1 - step } else { step };
        sequence * self.strides[0] + time * self.strides[1]
    }
}

/// One direction of one layer. Its inputs are the packed rows, the two weights, the two biases if it has them, and any
/// first state. A second result holds the gates and states that its pullback reads.
///
/// Its result is rows of `hidden` numbers: one for each of the caller's `positions`, and then the last state if it is
/// wanted. A state is the hidden vector of each sequence, followed by any cell vectors.
#[derive(Clone, Copy)]
pub struct Recurrent<'a> {
    pub cell: Cell,
    /// Not zero.
    pub hidden: usize,
    pub positions: usize,
    pub schedule: Schedule<'a>,
    pub has_biases: bool,
    /// If not, the first state is zero.
    pub has_state: bool,
    pub wants_last: bool,
}

/// The step between rows of `len` numbers: whole vectors, and an odd number so that the rows spread over the cache.
pub fn padded(len: usize) -> usize {
    (len.div_ceil(VECTOR) | 1) * VECTOR
}

impl Recurrent<'_> {
    /// The step between rows of the gates that are kept. A GRU's fourth is the hidden state's share of its candidate.
    pub fn gate_step(&self) -> usize {
        padded(4 * self.hidden)
    }

    /// Where the cotangent of the product with the hidden state starts in a row, after that of the product with the input.
    /// An LSTM has one for both.
    pub fn recurrent_column(&self) -> usize {
        if self.cell == Cell::Lstm { 0 } else { 3 * self.hidden }
    }

    /// The step between rows of the gates' cotangents.
    pub fn cotangent_step(&self) -> usize {
        padded(self.recurrent_column() + self.cell.gates() * self.hidden)
    }

    /// The step between rows of the states that are kept.
    pub fn state_step(&self) -> usize {
        self.hidden.next_multiple_of(VECTOR)
    }

    /// The number of rows in the result.
    pub fn result_rows(&self) -> usize {
        self.positions + if self.wants_last { self.cell.states() * self.schedule.order.len() } else { 0 }
    }

    /// The positions among the inputs of the two biases and of the first state.
    pub fn optional_inputs(&self) -> [Option<usize>; 3] {
        let state = if self.has_biases { 5 } else { 3 };
        [self.has_biases.then_some(3), self.has_biases.then_some(4), self.has_state.then_some(state)]
    }

    /// The lengths of the gates and of the hidden states that are kept. Any cell states follow, as long as the latter.
    pub fn kept_lens(&self) -> [usize; 2] {
        [self.gate_step(), self.state_step()].map(|step| step * self.schedule.rows())
    }
}
