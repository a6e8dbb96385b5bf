//! The whole powers that are common enough for a pass of their own. None of them becomes a method.

use crate::rules::Number;
use crate::rules::row::scalar_rules;

scalar_rules! {
    /// `x³`.
    Cube = cube(x) "powi", Holomorphic {
        value(x) = x * x * x;
        slope(x => _) = x.square() * 3.0;
        complex(z) = z.square() * z;
    }
    /// `1 / x²`. The reciprocal comes first, so that nothing leaves the range before the result does.
    InverseSquare = inverse_square(x) "powi", Holomorphic {
        cost() = 2;
        value(x) = x.recip().square();
        slope(x => y) = y / x * -2.0;
        complex(z) = z.recip().square();
    }
}
