//! Finds out which of its inputs the pullback of a row reads.

use super::{Functors, Recorder, Symbol};
use crate::num::DType;

/// Its values are sets of inputs, a bit for each.
struct Dependence(DType);

impl Recorder for Dependence {
    fn apply(&self, _: &'static Functors, args: &[usize], _: bool) -> usize {
        args.iter().fold(0, |all, arg| all | arg)
    }

    fn pull(&self, row: &'static Functors, _: usize, args: &[usize], y: usize, g: usize) -> usize {
        self.apply(row, args, false) | y | g
    }

    fn literal(&self, _: usize, _: f64) -> usize {
        0
    }

    fn dtype(&self, _: usize) -> DType {
        self.0
    }
}

/// A bit for each of the arguments, the result and the cotangent that the pullback by argument `which` depends on.
pub fn inputs_read(row: &'static Functors, which: usize, dtype: DType) -> u8 {
    // A complex formula may tell its real arguments from the others, which one type cannot show.
    if dtype.is_complex() {
        return u8::MAX;
    }
    let recorder = Dependence(dtype);
    let inputs: [Symbol<'_>; 5] = std::array::from_fn(|i| Symbol { recorder: &recorder, id: 1 << i });
    (row.pull)(which, &inputs[..row.arity], inputs[row.arity], inputs[row.arity + 1]).id as u8
}
