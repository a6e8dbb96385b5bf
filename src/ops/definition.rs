//! Each fused primitive in other ones: its oracle, its route to higher orders, and what a device without it runs.

use super::elementwise::compare::define_triangle;
use super::layers::{attention, channel_norm, channels_last, layer_norm, recurrent};
use super::product::linear;
use super::reduce::{dot, fold, loss, softmax};
use super::step;
use crate::prim::{Fused, Prim};
use crate::tape::{Core, Tensor};

/// Records one result of a fused primitive.
pub fn define<'t>(fused: Fused<'t>, result: usize, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    fn first<'t, const N: usize>(inputs: &[Tensor<'t>]) -> [Tensor<'t>; N] {
        *inputs.first_chunk().expect("a primitive has its inputs")
    }
    let x = inputs[0];
    match fused {
        Fused::MapPullback(how) => {
            let part = inputs[0].core().pull_row(how.row, how.which.into(), inputs);
            part.stretched(inputs[inputs.len() - 1].shape()).expect("a part broadcasts to the cotangent")
        }
        Fused::SinCos if result == 0 => x.cos(),
        Fused::SinCos => x.sin(),
        Fused::Dot(axes) => dot::define(axes, x, inputs[1]),
        Fused::Norm(axes) => fold::define_norm(x, axes),
        Fused::ProductsOfOthers => fold::define_products_of_others(x),
        Fused::Triangle(&diagonals) => define_triangle(x, diagonals),
        Fused::Layer(layer) => linear::define(layer, inputs),
        Fused::ChannelsLast(how) => channels_last::define(how, result, inputs),
        Fused::MaskedMatmul => attention::define_masked_matmul(first(inputs)),
        Fused::Softmax(scale) => softmax::define_softmax(x, scale),
        Fused::SoftmaxPullback(scale) => softmax::define_softmax_pullback(first(inputs), scale),
        Fused::LogSoftmax => softmax::define_log_softmax(x),
        Fused::LogSoftmaxPullback => softmax::define_log_softmax_pullback(first(inputs)),
        Fused::LogSumExp => softmax::define_logsumexp(x),
        Fused::CrossEntropy => loss::define(first(inputs)),
        Fused::CrossEntropyPullback => loss::define_pullback(first(inputs)),
        Fused::LayerNorm(norm) => layer_norm::define(norm, inputs),
        Fused::Moments => channel_norm::define_moments(x),
        Fused::ChannelNorm(norm) => channel_norm::define(norm, first(inputs)),
        Fused::Attention(how) => attention::define(how, inputs),
        Fused::Recurrent(layer) => recurrent::define(layer, inputs),
        Fused::Step(step) => step::define(step, result, inputs),
        Fused::Pullback(_) => unreachable!("the sweep pulls back through the definition of the forward primitive"),
        Fused::AllFinite => unreachable!("a tape whose device lacks it looks at the values itself"),
    }
}

/// Each result of a fused primitive, as the device computes it and as its definition does.
pub fn beside_definition<'t>(fused: Fused<'t>, inputs: &[Tensor<'t>]) -> Vec<[Tensor<'t>; 2]> {
    let first = inputs[0].core().apply(Prim::Fused(fused), inputs);
    (0..Prim::Fused(fused).results()).map(|result| [first.result(result), define(fused, result, inputs)]).collect()
}

impl Core {
    /// Applies a fused primitive, or its definition if the device lacks it. Returns its first result.
    #[inline]
    #[track_caller]
    pub fn fuse<'t>(&'t self, fused: Fused<'t>, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        if self.supports(&fused) {
            self.apply(Prim::Fused(fused), inputs)
        } else {
            self.at_caller(|| define(fused, 0, inputs))
        }
    }
}
