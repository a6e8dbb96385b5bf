//! Memory that outlives a pass: buffers, parameters, their gradients and the random streams.

mod buffer;

pub use buffer::Buffer;
