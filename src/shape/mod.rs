//! Shapes, and where the elements of a tensor lie.

mod layout;
mod reduced;
mod strided;
mod window;

pub use layout::{Around, Dims, Layout, MAX_RANK, Strides, broadcast_shape, dense_strides};
pub use reduced::Reduced;
pub use strided::Strided;
pub use window::{Cut, Step, Steps, Window};
