//! What is built on the sweep: gradients, Jacobians, `vmap`, checkpoints and users' own rules.

mod checkpoint;
mod control;
mod custom;
mod derivatives;
mod gradients;
mod jacobian;
mod replay;
mod sweeps;
mod trace;
mod vars;
mod vmap;

pub use checkpoint::checkpoint;
pub use custom::{CustomOp, custom};
pub use derivatives::value_and_grad;
pub use gradients::{Gradients, Wrt};
pub use replay::replay;
pub(crate) use sweeps::found_in;
pub use vars::Vars;
pub use vmap::{batch_first_chunk, vmap};
