//! Adam and AdamW.

use super::Optimizer;
use super::ranges::{below_one, positive};
use super::state::resumable;
use super::stepper::{Stepper, Weights};
use crate::inspect::NotFinite;
use crate::prim::{Method, Settings};
use crate::store::Grads;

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
            stepper: Stepper,
        }

        impl $Name {
            /// With this learning rate.
            pub fn new(rate: f64) -> Self {
                let mut stepper = Stepper::new(stringify!($Name), &["exp_avg", "exp_avg_sq"]);
                (stepper.decoupled, stepper.weight_decay) = ($decoupled, $decay);
                Self { rate, betas: [0.9, 0.999], epsilon: 1e-8, stepper }
            }

            /// With these [`betas`](Self::betas).
            pub fn with_betas(self, first: f64, second: f64) -> Self {
                Self { betas: [first, second], ..self }
            }

            /// With this [`epsilon`](Self::epsilon).
            pub fn with_epsilon(self, epsilon: f64) -> Self {
                Self { epsilon, ..self }
            }

            /// Leaves alone each row of a matrix whose gradient is all zero: it does not move or decay, and neither do
            /// its moments. A step on a large embedding then costs only the rows that it has used.
            pub fn lazy(mut self) -> Self {
                self.stepper.is_lazy = true;
                self
            }
        }

        impl Optimizer for $Name {
            fn stepper(&mut self) -> &mut Stepper {
                &mut self.stepper
            }

            fn update(&mut self, params: Weights<'_>, grads: &mut Grads) -> Result<(), NotFinite> {
                self.stepper.run::<3>(Method::Adam, self.rate, params, grads, settings(self.betas, self.epsilon))
            }
        }

        resumable! { $Name => stepper.memory; }
    )*};
}
adams! {
    /// Adam (Kingma and Ba, 2015): `w -= rate * m / (√v + epsilon)`, where `m` and `v` are running means of the gradient
    /// and of its square, corrected for their start at zero.
    Adam { decoupled: false, weight_decay: 0.0 }

    /// AdamW (Loshchilov and Hutter, 2019): `w *= 1 - rate * decay`, then [`Adam`]. The weight decay is 0.01 unless set.
    AdamW { decoupled: true, weight_decay: 0.01 }
}

/// The settings for a rate and the number of an update, with the bias corrections folded in.
#[track_caller]
fn settings([momentum, memory]: [f64; 2], epsilon: f64) -> impl FnMut(f64, u64) -> Settings {
    let (momentum, memory) = (below_one("beta", momentum), below_one("beta", memory));
    let epsilon = positive("epsilon", epsilon);
    // Most parameters are at the same update, and a tiny model feels the time of the powers.
    let (mut last, mut first, mut second) = (0, 0.0, 0.0);
    move |rate, number| {
        if number != last {
            let correction = |beta: f64| 1.0 - beta.powf(number as f64);
            (last, first, second) = (number, correction(momentum), correction(memory).sqrt());
        }
        Settings { rate: rate * second / first, momentum, memory, epsilon: epsilon * second, ..Settings::default() }
    }
}
