//! Linear algebra and Fourier transforms. Their methods are there without their features too, to say which to turn on.

mod call;
mod features;
mod fourier;
#[cfg(feature = "linalg")]
mod linalg;
mod matrices;
mod pullback;

pub use call::apply;
pub use fourier::FftNorm;
pub use pullback::pullback;
