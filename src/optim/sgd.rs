//! Stochastic gradient descent.

use super::Optimizer;
use super::state::States;
use crate::kernel::update::Update;
use crate::num::Lane;
use crate::store::{Grads, Params};

/// Stochastic gradient descent: `w -= rate * g`.
#[derive(Clone)]
pub struct Sgd {
    /// The learning rate.
    pub rate: f64,
    states: States,
}

impl Sgd {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        Self { rate, states: States::default() }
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

impl Optimizer for Sgd {
    fn update(&mut self, params: &mut Params, grads: &Grads) {
        for (key, gradient) in grads.gradients.iter() {
            self.states.of(key).update(Descend(self.rate), params.entry_mut(key), gradient);
        }
    }
}
