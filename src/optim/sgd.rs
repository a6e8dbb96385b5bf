//! Stochastic gradient descent.

use super::Optimizer;
use super::plan::{Plan, non_negative};
use super::state::resumable;
use crate::device::cpu::fused::update::{Bounded, Update, flush};
use crate::inspect::NotFinite;
use crate::num::{Float, Lane};
use crate::store::{Grads, Params};

/// Stochastic gradient descent: `w -= rate * g`, or with momentum `v = momentum * v + g` and `w -= rate * v`.
#[derive(Clone)]
#[must_use]
pub struct Sgd {
    /// The learning rate, before any schedule.
    pub rate: f64,
    /// The share of the velocity that a step keeps: 0.
    pub momentum: f64,
    /// Whether the step is `rate * (g + momentum * v)`, which looks ahead: no.
    pub nesterov: bool,
    plan: Plan,
}

impl Sgd {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        Self { rate, momentum: 0.0, nesterov: false, plan: Plan::new("Sgd", &["momentum_buffer"]) }
    }

    /// With this [`momentum`](Self::momentum).
    pub fn with_momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// With this momentum, in [Nesterov's form](Self::nesterov).
    pub fn with_nesterov(self, momentum: f64) -> Self {
        Self { momentum, nesterov: true, ..self }
    }
}

#[derive(Clone, Copy)]
struct Descend(f64);

impl Update<1> for Descend {
    const COST: usize = 1;

    #[inline(always)]
    fn update<L: Lane>(self, [weight]: [L; 1], gradient: L) -> [L; 1] {
        [gradient.quick_mul_add(weight.lit(-self.0), weight)]
    }
}

impl Bounded<1> for Descend {
    #[inline]
    fn bounds<T: Float>(self, [weight]: [T; 1], gradient: T) -> [T; 1] {
        [gradient * T::of(self.0) + weight]
    }
}

#[derive(Clone, Copy)]
struct Coast {
    rate: f64,
    momentum: f64,
    nesterov: bool,
}

impl Update<2> for Coast {
    const COST: usize = 2;

    #[inline(always)]
    fn update<L: Lane>(self, [weight, velocity]: [L; 2], g: L) -> [L; 2] {
        let velocity = flush(velocity.quick_mul_add(g.lit(self.momentum), g));
        let direction = if self.nesterov { velocity.quick_mul_add(g.lit(self.momentum), g) } else { velocity };
        [direction.quick_mul_add(g.lit(-self.rate), weight), velocity]
    }
}

impl Bounded<2> for Coast {
    #[inline]
    fn bounds<T: Float>(self, [weight, velocity]: [T; 2], g: T) -> [T; 2] {
        let velocity = velocity * T::of(self.momentum) + g;
        let direction = if self.nesterov { velocity * T::of(self.momentum) + g } else { velocity };
        [direction * T::of(self.rate) + weight, velocity]
    }
}

impl Optimizer for Sgd {
    fn plan(&mut self) -> &mut Plan {
        &mut self.plan
    }

    fn update(&mut self, params: &mut Params, grads: &mut Grads) -> Result<(), NotFinite> {
        let (momentum, nesterov) = (non_negative("momentum", self.momentum), self.nesterov);
        if momentum == 0.0 {
            self.plan.run(self.rate, params, grads, |rate, _| Descend(rate))
        } else {
            self.plan.run(self.rate, params, grads, |rate, _| Coast { rate, momentum, nesterov })
        }
    }
}

resumable! { Sgd => plan.memory; }
