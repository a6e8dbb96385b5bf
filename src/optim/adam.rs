//! Adam.

use super::Optimizer;
use super::state::States;
use crate::kernel::update::{Update, flush};
use crate::num::Lane;
use crate::store::{Grads, Params};

/// Adam (Kingma and Ba, 2015), with PyTorch's defaults. A complex parameter is treated as two real ones.
#[derive(Clone)]
pub struct Adam {
    /// The learning rate.
    pub rate: f64,
    /// The decay of the running mean of the gradient and of its square: 0.9 and 0.999.
    pub betas: [f64; 2],
    /// What is added to the denominator: 1e-8.
    pub epsilon: f64,
    states: States,
}

impl Adam {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        Self { rate, betas: [0.9, 0.999], epsilon: 1e-8, states: States::default() }
    }
}

/// One step's constants, with the bias corrections folded in.
#[derive(Clone, Copy)]
struct Step {
    rate: f64,
    betas: [f64; 2],
    epsilon: f64,
}

impl Update<3> for Step {
    const COST: usize = 4;

    #[inline(always)]
    fn update<L: Lane>(self, [weight, mean, square]: [L; 3], g: L) -> [L; 3] {
        let mean = flush((g - mean).quick_mul_add(g.lit(1.0 - self.betas[0]), mean));
        let square = flush((g * (1.0 - self.betas[1])).quick_mul_add(g, square * self.betas[1]));
        [(mean / (square.sqrt() + self.epsilon)).quick_mul_add(g.lit(-self.rate), weight), mean, square]
    }
}

impl Optimizer for Adam {
    fn update(&mut self, params: &mut Params, grads: &Grads) {
        for (key, gradient) in grads.gradients.iter() {
            let state = self.states.of(key);
            let [first, second] = self.betas.map(|beta| 1.0 - beta.powf((state.steps + 1) as f64));
            let step = Step {
                rate: self.rate * second.sqrt() / first,
                betas: self.betas,
                epsilon: self.epsilon * second.sqrt(),
            };
            state.update(step, params.entry_mut(key), gradient);
        }
    }
}
