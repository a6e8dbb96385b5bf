//! The ground floor: element types, SIMD lanes and the elementary functions on them.

#[cfg(target_arch = "x86_64")]
mod avx512;
pub mod complex;
mod element;
mod halves;
mod isa;
mod lane;
mod plain;
mod random;
pub mod real;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod simd;
pub mod stream;
mod twin;

pub use complex::Cx;
pub use element::{DType, Dynamic, Element, Float, Kind, Numeric, RealElement, RealNumeric, Stored};
pub(crate) use element::{with_float, with_stored};
pub use halves::{narrow_bf16, narrow_f16, nearest_bf16, widen_f16};
pub(crate) use isa::with_lanes;
pub use isa::{Backend, Isa};
pub(crate) use lane::constant_operators;
pub use lane::{Arithmetic, Lane, OrConstant, select};
pub use plain::Plain;
pub(crate) use plain::inlined;
pub use random::Random;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use simd::Lanes;
pub use twin::Twin;
