//! `+ - * /`, between variables of one precision and with plain numbers and arrays.

use std::any::TypeId;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, Sub, SubAssign};

use ndarray::{ArrayBase, Data, Dimension};
use num_complex::{Complex, Complex32, Complex64};

use super::integers::{self, Summable};
use super::map::arithmetic;
use crate::num::{DType, Float, Kind, Numeric, Stored};
use crate::rules::{self, Number, Rule};
use crate::tape::{Indices, Tensor, Var};

/// Two element types that can meet in one op: the same type, or a real type and the complex one of its precision.
#[diagnostic::on_unimplemented(
    message = "tensors of `{Self}` and of `{Other}` cannot meet in one op",
    note = "convert one of them with `.cast()`; a new constant or array needs the type of the variable that it meets"
)]
pub trait Promote<Other>: Kind {
    /// The type of the result.
    type Output: Kind;
}

impl<T: Kind> Promote<T> for T {
    type Output = T;
}

macro_rules! promotions {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Promote<$complex> for $real {
            type Output = $complex;
        }
        impl Promote<$real> for $complex {
            type Output = $complex;
        }
    )*};
}
promotions! { f32, Complex32; f64, Complex64; }

/// A plain real number. In an expression it takes the precision of the variable that it meets.
pub trait Scalar: Copy {
    #[doc(hidden)]
    fn to_f64(self) -> f64;
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
scalars!(f32, f64, i32, i64, isize, u32, u64, usize);

/// What can stand to the right of a `Var<T>`: a variable, a [`Scalar`], a complex number, or a reference to an ndarray.
///
/// An array is copied to the tape as a constant, at each use. [`Tape::constant`](crate::Tape::constant) borrows it instead.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand beside a `Var` of `{T}`",
    note = "convert a mask or a variable of another precision with `.cast()`",
    note = "pass an array as `&array` or `tape.constant(array)`, and a parameter as `tape.param(key)`"
)]
pub trait Operand<'t, T>: Copy {
    /// The element type of the result.
    type Output: Kind;
    #[doc(hidden)]
    fn beside(self, left: Tensor<'t>) -> Tensor<'t>;
}

impl<'t, T: Promote<U>, U: Kind> Operand<'t, T> for Var<'t, U> {
    type Output = T::Output;
    #[inline]
    fn beside(self, _: Tensor<'t>) -> Tensor<'t> {
        self.erased()
    }
}

impl<'t, T: Kind, S: Scalar> Operand<'t, T> for S {
    type Output = T;
    #[inline]
    #[track_caller]
    fn beside(self, left: Tensor<'t>) -> Tensor<'t> {
        let number = self.to_f64();
        let dtype = match TypeId::of::<T>() == TypeId::of::<usize>() {
            true if number as usize as f64 == number => DType::Index,
            true => left.counting_type().0,
            false => left.dtype().compute().real(),
        };
        left.core().literal(number.into(), dtype)
    }
}

impl<'t, T: Numeric, F: Float> Operand<'t, T> for Complex<F> {
    type Output = T::Complex;
    #[track_caller]
    fn beside(self, left: Tensor<'t>) -> Tensor<'t> {
        left.core().literal(Complex::new(self.re.as_f64(), self.im.as_f64()), left.dtype().complex())
    }
}

impl<'t, T: Promote<S::Elem>, S: Data<Elem: Stored>, D: Dimension> Operand<'t, T> for &ArrayBase<S, D> {
    type Output = T::Output;
    #[track_caller]
    fn beside(self, left: Tensor<'t>) -> Tensor<'t> {
        left.tape().copy(self).erased()
    }
}

/// The first branch of [`select`](Var::select), given the second. If it is a variable, the second may be any
/// [`Operand`]. If it is a [`Scalar`], the second must be a variable.
#[diagnostic::on_unimplemented(
    message = "`select` cannot choose between `{Self}` and `{No}`",
    note = "one branch must be a `Var`, which gives the result its type: `x.lit(1.0)` makes one, and `mask.cast()` gives 1 and 0"
)]
pub trait Branch<'t, No> {
    /// The element type of the result.
    type Output: Kind;
    #[doc(hidden)]
    fn paired(self, no: No) -> [Tensor<'t>; 2];
}

impl<'t, T: Kind, No: Operand<'t, T>> Branch<'t, No> for Var<'t, T> {
    type Output = No::Output;
    #[track_caller]
    fn paired(self, no: No) -> [Tensor<'t>; 2] {
        [self.erased(), no.beside(self.erased())]
    }
}

impl<'t, T: Kind, S: Scalar> Branch<'t, Var<'t, T>> for S {
    type Output = T;
    #[track_caller]
    fn paired(self, no: Var<'t, T>) -> [Tensor<'t>; 2] {
        [Operand::<T>::beside(self, no.erased()), no.erased()]
    }
}

