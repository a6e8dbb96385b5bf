//! What is built on the sweep: gradients, Jacobians, checkpoints and users' own rules.

mod checkpoint;
mod control;
mod custom;
mod derivatives;
mod gradients;
mod replay;
mod sweeps;

pub use checkpoint::checkpoint;
pub use custom::{CustomOp, custom};
pub use derivatives::value_and_grad;
pub use gradients::{Gradients, Wrt};
pub use replay::replay;
