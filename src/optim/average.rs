//! A store that trails another.

use super::Memory;
use super::plan::below_one;
use super::state::resumable;
use crate::device::cpu::fused::update::Update;
use crate::num::{Lane, select};
use crate::store::{Grads, Params, Role};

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
        let rule = Approach(1.0 - below_one("decay", self.decay));
        average.check_twin(source);
        for (own, other) in average.entries.values_mut().zip(source.entries.values()) {
            let layout = other.value.layout();
            if other.role == Role::Buffer || self.decay == 0.0 {
                own.value.assign(other.value.view(&layout), false);
                continue;
            }
            let mut goal = &other.value;
            if goal.dtype().is_half() {
                let widened = &mut self.widened.gradients.of(other).value;
                widened.assign(goal.view(&layout), false);
                goal = widened;
            }
            let state = self.memory.of(own.key);
            state.ready(0, own);
            state.update(rule, own, goal);
            own.value.set_bound(f64::INFINITY);
        }
        self.memory.steps += 1;
    }
}

/// Goes this share of the way to a goal.
#[derive(Clone, Copy)]
struct Approach(f64);

impl Update<1> for Approach {
    const COST: usize = 1;

    #[inline(always)]
    fn update<L: Lane>(self, [value]: [L; 1], goal: L) -> [L; 1] {
        // The distance overflows between huge numbers of opposite signs, and is NaN between equal infinities.
        let (distance, blend) = (goal - value, goal * self.0 + value * (1.0 - self.0));
        [select(distance.abs().lt(f64::INFINITY), distance.quick_mul_add(goal.lit(self.0), value), blend)]
    }
}

resumable! { MovingAverage => memory; }
