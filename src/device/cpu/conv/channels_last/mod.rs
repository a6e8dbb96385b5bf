//! Convolution and pooling of images that are `[batch, rows, columns, channels]`. A vector holds channels of one pixel.
//!
//! A kernel sets each pixel of a *target* image from some pixels of a *source* image. For an adjoint the source is the
//! output and the target is the input, so no pixel is written twice.

mod dense;
mod planes;
mod run;
mod separate;
mod walk;
mod winograd;

pub use run::run;
