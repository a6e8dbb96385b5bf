//! The sigmoid and the activations that are built on it.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::SOFTPLUS;
use super::exponential::{BOOST, decay, decay_limit, exp2_parts};
use super::format::exponent_bias;
use super::logarithm::moderate_ln_1p;
use crate::num::{Lanes, select};

/// `gelu_tanh(x)` is `x sigmoid(u)`, where `u` has these coefficients of `x` and `x³`.
pub const GELU_TANH: [f64; 2] = [1.5957691216057308, 1.5957691216057308 * 0.044715];

/// `1 / (1 + e⁻ˣ)`
#[inline(always)]
pub fn sigmoid<L: Lanes>(x: L) -> L {
    // At the lower limit the power of two is infinite.
    let (fraction, power) = exp2_parts(x.at_least(-(exponent_bias::<L>() + 1.0) * LN_2).at_most(40.0), -LOG2_E, 0.0);
    x.lit(1.0) / fraction.mul_add(power, 1.0)
}

/// `ln(1 + exp(-|x|))`
#[inline(always)]
fn softplus_excess<L: Lanes>(x: L) -> L {
    let (fraction, power) = exp2_parts(x.abs().at_most(exponent_bias::<L>() * LN_2), -LOG2_E, 0.0);
    let e = fraction * power;
    if L::SINGLE { SOFTPLUS.at(e).mul_add(e, 1.0) * e } else { moderate_ln_1p(e) }
}

/// `ln(1 + eˣ)`
#[inline(always)]
pub fn softplus<L: Lanes>(x: L) -> L {
    x.at_least(0.0) + softplus_excess(x)
}

/// `-ln(1 + e⁻ˣ)`
#[inline(always)]
pub fn log_sigmoid<L: Lanes>(x: L) -> L {
    x.at_most(0.0) - softplus_excess(x)
}

/// `x sigmoid(u(x))` for an odd `u`. It is `max(x, 0)` less a part that depends on `|x|` alone.
struct Gate<L> {
    x: L,
    /// `|x|`, held where `e` reaches 0.
    a: L,
    /// `a u'(a)`
    steepness: L,
    /// `BOOST * exp(-u(a))`
    e: L,
}

impl<L: Lanes> Gate<L> {
    #[inline(always)]
    fn linear(x: L) -> Self {
        let a = x.abs().at_most(decay_limit::<L>() * LN_2);
        Self { x, a, steepness: a, e: decay(a, LOG2_E) }
    }

    #[inline(always)]
    fn cubic(x: L) -> Self {
        // The limits solve u(a) = decay_limit * ln 2.
        let (a, [linear, cubic]) = (x.abs().at_most(x.lit_for(10.4906, 21.2660)), GELU_TANH);
        let e = decay((a * a).mul_add(cubic / linear, 1.0) * a, linear * LOG2_E);
        Self { x, a, steepness: (a * a).mul_add(3.0 * cubic, linear) * a, e }
    }

    #[inline(always)]
    fn value(self) -> L {
        self.x.max(0.0) - self.a * self.e / (self.e + BOOST)
    }

    #[inline(always)]
    fn slope(self) -> L {
        let sum = self.e + BOOST;
        let left = self.e * self.steepness.mul_add(-BOOST, sum) / (sum * sum);
        select(self.x.lt(0.0), left, left.lit(1.0) - left)
    }
}

/// `x sigmoid(x)`
#[inline(always)]
pub fn silu<L: Lanes>(x: L) -> L {
    Gate::linear(x).value()
}

/// The derivative of [`silu`].
#[inline(always)]
pub fn silu_slope<L: Lanes>(x: L) -> L {
    Gate::linear(x).slope()
}

/// The approximation of GELU by a hyperbolic tangent.
#[inline(always)]
pub fn gelu_tanh<L: Lanes>(x: L) -> L {
    Gate::cubic(x).value()
}

/// The derivative of [`gelu_tanh`].
#[inline(always)]
pub fn gelu_tanh_slope<L: Lanes>(x: L) -> L {
    Gate::cubic(x).slope()
}

/// Beyond this, `tanh(softplus(x))` is 1 in either precision.
const MISH_LIMIT: f64 = 21.0;

/// `x` held within its useful range, `BOOST * eˣ`, and the numerator and denominator of `tanh(softplus(x))`.
#[inline(always)]
fn mish_parts<L: Lanes>(x: L) -> [L; 4] {
    let x = x.at_least(-decay_limit::<L>() * LN_2).at_most(MISH_LIMIT);
    let e = decay(-x, LOG2_E);
    let numerator = e * e.mul_add(1.0 / BOOST, 2.0);
    [x, e, numerator, numerator + 2.0 * BOOST]
}

/// `x tanh(softplus(x))`
#[inline(always)]
pub fn mish<L: Lanes>(x: L) -> L {
    let [held, _, numerator, denominator] = mish_parts(x);
    select(x.gt(MISH_LIMIT), x, held * numerator / denominator)
}

/// The derivative of [`mish`].
#[inline(always)]
pub fn mish_slope<L: Lanes>(x: L) -> L {
    let [held, e, numerator, denominator] = mish_parts(x);
    (held * e * 4.0).mul_add((e + BOOST) / denominator, numerator) / denominator
}
