//! Products in `f32` whose factors are of a half type, or are rounded to `bf16`.
//!
//! The factors are staged a block at a time, for the kernels of `f32` or for those on pairs of `bf16`. Only a thin product,
//! which reads each element of `b` about once, leaves that where it lies and converts it in registers.

mod dispatch;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod stage;
mod thin;

pub use dispatch::half_gemm;
pub use stage::Source;
