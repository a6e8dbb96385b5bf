//! The axes of a reduction.

use super::layout::Dims;

/// The checked axes of a reduction.
#[derive(Clone, Copy, Debug)]
pub struct Reduced {
    pub bits: u32,
    pub kept: bool,
}

impl Reduced {
    pub fn contains(self, axis: usize) -> bool {
        self.bits >> axis & 1 == 1
    }

    pub fn keeping(self) -> Self {
        Self { kept: true, ..self }
    }

    /// The shape of the result.
    pub fn shape(self, input: &[usize]) -> Dims {
        let size =
            |(axis, &size): (usize, &usize)| if self.contains(axis) { self.kept.then_some(1) } else { Some(size) };
        input.iter().enumerate().filter_map(size).collect()
    }

    /// How many elements go into each result.
    pub fn count(self, input: &[usize]) -> usize {
        (0..input.len()).filter(|&axis| self.contains(axis)).map(|axis| input[axis]).product()
    }

    /// The other axes, and then these.
    pub fn last(self, rank: usize) -> Dims {
        (0..rank).filter(|&axis| !self.contains(axis)).chain((0..rank).filter(|&axis| self.contains(axis))).collect()
    }
}
