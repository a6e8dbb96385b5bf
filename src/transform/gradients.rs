//! The ways to ask for a sweep.

use ndarray::ArrayViewD;
use num_complex::Complex64;
use smallvec::SmallVec;

use super::sweeps::found_in;
use super::vars::{Form, Like, Vars};
use crate::num::{Element, Numeric};
use crate::prim::Value;
use crate::store::Param;
use crate::tape::{Input, Leaf, Mode, Tensor, Var, mixed_tapes};

/// The gradients that one backward pass found.
///
/// The gradient by a complex `z` is `∂L/∂re + i ∂L/∂im`, and the gradient by a real input is real.
#[derive(Clone, Copy)]
pub struct Gradients<'t> {
    root: Tensor<'t>,
    seed: Tensor<'t>,
    /// Each variable that the sweep reached, oldest first, and its gradient.
    reached: &'t [(Tensor<'t>, Value<'t>)],
}

impl<'t> Gradients<'t> {
    /// The gradient by `x`, which is zero if the result does not depend on it.
    ///
    /// An intermediate result's gradient is not kept, so asking for one sweeps again, as far as it.
    ///
    /// # Panics
    /// If `x` is a constant or belongs to another tape. Also if `x` is a view, such as a slice, and the result was
    /// computed from the same elements without going through `x`: take that view of the whole gradient instead.
    #[track_caller]
    pub fn wrt<T: Element>(&self, x: Var<'t, T>) -> ArrayViewD<'t, T> {
        self.of(x).value()
    }

    /// [`wrt`](Self::wrt) as a constant on the tape.
    #[track_caller]
    pub fn of<T: Numeric>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.found(x.erased()).converted(x.dtype()).typed()
    }

    /// The gradient by a parameter.
    ///
    /// # Panics
    /// If it is not a trainable parameter of the tape's store.
    #[track_caller]
    pub fn param<T: Element>(&self, param: Param<T>) -> ArrayViewD<'t, T> {
        self.wrt(self.root.tape().param(param))
    }

    /// The gradient as a constant, in the type of `x` or the one that it computes in.
    #[track_caller]
    fn found(&self, x: Tensor<'t>) -> Tensor<'t> {
        self.root.check_target(x);
        let found = match x.is_variable() {
            true => found_in(self.reached, x),
            false => self.root.swept(self.seed, Some(&[x]), Mode::InPlace).results.first().map(|(_, found)| *found),
        };
        let Some(found) = found else {
            self.root.check_unreached(self.seed, [x].into_iter());
            return x.core().zeros(x.shape(), x.dtype().compute());
        };
        x.core().untracked(Leaf::Gradient, found)
    }
}

/// What a derivative can be taken by: any [`Vars`] that have gradients.
pub trait Wrt<'t>: Vars<'t, Form: Form<Vars<'t> = Self::Gradient>> {
    /// One gradient for each variable, arranged in the same way.
    type Gradient;
}

impl<'t, V: Vars<'t>> Wrt<'t> for V {
    type Gradient = Like<'t, V>;
}

