//! The regularised incomplete gamma and beta functions, with their derivatives by the shape parameters.
//!
//! Both are a front factor times either a power series in `x`, or an integral over the smaller tail by a fixed rule. Neither
//! has a test of convergence, which a derivative might fail where the value passes. Neither takes longer for large
//! parameters. The gamma function is the limit of the beta function as `b` grows with `b x` held, and shares its code.

use std::f64::consts::TAU;

use super::coefficients::{ATANH_EXCESS, EXP_EXCESS, NODES_DOUBLE, NODES_SINGLE};
use super::control::patched;
use super::gamma::lgamma_1p;
use super::jet::{Jet, Orders};
use super::polygamma::zeta;
use super::stirling::{OF_DIGAMMA, OF_LN_GAMMA, binet, share};
use crate::num::lanes::out_of_line;
use crate::num::real::Wide;
use crate::num::{Lanes, real, select};

/// `eˢ - 1`, and its excess over `s`, for a moderate `s`.
#[inline(always)]
fn exp_with_excess<L: Lanes>(s: L) -> (L, L) {
    let (near, far, is_near) = (EXP_EXCESS.at(s) * s * s, real::exp(s) - 1.0, s.abs().le(0.5));
    (select(is_near, near + s, far), select(is_near, near, far - s))
}

/// `e - ln(1 + e)`, and whether `e` is near enough to 0 for that to be right.
#[inline(always)]
fn near_ln_deficit<L: Lanes>(e: L) -> (L, L::Mask) {
    let u = e / (e + 2.0);
    (u * (-(u * u)).mul_add(ATANH_EXCESS.at(u * u), e), u.abs().le(0.5))
}

/// `ln(1 + e)`, and what it lacks of `e`.
#[inline(always)]
fn ln_with_deficit<L: Lanes>(e: L) -> (L, L) {
    let (near, is_near) = near_ln_deficit(e);
    let log = patched!(e - near, where !is_near => real::ln_1p(e));
    (log, select(is_near, near, e - log))
}

/// `ln(x c)`, even if the product is out of range. `excess` is `x c - 1`, with more digits than the product shows.
#[inline(always)]
fn ln_of_product<L: Lanes>(x: L, c: L, excess: L) -> L {
    out_of_line!(x, {
        let c = c.at_most(x.lit_for(f32::MAX.into(), f64::MAX));
        patched!(real::ln_with_excess(x * c, excess), where !(x * c).is_normal() => real::ln(x) + real::ln(c))
    })
}

/// `p (e - ln(1 + e))`, where `1 + e` is `x c`, and `p e` is `surplus`.
#[inline(always)]
fn deviance<L: Lanes>(p: L, surplus: L, x: L, c: L) -> L {
    out_of_line!(p, {
        let (near, is_near) = near_ln_deficit(surplus / p);
        patched!(p * near, where !is_near => (-p).mul_add(ln_of_product(x, c, surplus / p), surplus))
    })
}

/// A derivative of `p / (p + q)`.
#[inline(always)]
fn share_derivative<L: Lanes>(Orders(by_p, by_q): Orders, p: L, q: L) -> L {
    let step = p.lit(-1.0) / (p + q);
    let mut result = (p * f64::from(by_q) - q * f64::from(by_p)) * -step * step;
    for order in 1..by_p + by_q {
        result = result * step * f64::from(order);
    }
    result
}

/// A point inside the support of a beta distribution, or else of a gamma distribution.
#[derive(Clone, Copy)]
struct Point<L: Lanes, const BETA: bool> {
    a: L,
    /// Unused by the gamma distribution.
    b: L,
    x: L,
    /// Where the beta distribution has been mirrored, with its parameters exchanged, so that `x ≤ ½`.
    is_mirrored: L::Mask,
    /// `(a + b) x`, or `x`.
    z: L,
    /// `a - z`, which is positive below the mean.
    lag: L,
}

impl<L: Lanes, const BETA: bool> Point<L, BETA> {
    /// Lanes that are not inside get a harmless point.
    #[inline(always)]
    fn new([a, b, x]: [L; 3]) -> Self {
        let (is_inside, half) = (Self::is_inside([a, b, x]), x.lit(0.5));
        let (a, b, x) = (select(is_inside, a, half), select(is_inside, b, half), select(is_inside, x, half));
        if !BETA {
            return Self { a, b, x, is_mirrored: x.lt(0.0), z: x, lag: a - x };
        }
        let is_mirrored = x.gt(0.5);
        let (a, b, x) = (select(is_mirrored, b, a), select(is_mirrored, a, b), select(is_mirrored, -x + 1.0, x));
        let Wide(sum, error) = Wide::sum(a, b);
        Self { a, b, x, is_mirrored, z: sum * x, lag: (-error).mul_add(x, (-sum).exact_mul_add(x, a)) }
    }

