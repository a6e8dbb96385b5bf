//! Loops over memory, and the threads that share them. Nothing here knows of the tape.

pub mod conv;
pub mod fused;
pub mod gemm;
pub mod map;
pub mod memory;
pub mod reduce;
pub mod routine;
mod run;
pub mod runtime;
mod vector;

pub use fused::run::is_finite;
pub use map::chain::{Chain, Stream};
pub use memory::scratch::{Scratch, free_idle_scratch};
pub use memory::view::{Call, Target, View, with_array, with_call};
pub use run::{run, run_any};

pub(crate) use crate::num::with_float;
