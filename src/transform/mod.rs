//! What is built on the sweep: gradients, Jacobians, `vmap`, checkpoints and users' own rules.

mod checkpoint;
mod control;
mod custom;
mod custom_rule;
mod derivatives;
mod gradients;
mod implicit;
mod jacobian;
mod replay;
mod rule;
mod sparse;
mod sweeps;
mod trace;
mod vars;
mod vmap;

pub use checkpoint::checkpoint;
pub use custom::{CustomOp, custom};
pub use custom_rule::custom_rule;
pub use derivatives::{value_and_grad, value_and_grad_with};
pub use gradients::{Gradients, Wrt};
pub use implicit::{implicit_fixed_point, implicit_root};
pub use replay::replay;
pub use sparse::Sparsity;
pub(crate) use sweeps::found_in;
pub use vars::Vars;
pub use vmap::{batch_first_chunk, vmap};
