//! Learning-rate schedules.

use std::f64::consts::PI;

use super::ranges::non_negative;

/// A factor on the learning rate. It is a function of the number of steps taken, so a resumed run carries it on.
///
/// For any other schedule, set the optimizer's `rate` before each step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Schedule {
    warm_up: u64,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    None,
    Cosine { end: u64, floor: f64 },
    Step { every: u64, factor: f64 },
}

impl Schedule {
    /// 1 throughout.
    pub fn constant() -> Self {
        Self { warm_up: 0, decay: Decay::None }
    }

    /// Half a cosine wave from 1 down to `floor`, which it reaches after `end` steps, warm-up included, and keeps.
    ///
    /// # Panics
    /// If `floor` is negative or not finite.
    #[track_caller]
    pub fn cosine(end: u64, floor: f64) -> Self {
        Self { warm_up: 0, decay: Decay::Cosine { end, floor: non_negative("floor of a schedule", floor) } }
    }

    /// Multiplies the rate by `factor` after `every` so many steps, counted from the end of the warm-up.
    ///
    /// # Panics
    /// If `every` is 0, or `factor` is negative or not finite.
    #[track_caller]
    pub fn step(every: u64, factor: f64) -> Self {
        assert!(every > 0, "a schedule cannot change every 0 steps");
        Self { warm_up: 0, decay: Decay::Step { every, factor: non_negative("factor of a schedule", factor) } }
    }

    /// Starts with a linear rise: step `t` of the first `steps`, counted from 0, has the factor `(t + 1) / (steps + 1)`.
    pub fn with_warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The factor for the step that follows `taken` others.
    #[inline]
    pub fn factor(&self, taken: u64) -> f64 {
        let Some(since) = taken.checked_sub(self.warm_up) else {
            return (taken as f64 + 1.0) / (self.warm_up as f64 + 1.0);
        };
        match self.decay {
            Decay::None => 1.0,
            Decay::Cosine { end, floor } if taken >= end => floor,
            Decay::Cosine { end, floor } => {
                let angle = PI * since as f64 / (end - self.warm_up) as f64;
                floor + (1.0 - floor) * 0.5 * (1.0 + angle.cos())
            }
            Decay::Step { every, factor } => factor.powf((since / every) as f64),
        }
    }
}