    #[inline(always)]
    fn is_valid([a, b, x]: [L; 3]) -> L::Mask {
        let (is_valid, infinity) = (a.ge(0.0) & x.ge(0.0), f64::INFINITY);
        if BETA {
            let has_sum = (a + b).gt(0.0) & ((a + b).lt(infinity) | a.equals(infinity) | b.equals(infinity));
            is_valid & b.ge(0.0) & x.le(1.0) & has_sum & a.min(b).lt(infinity)
        } else {
            is_valid & (a + x).gt(0.0) & a.min(x).lt(infinity)
        }
    }

    #[inline(always)]
    fn is_inside([a, b, x]: [L; 3]) -> L::Mask {
        let is_bounded = if BETA { x.lt(1.0) & b.lt(f64::INFINITY) } else { x.lt(f64::INFINITY) };
        Self::is_valid([a, b, x]) & x.gt(0.0) & a.lt(f64::INFINITY) & is_bounded
    }

    /// `xᵃ (1 - x)ᵇ Γ(1 + a + b) / (Γ(1 + a) Γ(1 + b))`, or `xᵃ e⁻ˣ / Γ(1 + a)`, as an exponent and a factor. By Stirling's
    /// formula, in which the large terms cancel by hand.
    #[inline(always)]
    fn front(&self) -> (L, L) {
        out_of_line!(self.a, {
            // It has reached its limit at 0 by then.
            let least = self.a.lit_for(1e-10, 1e-20);
            let (a, b, one) = (self.a.max(least), self.b.max(least), least.lit(1.0));
            if !BETA {
                return (-deviance(a, -self.lag, self.x, one / a) - binet(a), one / a.sqrt() * TAU.sqrt().recip());
            }
            let deviances =
                deviance(a, -self.lag, self.x, b / a + 1.0) + deviance(b, self.lag, one - self.x, a / b + 1.0);
            (binet(a + b) - binet(a) - binet(b) - deviances, ((one / a + one / b) * TAU.recip()).sqrt())
        })
    }

    /// The density of the distribution.
    #[inline(always)]
    fn density(&self) -> L {
        let (exponent, factor) = self.front();
        let (half, factor) = (real::exp(exponent * 0.5), factor * self.a);
        let factor = if BETA { factor * share(self.b, self.a) / (-self.x + 1.0) } else { factor };
        half * factor / self.x * half
    }

    /// A jet by the caller's parameters, from derivatives by those of this point.
    #[inline(always)]
    fn jet<const N: usize>(&self, orders: Orders, value: L, derivative: impl Fn(Orders) -> L) -> Jet<L, N> {
        Jet::new(
            orders,
            value,
            #[inline(always)]
            |by| {
                if !BETA {
                    return derivative(by);
                }
                let mut both = [value; 2];
                for (result, by) in both.iter_mut().zip([by, by.swapped()]) {
                    *result = derivative(by);
                }
                select(self.is_mirrored, both[1], both[0])
            },
        )
    }

    /// A derivative of the logarithm of the [front](Self::front), which lacks its power of `1 - x` in a series.
    #[inline(always)]
    fn ln_front_derivative(&self, by: Orders, is_series: L::Mask) -> L {
        out_of_line!(self.a, {
            let Self { a, b, x, lag, .. } = *self;
            let (order, one) = (by.0 + by.1 - 1, a.lit(1.0));
            let (n, sign) = (a.lit(order.into()), if order % 2 == 0 { 1.0 } else { -1.0 });
            match by {
                Orders(1, 0) if BETA => {
                    let log = ln_of_product(x, b / (a + 1.0) + 1.0, (x - 1.0 - lag) / (a + 1.0));
                    log + OF_DIGAMMA.fall(a + 1.0, b)
                }
                Orders(1, 0) => ln_of_product(x, one / (a + 1.0), (-lag - 1.0) / (a + 1.0)) + OF_DIGAMMA.at(a + 1.0),
                Orders(0, 1) => real::ln_1p(select(is_series, a, lag - x) / (b + 1.0)) + OF_DIGAMMA.fall(b + 1.0, a),
                Orders(_, 0) => zeta(n, a + 1.0, BETA.then_some(b)) * sign,
                Orders(0, _) => zeta(n, b + 1.0, Some(a)) * sign,
                _ => zeta(n, a + b + 1.0, None) * -sign,
            }
        })
    }