impl<'t, T: Numeric> Var<'t, T> {
    /// The gradient of this number by every variable. It may be called any number of times on one tape.
    ///
    /// If a gradient comes out infinite or NaN, the backward pass runs once more, several times slower, so that a branch
    /// not taken or a constant zero does not spoil it.
    ///
    /// # Panics
    /// Unless this is one real number.
    #[track_caller]
    pub fn backward(self) -> Gradients<'t> {
        self.erased().sweep_to_all(self.erased().unit_seed("backward"))
    }

    /// The gradient of this number by `x`, as variables that can be differentiated again.
    ///
    /// ```
    /// # let tape = wengert::Tape::new();
    /// let x = tape.var(2.0);
    /// let slope = (x * x * x).grad(x);
    /// assert_eq!((slope.item(), slope.grad(x).item()), (12.0, 12.0));
    /// ```
    ///
    /// # Panics
    /// Unless this is one real number, or if `x` is one that [`Gradients::wrt`] refuses, such as a constant.
    #[track_caller]
    pub fn grad<W: Wrt<'t>>(self, x: W) -> W::Gradient {
        self.erased().recorded_sweep(x, self.erased().unit_seed("grad"))
    }

    /// Like [`backward`](Self::backward) for a tensor of any shape and type. `cotangent` is the gradient of the loss
    /// by this tensor.
    ///
    /// # Panics
    /// If the cotangent has another shape.
    #[track_caller]
    pub fn backward_with<'a>(self, cotangent: impl Input<'a, Element = T>) -> Gradients<'t> {
        self.erased().sweep_to_all(self.erased().alike("backward_with", cotangent))
    }

    /// The vector-Jacobian product: like [`grad`](Self::grad) for a tensor of any shape and type.
    ///
    /// A zero in a constant cotangent cancels an infinite slope. A zero in one that depends on a variable may not, since
    /// the result can be differentiated by that variable.
    ///
    /// # Panics
    /// If the cotangent has another shape, or `x` is one that [`Gradients::wrt`] refuses, such as a constant.
    #[track_caller]
    pub fn vjp<'a, W: Wrt<'t>>(self, x: W, cotangent: impl Input<'a, Element = T>) -> W::Gradient {
        self.erased().recorded_sweep(x, self.erased().alike("vjp", cotangent))
    }
}

impl<'t> Tensor<'t> {
    #[track_caller]
    pub(crate) fn expect_number(self, op: &str) {
        let (shape, dtype) = (self.shape(), self.dtype());
        assert!(
            self.len() == 1 && !dtype.is_complex(),
            "{op} of {shape:?} in {dtype}: it needs one real number, so reduce it or give a cotangent"
        );
    }

    #[track_caller]
    pub(crate) fn unit_seed(self, op: &str) -> Self {
        self.expect_number(op);
        self.core().full(self.shape(), Complex64::ONE, self.dtype().compute())
    }

    /// `other` as an operand that must have the shape of `self`.
    #[track_caller]
    pub(crate) fn alike<'a>(self, op: &str, other: impl Input<'a>) -> Self {
        let other = other.operand(self.core(), op);
        assert!(
            other.layout().has_shape(self.shape()),
            "{op} of {:?} with {:?}: the shapes differ",
            self.shape(),
            other.shape()
        );
        other
    }

    #[track_caller]
    pub(crate) fn check_target(self, x: Self) {
        if !std::ptr::eq(x.core(), self.core()) {
            mixed_tapes("a gradient");
        }
        assert!(!x.is_constant(), "gradient by a constant of {:?}: make it with `tape.var`", x.shape());
        self.core().checked_mark(x);
    }

    #[track_caller]
    pub(crate) fn sweep_to_all(self, seed: Self) -> Gradients<'t> {
        Gradients { root: self, seed, reached: self.swept_rounding(seed, None, Mode::InPlace, true).results }
    }

    /// The gradient by `x` as a constant, from a sweep that goes no further.
    #[track_caller]
    pub(super) fn gradient_in_place(self, x: Self, seed: Self) -> Self {
        let mut sweep = self.swept(seed, Some(&[x]), Mode::InPlace).sweep;
        sweep.result(x).unwrap_or_else(|| x.core().zeros(x.shape(), x.dtype()))
    }

    #[track_caller]
    pub(crate) fn recorded_sweep<W: Wrt<'t>>(self, x: W, seed: Self) -> W::Gradient {
        let mut targets = SmallVec::<[Self; 16]>::new();
        let form = x.take_apart(&mut |target| targets.push(target));
        self.sweep_recording(&mut targets, seed);
        form.put_together(&targets)
    }

    /// Replaces each target with its gradient.
    #[track_caller]
    pub(crate) fn sweep_recording(self, targets: &mut [Self], seed: Self) {
        for &target in &*targets {
            self.check_target(target);
        }
        let mut sweep = self.swept(seed, Some(targets), Mode::Recorded).sweep;
        self.check_unreached(seed, targets.iter().copied().filter(|&x| sweep.result(x).is_none()));
        for x in targets {
            *x = match sweep.result(*x) {
                Some(gradient) => gradient.converted(x.dtype()),
                None => x.core().zeros(x.shape(), x.dtype()),
            };
        }
    }
}
