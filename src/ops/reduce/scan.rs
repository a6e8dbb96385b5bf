//! Cumulative sums and products. Their pullback is a linear recurrence, whose own pullback is itself run backwards.

use smallvec::SmallVec;

use crate::device::cpu::reduce::scan::{Recurrence, scan};
use crate::num::Numeric;
use crate::shape::Around;
use crate::tape::{Op, Sweep, Tensor, Var};

/// Its inputs are the terms, the factors, or both.
#[derive(Clone, Copy)]
struct Scan {
    axis: usize,
    reverse: bool,
    has_terms: bool,
    has_factors: bool,
}

impl Scan {
    /// The terms come first. The factors are contiguous.
    #[track_caller]
    fn apply<'t>(self, first: Tensor<'t>, factors: Option<Tensor<'t>>) -> Tensor<'t> {
        let (x, around) = (first.contiguous(), Around::axis(first.shape(), self.axis));
        let recurrence = match factors {
            Some(factors) => Recurrence::Linear { terms: x.data(), factors: factors.data() },
            None if self.has_terms => Recurrence::Sum(x.data()),
            None => Recurrence::Product(x.data()),
        };
        let value = x.core().value(x.dense_layout(), x.dtype(), |out| scan(recurrence, around, self.reverse, out));
        x.core().record(self, &[x, factors.unwrap_or(x)][..1 + usize::from(factors.is_some())], value)
    }

    /// The states, each moved one place on, after a first that is `start`.
    fn delayed(self, states: Tensor<'_>, start: f64) -> Tensor<'_> {
        let mut widths = SmallVec::<[[usize; 2]; 8]>::from_elem([0, 0], states.ndim() - self.axis);
        widths[0][0] = 1;
        states.narrow(self.axis as isize, 0, states.shape()[self.axis] - 1).pad_with(widths, start)
    }
}

impl Op for Scan {
    fn name(&self) -> &'static str {
        if self.has_factors { "cumprod" } else { "cumsum" }
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let inputs = y.node().inputs;
        let factors = inputs.last().copied().filter(|_| self.has_factors);
        let adjoint = Self { reverse: !self.reverse, has_terms: true, ..*self }.apply(g, factors);
        if self.has_terms {
            sweep.pass(inputs[0], adjoint);
        }
        if let Some(factors) = factors.filter(|&factors| sweep.needs(factors)) {
            // Factor `i` links the forward state before it with the reverse state at it. Only a product uses the first.
            let (forward, reverse) = if self.reverse { (adjoint, y) } else { (y, adjoint) };
            let before = self.delayed(forward, if self.has_terms { 0.0 } else { 1.0 });
            sweep.pass_product(factors, before.conjugated(), reverse);
        }
    }
}

impl<T: Numeric> Var<'_, T> {
    /// The running sum along `axis`, accumulated in double precision.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        let op = Scan { axis: self.axis("cumsum", axis), reverse: false, has_terms: true, has_factors: false };
        op.apply(self.erased().computable(), None).converted(self.dtype()).typed()
    }

    /// The running product along `axis`. Its derivatives are exact at zeros.
    #[track_caller]
    pub fn cumprod(self, axis: isize) -> Self {
        let op = Scan { axis: self.axis("cumprod", axis), reverse: false, has_terms: false, has_factors: true };
        if self.is_empty() {
            return self;
        }
        op.apply(self.erased().computable(), None).converted(self.dtype()).typed()
    }
}
