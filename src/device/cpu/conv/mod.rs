//! Kernels that slide a window over images: convolution and pooling.
//!
//! Both first [stage](staging) a cache-sized part of the input so that neighbouring outputs read neighbouring floats,
//! whatever the stride and padding. What follows is then a flat loop that fills every lane.

pub mod geometry;
mod halving;
mod mend;
pub mod pool;
mod sparse;
mod staging;
mod tiles;
