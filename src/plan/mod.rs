//! Runs large primitives late, when a result is read, and plans them together. See `docs/internals/planner.md`.

mod cache;
mod execute;
mod flush;
mod lessons;
mod order;
mod outline;
mod program;
mod storage;
mod watch;

pub use program::{Lifetime, Origin, Program, planning_from, threshold};
pub use watch::{PlanStep, PlannedOp, watch};
