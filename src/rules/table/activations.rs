//! Activation functions.

use crate::num::select;
use crate::rules::row::scalar_rules;

scalar_rules! {
    [activation_rows]

    /// `max(x, 0)`. The slope at 0 is 0, and NaN stays NaN.
    Relu = relu(x) "relu", Real {
        value(x) = select(x.lt(0.0), x.lit(0.0), x);
        pullback(_ => y, g) = select(y.le(0.0), g.lit(0.0), g);
    }
}
