//! The logarithm of the beta function.

use super::control::patched;
use super::gamma::lgamma;
use super::sinc::{fraction, near_sine};
use super::stirling::{HALF_LN_TAU, OF_LN_GAMMA, binet};
use crate::num::lanes::out_of_line;
use crate::num::{Lanes, real, select};

/// `ln B(a, b)` for positive `a` and `b`.
#[inline(always)]
fn positive_lbeta<L: Lanes>(a: L, b: L) -> L {
    let (p, q) = (a.min(b), a.max(b));
    let is_small = q.le(2.0);
    let value = patched!(q.lit(f64::NEG_INFINITY), where is_small => lgamma(p) + (lgamma(q) - lgamma(p + q)));
    // Stirling's formula for all three, in which the large terms cancel by hand.
    patched!(value, where !is_small & q.lt(f64::INFINITY) => {
        let (ratio, ln_p) = (p / q, real::ln(p));
        let ln_ratio = patched!(real::ln(ratio), where !ratio.is_normal() => ln_p - real::ln(q));
        let growth = real::ln_1p(ratio);
        let large = p.mul_add(growth - ln_ratio, select(ratio.is_normal(), (q - 0.5) * growth, p));
        ln_p.mul_add(-0.5, binet(p) + OF_LN_GAMMA.fall(q, p) + HALF_LN_TAU) - large
    })
}

/// `ln |sin(πx) / π|`
#[inline(always)]
fn ln_sine<L: Lanes>(x: L) -> L {
    out_of_line!(x, real::ln(near_sine(fraction(x)).abs()))
}

/// `ln |B(a, b)|`. Each of `Γ(a)`, `Γ(b)` and `Γ(a + b)` that has a negative argument is reflected, which leaves a beta
/// function of positive arguments, or its reciprocal.
#[inline(always)]
pub fn lbeta<L: Lanes>(a: L, b: L) -> L {
    out_of_line!(a, {
        let (low, high, sum, one) = (a.min(b), a.max(b), a + b, a.lit(1.0));
        let (is_reflected, is_both, is_sum) = (low.le(0.0), high.le(0.0), sum.le(0.0));
        let first = select(is_sum & !is_both, high, one - low);
        let second = select(is_both, one - high, select(is_sum, one - sum, sum));
        let positive = positive_lbeta(select(is_reflected, first, a), select(is_reflected, second, b));
        let value = patched!(positive, where is_reflected => {
            let of_sum = ln_sine(fraction(a) + fraction(b));
            let extra = real::ln(select(is_both, one - sum, high.abs()));
            let rest = select(is_both, of_sum - ln_sine(high), a.lit(0.0)) - extra - positive;
            select(is_sum & !is_both, of_sum + positive, rest) - ln_sine(low)
        });
        select(sum.is_nan(), sum, value)
    })
}
