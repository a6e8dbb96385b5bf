//! Matrix products.

mod dispatch;
pub mod matmul;
pub mod packed;
mod product;
mod sparse;
mod thin;
mod tiled;

pub use dispatch::gemm;