    /// `Σ a / (a + n) cₙ` over `n ≥ 1`, where `cₙ` is `(1 - b)ₙ xⁿ / n!`, or `(-x)ⁿ / n!`.
    #[inline(always)]
    fn series<const N: usize>(&self, orders: Orders) -> Jet<L, N> {
        let Self { a, b, x, .. } = *self;
        let zero = a.lit(0.0);
        let (mut term, mut sum) =
            (Jet::exponential(orders, a.lit(1.0), [zero; 2]), Jet::exponential(orders, zero, [zero; 2]));
        let terms: u8 = [[21, 12], [50, 22]][usize::from(BETA)][usize::from(L::SINGLE)];
        for n in 1..=terms {
            let (n, step) = (a.lit(n.into()), x * f64::from(n).recip());
            term = term.times(self.jet(
                orders,
                if BETA { (n - b) * step } else { -step },
                #[inline(always)]
                |by| if let Orders(0, 1) = by { -step } else { zero },
            ));
            let weight = self.jet(
                orders,
                a / (a + n),
                #[inline(always)]
                |by| if by.1 == 0 { share_derivative(by, a, n) } else { zero },
            );
            sum = sum.plus(term.times(weight));
        }
        sum
    }

    /// The logarithm of the front without its power of `1 - x` or its `e⁻ˣ`, with an error in proportion to a small `a`.
    #[inline(always)]
    fn ln_series_front(&self) -> L {
        out_of_line!(self.a, {
            let Self { a, b, x, .. } = *self;
            if !BETA {
                return a.mul_add(real::ln(x), -lgamma_1p(a));
            }
            let (w, scale) = (b + 1.0, a + b + 1.0);
            let (log, deficit) = ln_with_deficit(a / w);
            let rest = log.mul_add(-0.5, -w * deficit) - OF_LN_GAMMA.fall(w, a);
            a.mul_add(ln_of_product(x, scale, x.mul_add(scale, -1.0)), rest - lgamma_1p(a))
        })
    }

    /// At a distance `s` from the point, in the logit or the logarithm of the variable: the logarithm of the density over
    /// that at the point, its slope, and its derivatives by `a` and `b`.
    #[inline(always)]
    fn profile(&self, s: L) -> (L, L, [L; 2]) {
        let Self { a, b, x, z, lag, .. } = *self;
        let (grown, excess) = exp_with_excess(s);
        let level = lag.mul_add(s, -z * excess);
        if !BETA {
            return (level, (-z).mul_add(grown, lag), [s; 2]);
        }
        let (log, deficit) = ln_with_deficit(x * grown);
        let slope = (z * (x - 1.0)).mul_add(grown / x.mul_add(grown, 1.0), lag);
        ((a + b).mul_add(deficit, level), slope, [s - log, -log])
    }

    /// The distance, away from the mean, at which the density has become negligible. Its logarithm is concave, so Newton's
    /// method soon finds that.
    #[inline(always)]
    fn reach(&self) -> L {
        let Self { z, lag, .. } = *self;
        out_of_line!(z, {
            let depth = z.lit_for(19.0, 38.0);
            let guess = depth / lag.abs().max((depth * 0.5).sqrt() * z.sqrt());
            let mut reach = select(lag.gt(0.0), -guess, real::ln_1p(guess.mul_add(guess * 0.5, guess)));
            for _ in 0..3 {
                let (level, slope, _) = self.profile(reach);
                reach = (reach - (level + depth) / slope).max(-40.0).min(40.0);
            }
            reach
        })
    }

    /// The integral of the [profile](Self::profile)'s density over the tail that lies away from the mean.
    #[inline(always)]
    fn integral<const N: usize>(&self, orders: Orders) -> Jet<L, N> {
        let (reach, zero, is_mirrored) = (self.reach(), self.a.lit(0.0), self.is_mirrored);
        let mut sum = Jet::exponential(orders, zero, [zero; 2]);
        for &[node, weight] in if L::SINGLE { NODES_SINGLE } else { NODES_DOUBLE } {
            let (level, _, [by_a, by_b]) = self.profile(reach * node);
            let slopes = [select(is_mirrored, by_b, by_a), select(is_mirrored, by_a, by_b)];
            sum = sum.plus(Jet::exponential(orders, real::exp_of_negative(level) * (reach.abs() * weight), slopes));
        }
        sum
    }

