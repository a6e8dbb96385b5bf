//! Gathers the thin products that a shared weight gets, one from each use, into one deep product.
//!
//! Added one at a time, each would read and write the whole gradient for a few multiplications an element.

use smallvec::SmallVec;

use super::state::{Gathered, Mode, Sweep};
use crate::num::DType;
use crate::prim::{Form, Matmul, Out, Prim};
use crate::shape::{Layout, Window};
use crate::tape::memory::{convert, values};
use crate::tape::node::Tensor;

/// A product with more terms than this is worth doing at once.
const THIN: usize = 8;
/// How many terms are gathered.
const DEEP: usize = 64;

impl<'t> Sweep<'t> {
    /// Lets products wait. The gradients of leaves are then whole only once the sweep has run.
    pub fn gathering(mut self) -> Self {
        self.waiting = (self.mode == Mode::InPlace).then(Default::default);
        self
    }

    /// Undertakes to add `leftᵀ right`, each a matrix of all its rows, to the cotangent of `weight` later. Returns false
    /// if that would not pay.
    #[inline]
    pub fn defer_product(&mut self, weight: Tensor<'t>, left: Tensor<'t>, right: Tensor<'t>) -> bool {
        let rows = left.shape()[..left.ndim() - 1].iter().product();
        (1..=THIN).contains(&rows) && weight.ndim() == 2 && self.gather(weight.original(), [left, right], rows)
    }

    #[inline(always)]
    fn part(&self, gathered: &Gathered<'t>, side: usize, first: usize, layout: &'t Layout<'t>) -> Out<'t> {
        let whole = gathered.layouts[side];
        self.rows(
            gathered.factors[side],
            whole,
            gathered.weight.dtype(),
            Window::Run { start: first * whole.shape[1], layout },
        )
    }

    fn gather(&mut self, weight: Tensor<'t>, factors: [Tensor<'t>; 2], rows: usize) -> bool {
        let is_shared_leaf = weight.is_variable() && self.slot(weight).is_reached;
        if !is_shared_leaf || weight.len() < 512 || !matches!(weight.dtype(), DType::F32 | DType::F64) {
            return false;
        }
        let Some(waiting) = &self.waiting else { return false };
        let known = waiting.iter().position(|known| known.weight.node().id == weight.node().id);
        let at = match known {
            Some(at) => at,
            None if waiting.len() == waiting.inline_size() => return false,
            None => {
                let (at, layouts) =
                    (waiting.len(), [0, 1].map(|side| self.core.dense("a product", &[DEEP, weight.shape()[side]])));
                let factors = layouts.map(|layout| self.take_buffer(layout, weight.dtype()));
                self.waiting_products().push(Gathered { weight, factors, layouts, rows: 0 });
                at
            }
        };
        let gathered = self.waiting_products()[at];
        for (side, factor) in factors.into_iter().enumerate() {
            assert!(factor.len() == rows * weight.shape()[side]);
            let out = self.part(&gathered, side, gathered.rows, self.scratch().arena().row_major(factor.layout()));
            self.scratch().run(&convert(weight.dtype()), values(&[factor]), out);
        }
        self.waiting_products()[at].rows += rows;
        if gathered.rows + rows + THIN > DEEP {
            let full = self.waiting_products().swap_remove(at);
            self.add_gathered(full);
        }
        true
    }

    #[inline(always)]
    fn waiting_products(&mut self) -> &mut SmallVec<[Gathered<'t>; 16]> {
        self.waiting.as_mut().expect("this sweep lets them wait")
    }

    pub(super) fn add_waiting_products(&mut self) {
        while let Some(gathered) = self.waiting.as_mut().and_then(|waiting| waiting.pop()) {
            self.add_gathered(gathered);
        }
    }

    fn add_gathered(&mut self, gathered: Gathered<'t>) {
        let Gathered { weight, factors, rows, .. } = gathered;
        let [left, right] = [0, 1].map(|side| {
            *self.part(&gathered, side, 0, self.core.dense("a product", &[rows, weight.shape()[side]])).value()
        });
        let product = Prim::Matmul(Matmul { forms: [Form::TRANSPOSE, Form::PLAIN], ..Matmul::LINEAR });
        self.scratch().run(&product, &[&left, &right], self.out(weight, self.layout_for(weight)));
        (0..2).for_each(|side| self.give_buffer(factors[side], DEEP * weight.shape()[side] * weight.dtype().size()));
    }
}
