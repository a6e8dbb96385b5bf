//! Functions of two arguments.

use crate::num::{Arithmetic, select};
use crate::rules::row::scalar_rules;

scalar_rules! {
    [binary_rows]

    /// The product with a strong zero: 0 if either factor is 0, even when the other is infinite or NaN.
    Mul0 = mul0(a, b) "mul0", Holomorphic {
        value(a, b) = select(a.equals(0.0) | b.equals(0.0), a.lit(0.0), a * b);
        slope(a, b => _) = b, a;
        complex(a, b) = select(a.equals(0.0) | b.equals(0.0), a.lit(0.0), a * b);
    }
}
