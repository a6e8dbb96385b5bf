//! The rules on plain numbers.

use num_complex::{Complex32, Complex64};

use super::{Domain, Dual, Number, Rule};
use crate::num::{Cx, Element, Float, Plain};

/// `f32`, `f64`, `Complex32` or `Complex64`: a number that the rules take as it is.
pub trait PlainNumber: Element {
    /// The same number as a [`Number`], which formulas are written on.
    type Lifted: Number;
    /// Wraps it.
    fn lift(self) -> Self::Lifted;
    /// Unwraps it.
    fn lower(lifted: Self::Lifted) -> Self;
}

macro_rules! plain_numbers {
    ($($real:ty, $complex:ty;)*) => {$(
        impl PlainNumber for $real {
            type Lifted = Plain<$real>;
            crate::num::inlined! {
                lift(self) -> Plain<$real> = Plain(self);
                lower(lifted: Plain<$real>) -> Self = lifted.0;
            }
        }

        impl PlainNumber for $complex {
            type Lifted = Cx<Plain<$real>>;
            crate::num::inlined! {
                lift(self) -> Self::Lifted = Cx::new(Plain(self.re), Plain(self.im));
                lower(lifted: Self::Lifted) -> Self = Self::new(lifted.re.0, lifted.im.0);
            }
        }
    )*};
}
plain_numbers! { f32, Complex32; f64, Complex64; }

#[track_caller]
fn lifted<F: Rule<N>, T: PlainNumber, const N: usize>(x: [T; N]) -> [T::Lifted; N] {
    let outside = if T::DTYPE.is_complex() { Domain::Real } else { Domain::ToComplex };
    assert!(F::DOMAIN != outside, "{} is not computed in {}", F::NAME, T::DTYPE);
    x.map(T::lift)
}

/// The value of a rule, with the same bits as on a tensor.
///
/// A real result of complex arguments has a zero imaginary part. `complex` and `polar` take complex numbers, and
/// read their real parts.
///
/// # Panics
/// If the rule is not defined for `T`.
///
/// ```
/// use wengert::rules::{Hypot, value};
///
/// assert_eq!(value(Hypot, [3.0, 4.0]), 5.0);
/// ```
#[track_caller]
pub fn value<F: Rule<N>, T: PlainNumber, const N: usize>(_rule: F, x: [T; N]) -> T {
    T::lower(Number::apply::<F, N>(lifted::<F, T, N>(x)))
}

/// The [`value`] of a rule, and its pullback: the function from a cotangent of the result to those of the arguments.
/// A cotangent of 0 says that the result is not used, and gives 0 whatever the slope.
///
/// # Panics
/// If the rule is not defined for `T`.
///
/// ```
/// use wengert::rules::{Mul, rrule};
///
/// let (y, pullback) = rrule(Mul, [2.0, 3.0]);
/// assert_eq!((y, pullback(10.0)), (6.0, [30.0, 20.0]));
/// ```
#[track_caller]
pub fn rrule<F: Rule<N>, T: PlainNumber, const N: usize>(_rule: F, x: [T; N]) -> (T, impl Fn(T) -> [T; N] + Copy) {
    let x = lifted::<F, T, N>(x);
    let y = Number::apply::<F, N>(x);
    let pull =
        move |which, g: T| if g == T::default() { g } else { T::lower(Number::pull::<F, N>(which, x, y, g.lift())) };
    (T::lower(y), move |g: T| std::array::from_fn(|which| pull(which, g)))
}

/// The [`value`] of a rule, and its tangent when the arguments move at the rates `tangents`.
/// A rate of 0 says that the argument is constant.
///
/// # Panics
/// If the rule is not defined for `T`.
///
/// ```
/// use wengert::rules::{Sqrt, frule};
///
/// assert_eq!(frule(Sqrt, [4.0_f32], [1.0]), (2.0, 0.25));
/// ```
#[track_caller]
pub fn frule<F: Rule<N>, T: PlainNumber, const N: usize>(_rule: F, x: [T; N], tangents: [T; N]) -> (T, T) {
    let x = lifted::<F, T, N>(x);
    let y = Dual::apply::<F, N>(std::array::from_fn(|i| Dual::new(x[i], tangents[i].lift())));
    (T::lower(y.value()), T::lower(y.tangent()))
}

/// The sine and cosine of a real number from one range reduction, and the pullback of their two cotangents.
///
/// ```
/// let (values, pullback) = wengert::rules::sin_cos(0.0);
/// assert_eq!((values, pullback([2.0, 3.0])), ([0.0, 1.0], 2.0));
/// ```
pub fn sin_cos<T: Float>(x: T) -> ([T; 2], impl Fn([T; 2]) -> T + Copy) {
    let (sin, cos) = crate::num::real::sin_cos(Plain::<T>(x));
    ([sin.0, cos.0], move |[of_sin, of_cos]: [T; 2]| (cos.mul0(Plain(of_sin)) - sin.mul0(Plain(of_cos))).0)
}

/// The value of a formula at `x`, and its derivative.
///
/// A complex formula is differentiated along the real axis, which for a holomorphic one is its derivative.
///
/// ```
/// use wengert::rules::{Number, derivative};
///
/// assert_eq!(derivative(|x| x * x.exp(), 0.0), (0.0, 1.0));
/// ```
pub fn derivative<T: PlainNumber>(formula: impl FnOnce(Dual<T::Lifted>) -> Dual<T::Lifted>, x: T) -> (T, T) {
    let y = formula(Dual::variable(x.lift()));
    (T::lower(y.value()), T::lower(y.tangent()))
}
