//! The normal distribution, the scaled error function, and their inverses.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::coefficients::{ERFCX, ERFCX_SLOPE, ERFINV_FAR, ERFINV_MIDDLE, ERFINV_NEAR};
use super::control::{iterate, patched};
use super::stirling::folded;
use crate::num::lanes::out_of_line;
use crate::num::real::{PEAK_DENSITY, Wide};
use crate::num::{Lanes, real, select};

/// `exp(factor x²)` for a factor that is a power of two. Rounding the square would cost `x²` ULP.
#[inline(always)]
fn exp_of_square<L: Lanes>(x: L, factor: f64) -> L {
    let a = x.abs().at_most(40.0);
    let Wide(high, low) = Wide::product(a, a * factor);
    real::exp(high) * (low + 1.0)
}

/// `erfcx x` for `x ≥ 0`.
#[inline(always)]
fn right_erfcx<L: Lanes>(x: L) -> L {
    let s = x.at_most(1e30) / (x.at_most(1e30) + 3.0);
    ERFCX.scaled_at(s.mul_add(2.0, -1.0), 0.5).mul_add(s, 0.5) / (x + 0.5)
}

/// `exp(x²) erfc x`
#[inline(always)]
pub fn erfcx<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        let right = right_erfcx(x.abs());
        patched!(right, where x.lt(0.0) => exp_of_square(x, 1.0).mul_add(2.0, -right))
    })
}

/// The derivative of order `k ≥ 1` of [`erfcx`].
#[inline(always)]
pub fn erfcx_derivative<L: Lanes>(k: L, x: L) -> L {
    out_of_line!(x, {
        let a = x.abs();
        let right = ERFCX_SLOPE.at(folded(a, 3.0)) / (a + 1.0) / (a + 1.0);
        let slope = patched!(right, where x.lt(0.0) => exp_of_square(x, 1.0).mul_add(x * 4.0, right));
        patched!(slope, where k.gt(1.0) => higher_erfcx_derivative(k, x, slope))
    })
}

/// `yⱼ₊₁ = 2x yⱼ + 2j yⱼ₋₁` is stable upwards unless `x` is large. Then it gives a continued fraction for `yⱼ / yⱼ₋₁`.
#[inline(always)]
fn higher_erfcx_derivative<L: Lanes>(k: L, x: L, slope: L) -> L {
    let [.., upwards] = iterate(
        [x.lit(1.0), erfcx(x), slope],
        256,
        #[inline(always)]
        |[j, before, y]| ([j + 1.0, y, x.mul_add(y, j * before) * 2.0], j.lt(k)),
    );
    let is_large = (x * k.sqrt()).gt(1.25);
    let reach = k.sqrt() + x.lit_for(6.0, 14.0) / x;
    let depth = reach.mul_add(reach, 8.0).ceil();
    let [.., downwards] = iterate(
        [depth, x.lit(0.0), slope],
        4096,
        #[inline(always)]
        |[j, ratio, y]| {
            let ratio = j / ratio.mul_add(0.5, -x);
            ([j - 1.0, ratio, select(j.le(k), y * ratio, y)], is_large & j.gt(1.0))
        },
    );
    select(is_large, select(depth.le(4096.0), downwards, x.lit(f64::NAN)), upwards)
}

/// `φ(x)`, the standard normal density.
#[inline(always)]
pub fn normal_density<L: Lanes>(x: L) -> L {
    exp_of_square(x, -0.5) * PEAK_DENSITY
}

/// `Φ(-|x|)` as a ratio times `exp(-x²/2)`.
#[inline(always)]
fn tail<L: Lanes>(x: L) -> (L, L) {
    (right_erfcx(x.abs() * FRAC_1_SQRT_2) * 0.5, exp_of_square(x, -0.5))
}

/// `Φ(x)`, the standard normal distribution function.
#[inline(always)]
pub fn ndtr<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        let (ratio, bell) = tail(x);
        select(x.lt(0.0), ratio * bell, (-ratio).mul_add(bell, 1.0))
    })
}

/// `ln Φ(x)`
#[inline(always)]
pub fn log_ndtr<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        // Where the ratio is held up, the square has overflowed.
        let (ratio, bell) = tail(x);
        let (ratio, is_right) = (ratio.at_least(x.lit_for(1e-30, 1e-300)), x.ge(0.0));
        let excess = select(is_right, -ratio * bell, ratio - 1.0);
        let log = real::ln_with_excess(select(is_right, excess + 1.0, ratio), excess);
        select(is_right, log, (x * -0.5).mul_add(x, log))
    })
}

/// `φ(x) / Φ(x)`
#[inline(always)]
pub fn log_ndtr_slope<L: Lanes>(x: L) -> L {
    out_of_line!(x, {
        let ((ratio, bell), is_left) = (tail(x), x.lt(0.0));
        let slope =
            select(is_left, x.lit(1.0), bell) * PEAK_DENSITY / select(is_left, ratio, (-ratio).mul_add(bell, 1.0));
        select(x.lt(-1e9), -x, slope)
    })
}

/// `erfinv x`, given `1 - x²` with more digits than `x` shows.
#[inline(always)]
fn inverse<L: Lanes>(x: L, complement: L) -> L {
    out_of_line!(x, {
        let w = -real::ln(complement);
        patched!(ERFINV_NEAR.at(w.mul_add(1.0 / 3.0, -1.0)) * x, where w.gt(6.0) => {
            let root = w.sqrt();
            let far = ERFINV_FAR.at(x.lit(8.5) / root.sqrt() - 2.625);
            (select(root.gt(5.5), far, ERFINV_MIDDLE.at(root - 4.0)) * root).copysign(x)
        })
    })
}

/// The inverse of `erf`.
#[inline(always)]
pub fn erfinv<L: Lanes>(x: L) -> L {
    inverse(x, (-x + 1.0) * (x + 1.0))
}

/// The inverse of [`ndtr`].
#[inline(always)]
pub fn ndtri<L: Lanes>(p: L) -> L {
    inverse(p.mul_add(2.0, -1.0), p * 4.0 * (-p + 1.0)) * SQRT_2
}

/// `√π/2 exp(y²)`, the slope of `erfinv` where its value is `y`, given `erfc |y|`. From `y` alone it would lose `y²` ULP.
#[inline(always)]
pub fn erfinv_slope<L: Lanes>(y: L, tail: L) -> L {
    select(tail.equals(0.0), y.lit(f64::INFINITY), erfcx(y.abs()) * (1.0 / FRAC_2_SQRT_PI) / tail)
}
