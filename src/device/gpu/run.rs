//! Chooses the kernel for each primitive.

use smallvec::SmallVec;

use super::fused::norm::{self, Norm};
use super::fused::{attention, recurrent, softmax};
use super::map;
use super::plain::{index, random, reduce, sort};
use super::product::{Head, matmul, sliding, store};
use super::runtime::{Queue, Tensor};
use crate::device::Link;
use crate::num::DType;
use crate::prim::{Fold, Fused, Layer, Matmul, Prim, Product};

pub fn supports(fused: &Fused<'_>) -> bool {
    map::supports(fused) || !matches!(fused, Fused::Step(_) | Fused::ProductsOfOthers | Fused::ChannelsLast(_))
}

/// All but the end of a primitive that is a product.
fn head(queue: &mut Queue, prim: &Prim<'_>, inputs: &[Tensor]) -> Option<Head> {
    let factors = || [&inputs[0], &inputs[1]];
    Some(match *prim {
        Prim::Matmul(how) => matmul::product(queue, how, factors(), None),
        Prim::Conv(conv) => sliding::convolution(queue, conv, factors()),
        Prim::Fused(Fused::MaskedMatmul) => matmul::product(queue, Matmul::BATCHED, factors(), inputs.get(2)),
        Prim::Fused(Fused::Layer(&Layer { product, activation })) => {
            let by_column = matches!(product, Product::Linear(_));
            head(queue, &product.prim(), inputs)?.biased(inputs.get(2), by_column).activated(activation)
        }
        _ => return None,
    })
}

pub fn run_chain(queue: &mut Queue, links: &[Link<'_>]) {
    if !matches!(links[0].prim, Prim::Matmul(_) | Prim::Conv(_) | Prim::Fused(Fused::Layer(_))) {
        return map::run_chain(queue, links);
    }
    let inputs: SmallVec<[_; 3]> = links[0].inputs.iter().map(Tensor::of).collect();
    let mut kernel = head(queue, &links[0].prim, &inputs).expect("it is a product").kernel;
    map::epilogue(queue, &mut kernel, links);
    queue.push(kernel);
}

pub fn run(queue: &mut Queue, prim: &Prim<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    if outs.iter().flatten().all(|out| out.len() == 0) {
        return;
    }
    let (out, second) =
        (|| outs[0].as_ref().expect("the first result is wanted"), outs.get(1).and_then(Option::as_ref));
    if let Some(head) = head(queue, prim, inputs) {
        return store(queue, head, out());
    }
    match *prim {
        // It must round as it would in a chain.
        Prim::Assemble(how) if how.is_sum() && how.dtype.is_numeric() => {
            map::run(queue, prim, inputs, &[Some(out().reshaped(how.layout.shape))]);
        }
        Prim::Assemble(how) => index::assemble(queue, how, inputs, out()),
        Prim::Map(how) if inputs.iter().any(|x| x.dtype == DType::Index) => index::map(queue, how, inputs, out()),
        Prim::Gather(pick) => index::gather(queue, pick, &inputs[0], &inputs[1], out()),
        Prim::Reduce(fold, axes) => reduce::fold(queue, fold, axes.bits, inputs, out()),
        Prim::Scan(how) => reduce::scan(queue, how, inputs, out()),
        Prim::Sort(how) => sort::sort(queue, how, &inputs[0], out()),
        Prim::Pool(how) => sliding::pool(queue, how, inputs, out(), second),
        Prim::Draw(how) => random::draw(queue, how.distribution, &inputs[0], out()),
        Prim::Dropout(p) => random::dropout(queue, p, &inputs[0], &inputs[1], out()),
        Prim::Fused(Fused::Pullback(forward)) => pullback(queue, forward, inputs, outs),
        Prim::Fused(ref fused) if !map::supports(fused) => run_fused(queue, fused, inputs, out(), second),
        _ => map::run(queue, prim, inputs, outs),
    }
    note_bound(queue, prim, inputs, outs);
}

fn run_fused(queue: &mut Queue, fused: &Fused<'_>, inputs: &[Tensor], out: &Tensor, second: Option<&Tensor>) {
    use Fused::{CrossEntropy, LogSoftmax, LogSoftmaxPullback, LogSumExp, Softmax, SoftmaxPullback};
    match *fused {
        Fused::Dot(axes) => reduce::fold(queue, Fold::Sum, axes.bits, inputs, out),
        Fused::Norm(axes) => reduce::norm(queue, axes.bits, inputs, out),
        Fused::AllFinite => reduce::all_finite(queue, inputs, out),
        Fused::Triangle(&diagonals) => index::triangle(queue, diagonals, &inputs[0], out),
        Softmax(_) | SoftmaxPullback(_) | LogSoftmax | LogSoftmaxPullback | LogSumExp | CrossEntropy => {
            softmax::run(queue, fused, inputs, out, second);
        }
        Fused::CrossEntropyPullback => softmax::cross_entropy_pullback(queue, inputs, out),
        Fused::LayerNorm(how) => Norm::of_rows(how, inputs).forward(queue, out, second),
        Fused::Moments => norm::moments(queue, inputs, out),
        Fused::ChannelNorm(how) => Norm::of_channels(how, inputs).forward(queue, out, None),
        Fused::Attention(how) => attention::forward(queue, how, inputs, out, second),
        Fused::Recurrent(layer) => recurrent::forward(queue, layer, inputs, out, second),
        _ => unreachable!("the GPU has no kernel for {}", Prim::Fused(*fused).name(0)),
    }
}

fn pullback(queue: &mut Queue, forward: &Fused<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    let ([before, g], out) = (inputs.last_chunk().expect("it takes a cotangent"), |input: usize| outs[input].as_ref());
    match forward {
        Fused::LayerNorm(how) => {
            let [weight, bias] = how.affine().map(|input| out(input?));
            Norm::of_rows(how, inputs).pullback(queue, Some(before), g, [out(0), weight, bias]);
        }
        Fused::ChannelNorm(how) => Norm::of_channels(how, inputs).pullback(queue, None, g, [0, 1, 2].map(out)),
        Fused::Attention(how) => attention::pullback(queue, how, inputs, outs),
        Fused::Recurrent(layer) => recurrent::pullback(queue, layer, inputs, outs),
        _ => unreachable!("the others have pullbacks of their own"),
    }
}

/// Indices that have only been moved keep their bound, so that checking them takes no wait.
fn note_bound(queue: &mut Queue, prim: &Prim<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    let (moved, least) = match prim {
        Prim::Convert(_) | Prim::Gather(_) => (&inputs[..1], 0),
        Prim::Assemble(how) if how.overwrites && how.places.len() == inputs.len() => (inputs, usize::from(!how.covers)),
        _ => return,
    };
    if let Some(out) = outs[0].as_ref().filter(|out| out.dtype == DType::Index && !out.accumulates) {
        let bound = moved.iter().try_fold(least, |most, x| Some(most.max(queue.bound(x)?)));
        queue.note_bound(out, bound);
    }
}
