//! Attention and its gradients, by tiles of scores that are never stored.

use std::ops::Range;

use crate::device::gpu::map;
use crate::device::gpu::plain::{random, reduce};
use crate::device::gpu::runtime::{Kernel, LANES, Queue, Tensor};
use crate::device::gpu::skeleton::{MOST_TURNS, NUMBERS, TILE, TILES};
use crate::num::DType;
use crate::prim::{Attention, Fold, Form};

/// The most numbers in a head's key and value, with which a launch can still loop over one tile.
const WIDEST: usize = (MOST_TURNS - 5 * TILE) / 2;

/// One call. Its tensors are `[sequences, heads, positions, size]`.
struct Heads<'a> {
    how: &'a Attention,
    inputs: &'a [Tensor],
    /// The queries, the keys and the values.
    operands: [Tensor; 3],
}

/// A contiguous tensor, or the third of it that is an operand of packed attention, by heads.
fn by_heads(how: &Attention, x: &Tensor, third: Option<usize>) -> Tensor {
    let ([positions, width], parts) = (Form::PLAIN.last_two(&x.shape), if third.is_some() { 3 } else { 1 });
    let size = width / parts / how.heads;
    let (shape, strides) =
        ([x.len() / positions / width, how.heads, positions, size], [positions * width, size, width, 1]);
    let offset = third.unwrap_or(0) * width / parts;
    x.strided(offset as isize, &shape, &strides.map(|stride| stride as isize)).split_at(&[2, 3])
}

impl<'a> Heads<'a> {
    fn new(how: &'a Attention, inputs: &'a [Tensor]) -> Self {
        let operands = [0, 1, 2].map(|i| by_heads(how, &inputs[how.operands()[i]], how.packed.then_some(i)));
        Self { how, inputs, operands }
    }

    /// A tensor like the result.
    fn like_result(&self, x: &Tensor) -> Tensor {
        let [queries, _, values] = &self.operands;
        by_heads(self.how, &x.reshaped(&[queries.shape[0], queries.shape[2], self.how.heads * values.shape[3]]), None)
    }

    /// Some numbers for each query of each head.
    fn for_each_query(&self, x: &Tensor, each: usize) -> Tensor {
        let queries = self.operands[0].shape[2];
        x.reshaped(&[x.len() / each / queries, queries, each]).split_at(&[1, 2])
    }

    /// The kernel that sets `result` to weighted sums of the rows of `summed`.
    fn kernel(&self, by_key: bool, summed: &Tensor, result: &Tensor) -> Kernel {
        let (Self { how, inputs, operands: [queries, keys, values] }, mut kernel) = (self, Kernel::new(NUMBERS));
        map::elementary(&mut kernel);
        kernel.include(TILES).include(include_str!("attention.wgsl")).real("scale", how.scale);
        let [own, other] = if by_key { [keys, queries] } else { [queries, keys] };
        kernel.read("own0", own).read("other0", other).read("summed", summed).write("result", result);
        kernel.number("by_key", by_key.into()).number("owned", own.shape[2]).number("width", result.shape[3]);
        kernel.number("queries", queries.shape[2]).number("keys", keys.shape[2]);
        kernel.number("size", keys.shape[3]).number("value_size", values.shape[3]);
        kernel.bits("ahead", how.causal.unwrap_or(keys.shape[2] as isize) as u32);
        let [bias, seed] = how.extras().map(|input| Some(&inputs[input?]));
        kernel.read_any("bias", bias.map(|bias| bias.split_at(&[bias.shape.len() - 2, bias.shape.len() - 1])).as_ref());
        if let Some((p, seed)) = how.dropout.zip(seed) {
            random::mask(kernel.bind("dropout_factor", "drawn_factor"), p, seed);
        }
        kernel.groups(Self::groups(result)).take()
    }

    fn groups(result: &Tensor) -> usize {
        result.shape[0] * result.shape[1] * result.shape[2].div_ceil(TILE) * result.shape[3].div_ceil(TILE)
    }

    /// How many of the other positions one launch takes.
    fn stretch(&self) -> usize {
        let sizes = self.operands[1].shape[3] + self.operands[2].shape[3];
        assert!(
            sizes <= WIDEST,
            "attention with heads of {sizes} numbers in a key and a value together: the GPU takes at most {WIDEST}"
        );
        MOST_TURNS / (2 * sizes + 5 * TILE) * TILE
    }

    /// The keys, or the queries, that a launch takes, if there are any left.
    fn others(&self, launch: usize, by_key: bool) -> Option<Range<usize>> {
        let (start, all) = (launch * self.stretch(), self.operands[usize::from(!by_key)].shape[2]);
        (start < all).then(|| start..all.min(start + self.stretch()))
    }
}

pub fn forward(queue: &mut Queue, how: &Attention, inputs: &[Tensor], out: &Tensor, statistics: Option<&Tensor>) {
    let heads = Heads::new(how, inputs);
    let (result, carries) = (heads.like_result(out), heads.others(1, false).is_some());
    let mut kernel = heads.kernel(false, &heads.operands[2], &result);
    kernel.include(include_str!("attention_forward.wgsl")).bind("main", "forward").flag("CARRIES", carries);
    kernel.write_any("statistics", statistics.map(|statistics| heads.for_each_query(statistics, 2)).as_ref());
    if carries {
        let carried = queue.temporary(&[6, 4, Heads::groups(&result) * LANES], DType::F32);
        kernel.write("carried", &carried.permuted(&[2, 0, 1]).split_at(&[1, 2]));
    }
    for keys in (0..).map_while(|launch| heads.others(launch, false)) {
        queue.push(kernel.clone().number("start", keys.start).number("end", keys.end).take());
    }
}

/// The bias gets no cotangent.
pub fn pullback(queue: &mut Queue, how: &Attention, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    let (heads, [y, statistics, g]) = (Heads::new(how, inputs), inputs.last_chunk().expect("it takes its results"));
    let ([queries, keys, values], g) = (&heads.operands, heads.like_result(g));
    // The weighted mean of the weights' cotangents is the product of the result with its own.
    let means = queue.temporary(&[queries.shape[0] * how.heads, queries.shape[2]], DType::F32).split_at(&[1]);
    reduce::fold(queue, Fold::Sum, 0b1000, &[heads.like_result(y), g.clone()], &means.split_at(&[]));

    let gradient = |operand: usize, launch: usize| {
        let (by_key, input) = (operand > 0, how.operands()[operand]);
        let (out, others) = (outs[input].as_ref()?, heads.others(launch, by_key)?);
        let out = out.reshaped(&inputs[input].shape).accumulating(out.accumulates || launch > 0);
        let result = by_heads(how, &out, how.packed.then_some(operand));
        let mut kernel = heads.kernel(by_key, [keys, queries, &g][operand], &result);
        let [own, other] = if by_key { [values, &g] } else { [&g, values] };
        kernel.read("own1", own).read("other1", other).number("of_scores", usize::from(operand < 2));
        kernel.read("statistics", &heads.for_each_query(statistics, 2)).read("means", &means);
        Some(kernel.number("start", others.start).number("end", others.end).bind("main", "backward").take())
    };
    for launch in 0..queries.shape[2].max(keys.shape[2]).div_ceil(heads.stretch()) {
        let kernels = (0..3).filter_map(|operand| gradient(operand, launch));
        // Packed gradients lie between each other. Others may be one and the same tensor.
        if how.packed { queue.push_together(kernels) } else { kernels.for_each(|kernel| queue.push(kernel)) }
    }
}