/// Nothing implements this. With `f32` on the left as well as `f64`, the type of `(1.0 - x).sum()` could not be
/// inferred, so the operators of `f32` ask for it only to have the compiler say what to write.
#[diagnostic::on_unimplemented(
    message = "an `f32` cannot stand to the left of a `Var`",
    label = "write `f64::from(..)` here, which takes the precision of the variable, or put the number on the right"
)]
pub trait AfterF32 {}

macro_rules! operators {
    ($($Op:ident $op:ident, $Assign:ident $assign:ident;)*) => {$(
        impl<'t, T: Summable, R: Operand<'t, T>> $Op<R> for Var<'t, T> {
            type Output = Var<'t, R::Output>;
            #[inline]
            #[track_caller]
            fn $op(self, right: R) -> Self::Output {
                let (row, x) = (rules::$Op::functors(), [self.erased(), right.beside(self.erased())]);
                if T::IS_INDEX { integers::arithmetic(row, x) } else { arithmetic(row, x) }.typed()
            }
        }

        /// Records a new node and points the variable at it.
        impl<'t, T: Summable, R: Operand<'t, T, Output = T>> $Assign<R> for Var<'t, T> {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = $Op::$op(*self, right);
            }
        }

        #[doc(hidden)]
        impl<'t, T> $Op<Var<'t, T>> for f32
        where
            Var<'t, T>: AfterF32,
        {
            type Output = Var<'t, T>;
            fn $op(self, _: Var<'t, T>) -> Var<'t, T> {
                unreachable!("no type is `AfterF32`")
            }
        }

        operators!(@left $Op $op, [] f64);
        operators!(@left $Op $op, [F: Float] Complex<F>);
    )*};
    (@left $Op:ident $op:ident, [$($generics:tt)*] $Left:ty) => {
        impl<'t, T: Numeric, $($generics)*> $Op<Var<'t, T>> for $Left {
            type Output = Var<'t, <$Left as Operand<'t, T>>::Output>;
            #[inline]
            #[track_caller]
            fn $op(self, right: Var<'t, T>) -> Self::Output {
                arithmetic(rules::$Op::functors(), [Operand::<T>::beside(self, right.erased()), right.erased()]).typed()
            }
        }
    };
}
operators! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div, DivAssign div_assign;
}

impl<'t, R: Operand<'t, usize>> Rem<R> for Indices<'t> {
    type Output = Self;
    #[track_caller]
    fn rem(self, right: R) -> Self {
        integers::remainder([self.erased(), right.beside(self.erased())]).typed()
    }
}

macro_rules! folds {
    ($($Fold:ident $fold:ident, $Op:ident;)*) => {$(
        /// # Panics
        /// If the iterator is empty, since there is then no tape to hold the result.
        impl<T: Numeric> $Fold for Var<'_, T> {
            #[track_caller]
            fn $fold<I: Iterator<Item = Self>>(mut operands: I) -> Self {
                let Some(first) = operands.next() else {
                    panic!("{} of nothing: it needs at least one operand", stringify!($fold))
                };
                let mut result = first.erased();
                for operand in operands {
                    result = arithmetic(rules::$Op::functors(), [result, operand.erased()]);
                }
                result.typed()
            }
        }
    )*};
}
folds! {
    Sum sum, Add;
    Product product, Mul;
}

impl<T: Numeric> Neg for Var<'_, T> {
    type Output = Self;
    #[track_caller]
    fn neg(self) -> Self {
        Tensor::apply::<rules::Neg, 1>([self.erased()]).typed()
    }
}
