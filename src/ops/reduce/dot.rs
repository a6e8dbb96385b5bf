//! Sums of products that are never stored.

use crate::prim::Fused;
use crate::rules::Number;
use crate::shape::Reduced;
use crate::tape::{Sweep, Tensor};

pub fn pullback<'t>(axes: Reduced, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let [a, b] = y.inputs();
    for (input, other) in [(a, b), (b, a)] {
        if sweep.needs(input) {
            sweep.pass_product(input, other.conjugated(), g.spread(axes, input));
        }
    }
}

#[track_caller]
pub fn define<'t>(axes: Reduced, a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    (a.computable() * b.computable()).summed(axes)
}

impl Tensor<'_> {
    /// `(self * other).sum_over(axes)` in the type that they compute in, for tensors of one shape.
    #[track_caller]
    pub(crate) fn dot_over(self, other: Self, axes: Reduced) -> Self {
        if self.is_complex() != other.is_complex() {
            return define(axes, self, other);
        }
        let alike = self.layout().strides == other.layout().strides;
        self.core().fuse(Fused::Dot(axes), &if alike { [self, other] } else { [self.contiguous(), other.contiguous()] })
    }
}
