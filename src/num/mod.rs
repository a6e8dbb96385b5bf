//! The ground floor: element types, SIMD lanes and the elementary functions on them.

pub mod complex;
mod element;
mod fallback;
mod halves;
mod isa;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
mod random;
pub mod real;
#[cfg(feature = "gpu")]
pub mod shader;
pub mod special;
pub mod stream;
mod twin;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use complex::Cx;
pub use element::{DType, Dynamic, Element, Kind, Numeric, RealElement, RealNumeric, Stored};
pub(crate) use element::{with_float, with_stored};
pub use halves::{has_half_vectors, load_widened, narrow_bf16, narrow_f16, nearest_bf16, round_to_bf16, widen_f16};
pub(crate) use isa::with_lanes;
pub use isa::{Backend, Isa};
pub use lanes::{Arithmetic, Float, HostLanes, Lanes, OrConstant, select};
pub(crate) use lanes::{constant_operators, inlined};
#[cfg(target_arch = "aarch64")]
pub use neon::Vector;
pub use plain::Plain;
pub use random::Random;
pub use twin::Twin;
#[cfg(target_arch = "x86_64")]
pub use x86::Bf16Dots;
