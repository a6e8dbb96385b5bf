//! What kernels are written against: tensors, a description of a kernel, and the queue that runs them.

mod adapter;
mod blocks;
mod heap;
mod kernel;
mod link;
mod pages;
mod queue;
mod shaders;
mod submission;
mod tensor;

pub use adapter::GpuOptions;
pub use kernel::{Kernel, LANES};
pub use queue::Queue;
pub use tensor::Tensor;
