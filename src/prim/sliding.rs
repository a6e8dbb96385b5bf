//! The primitives that slide a window over images: convolution and pooling.

use super::plain::Map;
use crate::shape::Layout;

/// How a window moves along one axis: output `o` and tap `k` meet input `o * stride + k * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Slide {
    /// The axis that a signal lacks.
    pub const NONE: Self = Self { input: 1, output: 1, taps: 1, stride: 1, padding: 0, dilation: 1 };

    /// The distance from the first tap to the last.
    pub fn reach(self) -> usize {
        (self.taps - 1) * self.dilation
    }

    /// How many taps of a pooling's window lie within the input, or within that and its padding.
    pub fn counted(self, output: usize, with_padding: bool) -> usize {
        let (start, uncounted) = (output * self.stride, if with_padding { 0 } else { self.padding });
        (start + self.taps).min(self.input + 2 * self.padding - uncounted) - start.max(uncounted)
    }
}

/// The sizes of a convolution. The input is `[batch, groups * inputs, rows.input, columns.input]`, the weight
/// `[groups * outputs, inputs, rows.taps, columns.taps]`, and the output is like the input. None may be empty.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub batch: usize,
    pub groups: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub rows: Slide,
    pub columns: Slide,
}

impl Geometry {
    /// Whether each pixel of the output is a matrix times the same pixel of the input.
    pub fn is_pointwise(&self) -> bool {
        let is_one = |slide: Slide| (slide.taps, slide.stride, slide.padding, slide.output) == (1, 1, 0, slide.input);
        self.groups == 1 && is_one(self.rows) && is_one(self.columns)
    }

    /// The channels that vectors would lie across in the kernel for this part, if images had their channels last.
    pub fn lanes_across(&self, part: Part) -> usize {
        match (self.groups, self.inputs, self.outputs) {
            (1, inputs, _) if part == Part::Input => inputs,
            (1, _, outputs) => outputs,
            (depthwise, 1, 1) => depthwise,
            _ => 0,
        }
    }
}

/// `Σ y · conv(x, w)` is linear in each of three tensors. Its gradient in one is a function of the other two: the
/// convolution, the transposed convolution or the weight's gradient. So the pullback of each is the other two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Input,
    Weight,
    Output,
}

impl Part {
    /// What it is computed from, in order.
    pub fn others(self) -> [Self; 2] {
        match self {
            Self::Input => [Self::Output, Self::Weight],
            Self::Weight => [Self::Input, Self::Output],
            Self::Output => [Self::Input, Self::Weight],
        }
    }
}

/// One part of a convolution, from the [other two](Part::others), which are real and contiguous.
#[derive(Clone, Copy)]
pub struct Conv<'a> {
    pub result: Part,
    pub geometry: Geometry,
    /// Contiguous.
    pub layout: &'a Layout<'a>,
}

/// The sizes of a pooling of `planes` planes, none of them empty. Taps are numbered in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Pooling {
    pub planes: usize,
    pub rows: Slide,
    pub columns: Slide,
}

/// What an output of a pooling takes from its window.
#[derive(Clone, Copy, PartialEq)]
pub enum PoolKind {
    /// The first greatest tap, or the first NaN. A second result holds its number, as a float.
    Max,
    /// The tap that a second input names, as `Max` numbers them.
    Chosen,
    /// Equal parts of the taps within the input, and of those within its padding if `count_padding`.
    Average { count_padding: bool },
}

/// A pooling of a real, contiguous input, or the adjoint of a linear one.
#[derive(Clone, Copy)]
pub struct Pool<'a> {
    pub kind: PoolKind,
    pub adjoint: bool,
    pub pooling: Pooling,
    /// Contiguous.
    pub layout: &'a Layout<'a>,
}

/// A convolution or a pooling whose images have their channels as the last axis. None is empty.
#[derive(Clone, Copy)]
pub enum Sliding<'a> {
    /// Of one group or depthwise. A third input is a bias, and the activation is as in a [`Layer`](super::Layer).
    Conv(&'a Conv<'a>, Option<Map>),
    /// If it is [`Chosen`](PoolKind::Chosen), it is the adjoint.
    Pool(&'a Pool<'a>),
}

impl<'a> Sliding<'a> {
    /// The fewest channels that are worth a vector.
    pub const CHANNELS: usize = 16;

    pub fn layout(self) -> &'a Layout<'a> {
        match self {
            Self::Conv(conv, _) => conv.layout,
            Self::Pool(pool) => pool.layout,
        }
    }
}
