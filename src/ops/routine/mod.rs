//! Linear algebra and Fourier transforms. Their methods are there without their features too, to say which to turn on.

mod call;
mod features;
mod fourier;
#[cfg(feature = "linalg")]
mod linalg;
mod matrices;
mod pullback;
#[cfg(feature = "fft")]
mod transform;

pub use call::apply;
pub use pullback::pull_routine;
