//! RMSprop.

use super::Optimizer;
use super::ranges::{below_one, non_negative, positive};
use super::state::resumable;
use super::stepper::{Stepper, Weights};
use crate::inspect::NotFinite;
use crate::prim::{Method, Settings};
use crate::store::Grads;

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
    stepper: Stepper,
}

impl RmsProp {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        let stepper = Stepper::new("RmsProp", &["square_avg", "momentum_buffer", "grad_avg"]);
        Self { rate, alpha: 0.99, epsilon: 1e-8, momentum: 0.0, centered: false, stepper }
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

impl Optimizer for RmsProp {
    fn stepper(&mut self) -> &mut Stepper {
        &mut self.stepper
    }

    fn update(&mut self, params: Weights<'_>, grads: &mut Grads) -> Result<(), NotFinite> {
        let (memory, epsilon) = (below_one("alpha", self.alpha), positive("epsilon", self.epsilon));
        let (momentum, centered) = (non_negative("momentum", self.momentum), self.centered);
        let settings = |rate, _| Settings { rate, momentum, memory, epsilon, ..Settings::default() };
        if momentum == 0.0 && !centered {
            self.stepper.run::<2>(Method::RmsProp, self.rate, params, grads, settings)
        } else {
            self.stepper.run::<4>(Method::RmsPropWithMomentum { centered }, self.rate, params, grads, settings)
        }
    }
}

resumable! { RmsProp => stepper.memory; }
