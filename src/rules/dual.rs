//! Forward mode, generated from the same rows as the pullbacks.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::table::helpers::{TimesI, helper};
use super::{Domain, Number, Rule, flat, table};
use crate::num::{Arithmetic, OrConstant};

/// A value with its derivative in one direction. It is a [`Number`], so duals nest for higher derivatives.
///
/// On plain numbers, a constant or a flat piece of a function cancels an infinite slope, as it does on a tape. On SIMD
/// lanes, slopes are multiplied as IEEE 754 says, so zero times infinity is NaN.
///
/// ```
/// use wengert::rules::{Dual, Number, PlainNumber};
///
/// let x = Dual::variable(Dual::variable(0.0_f64.lift()));
/// let y = (x.exp() - 1.0).square();
/// assert_eq!(y.tangent().tangent().0, 2.0);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dual<R> {
    value: R,
    /// `None` for a constant, whose partial derivatives are then never computed.
    tangent: Option<R>,
}

impl<R: Number> Dual<R> {
    /// A value that moves at the rate `tangent`. A plain number whose rate is 0 is a [constant](Self::constant).
    #[inline(always)]
    pub fn new(value: R, tangent: R) -> Self {
        let is_constant = R::IS_SCALAR && tangent.stands_still() && R::holds(tangent.equals(0.0));
        if is_constant { Self::constant(value) } else { Self::moving(value, tangent) }
    }

    /// A value that moves, even if its rate is 0 at this point.
    #[inline(always)]
    pub(super) fn moving(value: R, tangent: R) -> Self {
        Self { value, tangent: Some(tangent) }
    }

    /// The variable to differentiate by: its tangent is 1.
    #[inline(always)]
    pub fn variable(value: R) -> Self {
        Self::moving(value, value.lit(1.0))
    }

    /// A value that does not move.
    #[inline(always)]
    pub fn constant(value: R) -> Self {
        Self { value, tangent: None }
    }

    /// The value.
    #[inline(always)]
    pub fn value(self) -> R {
        self.value
    }

    /// The derivative.
    #[inline(always)]
    pub fn tangent(self) -> R {
        self.tangent.unwrap_or(self.value.lit(0.0))
    }

    /// The same tangent on another value.
    #[inline(always)]
    fn with_value(self, value: R) -> Self {
        Self { value, ..self }
    }

    /// The image under a linear function.
    #[inline(always)]
    fn linear(self, function: impl Fn(R) -> R) -> Self {
        match self.tangent {
            Some(tangent) => Self::moving(function(self.value), function(tangent)),
            None => Self::constant(function(self.value)),
        }
    }

    /// Adds to the tangent what argument `which` of `F` contributes, if it moves.
    #[inline(always)]
    fn pushed<F: Rule<N>, const N: usize>(self, which: usize, args: [Self; N], x: [R; N]) -> Self {
        let Some(Self { tangent: Some(tangent), .. }) = args.get(which) else { return self };
        let term = push::<R, F, N>(which, x, self.value, *tangent);
        if const { R::IS_SCALAR } && R::holds(term.equals(0.0) | term.is_nan()) && Self::is_flat::<F, N>(which, args) {
            return self;
        }
        Self::moving(self.value, if let Some(earlier) = self.tangent { earlier + term } else { term })
    }

    /// Whether the slope of `F` by one argument is zero all around these scalars. On lanes and tensors the question is
    /// left to the tape's careful sweep.
    #[cold]
    fn is_flat<F: Rule<N>, const N: usize>(which: usize, args: [Self; N]) -> bool {
        let has_one_slope = F::DOMAIN == Domain::Holomorphic || !args.iter().any(|arg| arg.is_complex());
        has_one_slope
            && flat::is_flat(|step| {
                let x = from_fn(|i| flat::neighbour(args[i].value, i, if args[i].stands_still() { 0.0 } else { step }));
                R::holds(R::pull::<F, N>(which, x, R::apply::<F, N>(x), x[0].lit(1.0)).equals(0.0))
            })
    }
}

