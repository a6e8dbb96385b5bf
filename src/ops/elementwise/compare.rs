//! Comparisons, and what their masks feed.

use std::ops::{BitAnd, BitOr, Not};

use super::integers::Ordered;
use super::map::test;
use super::operators::{Branch, Operand};
use crate::num::{Arithmetic, DType, Kind, Numeric};
use crate::prim::Fused;
use crate::rules::{Add, Mul, Rule};
use crate::tape::{Input, Mask, Tensor, Var};

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident: $Bound:ident, |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'t, T: $Bound> Var<'t, T> {
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self, other: impl Operand<'t, T, Output: $Bound>) -> Mask<'t> {
                let ($a, $b) = (self.erased(), other.beside(self.erased()));
                $body
            }
        }
    )*};
}
comparisons! {
    /// Where `self < other`. Like every comparison it broadcasts, and is false at a NaN.
    lt: Ordered, |a, b| Arithmetic::lt(a, b);
    /// Where `self <= other`.
    le: Ordered, |a, b| Arithmetic::le(a, b);
    /// Where `self > other`.
    gt: Ordered, |a, b| Arithmetic::lt(b, a);
    /// Where `self >= other`.
    ge: Ordered, |a, b| Arithmetic::le(b, a);
    /// Where `self == other`. It also compares indices and masks.
    eq: Kind, |a, b| a.equals(b);
    /// Where `self != other`, which is true at a NaN.
    ne: Kind, |a, b| !a.equals(b);
}

impl<'t> BitAnd for Mask<'t> {
    type Output = Self;
    #[track_caller]
    fn bitand(self, other: Self) -> Self {
        test(Mul::functors(), &[self.erased(), other.erased()])
    }
}

impl<'t> BitOr for Mask<'t> {
    type Output = Self;
    #[track_caller]
    fn bitor(self, other: Self) -> Self {
        test(Add::functors(), &[self.erased(), other.erased()])
    }
}

impl Not for Mask<'_> {
    type Output = Self;
    #[track_caller]
    fn not(self) -> Self {
        self.eq(0.0)
    }
}

impl<'t> Mask<'t> {
    /// NumPy's `where`: `yes` where the mask holds, else `no`. All three broadcast, and one branch may be a number.
    ///
    /// The branch not taken adds nothing to the gradient, even if its slope is infinite or NaN: the gradient of
    /// `x.gt(0.0).select(x.sqrt(), 0.0)` at -1 is 0. Such a slope costs a second, slower backward pass. To avoid that,
    /// give the branch a harmless argument: `mask.select(mask.select(x, 1.0).sqrt(), 0.0)`.
    ///
    /// # Panics
    /// If the shapes do not broadcast.
    #[track_caller]
    pub fn select<Yes: Branch<'t, No>, No>(self, yes: Yes, no: No) -> Var<'t, Yes::Output> {
        let [yes, no] = yes.paired(no);
        Tensor::select(self, yes, no).typed()
    }

    /// How many elements are true.
    #[track_caller]
    pub fn count(self) -> usize {
        self.contiguous().observed().slice::<bool>().iter().map(|&holds| usize::from(holds)).sum()
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// Where an element is NaN.
    #[track_caller]
    pub fn is_nan(self) -> Mask<'t> {
        self.erased().ne(self.erased())
    }

    /// `value` where the mask holds, else `self`.
    ///
    /// # Panics
    /// If the mask does not broadcast to the shape of `self`.
    #[track_caller]
    pub fn masked_fill<'a>(self, mask: impl Input<'a, Element = bool>, value: impl Operand<'t, T, Output = T>) -> Self {
        let (x, mask) = (self.erased(), mask.operand(self.core(), "masked_fill"));
        let fits = mask.layout().broadcast(x.shape()).is_some();
        assert!(fits, "masked_fill of {:?} by {:?}: the mask does not broadcast to it", x.shape(), mask.shape());
        Tensor::select(mask.typed(), value.beside(x), x).typed()
    }

    /// Zeroes what lies above diagonal `offset` of the last two axes. Diagonal 1 is the one above the main.
    ///
    /// # Panics
    /// Like [`triu`](Self::triu), if there are fewer than two axes.
    #[track_caller]
    pub fn tril(self, offset: isize) -> Self {
        triangle(self.erased(), [isize::MIN, offset]).typed()
    }

    /// Zeroes what lies below diagonal `offset` of the last two axes.
    #[track_caller]
    pub fn triu(self, offset: isize) -> Self {
        triangle(self.erased(), [offset.max(-isize::MAX), isize::MAX]).typed()
    }
}

/// Keeps the diagonals from the first to the second. It is its own adjoint.
#[track_caller]
pub fn triangle(x: Tensor<'_>, diagonals: [isize; 2]) -> Tensor<'_> {
    let name = if diagonals[0] == isize::MIN { "tril" } else { "triu" };
    assert!(x.ndim() >= 2, "{name} of {:?}: it needs two axes", x.shape());
    if x.lies_transposed() {
        let [lowest, highest] = diagonals;
        let mirrored =
            [if highest == isize::MAX { isize::MIN } else { highest.saturating_neg() }, lowest.saturating_neg()];
        return triangle(x.transpose(-1, -2), mirrored).transposed_back();
    }
    x.core().fuse(Fused::Triangle(x.core().arena().alloc(diagonals)), &[x.contiguous()])
}

pub fn define_triangle(x: Tensor<'_>, [lowest, highest]: [isize; 2]) -> Tensor<'_> {
    let (matrix, columns) = (&x.shape()[x.ndim() - 2..], x.len_of(-1));
    let is_kept = |i: usize| (lowest..=highest).contains(&((i % columns) as isize - (i / columns) as isize));
    let kept = x.core().generate(matrix, DType::Bool, |i| f64::from(is_kept(i)).into());
    Tensor::select(kept.typed(), x, x.core().zeros(&[], x.dtype()))
}