    /// The value of the gamma distribution's [integral](Self::integral) in `f64` at a fraction of the cost, and where that
    /// is right. Below the mean it is a series, and above it Legendre's continued fraction. Both run from their far ends,
    /// as a numerator and a denominator.
    #[inline(always)]
    fn quick_integral(&self) -> (L, L::Mask) {
        let Self { a, x, lag, .. } = *self;
        let one = a.lit(1.0);
        let (mut series, mut fraction, mut n) = ([one; 2], [-lag + 129.0, one], a.lit(64.0));
        for _ in 0..64 {
            let below = series[1] * (a + n);
            series = [series[0].mul_add(x, below), below];
            fraction = [fraction[0].mul_add(n.mul_add(2.0, -lag - 1.0), fraction[1] * (n * (a - n))), fraction[0]];
            n = n - 1.0;
        }
        let is_lower = lag.gt(0.0);
        let converges = (is_lower & x.le((a + 26.0) * 0.55)) | (!is_lower & (a.le(100.0) | x.ge(a * 1.5)));
        let value = select(is_lower, series[0], fraction[1]) / select(is_lower, series[1] * a, fraction[0]);
        (value, converges & a.max(x).le(1e4))
    }

    /// Where the series serves. Elsewhere the tail falls fast enough for the integral.
    #[inline(always)]
    fn is_series(&self) -> L::Mask {
        self.a.le(4.0) & if BETA { self.b * self.x } else { self.x }.le(1.5)
    }

    /// The same derivative of the lower tail and of the upper one, as the caller sees them.
    #[inline(always)]
    fn tails<const N: usize>(&self, orders: Orders) -> [L; 2] {
        let Self { a, b, .. } = *self;
        let (is_series, zero, one) = (self.is_series(), a.lit(0.0), a.lit(1.0));
        let mut body = Jet::<L, N>::exponential(orders, one, [zero; 2]);
        let (mut exponent, mut factor, mut complement) = (zero, one, zero);
        if L::any(is_series) {
            let near = Self { a: select(is_series, a, one), ..*self };
            let (sum, log) = (near.series(orders), near.ln_series_front());
            (body, exponent) = (body.plus(sum), log);
            if N == 1 {
                // The lower tail is close to 1 if `a` is small.
                let log = log + real::ln_1p(select(is_series, sum.value(), zero));
                complement = -real::exp_m1(select(is_series, if BETA { log - real::ln_1p(a / b) } else { log }, zero));
            }
        }
        if L::any(!is_series) {
            let front = self.front();
            (exponent, factor) = (select(is_series, exponent, front.0), select(is_series, factor, front.1));
            let scale = self.jet(
                orders,
                a,
                #[inline(always)]
                |by| if let Orders(1, 0) = by { one } else { zero },
            );
            let integral = if const { N == 1 && !BETA && !L::SINGLE } {
                let (quick, is_right) = self.quick_integral();
                let value = patched!(quick, where !(is_right | is_series) => self.integral::<1>(orders).value());
                Jet::exponential(orders, value, [zero; 2])
            } else {
                self.integral(orders)
            };
            body = Jet::select(is_series, body, integral.times(scale));
        }
        if BETA {
            body = body.times(self.jet(
                orders,
                b / (a + b),
                #[inline(always)]
                |by| share_derivative(by.swapped(), b, a),
            ));
        }
        let logarithm = self.jet(
            orders,
            one,
            #[inline(always)]
            |by| self.ln_front_derivative(by, is_series),
        );
        // In two halves, since a derivative may be in range where the front is not.
        let half = real::exp(exponent * 0.5);
        let tail =
            select(half.equals(0.0), zero, logarithm.by_logarithm().times(body).highest() * factor * half * half);
        let (tail, other) = if N == 1 {
            (tail.at_most(1.0), select(is_series, complement + 0.0, one - tail).at_most(1.0))
        } else {
            (tail, -tail)
        };
        let is_lower = is_series | self.lag.gt(0.0);
        let comes_first = (is_lower & !self.is_mirrored) | (!is_lower & self.is_mirrored);
        [select(comes_first, tail, other), select(comes_first, other, tail)]
    }
}

