//! The definitions of the primitives of an optimizer's step.

use std::array::from_fn;

use super::stack;
use crate::num::{Arithmetic, DType, with_float};
use crate::prim::{Fused, Prim, Real, Settings, StepOp, Update, is_sound};
use crate::tape::Tensor;

impl Real for Tensor<'_> {
    fn times_plus(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    fn root(self) -> Self {
        self.sqrt()
    }

    fn magnitude(self) -> Self {
        self.abs()
    }
}

pub fn define<'t>(step: StepOp, result: usize, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let (first, x) = (inputs[0], inputs[inputs.len() - 1]);
    let (number, infinity) = (|i: usize| first.index_axis(0, i), x.lit(f64::INFINITY));
    match step {
        StepOp::Update(update) => updated(update, inputs)[result],
        StepOp::Overflows(update) => {
            let (old, new) = (&inputs[3..], updated(update, &inputs[1..]));
            let overflows = |i: usize| {
                let is_lost = !is_sound(old[i], new[i], if i == 0 { number(0) } else { infinity });
                is_lost.cast_to(x.dtype()).sum().gt(0.0).erased()
            };
            stack(&Vec::from_iter((0..old.len()).map(overflows)), 0)
        }
        StepOp::Bound => x.abs().sum(),
        StepOp::SumOfSquares => (x.cast_to(DType::F64) * number(0)).square().sum(),
        StepOp::Rescale => (x.cast_to(DType::F64) * number(0) * number(1)).cast_to(x.dtype()),
        StepOp::Clip => clip_finite(x, number(0).cast_to(x.dtype())),
        StepOp::Follow => Tensor::select(x.cast_to(first.dtype()).equals(first), x, first.cast_to(x.dtype())),
    }
}

fn updated<'t>(update: Update, inputs: &[Tensor<'t>]) -> [Tensor<'t>; 4] {
    let tensors = from_fn(|i| inputs[(2 + i).min(inputs.len() - 1)]);
    update.apply(&from_fn(|i| inputs[0].index_axis(0, i)), tensors, inputs[1])
}

/// Holds the finite elements within `±limit`.
pub fn clip_finite<'t>(x: Tensor<'t>, limit: Tensor<'t>) -> Tensor<'t> {
    Tensor::select(x.abs().lt(f64::INFINITY), x.clamp(-limit, limit), x)
}

impl<'t> Tensor<'t> {
    /// The vector that an update from this gradient takes.
    pub(crate) fn settings(self, settings: Settings) -> Self {
        with_float!(self.dtype(), T => self.tape().copy(settings.to_array::<T>()).erased())
    }

    /// Updates a weight and its moments, given this gradient.
    pub(crate) fn descend(self, update: Update, settings: Self, tensors: &mut [Self]) {
        let (core, fused) = (self.core(), Fused::Step(StepOp::Update(update)));
        let inputs = [&[settings, self], &*tensors].concat();
        if core.supports(&fused) {
            let first = core.apply(Prim::Fused(fused), &inputs);
            tensors.iter_mut().enumerate().for_each(|(i, tensor)| *tensor = first.result(i));
        } else {
            tensors.copy_from_slice(&updated(update, &inputs)[..inputs.len() - 2]);
        }
    }
}
