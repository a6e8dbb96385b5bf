//! The list of primitives, and their names.

use super::fused::{Fused, Layer, Product};
use super::plain::{Alias, Assemble, Convert, Distribution, Draw, Fold, Map, Matmul, Pick, Scan, Sort, ViewOp};
use super::routine::Routine;
use super::sliding::{Conv, Part, Pool, PoolKind, Sliding};
use crate::shape::Reduced;

/// A primitive with its attributes.
#[derive(Clone, Copy)]
pub enum Prim<'a> {
    Map(Map),
    Convert(Convert),
    View(&'a ViewOp<'a>),
    Assemble(&'a Assemble<'a>),
    /// Of a tensor and its indices.
    Gather(Pick),
    Reduce(Fold, Reduced),
    Scan(Scan),
    Sort(&'a Sort),
    Matmul(Matmul),
    Conv(&'a Conv<'a>),
    Pool(&'a Pool<'a>),
    Draw(&'a Draw<'a>),
    /// Of a contiguous tensor and a seed: zeroes each element with this probability, and scales up the others.
    Dropout(f64),
    Fused(Fused<'a>),
    /// It never reaches a device other than the CPU.
    Routine(&'a Routine),
}

impl Prim<'_> {
    /// How many results it has, unless it is a [`Fused::Pullback`].
    #[inline]
    pub fn results(&self) -> usize {
        use Fused::{Attention, CrossEntropy, LayerNorm, LogSumExp, Recurrent, SinCos};
        match self {
            Self::Pool(Pool { kind: PoolKind::Max, .. })
            | Self::Fused(Fused::ChannelsLast(Sliding::Pool(Pool { kind: PoolKind::Max, .. }))) => 2,
            Self::Fused(SinCos | LogSumExp | CrossEntropy | LayerNorm(_) | Attention(_) | Recurrent(_)) => 2,
            Self::Fused(Fused::Step(step)) => step.changes().max(1),
            Self::Routine(routine) => routine.results(),
            _ => 1,
        }
    }

    /// Whether a gradient flows through a result. Those that a primitive leaves for its pullback have none.
    #[inline(always)]
    pub fn is_differentiable(&self, result: usize) -> bool {
        result == 0 || matches!(self, Self::Fused(Fused::SinCos))
    }

    /// What errors and reports call one of its results.
    pub fn name(&self, result: usize) -> &'static str {
        match *self {
            Self::Map(map) => map.row.name,
            Self::Convert(Convert { row_major, .. }) => ["cast", "contiguous"][usize::from(row_major)],
            Self::View(ViewOp::Window(name, _)) => name,
            Self::View(ViewOp::Broadcast(_)) => "broadcast",
            Self::View(ViewOp::Alias(alias)) => match alias {
                Alias::Detach => "detach",
                Alias::Var => "var",
                Alias::Update => "update",
                Alias::Reordered => "reorder",
                Alias::StraightThrough => "straight_through",
            },
            Self::Assemble(assemble) => assemble.name,
            Self::Gather(pick) => ["take", "gather"][usize::from(pick.each)],
            Self::Reduce(fold, _) => ["sum", "mean", "prod", "max", "min"][fold as usize],
            Self::Scan(scan) => ["cumsum", "cumprod"][usize::from(scan.has_factors)],
            Self::Sort(sort) => sort.name,
            Self::Matmul(_) => "matmul",
            Self::Conv(conv) => match conv.result {
                Part::Input => "conv_transpose",
                Part::Weight => "conv_weight_gradient",
                Part::Output => "conv",
            },
            Self::Pool(pool) => match pool.kind {
                PoolKind::Average { .. } => ["avg_pool", "avg_unpool"][usize::from(pool.adjoint)],
                _ => ["max_pool", "max_unpool"][usize::from(pool.adjoint)],
            },
            Self::Draw(Draw { distribution: Distribution::Normal, .. }) => "normal",
            Self::Draw(_) => "uniform",
            Self::Dropout(_) => "dropout",
            Self::Fused(fused) => fused.name(result),
            Self::Routine(routine) => routine.name,
        }
    }
}

impl<'a> Product<'a> {
    pub fn prim(self) -> Prim<'a> {
        match self {
            Self::Linear(how) => Prim::Matmul(how),
            Self::Conv(conv) => Prim::Conv(conv),
        }
    }
}

impl Fused<'_> {
    fn name(self, result: usize) -> &'static str {
        match self {
            Self::MapPullback(pullback) => pullback.row.name,
            Self::SinCos => ["cos", "sin"][result],
            Self::Dot(_) => "dot",
            Self::Norm(_) => "norm",
            Self::ProductsOfOthers => "prod",
            Self::Triangle([lowest, _]) => ["triu", "tril"][usize::from(*lowest == isize::MIN)],
            Self::Layer(Layer { product: Product::Linear(_), .. }) => "linear",
            Self::Layer(layer) => layer.product.prim().name(0),
            Self::ChannelsLast(Sliding::Conv(conv, _)) => Prim::Conv(conv).name(0),
            Self::ChannelsLast(Sliding::Pool(pool)) => Prim::Pool(pool).name(0),
            Self::MaskedMatmul => "matmul",
            Self::Softmax(_) | Self::SoftmaxPullback(_) => "softmax",
            Self::LogSoftmax | Self::LogSoftmaxPullback => "log_softmax",
            Self::LogSumExp => "logsumexp",
            Self::CrossEntropy | Self::CrossEntropyPullback => "cross_entropy",
            Self::LayerNorm(norm) => ["rms_norm", "layer_norm"][usize::from(norm.centred)],
            Self::Moments => "moments",
            Self::ChannelNorm(_) => "channel_norm",
            Self::Attention(_) => "attention",
            Self::Recurrent(layer) => layer.cell.name(),
            Self::Pullback(fused) => fused.name(0),
            Self::AllFinite => "all_finite",
            Self::Step(step) => step.name(),
        }
    }
}