/// [`Point::tails`] for any arguments, to an order of at most `log₂ N`.
#[inline(always)]
fn tails<L: Lanes, const BETA: bool, const N: usize>(orders: Orders, args: [L; 3]) -> [L; 2] {
    let [a, b, x] = args;
    out_of_line!(x, {
        let [lower, upper] = Point::<L, BETA>::new(args).tails::<N>(orders);
        let is_full =
            if BETA { x.equals(1.0) | (x.gt(0.0) & b.equals(f64::INFINITY)) } else { x.equals(f64::INFINITY) };
        let (is_inside, whole) = (Point::<L, BETA>::is_inside(args), a.lit(if N == 1 { 1.0 } else { 0.0 }));
        let edge = select(Point::<L, BETA>::is_valid(args), select(is_full, whole, a.lit(0.0)), a.lit(f64::NAN));
        [select(is_inside, lower, edge), select(is_inside, upper, whole - edge)]
    })
}

/// A derivative of the lower tail by the shape parameters, of order `A + B` from 1 to 3.
#[inline(always)]
fn derivative<L: Lanes, const BETA: bool, const A: u32, const B: u32>(args: [L; 3]) -> L {
    const { assert!(A + B >= 1 && A + B <= 3) };
    if const { A + B == 1 } {
        tails::<L, BETA, 2>(Orders(A, B), args)[0]
    } else {
        tails::<L, BETA, 8>(Orders(A, B), args)[0]
    }
}

/// `P(a, x)` and `Q(a, x)`.
#[inline(always)]
pub fn incomplete_gamma<L: Lanes>(a: L, x: L) -> [L; 2] {
    tails::<L, false, 1>(Orders(0, 0), [a, a, x])
}

/// The derivative of order `A` of `P(a, x)` by `a`.
#[inline(always)]
pub fn incomplete_gamma_derivative<L: Lanes, const A: u32>(a: L, x: L) -> L {
    derivative::<L, false, A, 0>([a, a, x])
}

/// `Iₓ(a, b)`
#[inline(always)]
pub fn incomplete_beta<L: Lanes>(a: L, b: L, x: L) -> L {
    tails::<L, true, 1>(Orders(0, 0), [a, b, x])[0]
}

/// The derivative of `Iₓ(a, b)` of order `A` by `a` and `B` by `b`.
#[inline(always)]
pub fn incomplete_beta_derivative<L: Lanes, const A: u32, const B: u32>(a: L, b: L, x: L) -> L {
    derivative::<L, true, A, B>([a, b, x])
}

/// The limit at 0 of `xᵃ⁻¹ / Γ(a)` times a function that has this value there if `a` is 1. Higher derivatives ask for it at
/// `a ≤ 0`.
#[inline(always)]
fn density_at_zero<L: Lanes>(a: L, at_one: L) -> L {
    let infinite = select(a.gt(0.0) & at_one.gt(0.0), a.lit(f64::INFINITY), a.lit(f64::NAN));
    select(a.equals(1.0), at_one, select(a.gt(1.0) | a.equals(a.floor()), a.lit(0.0), infinite))
}

/// `xᵃ⁻¹ e⁻ˣ / Γ(a)`
#[inline(always)]
pub fn gamma_density<L: Lanes>(a: L, x: L) -> L {
    out_of_line!(x, {
        let args = [a, a, x];
        let edge = select(Point::<L, false>::is_valid(args), a.lit(0.0), a.lit(f64::NAN));
        let edge = select(x.equals(0.0), density_at_zero(a, a.lit(1.0)), edge);
        select(Point::<L, false>::is_inside(args), Point::<L, false>::new(args).density(), edge)
    })
}

/// `xᵃ⁻¹ (1 - x)ᵇ⁻¹ / B(a, b)`
#[inline(always)]
pub fn beta_density<L: Lanes>(a: L, b: L, x: L) -> L {
    out_of_line!(x, {
        let args = [a, b, x];
        let edge = select(Point::<L, true>::is_valid(args), a.lit(0.0), a.lit(f64::NAN));
        let edge = select(x.equals(0.0), density_at_zero(a, b), select(x.equals(1.0), density_at_zero(b, a), edge));
        select(Point::<L, true>::is_inside(args), Point::<L, true>::new(args).density(), edge)
    })
}
