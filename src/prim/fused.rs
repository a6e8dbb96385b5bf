//! The fused primitives. Each has a definition in plain ones, which runs in its place on a device that lacks it.
//!
//! Unless a variant says otherwise, its inputs are contiguous and of one real type that arithmetic is done in.

use super::plain::{Map, Matmul};
use super::recurrent::Recurrent;
use super::sliding::{Conv, Sliding};
use super::step::StepOp;
use crate::num::DType;
use crate::rules::Functors;
use crate::shape::Reduced;

/// A class leads its row if its log-probability is at least this, which no second one can be. Its probability may be
/// too near 1 to tell how far it is from 1, so that is taken from the other classes.
pub const LEADING: f64 = -0.5;

#[derive(Clone, Copy)]
pub enum Fused<'a> {
    MapPullback(MapPullback),
    /// The cosine, and as a second result the sine.
    SinCos,
    /// The sum of the products of two inputs of one shape and layout, both real or both complex.
    Dot(Reduced),
    /// The Euclidean norm of any input. No square leaves the range of its type.
    Norm(Reduced),
    /// For each element of a real or complex matrix, the product of the others in its column.
    ProductsOfOthers,
    /// Zeroes all but the diagonals from the first to the second of the last two axes, in any type.
    Triangle(&'a [isize; 2]),
    Layer(&'a Layer<'a>),
    ChannelsLast(&'a Sliding<'a>),
    /// Batched weights times values of any layout, without the terms at which a third input, a mask, is true.
    MaskedMatmul,
    /// Along the last axis, of the input times this scale.
    Softmax(f64),
    /// Of the result of a softmax and its cotangent.
    SoftmaxPullback(f64),
    LogSoftmax,
    /// Of the result of a `LogSoftmax` and its cotangent.
    LogSoftmaxPullback,
    /// Of each row of a matrix. A second result is the softmax.
    LogSumExp,
    /// Of logits and labels. A second result is the softmax.
    CrossEntropy,
    /// Of the logits, the labels, both results of a `CrossEntropy`, and the cotangent of the first.
    CrossEntropyPullback,
    LayerNorm(&'a LayerNorm),
    /// The means and the variances of the channels of `[outer, channels, inner]`, as two rows.
    Moments,
    ChannelNorm(&'a ChannelNorm),
    Attention(&'a Attention),
    Recurrent(&'a Recurrent<'a>),
    /// The pullback of one of the four before, which a device that has that one must have too.
    ///
    /// It takes that primitive's inputs, its results and the cotangent of its first result. It has a result for each of
    /// those inputs, and only the wanted ones have an `Out`.
    Pullback(&'a Fused<'a>),
    /// One mask: whether every element of any number of inputs, of any type and layout, is finite.
    AllFinite,
    Step(StepOp),
}

/// The cotangent of one argument of a [`Map`]. It takes the arguments, their result and its cotangent, as a `Map` would.
#[derive(Clone, Copy)]
pub struct MapPullback {
    pub row: &'static Functors,
    /// The type that the arithmetic is in.
    pub dtype: DType,
    pub fast: bool,
    pub which: u8,
    /// Whether that argument is real, and so its cotangent.
    pub is_real: bool,
}

#[derive(Clone, Copy)]
pub enum Product<'a> {
    /// Rows times the transpose of a weight, real or complex.
    Linear(Matmul),
    Conv(&'a Conv<'a>),
}

/// A product of two inputs, plus a bias if there is a third, and then an activation if there is one.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub product: Product<'a>,
    /// Only one whose slope follows from its result, since it overwrites its argument.
    pub activation: Option<Map>,
}

/// Its inputs are the rows, and then those of the weight and the bias that there are. A second result holds
/// [`STATISTICS`](Self::STATISTICS) numbers for each row.
#[derive(Clone, Copy)]
pub struct LayerNorm {
    /// If not, the mean is taken to be zero.
    pub centred: bool,
    pub eps: f64,
    /// Not zero.
    pub width: usize,
    pub has_weight: bool,
    pub has_bias: bool,
}

impl LayerNorm {
    pub const STATISTICS: usize = 3;

    /// The positions among the inputs of the weight and the bias.
    pub fn affine(&self) -> [Option<usize>; 2] {
        [self.has_weight.then_some(1), self.has_bias.then_some(1 + usize::from(self.has_weight))]
    }
}

/// Its inputs are `x`, which is `[outer, channels, inner]`, and a weight, bias, mean and variance for each channel.
#[derive(Clone, Copy)]
pub struct ChannelNorm {
    pub eps: f64,
    /// Whether the mean and variance are the [`Moments`](Fused::Moments) of `x`, so that the gradient passes through them.
    pub own_statistics: bool,
    /// How many neighbouring channels share them. It is 1 unless `outer` is.
    pub group: usize,
    /// Whether a ReLU follows. Only with its own statistics, and only on the CPU.
    pub is_rectified: bool,
}

/// Its inputs are the queries, keys and values, or one tensor with the three side by side; then any bias, of any
/// layout; and then a seed if there is dropout. A second result holds two numbers for each query of each head.
#[derive(Clone, Copy)]
pub struct Attention {
    pub heads: usize,
    pub scale: f64,
    /// Query `i` sees no key after `i` plus this.
    pub causal: Option<isize>,
    pub dropout: Option<f64>,
    pub packed: bool,
    pub has_bias: bool,
}

impl Attention {
    /// The positions among the inputs of the queries, the keys and the values.
    pub fn operands(&self) -> [usize; 3] {
        if self.packed { [0; 3] } else { [0, 1, 2] }
    }

    /// The positions among the inputs of the bias and the seed.
    pub fn extras(&self) -> [Option<usize>; 2] {
        let next = self.operands()[2] + 1;
        [self.has_bias.then_some(next), self.dropout.map(|_| next + usize::from(self.has_bias))]
    }
}
