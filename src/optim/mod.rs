//! Optimizers, with PyTorch's rules and defaults, and the schedules, groups and clipping that steer them.

mod accumulate;
mod adam;
mod average;
mod bound;
mod collective;
mod custom;
mod gradients;
mod lbfgs;
mod on_tape;
mod optimizer;
mod per_sample;
mod ranges;
mod rmsprop;
mod schedule;
mod sgd;
mod state;
mod stepper;

pub use adam::{Adam, AdamW};
pub use average::MovingAverage;
pub use custom::{CustomOptimizer, Update, UpdateRule};
pub use lbfgs::{Lbfgs, LbfgsStop};
pub use optimizer::Optimizer;
pub use rmsprop::RmsProp;
pub use schedule::Schedule;
pub use sgd::Sgd;
pub use state::Resumable;
pub(crate) use state::{Memory, State};
pub use stepper::Group;

pub use crate::inspect::NotFinite;
