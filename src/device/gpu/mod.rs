//! The GPU, through `wgpu`. `docs/internals/gpu.md` describes it.

mod device;
mod fused;
mod map;
mod plain;
mod product;
mod run;
mod runtime;
mod skeleton;

pub use device::Gpu;
pub use runtime::GpuOptions;
