//! Finds the batching rule of each primitive.

use super::operand::{Mapped, in_turn};
use super::{arrange, product};
use crate::ops::routine;
use crate::prim::{Fused, Layer, Part, Pool, Pooling, Prim, Product, Scan, Sliding};
use crate::shape::Reduced;
use crate::tape::Tensor;

type Inputs<'a, 't> = &'a [&'a Mapped<'t>];

/// Records for all the examples the primitive that gave `y` for one. Some input must differ between them.
///
/// Gives `None` for a fused primitive that has no rule for these inputs. Its definition is then batched in its place.
#[track_caller]
pub fn apply_batched<'t>(prim: Prim<'t>, y: Tensor<'t>, inputs: Inputs<'_, 't>) -> Option<Tensor<'t>> {
    let (core, x) = (y.core(), inputs[0]);
    Some(match prim {
        Prim::Map(_) | Prim::Convert(_) => core.apply(prim, &aligned(inputs, y)),
        Prim::View(view) => arrange::view(view, inputs),
        Prim::Assemble(whole) => arrange::assemble(whole, inputs),
        Prim::Gather(pick) => arrange::gather(pick, y, x, inputs[1]),
        Prim::Reduce(fold, axes) => core.apply(Prim::Reduce(fold, after_batch(axes)), &[x.all()]),
        Prim::Scan(scan) => core.apply(Prim::Scan(Scan { axis: scan.axis + 1, ..scan }), &dense(inputs)),
        Prim::Sort(_) => core.apply(prim, &dense(inputs)),
        Prim::Matmul(how) => product::matmul(how, y, x, inputs[1]),
        Prim::Conv(conv) => product::conv(conv, x, inputs[1]),
        Prim::Pool(pool) => core.apply(Prim::Pool(over_all_planes(pool, x)), &dense(inputs)),
        // A seed serves one example, so that it draws what it would in a loop.
        Prim::Draw(_) | Prim::Dropout(_) => in_turn(inputs, &|own| core.apply(prim, own)),
        Prim::Fused(Fused::Attention(how)) if how.dropout.is_some() => in_turn(inputs, &|own| core.apply(prim, own)),
        Prim::Routine(&how) => routine::apply(how, &aligned(inputs, y)),
        Prim::Fused(fused) => return apply_fused(fused, y, inputs),
    })
}

#[track_caller]
fn apply_fused<'t>(fused: Fused<'t>, y: Tensor<'t>, inputs: Inputs<'_, 't>) -> Option<Tensor<'t>> {
    use Fused::{CrossEntropy, LogSoftmax, SinCos, Softmax, Triangle};
    let (core, x, shape) = (y.core(), inputs[0], inputs[0].example.shape());
    let shares_weights = inputs[1..].iter().all(|other| other.is_shared());
    let with_weights = |first| [first].into_iter().chain(inputs[1..].iter().map(|other| other.example)).collect();
    let by_channel = || x.side_by_side(&[shape[0], x.size * shape[1], shape[2]]);
    let (fused, args): (_, Vec<_>) = match fused {
        SinCos | Triangle(_) | Softmax(_) | LogSoftmax | CrossEntropy => (fused, dense(inputs)),
        Fused::Dot(axes) => return Some(x.all().dot_over(inputs[1].all(), after_batch(axes))),
        Fused::Norm(axes) => (Fused::Norm(after_batch(axes)), vec![x.all()]),
        Fused::LogSumExp => (fused, vec![x.dense().reshaped(&[x.size * shape[0], shape[1]])]),
        Fused::MaskedMatmul => (fused, vec![x.all(), inputs[1].all(), inputs[2].aligned(shape.len())]),
        Fused::Layer(&Layer { product: Product::Conv(conv), activation }) if shares_weights => {
            let product = Product::Conv(product::over_all_images(conv, x));
            (Fused::Layer(core.arena().alloc(Layer { product, activation })), with_weights(x.dense()))
        }
        Fused::ChannelsLast(&Sliding::Conv(conv, activation)) if shares_weights && conv.result != Part::Weight => {
            let all = Sliding::Conv(product::over_all_images(conv, x), activation);
            (Fused::ChannelsLast(core.arena().alloc(all)), with_weights(x.dense()))
        }
        Fused::ChannelsLast(Sliding::Pool(pool)) => {
            (Fused::ChannelsLast(core.arena().alloc(Sliding::Pool(over_all_planes(pool, x)))), dense(inputs))
        }
        Fused::Layer(_) | Fused::LayerNorm(_) if shares_weights => (fused, with_weights(x.dense())),
        // Its statistics are shared too, and so are not those of `x`.
        Fused::ChannelNorm(_) if shares_weights => {
            (fused, with_weights(x.dense().reshaped(&[x.size * shape[0], shape[1], shape[2]])))
        }
        Fused::ChannelNorm(_) => {
            let each = inputs[1..].iter().map(|numbers| numbers.dense().flatten());
            let all = core.fuse(fused, &[by_channel()].into_iter().chain(each).collect::<Vec<_>>());
            return Some(x.apart(all, shape[0], shape));
        }
        Fused::Moments => return Some(x.apart(core.fuse(fused, &[by_channel()]), 2, y.shape())),
        Fused::Attention(how) => {
            let (operands, bias) = inputs.split_at(inputs.len() - usize::from(how.has_bias));
            (fused, dense(operands).into_iter().chain(bias.iter().map(|bias| bias.all())).collect())
        }
        _ => return None,
    };
    Some(core.fuse(fused, &args).reshaped(&x.shape_for(y.shape())))
}

fn over_all_planes<'t>(pool: &Pool<'t>, x: &Mapped<'t>) -> &'t Pool<'t> {
    let (core, pooling) = (x.example.core(), Pooling { planes: pool.pooling.planes * x.size, ..pool.pooling });
    core.arena().alloc(Pool { pooling, layout: core.dense("a pooling", &x.shape_for(pool.layout.shape)), ..*pool })
}

fn after_batch(axes: Reduced) -> Reduced {
    Reduced { bits: axes.bits << 1, ..axes }
}

fn aligned<'t>(inputs: Inputs<'_, 't>, y: Tensor<'t>) -> Vec<Tensor<'t>> {
    inputs.iter().map(|x| x.aligned(y.ndim())).collect()
}

fn dense<'t>(inputs: Inputs<'_, 't>) -> Vec<Tensor<'t>> {
    inputs.iter().map(|x| x.dense()).collect()
}
