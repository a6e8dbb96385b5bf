//! Work on SIMD vectors that several kernels share.

pub mod argmax;
pub mod rows;
pub mod sparse;
pub mod square;
pub mod sum;
pub mod tile;
