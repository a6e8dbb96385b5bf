//! The fused linear layer: product, bias and activation in one node.

use super::elementwise::{Activation, Elementwise, common_dtype};
use super::matmul::Matmul;
use crate::device::cpu::gemm::matmul::{Factor, Form, matmul};
use crate::num::Numeric;
use crate::tape::{Op, Sweep, Tensor, Var};

/// Its inputs are the rows, the weight and, optionally, the bias.
#[derive(Clone, Copy)]
struct Linear {
    /// Only one whose slope follows from its result, since it overwrites its argument.
    activation: Option<Elementwise>,
}

impl Op for Linear {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let g = self.activation.map_or(g, |activation| activation.pull_from_result(y, g, sweep));
        if let Some(&bias) = y.node().inputs.get(2) {
            sweep.pass(bias, g);
        }
        Matmul::LINEAR.pull(y.inputs(), g, sweep);
    }
}

#[track_caller]
fn linear<'t>(
    input: Tensor<'t>,
    weight: Tensor<'t>,
    bias: Option<Tensor<'t>>,
    activation: Option<Activation>,
) -> Tensor<'t> {
    let (shape, core) = (input.shape(), input.core());
    let outputs = match (shape, weight.shape()) {
        ([.., given], &[outputs, taken]) if *given == taken => outputs,
        (_, weight) => panic!("linear of {shape:?} with weight {weight:?}: it takes [.., in] and [out, in]"),
    };
    if let Some(bias) = bias.filter(|bias| !bias.data().layout().has_shape(&[outputs])) {
        panic!("linear with weight {:?} and bias {:?}: it takes [out, in] and [out]", weight.shape(), bias.shape());
    }
    let dtype = common_dtype(&[input, weight, bias.unwrap_or(weight)]);
    let (x, weight) = (input.converted(dtype.compute()).in_rows(), weight.converted(dtype.compute()));
    #[expect(clippy::manual_map, reason = "a closure would lose the caller's line")]
    let bias = match bias {
        Some(bias) => Some(bias.converted(x.dtype()).contiguous()),
        None => None,
    };
    let activation = activation.map(|activation| activation.0.after(x));
    let fused = activation.filter(|activation| activation.forgets_input(x.dtype()));
    let value = core.value(x.rows_of("linear", outputs), x.dtype(), |mut out| {
        matmul(
            Factor::rows(x.data(), Form::PLAIN),
            Factor::rows(weight.data(), Form::TRANSPOSE),
            bias.map(Tensor::data),
            out.reborrow(),
        );
        if let Some(activation) = fused {
            activation.forward(x.dtype()).run_in_place(out, None);
        }
    });
    let inputs = [x, weight, bias.unwrap_or(weight)];
    let mut y = core.record(Linear { activation: fused }, &inputs[..2 + usize::from(bias.is_some())], value);
    if let (Some(activation), None) = (activation, fused) {
        y = activation.apply(&[y]);
    }
    y.converted(dtype)
}

impl<T: Numeric> Var<'_, T> {
    /// `self · weightᵀ + bias` along the last axis, in one op. `weight` is `[out, in]`, as in PyTorch.
    ///
    /// # Panics
    /// If the shapes do not fit.
    #[track_caller]
    pub fn linear(self, weight: Self, bias: impl Into<Option<Self>>) -> Self {
        linear(self.erased(), weight.erased(), bias.into().map(Self::erased), None).typed()
    }

    /// [`linear`](Self::linear) and then `activation`, which shares its memory if its slope follows from its value.
    #[track_caller]
    pub fn linear_then(self, weight: Self, bias: impl Into<Option<Self>>, activation: impl Into<Activation>) -> Self {
        linear(self.erased(), weight.erased(), bias.into().map(Self::erased), Some(activation.into())).typed()
    }
}
