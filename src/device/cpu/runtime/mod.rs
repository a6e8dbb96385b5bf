//! The threads that share a kernel.

pub mod pace;
pub mod ranges;
pub mod threads;
