//! A number that computes nothing, and tells a recorder of each row that is applied to it.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::table::operators::{Equal, Less, LessOrEqual, Where};
use super::{Functors, Number, Rule, table};
use crate::num::{Arithmetic, DType, OrConstant, constant_operators};

/// What turns a formula into something else, such as nodes on a tape. It numbers the values itself.
pub trait Recorder {
    /// With `is_test` the result is a mask.
    fn apply(&self, row: &'static Functors, args: &[usize], is_test: bool) -> usize;
    /// The pullback of a row, which it may get from [`Functors::pull`].
    fn pull(&self, row: &'static Functors, which: usize, args: &[usize], y: usize, g: usize) -> usize;
    /// A number in the type that `like` computes in.
    fn literal(&self, like: usize, value: f64) -> usize;
    /// The type of a value.
    fn dtype(&self, value: usize) -> DType;
}

/// One of a recorder's values.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub(crate) recorder: &'a dyn Recorder,
    pub(crate) id: usize,
}

impl Symbol<'_> {
    #[inline(never)]
    fn record(row: &'static Functors, args: &[Self], is_test: bool) -> Self {
        let ids: [usize; 3] = std::array::from_fn(|i| args[i % args.len()].id);
        Self { id: args[0].recorder.apply(row, &ids[..args.len()], is_test), ..args[0] }
    }

    #[inline(never)]
    fn real_part(self) -> Self {
        if self.is_complex() { self.real() } else { self }
    }
}

impl Arithmetic for Symbol<'_> {
    type Mask = Self;

    #[inline(never)]
    fn lit(self, value: f64) -> Self {
        Self { id: self.recorder.literal(self.id, value), ..self }
    }

    fn is_single(self) -> bool {
        self.recorder.dtype(self.id).compute().real() == DType::F32
    }

    fn lt(self, other: impl OrConstant<Self>) -> Self {
        Self::record(Less::functors(), &[self.real_part(), other.like(self).real_part()], true)
    }

    fn le(self, other: impl OrConstant<Self>) -> Self {
        Self::record(LessOrEqual::functors(), &[self.real_part(), other.like(self).real_part()], true)
    }

    fn equals(self, other: impl OrConstant<Self>) -> Self {
        Self::record(Equal::functors(), &[self, other.like(self)], true)
    }

    fn select(mask: Self, yes: Self, no: Self) -> Self {
        Self::apply::<Where, 3>([mask, yes, no])
    }
}

impl Number for Symbol<'_> {
    #[inline(never)]
    fn is_complex(self) -> bool {
        self.recorder.dtype(self.id).is_complex()
    }

    fn apply<F: Rule<N>, const N: usize>(x: [Self; N]) -> Self {
        Self::record(F::functors(), &x, false)
    }

    fn pull<F: Rule<N>, const N: usize>(which: usize, x: [Self; N], y: Self, g: Self) -> Self {
        Self { id: y.recorder.pull(F::functors(), which, &x.map(|x| x.id), y.id, g.id), ..y }
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident = $Row:ident, $is_test:literal;)*) => {$(
        impl $Op for Symbol<'_> {
            type Output = Self;
            fn $op(self, other: Self) -> Self {
                Self::record(table::$Row::functors(), &[self, other], $is_test)
            }
        }
    )*};
}
operators! {
    Add add = Add, false;
    Sub sub = Sub, false;
    Mul mul = Mul, false;
    Div div = Div, false;
    BitAnd bitand = Mul, true;
    BitOr bitor = Add, true;
}
constant_operators!(['a] Symbol<'a>);

impl Neg for Symbol<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::apply::<table::Neg, 1>([self])
    }
}

impl Not for Symbol<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.equals(0.0)
    }
}
