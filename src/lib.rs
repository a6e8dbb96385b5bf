//! Tape-based reverse-mode automatic differentiation on SIMD kernels.

mod kernel;
mod num;
pub mod rules;
mod store;

pub use half::{self, bf16, f16};
pub use kernel::slices;
pub use kernel::threads::{set_threads, threads};
pub use ndarray;
pub use num::{DType, Dynamic, Element, Float, Isa, Kind, Numeric, RealElement, RealNumeric, Stored};
pub use num_complex::{self, Complex, Complex32, Complex64};
