//! The derivatives of `gammainc` and `betainc`. None of them becomes a method.
//!
//! A row has at most three arguments, which leaves no room for an order. So each derivative by the shape parameters is a
//! row, named for them, as far as the third.

use super::helpers::helper;
use super::special::derivatives::PolygammaGap;
use crate::num::special::{self, Jet, Orders};
use crate::num::{Arithmetic, select};
use crate::rules::Number;
use crate::rules::row::scalar_rules;

/// The derivative of order `A` by `a` of the gamma density, over the density.
#[inline(always)]
fn gamma_factor<R: Number, const A: u32>(a: R, x: R) -> R {
    let first = x.ln() - a.digamma();
    match A {
        1 => first,
        2 => first.square() - a.polygamma(1),
        _ => first * (first.square() - a.polygamma(1) * 3.0) - a.polygamma(2),
    }
}

/// The derivative of order `A` by `a` of the gamma density.
#[inline(always)]
fn gamma_density<R: Number, const A: u32>(a: R, x: R) -> R {
    helper(GammaDensity, [a, x]).mul0(gamma_factor::<R, A>(a, x))
}

/// The derivative of the beta density of order `A` by `a` and `B` by `b`.
#[inline(always)]
fn beta_density<R: Number, const A: u32, const B: u32>(a: R, b: R, x: R) -> R {
    let logarithm = Jet::<R, 8>::new(
        Orders(A, B),
        x.lit(1.0),
        #[inline(always)]
        |by| match by {
            Orders(1, 0) => x.ln() + helper(PolygammaGap, [x.lit(0.0), a, b]),
            Orders(0, 1) => (-x).ln_1p() + helper(PolygammaGap, [x.lit(0.0), b, a]),
            Orders(by_a, 0) => helper(PolygammaGap, [x.lit((by_a - 1).into()), a, b]),
            Orders(0, by_b) => helper(PolygammaGap, [x.lit((by_b - 1).into()), b, a]),
            Orders(by_a, by_b) => (a + b).polygamma(by_a + by_b - 1),
        },
    );
    helper(BetaDensity, [a, b, x]).mul0(logarithm.by_logarithm().highest())
}

/// `(p - 1) / x`, the slope of the logarithm of `xᵖ⁻¹`, kept finite where it is not used.
#[inline(always)]
fn rate<A: Arithmetic>(p: A, x: A, is_edge: A::Mask) -> A {
    (p - 1.0) / select(is_edge, x.lit(1.0), x)
}

/// The derivative by `x` of the gamma density `y`. At 0 it is a difference of densities, which has the limit.
#[inline(always)]
fn gamma_density_slope<R: Number>(a: R, x: R, y: R) -> R {
    let is_edge = x.equals(0.0);
    select(is_edge, helper(GammaDensity, [select(is_edge, a - 1.0, a), x]) - y, y * (rate(a, x, is_edge) - 1.0))
}

/// Likewise for the beta density, at 0 and at 1.
#[inline(always)]
fn beta_density_slope<R: Number>(a: R, b: R, x: R, y: R) -> R {
    let is_edge = x.equals(0.0) | x.equals(1.0);
    let rising = helper(BetaDensity, [select(is_edge, a - 1.0, a), b, x]);
    let falling = helper(BetaDensity, [a, select(is_edge, b - 1.0, b), x]);
    select(is_edge, (a + b - 1.0) * (rising - falling), y * (rate(a, x, is_edge) - rate(b, -x + 1.0, is_edge)))
}

scalar_rules! {
    /// `xᵃ⁻¹ e⁻ˣ / Γ(a)`.
    GammaDensity = gamma_density(a, x) "gammainc_slope", Real on demand {
        cost() = 40;
        value(a, x) = special::gamma_density(a, x);
        slope(a, x => y) = y.mul0(gamma_factor::<R, 1>(a, x)), gamma_density_slope(a, x, y);
    }
    GammaincA = gammainc_a(a, x) "gammainc_slope", Real on demand {
        cost() = 250;
        value(a, x) = special::incomplete_gamma_derivative::<L, 1>(a, x);
        slope(a, x => _) = helper(GammaincAa, [a, x]), gamma_density::<R, 1>(a, x);
    }
    GammaincAa = gammainc_aa(a, x) "gammainc_slope", Real on demand {
        cost() = 800;
        value(a, x) = special::incomplete_gamma_derivative::<L, 2>(a, x);
        slope(a, x => _) = helper(GammaincAaa, [a, x]), gamma_density::<R, 2>(a, x);
    }
    GammaincAaa = gammainc_aaa(a, x) "gammainc_slope", Real on demand {
        cost() = 1600;
        value(a, x) = special::incomplete_gamma_derivative::<L, 3>(a, x);
        slope(a, x => _) = a.lit(f64::NAN), gamma_density::<R, 3>(a, x);
    }
    /// `xᵃ⁻¹ (1 - x)ᵇ⁻¹ / B(a, b)`.
    BetaDensity = beta_density(a, b, x) "betainc_slope", Real on demand {
        cost() = 80;
        value(a, b, x) = special::beta_density(a, b, x);
        slope(a, b, x => y) =
            beta_density::<R, 1, 0>(a, b, x), beta_density::<R, 0, 1>(a, b, x), beta_density_slope(a, b, x, y);
    }
}

/// Defines rows for derivatives of `betainc`, from their orders and the rows that follow them by `a` and by `b`.
macro_rules! beta_rows {
    ($($Rule:ident = $module:ident($A:literal, $B:literal) $(-> $ByA:ident, $ByB:ident)?;)*) => {
        scalar_rules! {$(
            $Rule = $module(a, b, x) "betainc_slope", Real on demand {
                cost() = 250 << ($A + $B);
                value(a, b, x) = special::incomplete_beta_derivative::<L, $A, $B>(a, b, x);
                slope(a, b, x => _) =
                    beta_rows!(@ [a, b, x] $($ByA)?), beta_rows!(@ [a, b, x] $($ByB)?), beta_density::<R, $A, $B>(a, b, x);
            }
        )*}
    };
    (@ $args:tt $Rule:ident) => { helper($Rule, $args) };
    (@ $args:tt) => { $args[0].lit(f64::NAN) };
}

pub use by_shapes::{BetaincA, BetaincB};

mod by_shapes {
    use super::{beta_density, helper, scalar_rules, special};

    beta_rows! {
        BetaincA = a(1, 0) -> BetaincAa, BetaincAb;
        BetaincB = b(0, 1) -> BetaincAb, BetaincBb;
        BetaincAa = aa(2, 0) -> BetaincAaa, BetaincAab;
        BetaincAb = ab(1, 1) -> BetaincAab, BetaincAbb;
        BetaincBb = bb(0, 2) -> BetaincAbb, BetaincBbb;
        BetaincAaa = aaa(3, 0);
        BetaincAab = aab(2, 1);
        BetaincAbb = abb(1, 2);
        BetaincBbb = bbb(0, 3);
    }
}
