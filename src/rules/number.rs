//! The trait that lets one formula run on plain numbers, SIMD lanes, dual numbers and tape variables.

use super::table::powers::{Cube, InverseSquare};
use super::{Rule, table};
use crate::num::{Arithmetic, Cx, Lanes, OrConstant};

macro_rules! number_methods {
    ($($(#[$doc:meta])* $Rule:ident $method:ident($x:ident $(, $other:ident)*) $domain:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        fn $method(self $(, $other: impl OrConstant<Self>)*) -> Self {
            Self::apply::<table::$Rule, _>([self $(, $other.like(self))*])
        }
    )*};
}

/// A number that has every function of the rule table.
pub trait Number: Arithmetic {
    /// Whether it is one number, so that code may branch on its masks.
    #[doc(hidden)]
    const IS_SCALAR: bool = false;

    /// Whether the mask of a scalar is true.
    #[doc(hidden)]
    #[inline(always)]
    fn holds(_mask: Self::Mask) -> bool {
        false
    }

    /// Whether it carries no tangent.
    #[doc(hidden)]
    #[inline(always)]
    fn stands_still(self) -> bool {
        true
    }

    /// Whether it has an imaginary part.
    fn is_complex(self) -> bool;

    /// The value of a rule.
    fn apply<F: Rule<N>, const N: usize>(x: [Self; N]) -> Self;

    /// The share of the cotangent `g` that goes to argument `which` of a rule whose value at `x` is `y`.
    #[doc(hidden)]
    #[inline(always)]
    fn pull<F: Rule<N>, const N: usize>(which: usize, x: [Self; N], y: Self, g: Self) -> Self {
        F::pullback_in_any_domain(which, x, y, g)
    }

    /// A rule of one argument, such as one from [`elementwise!`](crate::elementwise).
    #[inline(always)]
    fn map<F: Rule<1>>(self, _rule: F) -> Self {
        Self::apply::<F, 1>([self])
    }

    /// A rule of two arguments.
    #[inline(always)]
    fn zip_map<F: Rule<2>>(self, other: impl OrConstant<Self>, _rule: F) -> Self {
        Self::apply::<F, 2>([self, other.like(self)])
    }

    /// `self` held between two bounds. On a bound the gradient passes through.
    #[inline(always)]
    fn clamp(self, low: impl OrConstant<Self>, high: impl OrConstant<Self>) -> Self {
        Self::apply::<table::operators::Clamp, 3>([self, low.like(self), high.like(self)])
    }

    /// A whole power: by products for exponents from -2 to 4, where they are as accurate as [`pow`](Self::pow).
    #[inline(always)]
    fn powi(self, exponent: i32) -> Self {
        match exponent {
            -2 => self.map(InverseSquare),
            -1 => self.recip(),
            1 => self,
            2 => self.square(),
            3 => self.map(Cube),
            4 => self.square().square(),
            _ => self.pow(f64::from(exponent)),
        }
    }

    /// The derivative of order `n` of [`digamma`](Self::digamma). It is NaN for `n` above 120.
    #[inline(always)]
    fn polygamma(self, n: u32) -> Self {
        Self::apply::<table::Polygamma, 2>([self.lit(n.into()), self])
    }

    table::each_table!(number_methods);
}

impl<L: Lanes> Number for L {
    const IS_SCALAR: bool = L::LEN == 1;

    #[inline(always)]
    fn holds(mask: L::Mask) -> bool {
        L::all(mask)
    }

    #[inline(always)]
    fn is_complex(self) -> bool {
        false
    }

    #[inline(always)]
    fn apply<F: Rule<N>, const N: usize>(x: [L; N]) -> L {
        F::value(x)
    }

    #[inline(always)]
    fn pull<F: Rule<N>, const N: usize>(which: usize, x: [L; N], y: L, g: L) -> L {
        F::pullback(which, x, y, g)
    }
}

impl<L: Lanes> Number for Cx<L> {
    const IS_SCALAR: bool = L::LEN == 1;

    #[inline(always)]
    fn holds(mask: L::Mask) -> bool {
        L::all(mask)
    }

    #[inline(always)]
    fn is_complex(self) -> bool {
        true
    }

    #[inline(always)]
    fn apply<F: Rule<N>, const N: usize>(z: [Self; N]) -> Self {
        F::complex_value(z)
    }

    #[inline(always)]
    fn pull<F: Rule<N>, const N: usize>(which: usize, z: [Self; N], y: Self, g: Self) -> Self {
        F::complex_pullback(which, z, y, g)
    }
}
