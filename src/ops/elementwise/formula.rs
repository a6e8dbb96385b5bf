//! Records the formula that a row has for its pullback.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::map::{arithmetic, map, test};
use crate::num::DType;
use crate::rules::{Functors, Recorder, Symbol};
use crate::tape::Tensor;

/// A row's pullback by one argument, of the arguments, the result and its cotangent.
pub type Pull = for<'t> fn(&'static Functors, usize, &[Tensor<'t>]) -> Tensor<'t>;

struct OnTape<'t> {
    tensors: RefCell<SmallVec<[Tensor<'t>; 64]>>,
    /// For the rows within a user's formula.
    pull: Pull,
}

impl<'t> OnTape<'t> {
    fn number(&self, tensor: Tensor<'t>) -> usize {
        self.tensors.borrow_mut().push(tensor);
        self.tensors.borrow().len() - 1
    }

    fn get(&self, id: usize) -> Tensor<'t> {
        self.tensors.borrow()[id]
    }
}

impl Recorder for OnTape<'_> {
    fn apply(&self, row: &'static Functors, args: &[usize], is_test: bool) -> usize {
        let tensors: [_; 3] = std::array::from_fn(|i| self.get(args[i.min(args.len() - 1)]));
        let args = &tensors[..args.len()];
        self.number(match *args {
            _ if is_test => test(row, args).erased(),
            [a, b] => arithmetic(row, [a, b]),
            _ => map(row, args),
        })
    }

    fn pull(&self, row: &'static Functors, which: usize, args: &[usize], y: usize, g: usize) -> usize {
        let args: SmallVec<[_; 5]> = args.iter().chain(&[y, g]).map(|&id| self.get(id)).collect();
        self.number((self.pull)(row, which, &args))
    }

    fn literal(&self, like: usize, value: f64) -> usize {
        self.number(self.get(like).core().literal(value.into(), self.dtype(like).compute()))
    }

    fn dtype(&self, value: usize) -> DType {
        self.get(value).dtype()
    }
}

/// Records a row's pullback, as a [`Pull`] does. Half types are widened first. The result broadcasts to the cotangent.
pub fn record_pullback<'t>(row: &'static Functors, which: usize, args: &[Tensor<'t>], inner: Pull) -> Tensor<'t> {
    let widened = |&x: &Tensor<'t>| if x.dtype().is_half() { x.computable() } else { x };
    // Filled where it lies, since moving the list would take as long as a small op.
    let mut tape = OnTape { tensors: RefCell::default(), pull: inner };
    args.iter().for_each(|x| tape.tensors.get_mut().push(widened(x)));
    let symbols: [Symbol<'_>; 5] = std::array::from_fn(|id| Symbol { recorder: &tape, id });
    tape.get((row.pull)(which, &symbols[..row.arity], symbols[row.arity], symbols[row.arity + 1]).id)
}
