//! `+ - * /`, between variables of one precision and with plain numbers.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_complex::{Complex, Complex32, Complex64};

use super::elementwise::Elementwise;
use crate::num::{Float, Kind, Numeric};
use crate::rules::{self, Number, operators};
use crate::tape::{Pass, Tensor, Var};

/// Two element types that can meet in one op: the same type, or a real type and the complex one of its precision.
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
scalars!(f32, f64, i32, usize);

/// What can stand to the right of a `Var<T>`: a variable, a [`Scalar`] or a complex number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand beside a `Var` of `{T}`",
    note = "convert a variable of another precision with `.cast()`, and put an array on the tape with `tape.constant`"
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
        left.core().literal(self.to_f64().into(), left.dtype().compute().real())
    }
}

impl<'t, T: Numeric, F: Float> Operand<'t, T> for Complex<F> {
    type Output = T::Complex;
    #[track_caller]
    fn beside(self, left: Tensor<'t>) -> Tensor<'t> {
        left.core().literal(Complex::new(self.re.as_f64(), self.im.as_f64()), left.dtype().complex())
    }
}

#[track_caller]
fn add<'t>(a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    let (rule, args) = match (a.is_complex(), b.is_complex()) {
        (true, false) => (Elementwise::of::<operators::AddReal, 2>(), [a, b]),
        (false, true) => (Elementwise::of::<operators::AddReal, 2>(), [b, a]),
        _ => (Elementwise::of::<rules::Add, 2>(), [a, b]),
    };
    let sum = rule.value(&args, None);
    a.core().record(Pass("add"), &[a, b], sum)
}

#[track_caller]
fn sub<'t>(a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    match (a.is_complex(), b.is_complex()) {
        (true, false) => Tensor::apply::<operators::SubReal, 2>([a, b]),
        (false, true) => Tensor::apply::<operators::RealSub, 2>([a, b]),
        _ => Tensor::apply::<rules::Sub, 2>([a, b]),
    }
}

#[track_caller]
fn mul<'t>(a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    match (a.is_complex(), b.is_complex()) {
        (true, false) => Tensor::apply::<operators::MulReal, 2>([a, b]),
        (false, true) => Tensor::apply::<operators::MulReal, 2>([b, a]),
        _ => Tensor::apply::<rules::Mul, 2>([a, b]),
    }
}

#[track_caller]
fn div<'t>(a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    match (a.is_complex(), b.is_complex()) {
        (true, false) => Tensor::apply::<operators::DivReal, 2>([a, b]),
        _ => Tensor::apply::<rules::Div, 2>([a, b]),
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident, $Assign:ident $assign:ident;)*) => {$(
        impl<'t, T: Numeric, R: Operand<'t, T>> $Op<R> for Var<'t, T> {
            type Output = Var<'t, R::Output>;
            #[inline]
            #[track_caller]
            fn $op(self, right: R) -> Self::Output {
                $op(self.erased(), right.beside(self.erased())).typed()
            }
        }

        /// Records a new node and points the variable at it.
        impl<'t, T: Numeric, R: Operand<'t, T, Output = T>> $Assign<R> for Var<'t, T> {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = $Op::$op(*self, right);
            }
        }

        // With `f32` on the left as well, the type of `(1.0 - x).sum()` could not be inferred.
        operators!(@left $Op $op, [] f64);
        operators!(@left $Op $op, [F: Float] Complex<F>);
    )*};
    (@left $Op:ident $op:ident, [$($generics:tt)*] $Left:ty) => {
        impl<'t, T: Numeric, $($generics)*> $Op<Var<'t, T>> for $Left {
            type Output = Var<'t, <$Left as Operand<'t, T>>::Output>;
            #[inline]
            #[track_caller]
            fn $op(self, right: Var<'t, T>) -> Self::Output {
                $op(Operand::<T>::beside(self, right.erased()), right.erased()).typed()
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

impl<T: Numeric> Neg for Var<'_, T> {
    type Output = Self;
    #[track_caller]
    fn neg(self) -> Self {
        Tensor::apply::<rules::Neg, 1>([self.erased()]).typed()
    }
}
