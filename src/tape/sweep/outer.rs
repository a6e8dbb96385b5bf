//! Gathers the thin products that a shared weight gets, one from each use, into one deep product.
//!
//! Added one at a time, each would read and write the whole gradient for a few multiplications an element.

use smallvec::SmallVec;

use super::Sweep;
use crate::device::cpu::gemm::matmul::{Factor, Form, matmul};
use crate::device::cpu::map::copy;
use crate::device::cpu::{Target, View};
use crate::num::DType;
use crate::shape::Layout;
use crate::tape::Tensor;

/// A product with more terms than this is worth doing at once.
const THIN: usize = 8;
/// How many terms are gathered.
const DEEP: usize = 64;
/// How many weights can have products waiting.
const WEIGHTS: usize = 16;

pub type Waiting<'t> = SmallVec<[Gathered<'t>; WEIGHTS]>;

/// The first `rows` rows of two matrices from the pool, whose product `leftᵀ right` belongs to `weight`.
#[derive(Clone, Copy)]
pub struct Gathered<'t> {
    weight: Tensor<'t>,
    factors: [*mut u8; 2],
    rows: usize,
}

impl Gathered<'_> {
    fn bytes(&self, side: usize, rows: usize) -> usize {
        rows * self.weight.shape()[side] * self.weight.dtype().size()
    }
}

impl<'t> Sweep<'t> {
    /// Lets products wait. The gradients of leaves are then whole only once the sweep has run.
    pub fn gathering(mut self) -> Self {
        self.waiting = (!self.recording).then(Waiting::new);
        self
    }

    /// Undertakes to add `leftᵀ right`, each a matrix of all its rows, to the cotangent of `weight` later. Returns false
    /// if that would not pay.
    #[inline]
    pub fn defer_product(&mut self, weight: Tensor<'t>, left: Tensor<'t>, right: Tensor<'t>) -> bool {
        let rows = left.shape()[..left.ndim() - 1].iter().product();
        (1..=THIN).contains(&rows) && weight.ndim() == 2 && self.gather(weight, [left, right], rows)
    }

    fn gather(&mut self, weight: Tensor<'t>, factors: [Tensor<'t>; 2], rows: usize) -> bool {
        let is_shared_leaf = weight.node().inputs.is_empty() && self.cotangent(weight).is_some();
        if !is_shared_leaf || weight.len() < 512 || !matches!(weight.dtype(), DType::F32 | DType::F64) {
            return false;
        }
        let (core, Some(waiting)) = (self.core, &mut self.waiting) else { return false };
        let at = waiting.iter().position(|known| known.weight.node().id == weight.node().id).unwrap_or(waiting.len());
        if at == WEIGHTS {
            return false;
        } else if at == waiting.len() {
            let mut new = Gathered { weight, factors: [std::ptr::null_mut(); 2], rows: 0 };
            new.factors = [0, 1].map(|side| core.pool.take(new.bytes(side, DEEP), &core.arena));
            waiting.push(new);
        }
        let gathered = &mut waiting[at];
        for (side, factor) in factors.into_iter().enumerate() {
            assert!(factor.len() == rows * weight.shape()[side]);
            // SAFETY: at least `THIN` rows are free, and only this entry points at them.
            copy(factor.data(), unsafe {
                let free = gathered.factors[side].add(gathered.bytes(side, gathered.rows));
                Target::new(View::new(free, factor.dense_layout(), weight.dtype()), false)
            });
        }
        gathered.rows += rows;
        if gathered.rows + THIN > DEEP {
            let full = waiting.swap_remove(at);
            self.add_gathered(full);
        }
        true
    }

    pub(super) fn add_waiting_products(&mut self) {
        while let Some(gathered) = self.waiting.as_mut().and_then(Waiting::pop) {
            self.add_gathered(gathered);
        }
    }

    fn add_gathered(&mut self, gathered: Gathered<'t>) {
        let Gathered { weight, factors, rows } = gathered;
        let layouts: [&Layout<'_>; 2] = [0, 1].map(|side| self.core.dense(&[rows, weight.shape()[side]]));
        // SAFETY: that many rows have been written, and the buffers go back to the pool only after the product.
        unsafe {
            let factor =
                |side: usize, form| Factor::rows(View::new(factors[side], layouts[side], weight.dtype()), form);
            matmul(
                factor(0, Form::TRANSPOSE),
                factor(1, Form::PLAIN),
                None,
                self.target(weight, weight.dense_layout()),
            );
            (0..2).for_each(|side| self.core.pool.give(factors[side], gathered.bytes(side, DEEP)));
        }
    }
}
