//! The closed set of primitives that every computation is made of, and the values that they take.
//!
//! A primitive's attributes are sizes and choices. Whatever may differ from one run of a program to the next, a seed
//! included, is an input.

mod fused;
mod plain;
mod primitive;
mod recurrent;
mod routine;
mod shapes;
mod sliding;
mod step;
mod value;

pub use fused::{Attention, ChannelNorm, Fused, LEADING, Layer, LayerNorm, MapPullback, Product};
pub use plain::{
    Alias, Assemble, Convert, Distribution, Draw, Fold, Form, Map, Matmul, Pick, Place, Scan, Sort, ViewOp,
};
pub use primitive::Prim;
pub use recurrent::{Cell, Recurrent, Schedule, padded};
pub use routine::{Fft, FftNorm, Function, Routine, Spectrum, Task, Triangle};
pub use shapes::common_layout;
pub use sliding::{Conv, Geometry, Part, Pool, PoolKind, Pooling, Slide, Sliding};
pub use step::{Method, Real, Settings, StepOp, Update, flush, is_sound};
pub use value::{Handle, Out, Value};
