//! A store that trails another.

use super::Memory;
use super::ranges::below_one;
use super::state::resumable;
use crate::num::with_float;
use crate::prim::{Method, Settings, Update};
use crate::store::{Grads, Params, Role};
use crate::tape::Tape;

/// Keeps a clone of a store at the exponential moving average of the original: a target network, or averaged weights.
///
/// ```
/// # use wengert::prelude::*;
/// let mut online = Params::new(0);
/// let w = online.zeros::<f32>("w", &[]);
/// let (mut target, mut average) = (online.clone(), MovingAverage::new(0.75));
/// online.get_mut(w).fill(1.0);
/// average.update(&mut target, &online);
/// assert_eq!(target.get(w).item(), 0.25);
/// ```
#[derive(Clone)]
pub struct MovingAverage {
    /// The share of the average that an update keeps.
    pub decay: f64,
    memory: Memory,
    /// Room for half-precision values in `f32`.
    widened: Grads,
}

impl MovingAverage {
    /// With this decay, such as 0.995.
    pub fn new(decay: f64) -> Self {
        Self { decay, memory: Memory::new("MovingAverage", &[]), widened: Grads::new() }
    }

    /// Sets each parameter of `average` to `decay * average + (1 - decay) * source`, and copies the buffers.
    /// Half-precision averages add up in `f32`, so small changes are not lost.
    ///
    /// # Panics
    /// Unless `average` is a clone of `source` and the decay lies in `[0, 1)`.
    #[track_caller]
    pub fn update(&mut self, average: &mut Params, source: &Params) {
        let update = Update { method: Method::Average, decays: false };
        let settings = Settings { memory: below_one("decay", self.decay), ..Settings::default() };
        average.check_twin(source);
        let tape = (!average.device().is_cpu()).then(|| Tape::on(average.device()));
        for (own, other) in average.entries.values_mut().zip(source.entries.values()) {
            if other.role == Role::Buffer || self.decay == 0.0 {
                own.value.copy_from(&other.value, false);
                continue;
            }
            let (state, mut goal) = (self.memory.of(own.key), &other.value);
            if let Some(core) = tape.as_ref().map(Tape::core) {
                let mut new = state.fetch(core, 0, &own.value);
                let goal = core.fetch_reals(goal).computable();
                goal.descend(update, goal.settings(settings), &mut new);
                state.store(&new, new[0], &mut own.value);
                continue;
            }
            if goal.dtype().is_half() {
                let widened = &mut self.widened.gradients.of(other).value;
                widened.copy_from(goal, false);
                goal = widened;
            }
            state.ready(0, own);
            with_float!(goal.dtype(), T => state.update::<T, 1>((update, false), &settings.to_array(), own, goal));
            own.value.set_bound(f64::INFINITY);
        }
        self.memory.steps += 1;
    }
}

resumable! { MovingAverage => memory; }
