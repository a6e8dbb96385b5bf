//! The Wengert list, the variables that point into it, and the reverse sweep.

mod context;
mod examples;
mod handle;
mod input;
mod lifecycle;
mod link;
mod memory;
mod node;
mod params;
pub mod probe;
mod record;
mod streams;
mod sweep;
mod transfer;
mod var;
mod views;

pub use context::Moment;
pub use input::Input;
pub use memory::values;
pub use node::{Core, Host, Indices, Leaf, Mask, Nature, Op, Tape, Tensor, Var};
pub use record::mixed_tapes;
pub use sweep::{Mode, Rules, Sweep, Watch};
pub use var::Item;
