//! Loops over memory, and the threads that share them. Nothing here knows of the tape.

pub mod conv;
pub mod fused;
pub mod gemm;
pub mod map;
pub mod memory;
pub mod reduce;
pub mod runtime;
mod vector;

pub use memory::scratch::{Scratch, free_idle_scratch};
pub use memory::view::{Target, View};

/// Evaluates `$body` with `$T` naming `f32` or `f64`: the real part of `$dtype`.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype.real() {
            $crate::num::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::num::DType::F64 => {
                type $T = f64;
                $body
            }
            other => unreachable!("{other} is widened before it reaches a kernel"),
        }
    };
}
pub(crate) use with_float;
