//! Work on SIMD vectors that several kernels share.

pub mod pack;
pub mod sparse;
pub mod vectors;
