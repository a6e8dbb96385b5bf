//! Elementwise products that are never stored: summed as they are made, or added straight to a cotangent.

use super::axes::Reduced;
use super::elementwise::{Elementwise, common_dtype, common_layout};
use crate::device::cpu::reduce::{Fold, reduce_mapped};
use crate::rules::{Mul, Mul0};
use crate::tape::{Op, Sweep, Tensor};

impl<'t> Sweep<'t> {
    /// Like `pass(input, a.mul0(b))`, in one pass over memory.
    pub(super) fn pass_product(&mut self, input: Tensor<'t>, a: Tensor<'t>, b: Tensor<'t>) {
        if !self.needs(input) {
        } else if self.is_recording() {
            self.pass(input, a.mul0(b));
        } else {
            let dtype = common_dtype(&[a, b]).compute();
            let multiply = Elementwise::of::<Mul0, 2>().forward(dtype);
            self.fill(input, common_layout("mul0", &[a, b]), dtype, |out| multiply.run(&[a.data(), b.data()], out));
        }
    }
}

/// The sum over some axes of the product of two tensors of one shape.
#[derive(Clone, Copy)]
struct Dot(Reduced);

impl Op for Dot {
    fn name(&self) -> &'static str {
        "dot"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [a, b] = y.inputs();
        for (input, other) in [(a, b), (b, a)] {
            if sweep.needs(input) {
                sweep.pass_product(input, other.conjugated(), g.spread(self.0, input));
            }
        }
    }
}

impl Tensor<'_> {
    /// `(self * other).sum_over(axes)` in the type that they compute in, for tensors of one shape.
    #[track_caller]
    pub(super) fn dot_over(self, other: Self, axes: Reduced) -> Self {
        let (core, dtype) = (self.core(), common_dtype(&[self, other]).compute());
        if self.dtype().is_complex() != other.dtype().is_complex() {
            return (self * other).summed(axes);
        }
        let alike = self.data().layout().strides == other.data().layout().strides;
        let [a, b] = if alike { [self, other] } else { [self.contiguous(), other.contiguous()] };
        let multiply = Elementwise::of::<Mul, 2>().forward(dtype);
        let value = core.value(core.dense(&axes.shape(a.shape())), dtype, |out| {
            reduce_mapped(Fold::Sum, Some(multiply), &[a.data(), b.data()], axes.bits, 1.0, out);
        });
        core.record(Dot(axes), &[a, b], value)
    }
}