/// The Jacobian of `F` by one argument, applied to `t`: the transpose of the pullback.
#[inline(always)]
fn push<R: Number, F: Rule<N>, const N: usize>(which: usize, x: [R; N], y: R, t: R) -> R {
    if const { matches!(F::DOMAIN, Domain::Real) } || !(y.is_complex() || t.is_complex()) {
        return R::pull::<F, N>(which, x, y, t);
    }
    if const { matches!(F::DOMAIN, Domain::Holomorphic) } {
        return R::pull::<F, N>(which, x, y, t.conj()).conj();
    }
    // The pullbacks of 1 and i are the gradients of the result's real and imaginary parts.
    let re = R::pull::<F, N>(which, x, y, y.lit(1.0)).conj();
    let re = (re * t).real();
    if const { matches!(F::DOMAIN, Domain::ToReal) } {
        return re;
    }
    re.complex((R::pull::<F, N>(which, x, y, helper(TimesI, [y.lit(1.0)])).conj() * t).real())
}

impl<R: Number> Number for Dual<R> {
    const IS_SCALAR: bool = R::IS_SCALAR;

    crate::num::inlined! {
        holds(mask: R::Mask) -> bool = R::holds(mask);
        stands_still(self) -> bool = self.tangent.is_none() && self.value.stands_still();
    }

    #[inline(always)]
    fn is_complex(self) -> bool {
        self.value.is_complex()
    }

    #[inline(always)]
    fn apply<F: Rule<N>, const N: usize>(args: [Self; N]) -> Self {
        let mut x = [args[0].value; N];
        for i in 1..N {
            x[i] = args[i].value;
        }
        // Not a loop, which the compiler might leave rolled, and so keep the partials of constants.
        let y = Self::constant(R::apply::<F, N>(x)).pushed::<F, N>(0, args, x);
        let y = if const { N > 1 } { y.pushed::<F, N>(1, args, x) } else { y };
        if const { N > 2 } { y.pushed::<F, N>(2, args, x) } else { y }
    }
}

impl<R: Number> Arithmetic for Dual<R> {
    type Mask = R::Mask;

    crate::num::inlined! {
        lit(self, value: f64) -> Self = Self::constant(self.value.lit(value));
        is_single(self) -> bool = self.value.is_single();
        lt(self, other: impl OrConstant<Self>) -> R::Mask = self.value.lt(other.like(self).value);
        le(self, other: impl OrConstant<Self>) -> R::Mask = self.value.le(other.like(self).value);
        equals(self, other: impl OrConstant<Self>) -> R::Mask = self.value.equals(other.like(self).value);
        mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self = {
            let (factor, term) = (factor.like(self), term.like(self));
            (self * factor + term).with_value(self.value.mul_add(factor.value, term.value))
        };
        select(mask: R::Mask, yes: Self, no: Self) -> Self = {
            if const { R::IS_SCALAR } {
                return if R::holds(mask) { yes } else { no };
            }
            let value = R::select(mask, yes.value, no.value);
            match (yes.tangent, no.tangent) {
                (None, None) => Self::constant(value),
                _ => Self::moving(value, R::select(mask, yes.tangent(), no.tangent())),
            }
        };
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident, |$x:ident, $constant:ident| $with_constant:expr;)*) => {$(
        impl<R: Number> $Op for Dual<R> {
            type Output = Self;
            crate::num::inlined! { $op(self, other: Self) -> Self = helper(table::$Op, [self, other]); }
        }

        impl<R: Number> $Op<f64> for Dual<R> {
            type Output = Self;
            crate::num::inlined! { $op(self, $constant: f64) -> Self = { let $x = self; $with_constant }; }
        }
    )*};
}
operators! {
    Add add, |x, c| x.with_value(x.value + c);
    Sub sub, |x, c| x.with_value(x.value - c);
    Mul mul, |x, c| if c.is_normal() { x.linear(#[inline(always)] |part| part * c) } else { x * x.lit(c) };
    Div div, |x, c| if c.is_normal() { x.linear(#[inline(always)] |part| part / c) } else { x / x.lit(c) };
}

impl<R: Number> Neg for Dual<R> {
    type Output = Self;
    crate::num::inlined! { neg(self) -> Self = self.linear(#[inline(always)] |part| -part); }
}
