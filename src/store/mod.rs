//! Memory that outlives a pass: buffers, parameters, their gradients and the random streams.

mod buffer;
mod dense;
mod grads;
mod params;
mod random;

pub use buffer::{Buffer, GUARDED, LINE};
pub use dense::Dense;
pub use grads::Grads;
pub use params::{Entry, Key, Param, Params, Role};
pub use random::Random;
