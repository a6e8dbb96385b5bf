//! RMSprop.

use super::Optimizer;
use super::plan::{Plan, below_one, non_negative, positive};
use super::state::resumable;
use crate::device::cpu::fused::update::{Bounded, Update, flush};
use crate::inspect::NotFinite;
use crate::num::{Float, Lane, select};
use crate::store::{Grads, Params};

/// RMSprop: `w -= rate * g / (√v + epsilon)`, where `v` is a running mean of `g²`.
#[derive(Clone)]
#[must_use]
pub struct RmsProp {
    /// The learning rate, before any schedule.
    pub rate: f64,
    /// The decay of the running means: 0.99.
    pub alpha: f64,
    /// What is added to the denominator: 1e-8. It must be above 0.
    pub epsilon: f64,
    /// The share of the last step that is added to the next: 0.
    pub momentum: f64,
    /// Whether `v` is the variance of the gradient rather than its mean square: no.
    pub centered: bool,
    plan: Plan,
}

impl RmsProp {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        let plan = Plan::new("RmsProp", &["square_avg", "momentum_buffer", "grad_avg"]);
        Self { rate, alpha: 0.99, epsilon: 1e-8, momentum: 0.0, centered: false, plan }
    }

    /// With this [`alpha`](Self::alpha).
    pub fn with_alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// With this [`epsilon`](Self::epsilon).
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// With this [`momentum`](Self::momentum).
    pub fn with_momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// In the [centered](Self#structfield.centered) form.
    pub fn centered(self) -> Self {
        Self { centered: true, ..self }
    }
}

#[derive(Clone, Copy)]
struct Step {
    rate: f64,
    alpha: f64,
    epsilon: f64,
    momentum: f64,
    centered: bool,
}

impl Step {
    #[inline(always)]
    fn average<L: Lane>(self, mean: L, [a, b]: [L; 2]) -> L {
        flush((a * (1.0 - self.alpha)).quick_mul_add(b, mean * self.alpha))
    }
}

impl Update<2> for Step {
    const COST: usize = 4;

    #[inline(always)]
    fn update<L: Lane>(self, [weight, square]: [L; 2], g: L) -> [L; 2] {
        let square = self.average(square, [g, g]);
        [(g / (square.sqrt() + self.epsilon)).quick_mul_add(g.lit(-self.rate), weight), square]
    }
}

impl Bounded<2> for Step {
    #[inline]
    fn bounds<T: Float>(self, [weight, square]: [T; 2], g: T) -> [T; 2] {
        let [weight, square, ..] = self.bounds([weight, square, T::of(0.0), T::of(0.0)], g);
        [weight, square]
    }
}

impl Update<4> for Step {
    const COST: usize = 5;

    #[inline(always)]
    fn update<L: Lane>(self, [weight, square, velocity, mean]: [L; 4], g: L) -> [L; 4] {
        let square = self.average(square, [g, g]);
        let mean = if self.centered { self.average(mean, [g, g.lit(1.0)]) } else { mean };
        // Under a steady gradient, rounding can take the difference below zero.
        let variance = select((mean * mean).lt(square), square - mean * mean, g.lit(0.0));
        let velocity = flush(velocity.quick_mul_add(g.lit(self.momentum), g / (variance.sqrt() + self.epsilon)));
        [velocity.quick_mul_add(g.lit(-self.rate), weight), square, velocity, mean]
    }
}

impl Bounded<4> for Step {
    #[inline]
    fn bounds<T: Float>(self, [weight, square, velocity, mean]: [T; 4], g: T) -> [T; 4] {
        let (share, alpha) = (g * T::of(1.0 - self.alpha), T::of(self.alpha));
        let velocity = velocity * T::of(self.momentum) + g / T::of(self.epsilon);
        [velocity * T::of(self.rate) + weight, share * g + square * alpha, velocity, share + mean * alpha]
    }
}

impl Optimizer for RmsProp {
    fn plan(&mut self) -> &mut Plan {
        &mut self.plan
    }

    fn update(&mut self, params: &mut Params, grads: &mut Grads) -> Result<(), NotFinite> {
        let (alpha, epsilon) = (below_one("alpha", self.alpha), positive("epsilon", self.epsilon));
        let (momentum, centered) = (non_negative("momentum", self.momentum), self.centered);
        let rule = |rate, _| Step { rate, alpha, epsilon, momentum, centered };
        if momentum == 0.0 && !centered {
            self.plan.run::<_, 2>(self.rate, params, grads, rule)
        } else {
            self.plan.run::<_, 4>(self.rate, params, grads, rule)
        }
    }
}

resumable! { RmsProp => plan.memory; }
