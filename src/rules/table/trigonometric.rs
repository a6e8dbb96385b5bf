//! Trigonometric and hyperbolic functions and their inverses.
//!
//! The complex slopes of the inverses keep their square roots apart, so that on a branch cut the sign of zero picks
//! the same side as it does for the value.

use super::helpers::{OneMinusSquare, TanhPullback, TimesI, helper};
use crate::num::{complex, real};
use crate::rules::Number;
use crate::rules::row::scalar_rules;

/// `1 / √(1 - z²)`
#[inline(always)]
fn complex_asin_slope<R: Number>(z: R) -> R {
    ((-z + 1.0).sqrt() * (z + 1.0).sqrt()).recip()
}

scalar_rules! {
    [trigonometric_rows]

    /// The sine, in radians.
    Sin = sin(x) "sin", Holomorphic {
        cost() = 5;
        value(x) = real::sin(x);
        slope(x => _) = x.cos();
        complex(z) = complex::sin(z);
    }
    /// The cosine, in radians.
    Cos = cos(x) "cos", Holomorphic {
        cost() = 5;
        value(x) = real::cos(x);
        slope(x => _) = -x.sin();
        complex(z) = complex::cos(z);
    }
    /// The tangent, in radians.
    Tan = tan(x) "tan", Holomorphic {
        cost() = 5;
        value(x) = real::tan(x);
        slope(_ => y) = y.mul_add(y, 1.0);
        complex(z) = complex::tan(z);
        complex_slope(z => _) = z.cos().recip().square();
    }
    /// The inverse sine. The complex one is cut along the real axis outside `[-1, 1]`.
    Asin = asin(x) "asin", Holomorphic {
        cost() = 5;
        value(x) = real::asin(x);
        slope(x => _) = helper(OneMinusSquare, [x]).rsqrt();
        complex(z) = complex::asin(z);
        complex_slope(z => _) = complex_asin_slope(z);
    }
    /// The inverse cosine. The complex one is cut along the real axis outside `[-1, 1]`.
    Acos = acos(x) "acos", Holomorphic {
        cost() = 5;
        value(x) = real::acos(x);
        slope(x => _) = -helper(OneMinusSquare, [x]).rsqrt();
        complex(z) = complex::acos(z);
        complex_slope(z => _) = -complex_asin_slope(z);
    }
    /// The inverse tangent. The complex one is cut along the imaginary axis outside `[-i, i]`.
    Atan = atan(x) "atan", Holomorphic {
        cost() = 5;
        value(x) = real::atan(x);
        slope(x => _) = x.mul_add(x, 1.0).recip();
        complex(z) = complex::atan(z);
        complex_slope(z => _) = helper(OneMinusSquare, [helper(TimesI, [z])]).recip();
    }

    /// The hyperbolic sine.
    Sinh = sinh(x) "sinh", Holomorphic {
        cost() = 5;
        value(x) = real::sinh(x);
        slope(x => _) = x.cosh();
        complex(z) = complex::sinh(z);
    }
    /// The hyperbolic cosine.
    Cosh = cosh(x) "cosh", Holomorphic {
        cost() = 5;
        value(x) = real::cosh(x);
        slope(x => _) = x.sinh();
        complex(z) = complex::cosh(z);
    }
    /// The hyperbolic tangent. The real slope is `1 - y²`: its error is absolute, and it is 0 once `y` rounds to `±1`.
    Tanh = tanh(x) "tanh", Holomorphic {
        cost() = 4;
        value(x) = real::tanh(x);
        pullback(_ => y, g) = helper(TanhPullback, [y, g]);
        complex(z) = complex::tanh(z);
        complex_slope(z => _) = z.cosh().recip().square();
    }
    /// The inverse hyperbolic sine. The complex one is cut along the imaginary axis outside `[-i, i]`.
    Asinh = asinh(x) "asinh", Holomorphic {
        cost() = 7;
        value(x) = real::asinh(x);
        slope(x => _) = x.hypot(1.0).recip();
        complex(z) = complex::asinh(z);
        complex_slope(z => _) = complex_asin_slope(helper(TimesI, [z]));
    }
    /// The inverse hyperbolic cosine. The complex one is cut along the real axis below 1.
    Acosh = acosh(x) "acosh", Holomorphic {
        cost() = 6;
        value(x) = real::acosh(x);
        slope(x => _) = ((x - 1.0).sqrt() * (x + 1.0).sqrt()).recip();
        complex(z) = complex::acosh(z);
    }
    /// The inverse hyperbolic tangent. The complex one is cut along the real axis outside `[-1, 1]`.
    Atanh = atanh(x) "atanh", Holomorphic {
        cost() = 6;
        value(x) = real::atanh(x);
        slope(x => _) = helper(OneMinusSquare, [x]).recip();
        complex(z) = complex::atanh(z);
    }
}
