//! Matrix products.

mod dispatch;
mod half;
pub mod matmul;
pub mod packed;
mod product;
mod sparse;
mod split;
mod thin;
mod tiled;

pub use dispatch::gemm;
