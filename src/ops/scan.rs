//! Cumulative sums and products: one linear recurrence, whose pullback is itself run backwards.

use crate::kernel::Around;
use crate::kernel::scan::scan;
use crate::num::Numeric;
use crate::tape::{Op, Sweep, Tensor, Var, Window};

/// Its inputs are the terms and, optionally, the factors.
#[derive(Clone, Copy)]
struct Scan {
    axis: usize,
    reverse: bool,
    has_factors: bool,
}

impl Scan {
    #[track_caller]
    fn apply<'t>(self, terms: Tensor<'t>, factors: Option<Tensor<'t>>) -> Tensor<'t> {
        let (terms, around) = (terms.contiguous(), Around::axis(terms.shape(), self.axis));
        let value = terms.core().value(terms.dense_layout(), terms.dtype(), |out| {
            scan(terms.data(), factors.map(Tensor::data), around, self.reverse, out);
        });
        terms.core().record(self, &[terms, factors.unwrap_or(terms)][..1 + usize::from(self.has_factors)], value)
    }
}

impl Op for Scan {
    fn name(&self) -> &'static str {
        if self.has_factors { "cumprod" } else { "cumsum" }
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (terms, factors) = (y.node().inputs[0], y.node().inputs.get(1).copied());
        let adjoint = Self { reverse: !self.reverse, ..*self }.apply(g, factors);
        sweep.pass(terms, adjoint);
        if let Some(factors) = factors.filter(|&factors| sweep.needs(factors)) {
            // Factor `i` links the forward state before it with the reverse state at it.
            let (forward, reverse) = if self.reverse { (adjoint, y) } else { (y, adjoint) };
            let (axis, links) = (self.axis as isize, y.shape()[self.axis] - 1);
            let share = forward.narrow(axis, 0, links).conjugated().mul0(reverse.narrow(axis, 1, links));
            let after_first = Window::new(y.core(), y.dense_layout(), |view| view.step(self.axis, 1, links, 1));
            sweep.pass_to_window(factors, after_first, share);
        }
    }
}

impl<T: Numeric> Var<'_, T> {
    /// The running sum along `axis`, accumulated in double precision.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        let op = Scan { axis: self.axis("cumsum", axis), reverse: false, has_factors: false };
        op.apply(self.erased().computable(), None).converted(self.dtype()).typed()
    }

    /// The running product along `axis`. Its derivatives are exact at zeros.
    #[track_caller]
    pub fn cumprod(self, axis: isize) -> Self {
        let op = Scan { axis: self.axis("cumprod", axis), reverse: false, has_factors: true };
        if self.is_empty() {
            return self;
        }
        let x = self.erased().computable().contiguous();
        let mut widths = smallvec::SmallVec::<[[usize; 2]; 8]>::from_elem([0, 0], x.ndim() - op.axis);
        widths[0][1] = x.shape()[op.axis] - 1;
        op.apply(x.narrow(axis, 0, 1).pad(widths), Some(x)).converted(self.dtype()).typed()
    }
}
