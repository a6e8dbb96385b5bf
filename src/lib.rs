//! Tape-based reverse-mode automatic differentiation on SIMD kernels.

mod num;
pub mod rules;

pub use half::{self, bf16, f16};
pub use ndarray;
pub use num::{DType, Dynamic, Element, Float, Isa, Kind, Numeric, RealElement, RealNumeric, Stored};
pub use num_complex::{self, Complex, Complex32, Complex64};
