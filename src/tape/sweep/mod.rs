//! The reverse sweep: it runs the pullback of each node that a cotangent has reached, newest first.

mod contribute;
mod nested;
mod outer;
mod pending;
mod recorded;
mod run;
mod state;
pub(super) mod workspace;

pub use run::Watch;
pub use state::{Mode, Rules, Sweep};
