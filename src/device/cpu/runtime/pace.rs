//! Finds out by trial whether a training step is quicker on one thread.
//!
//! A cost says how long an op computes, but not what it takes to move its data between cores. That differs fivefold
//! between machines, and grows when another process wants a core. Results do not depend on the choice.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// How many steps are compared.
const WINDOW: u32 = 8;
/// The fewest and the most steps between two trials.
const PAUSES: [u32; 2] = [2 * WINDOW, 4096];
/// Forks that cost this much on average pay on any machine.
const SURE_COST: f64 = 5e6;

/// Some steps' seconds, and the cost of the forks that they asked for.
#[derive(Clone, Copy)]
struct Tally {
    seconds: f64,
    cost: f64,
}

impl Tally {
    const ZERO: Self = Self { seconds: 0.0, cost: 0.0 };

    fn rate(self) -> f64 {
        self.seconds / self.cost
    }
}

/// Keeps to one way for a pause, of which it times the end, and then tries the other.
#[derive(Clone, Copy)]
struct Judge {
    prefers_alone: bool,
    pause: u32,
    /// The steps since the pause began.
    steps: u32,
    usual: Tally,
    trial: Tally,
}

impl Judge {
    const fn settled(prefers_alone: bool, pause: u32) -> Self {
        Self { prefers_alone, pause, steps: 0, usual: Tally::ZERO, trial: Tally::ZERO }
    }

    fn is_alone(self) -> bool {
        self.prefers_alone != (self.steps >= self.pause)
    }

    fn after(mut self, step: Tally) -> Self {
        self.steps += 1;
        // The first step of a trial only moves the data.
        if self.steps + WINDOW <= self.pause || self.steps == self.pause + 1 {
            return self;
        }
        let tally = if self.steps <= self.pause { &mut self.usual } else { &mut self.trial };
        *tally = Tally { seconds: tally.seconds + step.seconds, cost: tally.cost + step.cost };
        let Some(tried @ 1..) = self.steps.checked_sub(self.pause) else { return self };
        let slowdown = self.trial.rate() / self.usual.rate();
        if tried <= WINDOW && slowdown < 1.25 {
            self
        } else if slowdown < 0.98 {
            // It may have been noise, so the next trial comes soon.
            Self::settled(!self.prefers_alone, PAUSES[0])
        } else {
            // Long enough that trials waste under a hundredth of the time.
            let fair = (100.0 * f64::from(tried) * (slowdown - 1.0)) as u32;
            Self::settled(self.prefers_alone, fair.max(2 * self.pause).min(PAUSES[1]))
        }
    }
}

/// A step that is under way.
#[derive(Clone, Copy)]
struct Running {
    alone: bool,
    forks: u32,
    cost: f64,
}

/// How many of the user's threads are in a step that has wanted to fork.
static BUSY: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
    static JUDGE: Cell<Judge> = const { Cell::new(Judge::settled(false, PAUSES[0])) };
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
    /// Whether the last step had forks whose worth is in doubt. If not, the clock is not read.
    static IN_DOUBT: Cell<bool> = const { Cell::new(false) };
}

/// In a child process, which has only the thread that made it.
#[cfg(unix)]
pub(super) fn forget_other_threads() {
    BUSY.store(IS_BUSY.get().into(), Relaxed);
}

/// Tells `run` whether it may fork: not while the user's own threads are as many as `threads`.
///
/// Only a fork that `pays` is counted, and none within it, so that a step costs the same either way.
pub(super) fn offer(cost: usize, pays: bool, threads: usize, run: impl FnOnce(bool)) {
    let Some(before) = RUNNING.get() else { return run(true) };
    if !IS_BUSY.replace(true) {
        BUSY.fetch_add(1, Relaxed);
    }
    run(BUSY.load(Relaxed) < threads && (!before.alone || cost as f64 >= 4.0 * SURE_COST));
    let after = Running { forks: before.forks.saturating_add(1), cost: before.cost + cost as f64, ..before };
    RUNNING.set(Some(if pays { after } else { before }));
}

/// A training step, from its creation until it is dropped.
pub struct Step(Option<Instant>);

impl Step {
    /// `None` within another step.
    pub fn begin() -> Option<Self> {
        RUNNING.get().is_none().then(|| {
            RUNNING.set(Some(Running { alone: IN_DOUBT.get() && JUDGE.get().is_alone(), forks: 0, cost: 0.0 }));
            Self(IN_DOUBT.get().then(Instant::now))
        })
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        let Some(Running { forks, cost, .. }) = RUNNING.take() else { return };
        if IS_BUSY.take() {
            BUSY.fetch_sub(1, Relaxed);
        }
        IN_DOUBT.set(cost < SURE_COST * f64::from(forks));
        if let (Some(start), true) = (self.0, IN_DOUBT.get()) {
            JUDGE.set(JUDGE.get().after(Tally { seconds: start.elapsed().as_secs_f64(), cost }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean time of steps of changing sizes, as a multiple of the better way's. `times` are shared and alone.
    fn regret(judge: &mut Judge, times: [f64; 2], steps: u32) -> f64 {
        let (mut taken, mut least) = (0.0, 0.0);
        for step in 0..steps {
            let cost = f64::from(1 + step * 7 % 5);
            let seconds = cost * times[usize::from(judge.is_alone())];
            (taken, least) = (taken + seconds, least + cost * times[0].min(times[1]));
            *judge = judge.after(Tally { seconds, cost });
        }
        taken / least
    }

    #[test]
    fn it_keeps_to_the_quicker_way_and_follows_a_change() {
        for times in [[1.0, 1.1], [1.0, 1.8], [1.0, 8.0], [1.1, 1.0], [3.0, 1.0]] {
            let mut judge = Judge::settled(false, PAUSES[0]);
            assert!(regret(&mut judge, times, 3000) < 1.02, "{times:?}");
            regret(&mut judge, [times[1], times[0]], PAUSES[1] + 2 * WINDOW);
            assert!(regret(&mut judge, [times[1], times[0]], 3000) < 1.02, "{times:?}, turned round");
        }
    }
}
