//! The elementwise parts of losses. None of them becomes a method.

use crate::num::Cx;
use crate::rules::Number;
use crate::rules::row::scalar_rules;

scalar_rules! {
    /// `|a - b|²`.
    SquaredError = squared_error(a, b) "squared_error", ToReal {
        value(a, b) = (a - b).square();
        slope(a, b => _) = (a - b) * 2.0, (b - a) * 2.0;
        complex(a, b) = Cx::from_real((a.re - b.re).square() + (a.im - b.im).square());
        complex_pullback(a, b => _, g) = (a - b) * (g * 2.0), (b - a) * (g * 2.0);
    }
    /// The Huber loss of `a - b`.
    Huber = huber(a, b, delta) "huber", Real {
        value(a, b, delta) = (a - b).clamp(-delta, delta) * (a - b - (a - b).clamp(-delta, delta) * 0.5);
        slope(a, b, delta => _) = (a - b).clamp(-delta, delta), (b - a).clamp(-delta, delta), ((a - b).abs() - delta).relu();
    }
}
