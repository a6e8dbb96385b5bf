//! The attributes of the plain primitives, which every device runs.

use std::ptr;

use crate::num::DType;
use crate::rules::{Functors, Rule};
use crate::shape::{Layout, Window};

/// A row of the rule table, on inputs that broadcast.
#[derive(Clone, Copy)]
pub struct Map {
    pub row: &'static Functors,
    /// The type that the inputs meet in. The arithmetic is in the type that this computes in.
    pub dtype: DType,
    /// Whether fast math was on.
    pub fast: bool,
    /// Whether the result is a mask, true where the row's value is not 0.
    pub is_test: bool,
}

impl Map {
    #[inline(always)]
    pub fn is<F: Rule<N>, const N: usize>(&self) -> bool {
        ptr::eq(self.row, &**F::functors())
    }
}

/// A copy of the input in this type. A real type takes the real part, and a mask becomes 0 and 1.
/// If the result has more elements than the input, the input is broadcast.
#[derive(Clone, Copy)]
pub struct Convert {
    pub dtype: DType,
    /// Whether the copy is contiguous. If not, its axes may lie in the order of the input's.
    pub row_major: bool,
}

/// Another look at the memory of an input, which costs a device nothing.
#[derive(Clone, Copy)]
pub enum ViewOp<'a> {
    Window(&'static str, Window<'a>),
    Broadcast(&'a [usize]),
    Alias(Alias),
}

/// The same tensor as its last input.
#[derive(Clone, Copy, PartialEq)]
pub enum Alias {
    /// With no gradient.
    Detach,
    /// As a new variable.
    Var,
    /// As the new value of a buffer.
    Update,
    /// With its gradient going to the first input.
    StraightThrough,
    /// As the result of an op that has kept its input's order in memory, which the user does not see.
    Reordered,
}

/// Picking along an axis of a contiguous tensor, at contiguous indices.
#[derive(Clone, Copy, PartialEq)]
pub struct Pick {
    pub axis: usize,
    /// Whether there is an index for each picked element. If not, each index picks a whole slice.
    pub each: bool,
}

/// Where a part goes in an [`Assemble`].
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// Everywhere, broadcast if need be.
    Whole,
    Window(Window<'a>),
    /// To the elements that the next input, of indices, would pick. The part is contiguous and in the result's type.
    Picked(Pick),
}

/// Puts parts in their places in a tensor of zeros, in order. It is the adjoint of every view and gather.
#[derive(Clone, Copy)]
pub struct Assemble<'a> {
    pub name: &'static str,
    /// Dense, and contiguous unless every place is [`Place::Whole`] or a window of steps.
    pub layout: &'a Layout<'a>,
    pub dtype: DType,
    pub places: &'a [Place<'a>],
    /// Whether a part replaces what is in its place. If not, it is added.
    pub overwrites: bool,
    /// Whether it overwrites every element, so that nothing needs zeroing.
    pub covers: bool,
}

impl<'a> Assemble<'a> {
    /// Whether it only adds up whole parts, and so is elementwise.
    #[inline]
    pub fn is_sum(&self) -> bool {
        !self.overwrites && self.places.iter().all(|place| matches!(place, Place::Whole))
    }

    /// Each place, with the position among the inputs of its part.
    pub fn parts(&self) -> impl Iterator<Item = (Place<'a>, usize)> + use<'a> {
        self.places.iter().scan(0, |next, &place| {
            let own = *next;
            *next += 1 + usize::from(matches!(place, Place::Picked(_)));
            Some((place, own))
        })
    }
}

/// What a reduction makes of its elements, in the type that they compute in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    Mean,
    Product,
    /// Of real numbers, like `Min`. NaN wins.
    Max,
    Min,
}

/// A recurrence along an axis of inputs in any layout, which are the terms, the factors, or both.
///
/// With both, `h[i] = h[i - 1] * factors[i] + terms[i]`, or in reverse `h[i + 1] * conj(factors[i + 1]) + terms[i]`,
/// which is the adjoint. The first `h` is the first element of the first input.
#[derive(Clone, Copy)]
pub struct Scan {
    pub axis: usize,
    pub reverse: bool,
    pub has_terms: bool,
    pub has_factors: bool,
}

/// How a factor is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Form {
    /// Whether its last two axes are swapped.
    pub transpose: bool,
    pub conjugate: bool,
}

impl Form {
    pub const PLAIN: Self = Self { transpose: false, conjugate: false };
    pub const TRANSPOSE: Self = Self { transpose: true, conjugate: false };
    pub const ADJOINT: Self = Self { transpose: true, conjugate: true };

    /// One form after the other.
    pub fn then(self, other: Self) -> Self {
        Self { transpose: self.transpose ^ other.transpose, conjugate: self.conjugate ^ other.conjugate }
    }

    /// The last two entries of a shape or of its strides, as this form reads them.
    #[inline]
    pub fn last_two<T: Copy>(self, axes: &[T]) -> [T; 2] {
        let [a, b] = *axes.last_chunk().expect("a matrix has two axes");
        if self.transpose { [b, a] } else { [a, b] }
    }
}

/// The product of two inputs of one type, each read in a form that costs no copy. On the CPU, either input of a product in
/// `f32` may instead be of a half type.
#[derive(Clone, Copy)]
pub struct Matmul {
    pub forms: [Form; 2],
    /// Whether axes before the last two are batches, which broadcast. If not, each input, and the result, is one matrix
    /// of all its rows, and is contiguous if it has more than two axes.
    pub is_batched: bool,
    /// Whether each element of a factor is first rounded to `bf16`. Only a product in `f32` on the CPU does that.
    pub rounds: bool,
}

impl Matmul {
    /// Rows times the transpose of a weight.
    pub const LINEAR: Self = Self { forms: [Form::PLAIN, Form::TRANSPOSE], is_batched: false, rounds: false };
    /// Batches of matrices, as they lie.
    pub const BATCHED: Self = Self { forms: [Form::PLAIN; 2], is_batched: true, rounds: false };
}

/// The positions of the first `count` elements of each contiguous row, in a stable order in which NaN is the greatest.
#[derive(Clone, Copy)]
pub struct Sort {
    pub name: &'static str,
    pub count: usize,
    pub descending: bool,
}

#[derive(Clone, Copy)]
pub enum Distribution {
    /// On `[0, 1)`, in multiples of `2^-digits`.
    Uniform { digits: u32 },
    /// With variance 1, which a complex number's parts share.
    Normal,
}

/// Random numbers. The input is a seed: the low and the high half of a key, as two indices.
#[derive(Clone, Copy)]
pub struct Draw<'a> {
    pub distribution: Distribution,
    /// Contiguous.
    pub layout: &'a Layout<'a>,
    pub dtype: DType,
}
