//! Memory that outlives a pass: buffers, parameters, their gradients and the random streams.

mod dense;
mod grads;
mod params;
mod random;

pub use crate::device::cpu::memory::buffer::{Buffer, GUARDED, LINE};
pub use dense::Dense;
pub use grads::Grads;
pub use params::{Entry, Key, Param, Params, Role};
pub use random::Random;
