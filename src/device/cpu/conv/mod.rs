//! Kernels that slide a window over images: convolution and pooling.
//!
//! Those of [`channels_last`] are for many channels. The others [unfold] a cache-sized part of the input so that
//! neighbouring outputs read neighbouring floats, whatever the stride and padding. What follows is then a flat loop that
//! fills every lane.

pub mod channels_last;
mod direct;
mod padding_nans;
pub mod pool;
mod pool_2x2;
mod products;
mod sizes;
mod sparse;
mod unfold;

pub use direct::convolve;
