//! What the tape knows of an op.

use super::{Sweep, Tensor};
use crate::device::cpu::Target;

/// An op with its attributes. A node points at one, in the tape's arena.
pub trait Op {
    fn name(&self) -> &'static str;

    /// Hands each input of `y` its share of `g`, which has the shape of `y` and the type that `y` computes in.
    ///
    /// The body is ordinary ops that end in a method of [`Sweep`]. A sweep in place runs them on memory that it frees
    /// at once; a recorded sweep puts them on the tape, which gives derivatives of any order.
    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>);

    /// Whether each element of the result depends only on the elements of the inputs that broadcast to it.
    fn is_elementwise(&self) -> bool {
        false
    }

    /// Whether it may run a user's pullback, which need not be linear or differentiable.
    fn is_opaque(&self) -> bool {
        false
    }

    /// How its result `y` comes about.
    fn nature(&self, _y: Tensor<'_>) -> Nature {
        Nature::Rounded
    }
}

/// What the gradient checker needs to know of an op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// It computes and rounds. To say so of an exact op makes a bound wider, never wrong.
    Rounded,
    /// It only moves or chooses numbers.
    Exact,
    /// It is flat between jumps.
    Staircase,
    /// Its value may come from outside the tape, and so in fewer digits than its type has.
    Foreign,
    /// It is a derivative that has no derivative of its own.
    LastDerivative,
}

/// An op that can put its result anywhere, and so straight into a gradient.
pub trait Compute: Op + Copy {
    /// `out` is contiguous, and may ask to be accumulated into.
    fn run(&self, inputs: &[Tensor<'_>], out: Target<'_>);
}

/// A node that no gradient passes through: an input, or the result of a comparison.
#[derive(Clone, Copy)]
pub struct Leaf(pub &'static str);

impl Op for Leaf {
    fn name(&self) -> &'static str {
        self.0
    }

    fn pullback<'t>(&'t self, _: Tensor<'t>, _: Tensor<'t>, _: &mut Sweep<'t>) {}

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::Exact
    }
}
