//! The GPU, through `wgpu`. `docs/internals/gpu.md` describes it.

mod device;
mod map;
mod run;
mod runtime;

pub use device::Gpu;
pub use runtime::GpuOptions;
