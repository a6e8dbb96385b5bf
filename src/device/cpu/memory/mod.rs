//! The memory that kernels read and write.

pub mod call;
pub mod disjoint;
pub mod scratch;
pub mod temporary;
pub mod view;
