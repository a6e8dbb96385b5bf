//! The modified Bessel functions `I₀` and `I₁`, also scaled by `exp(-|x|)`, with their derivatives.

use super::coefficients::{BESSEL_GAP_FAR, BESSEL_GAP_NEAR, BESSEL_ONE_FAR, BESSEL_ONE_NEAR};
use super::control::{iterate, patched};
use super::sinc::{alternating, near_sine};
use crate::num::lanes::out_of_line;
use crate::num::{Lanes, real, select};

/// The two positive functions of `|x|` that the values and slopes are made of, so that none cancels.
struct Parts<L> {
    /// `i0e - i1e`
    gap: L,
    /// `i1e`
    one: L,
    /// `i1e / |x|`
    ratio: L,
}

impl<L: Lanes> Parts<L> {
    #[inline(always)]
    fn of(x: L) -> Self {
        out_of_line!(x, {
            let (a, held) = (x.abs(), x.abs().at_most(1e30));
            let s = held / (held + 6.0);
            let (near, far, is_far) = (s.mul_add(4.0, -1.0), s.mul_add(4.0, -3.0), s.gt(0.5));
            let gap = patched!(BESSEL_GAP_NEAR.at(near).mul_add(s, 1.0), where is_far => BESSEL_GAP_FAR.at(far));
            let one = patched!(BESSEL_ONE_NEAR.at(near).mul_add(s, 1.0), where is_far => BESSEL_ONE_FAR.at(far));
            let decay = x.lit(0.5) / a.mul_add(1.0 / 6.0, 1.0).sqrt();
            let (gap, one) = (gap * decay / a.mul_add(2.0, 0.5), one * decay);
            let ratio = one / (a + 1.0);
            Self { gap, one: select(a.lt(1e9), ratio * a, one / (x.lit(1.0) / a + 1.0)), ratio }
        })
    }
}

/// `scaled * exp(|x|)`, which overflows no sooner than it must.
#[inline(always)]
fn unscaled<L: Lanes>(scaled: L, x: L) -> L {
    let half = real::exp(x.abs() * 0.5);
    select(half.equals(f64::INFINITY), half.copysign(scaled), scaled * half * half)
}

/// `exp(-|x|) I₀(x)`
#[inline(always)]
pub fn i0e<L: Lanes>(x: L) -> L {
    let Parts { gap, one, .. } = Parts::of(x);
    gap + one
}

/// `exp(-|x|) I₁(x)`
#[inline(always)]
pub fn i1e<L: Lanes>(x: L) -> L {
    Parts::of(x).one.flip_sign(x)
}

/// `I₀(x)`
#[inline(always)]
pub fn i0<L: Lanes>(x: L) -> L {
    unscaled(i0e(x), x)
}

/// `I₁(x)`
#[inline(always)]
pub fn i1<L: Lanes>(x: L) -> L {
    unscaled(i1e(x), x)
}

/// The derivative of order `k ≥ 1` of `I₁`.
#[inline(always)]
pub fn i1_derivative<L: Lanes>(k: L, x: L) -> L {
    out_of_line!(x, {
        let Parts { gap, one, ratio } = Parts::of(x);
        let scaled = patched!(gap + one - ratio, where k.gt(1.0) => {
            let integral = moment(x.abs(), k + 1.0, x.lit(0.0));
            select(alternating(k).gt(0.0), integral.flip_sign(x), integral)
        });
        unscaled(scaled, x)
    })
}

/// The derivative of order `k ≥ 1` of `exp(-|x|) Iᵥ(x)`, for `v` of 0 or 1. Where it jumps at 0, it is 0.
#[inline(always)]
pub fn scaled_bessel_derivative<L: Lanes>(v: L, k: L, x: L) -> L {
    out_of_line!(x, {
        let Parts { gap, ratio, .. } = Parts::of(x);
        let slope = select(v.equals(0.0), -gap, gap - ratio);
        let right = patched!(slope, where k.gt(1.0) => moment(x.abs(), v, k) * alternating(k));
        select(alternating(k + v).gt(0.0), right, select(x.equals(0.0), x.lit(0.0), right.flip_sign(x)))
    })
}

/// The mean over `0 < θ < π` of `cⁱ (1 - c)ᵏ exp(-x (1 - c))`, where `c = cos θ` and `x ≥ 0`. The midpoint rule converges
/// geometrically on a periodic function. Its step shrinks with the peak at 0, so a few dozen points serve any `x`.
#[inline(always)]
fn moment<L: Lanes>(x: L, i: L, k: L) -> L {
    out_of_line!(x, {
        let count = x.sqrt().mul_add(k.sqrt() + x.lit_for(3.4, 4.8), i + k + 8.0).ceil();
        let reach = k.mul_add(4.0, x.lit_for(20.0, 40.0));
        // An odd power of the cosine alone has a mean of 0. Taking it away keeps the terms from cancelling at a small `x`.
        let (is_odd, is_finite) = (alternating(i).lt(0.0), x.lt(f64::INFINITY));
        let [_, sum] = iterate(
            [x.lit(0.5), x.lit(0.0)],
            1024,
            #[inline(always)]
            |[j, sum]| {
                let sine = near_sine((j / count * 0.5).at_most(0.5)) * std::f64::consts::PI;
                let (distance, depth) = (sine * sine * 2.0, sine * x * sine * 2.0);
                let c = -distance + 1.0;
                let powers = i.mul_add(
                    real::ln(c.abs().at_least(1e-30)),
                    k * real::ln(distance.at_least(x.lit_for(1e-37, 1e-300))),
                );
                let kept = select(k.equals(0.0) & x.lt(2.0), -real::exp_m1(-x.at_most(2.0) * c), x.lit(1.0));
                let term = real::exp(powers - depth) * select(is_odd, kept.flip_sign(c), x.lit(1.0));
                ([j + 1.0, sum + term], j.lt(count) & depth.lt(reach) & is_finite)
            },
        );
        sum / count
    })
}
