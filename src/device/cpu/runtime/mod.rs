//! The threads that share a kernel.

pub mod float_mode;
pub mod pace;
pub mod threads;
