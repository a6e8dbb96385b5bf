//! Adam and AdamW.

use super::Optimizer;
use super::plan::{Plan, below_one, positive};
use super::state::resumable;
use crate::device::cpu::fused::update::{Bounded, Update, flush};
use crate::inspect::NotFinite;
use crate::num::{Float, Lane};
use crate::store::{Grads, Params};

macro_rules! adams {
    ($($(#[$doc:meta])* $Name:ident { decoupled: $decoupled:literal, weight_decay: $decay:literal })*) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        #[must_use]
        pub struct $Name {
            /// The learning rate, before any schedule.
            pub rate: f64,
            /// The decay of the running mean of the gradient and of its square: 0.9 and 0.999.
            pub betas: [f64; 2],
            /// What is added to the denominator: 1e-8. It must be above 0, or a gradient of 0 would give 0 / 0.
            pub epsilon: f64,
            plan: Plan,
        }

        impl $Name {
            /// With this learning rate.
            pub fn new(rate: f64) -> Self {
                let mut plan = Plan::new(stringify!($Name), &["exp_avg", "exp_avg_sq"]);
                (plan.decoupled, plan.weight_decay) = ($decoupled, $decay);
                Self { rate, betas: [0.9, 0.999], epsilon: 1e-8, plan }
            }

            /// With these [`betas`](Self::betas).
            pub fn with_betas(self, first: f64, second: f64) -> Self {
                Self { betas: [first, second], ..self }
            }

            /// With this [`epsilon`](Self::epsilon).
            pub fn with_epsilon(self, epsilon: f64) -> Self {
                Self { epsilon, ..self }
            }
        }

        impl Optimizer for $Name {
            fn plan(&mut self) -> &mut Plan {
                &mut self.plan
            }

            fn update(&mut self, params: &mut Params, grads: &mut Grads) -> Result<(), NotFinite> {
                self.plan.run(self.rate, params, grads, Step::rule(self.betas, self.epsilon))
            }
        }

        resumable! { $Name => plan.memory; }
    )*};
}
adams! {
    /// Adam (Kingma and Ba, 2015): `w -= rate * m / (√v + epsilon)`, where `m` and `v` are running means of the gradient
    /// and of its square, corrected for their start at zero.
    Adam { decoupled: false, weight_decay: 0.0 }

    /// AdamW (Loshchilov and Hutter, 2019): `w *= 1 - rate * decay`, then [`Adam`]. The weight decay is 0.01 unless set.
    AdamW { decoupled: true, weight_decay: 0.01 }
}

/// One step's constants, with the bias corrections folded in.
#[derive(Clone, Copy)]
struct Step {
    rate: f64,
    betas: [f64; 2],
    epsilon: f64,
}

impl Step {
    fn rule(betas: [f64; 2], epsilon: f64) -> impl FnMut(f64, u64) -> Self {
        let (betas, epsilon) = (betas.map(|beta| below_one("beta", beta)), positive("epsilon", epsilon));
        // Most parameters are at the same update, and a tiny model feels the time of the powers.
        let (mut last, mut corrections) = (0, [0.0; 2]);
        move |rate, number| {
            if number != last {
                (last, corrections) = (number, betas.map(|beta| 1.0 - beta.powf(number as f64)));
            }
            let [first, second] = corrections;
            Self { rate: rate * second.sqrt() / first, betas, epsilon: epsilon * second.sqrt() }
        }
    }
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

impl Bounded<3> for Step {
    #[inline]
    fn bounds<T: Float>(self, [weight, mean, square]: [T; 3], g: T) -> [T; 3] {
        let mean = g * T::of(1.0 - self.betas[0]) + mean * T::of(self.betas[0]);
        let square = g * T::of(1.0 - self.betas[1]) * g + square * T::of(self.betas[1]);
        [mean / T::of(self.epsilon) * T::of(self.rate) + weight, mean, square]
    }
}
