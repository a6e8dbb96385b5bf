//! The trait that lets one formula run on plain numbers, SIMD lanes, dual numbers and tape variables.

use super::{Rule, table};
use crate::num::{Arithmetic, Cx, Lane, OrConstant};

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
    /// Whether it has an imaginary part.
    fn is_complex(self) -> bool;

    /// The value of a rule.
    fn apply<F: Rule<N>, const N: usize>(x: [Self; N]) -> Self;

    /// The share of the cotangent `g` that goes to argument `which` of a rule whose value at `x` is `y`.
    #[inline(always)]
    fn pull<F: Rule<N>, const N: usize>(which: usize, x: [Self; N], y: Self, g: Self) -> Self {
        let mut complex = y.is_complex();
        for arg in x {
            complex |= arg.is_complex();
        }
        if complex { F::complex_pullback(which, x, y, g) } else { F::pullback(which, x, y, g) }
    }

    table::each_table!(number_methods);
}

impl<L: Lane> Number for L {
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

impl<L: Lane> Number for Cx<L> {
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
