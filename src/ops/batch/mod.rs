//! The batching rules: how each primitive runs on all the examples of a `vmap` at once, along a new first axis.

mod arrange;
mod operand;
mod product;
mod rules;

pub use operand::{Mapped, in_turn};
pub use rules::apply_batched;
