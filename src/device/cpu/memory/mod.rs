//! The memory that kernels read and write.

pub mod buffer;
pub mod disjoint;
pub mod scratch;
pub mod view;
