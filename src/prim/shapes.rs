//! The shape rules: the layout and the type of each primitive's results, from those of its inputs.
//!
//! What users may get wrong is checked by the op that they call, which knows what to tell them.

use super::fused::{Fused, Layer, LayerNorm, Product};
use super::plain::{Form, Map, Matmul, Place};
use super::primitive::Prim;
use super::step::StepOp;
use super::value::Value;
use crate::memory::Arena;
use crate::num::DType;
use crate::rules::Domain;
use crate::shape::{Dims, Layout, broadcast_shape};

type Inputs<'i, 'a> = &'i [&'i Value<'a>];

/// The layout for an elementwise result. It has the order in memory that the inputs of its size share, if they do.
#[inline(always)]
#[track_caller]
pub fn common_layout<'a>(op: &str, inputs: Inputs<'_, 'a>, arena: &'a Arena) -> &'a Layout<'a> {
    #[inline(never)]
    #[track_caller]
    fn general<'a>(op: &str, inputs: Inputs<'_, 'a>, arena: &'a Arena) -> &'a Layout<'a> {
        let Some(shape) = inputs.iter().try_fold(Dims::new(), |shape, input| broadcast_shape(&shape, input.shape()))
        else {
            let shapes: Vec<_> = inputs.iter().map(|input| format!("{:?}", input.shape())).collect();
            panic!("{op} of {}: the shapes do not broadcast", shapes.join(" and "))
        };
        let mut whole = inputs.iter().map(|input| input.layout()).filter(|own| own.has_shape(&shape) && own.is_dense());
        match whole.next() {
            Some(first) if first.contiguous || whole.all(|other| other.matches(first)) => first,
            _ => arena.dense(op, &shape),
        }
    }
    let mut widest = inputs[0].layout();
    for layout in inputs[1..].iter().map(|input| input.layout()) {
        if widest.shape.is_empty() {
            widest = layout;
        } else if !(layout.shape.is_empty() || widest.has_shape(layout.shape)) {
            return general(op, inputs, arena);
        }
    }
    if widest.contiguous { widest } else { general(op, inputs, arena) }
}

impl Map {
    #[inline(always)]
    pub fn result_dtype(&self) -> DType {
        match self.row.domain {
            _ if self.is_test => DType::Bool,
            Domain::ToReal => self.dtype.real(),
            _ => self.dtype,
        }
    }
}

impl Matmul {
    #[inline]
    #[track_caller]
    fn layout<'a>(self, op: &str, [a, b]: [&[usize]; 2], arena: &'a Arena) -> &'a Layout<'a> {
        let [left, right] = self.forms;
        if self.is_batched {
            let batch = broadcast_shape(&a[..a.len() - 2], &b[..b.len() - 2]).expect("the op has checked its shapes");
            let matrix = [left.last_two(a)[0], right.last_two(b)[1]];
            return arena.dense(op, &batch.into_iter().chain(matrix).collect::<Dims>());
        }
        let matrix = |shape: &[usize], form: Form| {
            let (&columns, rows) = shape.split_last().expect("a factor has an axis");
            form.last_two(&[rows.iter().product(), columns])
        };
        let columns = matrix(b, right)[1];
        if left.transpose { arena.dense(op, &[matrix(a, left)[0], columns]) } else { with_last(op, a, columns, arena) }
    }
}

