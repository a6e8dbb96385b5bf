//! The Wengert list, the variables that point into it, and the reverse sweep.

mod arena;
mod context;
mod core;
mod gradients;
mod handle;
mod input;
mod linear;
mod op;
pub mod probe;
mod region;
mod spare;
mod sweep;
mod var;

pub use self::core::Core;
pub use context::{Context, Moment};
pub use gradients::{Gradients, Wrt};
pub use handle::Tape;
pub use input::Input;
pub use linear::{Assemble, Pass, Window};
pub use op::{Compute, Leaf, Nature, Op};
pub use sweep::Sweep;
pub use var::{Indices, Item, Mask, Tensor, Var};
