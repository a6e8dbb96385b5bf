//! The gamma function and its logarithm.

use std::f64::consts::TAU;

use super::coefficients::LN_GAMMA;
use super::control::patched;
use super::sinc::{alternating, fraction, near_sine};
use super::stirling::{HALF_LN_TAU, OF_LN_GAMMA};
use crate::num::lanes::out_of_line;
use crate::num::{Lanes, real, select};

/// For `-½ ≤ x < limit + ½`, `Γ(x)` is `Γ(2 + t)` times or over a product, where `|t| ≤ ½`.
struct Shifted<L: Lanes> {
    /// `ln Γ(2 + t)`
    log: L,
    product: L,
    divides: L::Mask,
}

impl<L: Lanes> Shifted<L> {
    #[inline(always)]
    fn of(x: L, limit: u8) -> Self {
        let (whole, t, one) = (x.round_ties_even(), fraction(x), x.lit(1.0));
        let divides = whole.lt(2.0);
        let mut product = select(whole.lt(1.0), x * (x + 1.0), select(divides, x, one));
        for j in 2..limit {
            product = product * select(whole.gt(f64::from(j)), t + f64::from(j), one);
        }
        Self { log: LN_GAMMA.at(t) * t, product, divides }
    }
}

/// `ln |Γ(x)|`
#[inline(always)]
pub fn lgamma<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        let is_reflected = x.lt(-0.5);
        let a = select(is_reflected, -x, x);
        let (shifted, is_large) = (Shifted::of(a, 6), a.gt(6.5));
        let log = real::ln(select(is_large, a, shifted.product.abs()));
        let value = shifted.log + select(shifted.divides, -log, log);
        let value =
            patched!(value, where is_large => (a - 0.5).mul_add(log - 1.0, OF_LN_GAMMA.at(a) + (HALF_LN_TAU - 0.5)));
        // Γ(x) Γ(-x) = -π / (x sin πx)
        patched!(value, where is_reflected => {
            let sine = near_sine(fraction(x));
            select(sine.equals(0.0), x.lit(f64::INFINITY), -real::ln((sine * x).abs()) - value)
        })
    })
}

/// `ln Γ(1 + x)` for `x ≥ 0`, accurate near 0.
#[inline(always)]
pub(super) fn lgamma_1p<L: Lanes>(x: L) -> L {
    patched!(LN_GAMMA.at(x).mul_add(x, -real::ln_1p(x)), where x.gt(0.5) => lgamma(x + 1.0))
}

/// `Γ(x)`. The products are exact for as long as factorials are.
#[inline(always)]
pub fn gamma<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        let is_reflected = x.lt(-0.5);
        let a = select(is_reflected, -x, x).at_most(x.lit_for(48.0, 200.0));
        let (shifted, is_large) = (Shifted::of(a, 23), a.gt(23.5));
        let core = real::exp(shifted.log);
        // As two factors, since a reflected result may be in range where their product is not.
        let (mut first, mut second) =
            (select(shifted.divides, core / shifted.product, core * shifted.product), x.lit(1.0));
        if L::any(is_large) {
            let a = a.at_least(23.5);
            let power = real::pow(a, a.mul_add(0.5, -0.25));
            first = select(is_large, power * real::exp(-a) * (real::exp(OF_LN_GAMMA.at(a)) * TAU.sqrt()), first);
            second = select(is_large, power, second);
        }
        patched!(first * second, where is_reflected => {
            let sine = near_sine(fraction(x)) * alternating(x);
            select(sine.equals(0.0), x.lit(f64::NAN), x.lit(1.0) / (sine * a * first) / second)
        })
    })
}