impl<'a> Prim<'a> {
    /// The layout and the type of one of its results. The layout is dense.
    ///
    /// # Panics
    /// For a view, whose result is part of its input.
    #[inline(always)]
    #[track_caller]
    pub fn result(&self, result: usize, inputs: Inputs<'_, 'a>, arena: &'a Arena) -> (&'a Layout<'a>, DType) {
        match self {
            Self::Map(map) => (common_layout(map.row.name, inputs, arena), map.result_dtype()),
            Self::Assemble(whole) => (whole.layout, whole.dtype),
            Self::Fused(Fused::MapPullback(how)) => {
                (arena.like(inputs[inputs.len() - 1].layout()), if how.is_real { how.dtype.real() } else { how.dtype })
            }
            Self::Fused(Fused::Layer(Layer { product: Product::Linear(_), .. })) => {
                (with_last("linear", inputs[0].shape(), inputs[1].shape()[0], arena), inputs[0].dtype().compute())
            }
            _ => self.other_result(result, inputs, arena),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn other_result(&self, result: usize, inputs: Inputs<'_, 'a>, arena: &'a Arena) -> (&'a Layout<'a>, DType) {
        let (x, shape, dtype) = (inputs[0].layout(), inputs[0].shape(), inputs[0].dtype());
        match *self {
            Self::Map(_) | Self::Assemble(_) | Self::View(_) => unreachable!("{} has a rule of its own", self.name(0)),
            Self::Convert(to) => (if to.row_major { arena.row_major(x) } else { arena.like(x) }, to.dtype),
            Self::Gather(pick) if pick.each => (inputs[1].layout(), dtype),
            Self::Gather(pick) => {
                let picked = shape[..pick.axis].iter().chain(inputs[1].shape()).chain(&shape[pick.axis + 1..]);
                (arena.dense("take", &picked.copied().collect::<Dims>()), dtype)
            }
            Self::Reduce(_, axes) => (arena.dense("a reduction", &axes.shape(shape)), dtype.compute()),
            Self::Scan(_) => (arena.like(x), dtype),
            Self::Dropout(_) => (x, dtype),
            Self::Sort(sort) => (with_last(sort.name, shape, sort.count, arena), DType::Index),
            Self::Matmul(matmul) => (matmul.layout("matmul", [shape, inputs[1].shape()], arena), dtype.compute()),
            Self::Conv(conv) => (conv.layout, dtype),
            Self::Pool(pool) => (pool.layout, dtype),
            Self::Draw(draw) => (draw.layout, draw.dtype),
            Self::Fused(fused) => fused.result(result, inputs, arena),
            Self::Routine(routine) => routine.result(result, inputs, arena),
        }
    }
}

/// The layout of as many rows with another length.
#[inline(always)]
#[track_caller]
fn with_last<'a>(op: &str, shape: &[usize], len: usize, arena: &'a Arena) -> &'a Layout<'a> {
    match *shape {
        [_] => arena.dense(op, &[len]),
        [rows, _] => arena.dense(op, &[rows, len]),
        _ => arena.dense(op, &shape[..shape.len() - 1].iter().copied().chain([len]).collect::<Dims>()),
    }
}

impl<'a> Fused<'a> {
    #[inline]
    #[track_caller]
    fn result(self, result: usize, inputs: Inputs<'_, 'a>, arena: &'a Arena) -> (&'a Layout<'a>, DType) {
        let (x, shape, dtype) = (inputs[0].layout(), inputs[0].shape(), inputs[0].dtype());
        let dense = |shape: &[usize]| arena.dense("this op", shape);
        let layout = match self {
            Self::Dot(axes) => return (dense(&axes.shape(shape)), dtype.promote(inputs[1].dtype()).compute()),
            Self::Norm(axes) => return (dense(&axes.shape(shape)), dtype.compute().real()),
            Self::AllFinite => return (Layout::SCALAR, DType::Bool),
            Self::Step(StepOp::Overflows(update)) => return (dense(&[1 + update.method.moments()]), DType::Bool),
            Self::Step(StepOp::Bound | StepOp::SumOfSquares) => Layout::SCALAR,
            Self::Step(_) => return (inputs[inputs.len() - 1].layout(), inputs[inputs.len() - 1].dtype()),
            Self::Layer(Layer { product: Product::Conv(conv), .. }) => conv.layout,
            Self::ChannelsLast(how) => how.layout(),
            Self::MaskedMatmul => Matmul::BATCHED.layout("matmul", [shape, inputs[1].shape()], arena),
            Self::LogSumExp if result == 0 => dense(&shape[..1]),
            Self::CrossEntropy if result == 0 => inputs[1].layout(),
            Self::LayerNorm(norm) if result == 1 => dense(&[LayerNorm::STATISTICS, x.len / norm.width]),
            Self::Moments => dense(&[2, shape[1]]),
            Self::Attention(how) if result == 0 => {
                let width = inputs[how.operands()[2]].shape()[shape.len() - 1];
                with_last("attention", shape, if how.packed { width / 3 } else { width }, arena)
            }
            Self::Attention(how) => dense(&[shape[..shape.len() - 1].iter().product::<usize>() * how.heads, 2]),
            Self::Recurrent(layer) if result == 0 => dense(&[layer.result_rows(), layer.hidden]),
            Self::Recurrent(layer) => dense(&[layer.kept_lens()[0] + layer.cell.states() * layer.kept_lens()[1]]),
            Self::Pullback(_) => inputs[result].layout(),
            _ => x,
        };
        (layout, dtype)
    }
}

impl Prim<'_> {
    /// The position of each input of indices, and what they must be below.
    pub fn index_bounds(&self, inputs: Inputs<'_, '_>) -> impl Iterator<Item = (usize, usize)> {
        let (own, parts) = match *self {
            Self::Gather(pick) => (Some(inputs[0].shape()[pick.axis]), None),
            Self::Fused(Fused::CrossEntropy) => (inputs[0].shape().last().copied(), None),
            Self::Assemble(whole) => (None, Some(whole)),
            _ => (None, None),
        };
        let picked = parts.into_iter().flat_map(|whole| {
            whole.parts().filter_map(|(place, input)| match place {
                Place::Picked(pick) => Some((input + 1, whole.layout.shape[pick.axis])),
                _ => None,
            })
        });
        own.map(|bound| (1, bound)).into_iter().chain(picked)
    }
}
