//! The memory that kernels read and write.

pub mod matrix;
pub mod scratch;
pub mod temporary;
pub mod view;
