//! Tells `inspect` what this thread's programs have run.

use std::cell::RefCell;
use std::panic::Location;
use std::time::Duration;

/// One primitive that a plan has run.
#[derive(Clone, Copy, Debug)]
pub struct PlannedOp {
    /// The name of the primitive, which for a pullback may be that of its forward op.
    pub name: &'static str,
    /// The user's line that it comes from.
    pub site: &'static Location<'static>,
    /// Whether it is part of a pullback, in `backward` or `step`.
    pub is_backward: bool,
    /// Whether it had run before, and its result had been dropped.
    pub is_repeat: bool,
}

/// One primitive, or several that were fused into one pass over memory.
#[derive(Clone, Debug)]
pub struct PlanStep {
    /// In the order in which they ran.
    pub ops: Vec<PlannedOp>,
    /// The time on the wall clock.
    pub time: Duration,
}

/// One run of a plan.
pub struct Ran {
    pub steps: Vec<PlanStep>,
    pub was_cached: bool,
    /// The bytes that its tape's large values took meanwhile.
    pub memory: usize,
}

thread_local! {
    static WATCHED: RefCell<Option<Vec<Ran>>> = const { RefCell::new(None) };
}

/// Runs `work`, and returns what it has had run.
pub fn watch<R>(work: impl FnOnce() -> R) -> (R, Vec<Ran>) {
    struct Restore(Option<Vec<Ran>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHED.set(self.0.take());
        }
    }
    let _restore = Restore(WATCHED.replace(Some(Vec::new())));
    (work(), WATCHED.take().unwrap_or_default())
}

pub(super) fn is_watched() -> bool {
    WATCHED.try_with(|watched| watched.borrow().is_some()).unwrap_or(false)
}

pub(super) fn tell(ran: Ran) {
    WATCHED.with_borrow_mut(|watched| watched.as_mut().map(|watched| watched.push(ran)));
}
