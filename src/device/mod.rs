//! What runs primitives. Nothing above this floor reads or writes a value's memory.

mod backend;
pub mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
mod handle;
mod open;
mod reports;

pub use backend::{Allocation, Backend, BadIndex, Link};
pub use handle::Device;
pub use reports::{GpuCounters, GpuError};
