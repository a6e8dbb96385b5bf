//! Shapes, and where the elements of a tensor lie.

mod layout;
mod strided;

pub use layout::{Around, Dims, Layout, MAX_RANK, Strides, broadcast_shape, dense_strides};
pub use strided::Strided;
