//! Matrix products.

mod dispatch;
mod half;
pub mod matmul;
pub mod packed;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod product;
mod sparse;
mod split;
mod stage;
mod thin;
mod tiled;

pub use dispatch::gemm;
