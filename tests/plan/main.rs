//! The planner: it changes time and memory, and never a result.

mod effects;
mod errors;
mod keeping;
mod programs;
mod reuse;

use wengert::inspect::{self, Plan};
use wengert::prelude::*;

/// Enough `f32`s for ops on them to be put off.
const LARGE: usize = 1 << 15;

fn ramp(len: usize) -> Array1<f32> {
    Array1::linspace(-1.0, 1.0, len)
}

fn plan_of<R>(work: impl FnOnce() -> R) -> Plan {
    inspect::plan(work).1
}

/// The names of the ops in each step.
fn steps(plan: &Plan) -> Vec<Vec<&'static str>> {
    plan.steps.iter().map(|step| step.ops.iter().map(|op| op.name).collect()).collect()
}

/// How many ops ran again because their results had been dropped.
fn repeats(plan: &Plan) -> usize {
    plan.steps.iter().flat_map(|step| &step.ops).filter(|op| op.is_repeat).count()
}
