//! Memory that outlives a pass: buffers, parameters, their gradients and the random streams.

mod dense;
mod grads;
mod params;

pub use crate::num::Random;
pub use dense::Dense;
pub use grads::{Grads, Held};
pub use params::{Entry, Key, Param, Params, Role};
