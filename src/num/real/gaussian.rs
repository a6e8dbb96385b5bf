//! The error function and what is built on the normal distribution.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::coefficients::{ERF, NORMAL_TAIL};
use super::exponential::{BOOST, decay, decay_limit, moderate_exp_m1};
use crate::num::{Lanes, select};

/// The standard normal density at 0.
pub const PEAK_DENSITY: f64 = FRAC_2_SQRT_PI * SQRT_2 / 4.0;

/// The error function.
#[inline(always)]
pub fn erf<L: Lanes>(x: L) -> L {
    let a = x.abs().at_most(x.lit_for(4.0, 6.0));
    moderate_exp_m1::<L, false>(a * ERF.at(a)).copysign(x)
}

/// The derivative of the error function.
#[inline(always)]
pub fn erf_slope<L: Lanes>(x: L) -> L {
    decay((x * x).at_most(decay_limit::<L>() / LOG2_E), LOG2_E) * (FRAC_2_SQRT_PI / BOOST)
}

/// The tail `Φ(-a)` of the normal distribution, as `ratio * bell`.
struct Tail<L> {
    /// `|x|`, held where the bell reaches 0.
    a: L,
    ratio: L,
    /// `BOOST * exp(-a²/2)`
    bell: L,
}

impl<L: Lanes> Tail<L> {
    #[inline(always)]
    fn beyond(x: L) -> Self {
        let a = x.abs().at_most((2.0 * decay_limit::<L>() / LOG2_E).sqrt());
        let s = a / (a + 4.0);
        let ratio = NORMAL_TAIL.scaled_at(s, 1.0 / BOOST).mul_add(s, 0.5 / BOOST);
        Self { a, ratio, bell: decay(a * a, LOG2_E / 2.0) }
    }
}

/// The complementary error function.
#[inline(always)]
pub fn erfc<L: Lanes>(x: L) -> L {
    let Tail { ratio, bell, .. } = Tail::beyond(x * SQRT_2);
    let tail = (ratio + ratio) * bell;
    select(x.lt(0.0), x.lit(2.0) - tail, tail)
}

/// `x Φ(x)`
#[inline(always)]
pub fn gelu<L: Lanes>(x: L) -> L {
    let Tail { a, ratio, bell } = Tail::beyond(x);
    (-a * bell).mul_add(ratio, x.max(0.0))
}

/// The derivative of [`gelu`].
#[inline(always)]
pub fn gelu_slope<L: Lanes>(x: L) -> L {
    let Tail { a, ratio, bell } = Tail::beyond(x);
    let left = a.mul_add(-PEAK_DENSITY / BOOST, ratio) * bell;
    select(x.lt(0.0), left, x.lit(1.0) - left)
}
