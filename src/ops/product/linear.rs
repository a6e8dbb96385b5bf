//! A product, a bias and an activation in one node: the linear layer, and what convolutions share with it.

use crate::num::{DType, Numeric};
use crate::ops::elementwise::map::{Activation, common_dtype, map, map_of, pullback_of};
use crate::prim::{Fused, Layer, Map, Matmul, Prim, Product};
use crate::rules::Domain;
use crate::tape::{Sweep, Tensor, Var};

/// The product of `x` and `weight`, which are ready for it, plus a contiguous `bias`, and then `activation`.
#[inline(always)]
#[track_caller]
pub fn layer<'t>(
    product: Product<'t>,
    [x, weight]: [Tensor<'t>; 2],
    bias: Option<Tensor<'t>>,
    activation: Option<Activation>,
) -> Tensor<'t> {
    let layer = Layer { product, activation: in_place(activation, x) };
    let inputs = [x, weight, bias.unwrap_or(weight)];
    let (core, inputs) = (x.core(), &inputs[..2 + usize::from(bias.is_some())]);
    let fused = Fused::Layer(core.arena().alloc(layer));
    let y = if core.is_on_cpu() {
        core.apply_with_results::<1>(Prim::Fused(fused), inputs)
    } else {
        core.fuse(fused, inputs)
    };
    match activation {
        Some(Activation(row)) if layer.activation.is_none() => map(row, &[y]),
        _ => y,
    }
}

/// The activation of a result of the type of `x`, if it may overwrite its argument: if its pullback reads nothing else.
#[inline(always)]
#[track_caller]
pub fn in_place(activation: Option<Activation>, x: Tensor<'_>) -> Option<Map> {
    let (Activation(row), dtype) = (activation?, x.dtype().compute());
    let is_real = matches!(dtype, DType::F32 | DType::F64) && row.domain != Domain::ToComplex;
    (is_real && !row.reads_input).then(|| Map { dtype, ..map_of(row, &[x], false) })
}

pub fn define<'t>(layer: &Layer<'t>, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let product = inputs[0].core().apply(layer.product.prim(), &inputs[..2]);
    let y = inputs.get(2).map_or(product, |&bias| product + bias);
    layer.activation.map_or(y, |activation| y.core().apply(Prim::Map(activation), &[y]))
}

/// Pulls `g` back through the activation and to the bias. Returns the cotangent of the product.
#[inline(always)]
pub fn pull_to_product<'t>(layer: &Layer<'t>, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) -> Tensor<'t> {
    let g = if let Some(activation) = layer.activation {
        sweep.evaluate(pullback_of(activation, 0, y), &[y, y, g])
    } else {
        g
    };
    if let Some(&bias) = y.node().inputs.get(2) {
        sweep.pass(bias, g);
    }
    g
}

#[track_caller]
fn linear<'t>(
    input: Tensor<'t>,
    weight: Tensor<'t>,
    bias: Option<Tensor<'t>>,
    activation: Option<Activation>,
    may_round: bool,
) -> Tensor<'t> {
    let shape = input.shape();
    let outputs = match (shape, weight.shape()) {
        ([.., given], &[outputs, taken]) if *given == taken => outputs,
        (_, weight) => panic!("linear of {shape:?} with weight {weight:?}: it takes [.., in] and [out, in]"),
    };
    if let Some(bias) = bias.filter(|bias| !bias.layout().has_shape(&[outputs])) {
        panic!("linear with weight {:?} and bias {:?}: it takes [out, in] and [out]", weight.shape(), bias.shape());
    }
    let dtype = common_dtype(&[input, weight, bias.unwrap_or(weight)]);
    let (x, weight) = (input.as_factor(dtype).in_rows(), weight.as_factor(dtype));
    #[expect(clippy::manual_map, reason = "a closure would lose the caller's line")]
    let bias = match bias {
        Some(bias) => Some(bias.contiguous_in(dtype.compute())),
        None => None,
    };
    let how = Matmul { rounds: may_round && x.is_in_mixed_precision(), ..Matmul::LINEAR };
    layer(Product::Linear(how), [x, weight], bias, activation).converted(dtype)
}

impl Tensor<'_> {
    /// [`linear`](Var::linear) as a step of another op, which mixed precision must leave as it is.
    #[track_caller]
    pub(crate) fn unrounded_linear(self, weight: Self, bias: Option<Self>) -> Self {
        linear(self, weight, bias, None, false)
    }
}

impl<T: Numeric> Var<'_, T> {
    /// `self · weightᵀ + bias` along the last axis, in one op. `weight` is `[out, in]`, as in PyTorch.
    ///
    /// # Panics
    /// If the shapes do not fit.
    #[track_caller]
    pub fn linear(self, weight: Self, bias: impl Into<Option<Self>>) -> Self {
        linear(self.erased(), weight.erased(), bias.into().map(Self::erased), None, true).typed()
    }

    /// [`linear`](Self::linear) and then `activation`. One whose slope can be computed from its result, such as `Relu`,
    /// needs no second tensor.
    #[track_caller]
    pub fn linear_then(self, weight: Self, bias: impl Into<Option<Self>>, activation: impl Into<Activation>) -> Self {
        linear(self.erased(), weight.erased(), bias.into().map(Self::erased), Some(activation.into()), true).typed()
    }
}
