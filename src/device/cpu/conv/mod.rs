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

/// How a window moves along one axis: output `o` and tap `k` meet input `o * stride + k * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Slide {
    /// The axis that a signal lacks.
    pub const NONE: Self = Self { input: 1, output: 1, taps: 1, stride: 1, padding: 0, dilation: 1 };

    /// The distance from the first tap to the last.
    fn reach(self) -> usize {
        (self.taps - 1) * self.dilation
    }
}
