//! Cumulative sums and products. Their pullback is a linear recurrence, whose own pullback is itself run backwards.

use smallvec::SmallVec;

use crate::num::Numeric;
use crate::ops::arrange::join::concat;
use crate::ops::elementwise::integers::Summable;
use crate::prim::{Prim, Scan};
use crate::tape::{Sweep, Tensor, Var};

pub fn pullback<'t>(scan: Scan, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let inputs = y.node().inputs;
    let factors = inputs.last().copied().filter(|_| scan.has_factors);
    let args = [g, factors.unwrap_or(g)];
    let back = Scan { reverse: !scan.reverse, has_terms: true, ..scan };
    let adjoint = sweep.evaluate(Prim::Scan(back), &args[..1 + usize::from(scan.has_factors)]);
    if scan.has_terms {
        sweep.pass(inputs[0], adjoint);
    }
    if let Some(factors) = factors.filter(|&factors| sweep.needs(factors)) {
        // Factor `i` links the forward state before it with the reverse state at it. Only a product uses the first.
        let (forward, reverse) = if scan.reverse { (adjoint, y) } else { (y, adjoint) };
        let before = delayed(forward, scan.axis, if scan.has_terms { 0.0 } else { 1.0 });
        sweep.pass_product(factors, before.conjugated(), reverse);
    }
}

/// The states, each moved one place on, after a first that is `start`.
fn delayed(states: Tensor<'_>, axis: usize, start: f64) -> Tensor<'_> {
    let mut widths = SmallVec::<[[usize; 2]; 8]>::from_elem([0, 0], states.ndim() - axis);
    widths[0][0] = 1;
    states.narrow(axis as isize, 0, states.shape()[axis] - 1).pad_with(widths, start)
}

/// A recurrence with factors a step at a time, so that a careful sweep can look at each product.
pub fn unrolled<'t>(scan: Scan, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let (terms, factors) = (inputs[0], inputs[inputs.len() - 1]);
    let (len, at) = (terms.shape()[scan.axis], |x: Tensor<'t>, i: usize| x.narrow(scan.axis as isize, i, 1));
    let mut states = vec![at(terms, if scan.reverse { len - 1 } else { 0 })];
    for step in 1..len {
        let (factor, i) = match scan.reverse {
            true => (at(factors, len - step).conjugated(), len - 1 - step),
            false => (at(factors, step), step),
        };
        let product = states[step - 1].chain(factor);
        states.push(if scan.has_terms { product + at(terms, i) } else { product });
    }
    if scan.reverse {
        states.reverse();
    }
    concat(&states, scan.axis as isize)
}

impl<T: Summable> Var<'_, T> {
    /// The running sum along `axis`. The CPU accumulates it in double precision.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        let op =
            Prim::Scan(Scan { axis: self.axis("cumsum", axis), reverse: false, has_terms: true, has_factors: false });
        if T::IS_INDEX {
            return Tensor::on_indices([self.erased()], |x| self.core().apply(op, &x)).typed();
        }
        self.core().apply(op, &[self.erased().computable()]).converted(self.dtype()).typed()
    }
}

impl<T: Numeric> Var<'_, T> {
    /// The running product along `axis`. Its derivatives are exact at zeros.
    #[track_caller]
    pub fn cumprod(self, axis: isize) -> Self {
        let op = Scan { axis: self.axis("cumprod", axis), reverse: false, has_terms: false, has_factors: true };
        if self.is_empty() {
            return self;
        }
        self.core().apply(Prim::Scan(op), &[self.erased().computable()]).converted(self.dtype()).typed()
    }
}
