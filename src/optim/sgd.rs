//! Stochastic gradient descent.

use super::Optimizer;
use super::ranges::non_negative;
use super::state::resumable;
use super::stepper::{Stepper, Weights};
use crate::inspect::NotFinite;
use crate::prim::{Method, Settings};
use crate::store::Grads;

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
    stepper: Stepper,
}

impl Sgd {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        Self { rate, momentum: 0.0, nesterov: false, stepper: Stepper::new("Sgd", &["momentum_buffer"]) }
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

impl Optimizer for Sgd {
    fn stepper(&mut self) -> &mut Stepper {
        &mut self.stepper
    }

    fn update(&mut self, params: Weights<'_>, grads: &mut Grads) -> Result<(), NotFinite> {
        let (momentum, nesterov) = (non_negative("momentum", self.momentum), self.nesterov);
        let settings = |rate, _| Settings { rate, momentum, ..Settings::default() };
        if momentum == 0.0 {
            self.stepper.run::<1>(Method::Sgd, self.rate, params, grads, settings)
        } else {
            self.stepper.run::<2>(Method::Momentum { nesterov }, self.rate, params, grads, settings)
        }
    }
}

resumable! { Sgd => stepper.memory; }
