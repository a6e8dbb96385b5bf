//! Memory that outlives a pass: buffers, parameters, their gradients and the random streams.

mod copies;
mod dense;
mod entry;
mod grads;
mod params;
mod passes;
mod sharing;
mod support;

pub use crate::num::Random;
pub use dense::Dense;
pub use entry::{Entry, Key, Param, Role};
pub use grads::{Grads, Held, PerParam};
pub use params::Params;
