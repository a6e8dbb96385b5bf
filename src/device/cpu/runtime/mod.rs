//! How the work of a kernel is divided, and the threads that share it.

pub mod pace;
pub mod ranges;
pub mod threads;
