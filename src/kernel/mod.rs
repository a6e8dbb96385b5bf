//! Loops over memory, and the threads that share them. Nothing here knows of the tape.

pub mod attention;
mod bands;
pub mod channels;
mod disjoint;
pub mod draw;
pub mod dropout;
mod float_mode;
pub mod gemm;
pub mod index;
pub mod layer_norm;
mod layout;
pub mod map;
pub mod matmul;
pub mod pace;
mod pack;
mod panels;
pub mod recurrent;
pub mod reduce;
pub mod scan;
mod scratch;
pub mod slices;
pub mod softmax;
pub mod sort;
mod sparse;
mod stage;
mod strided;
pub mod threads;
mod transpose;
pub mod update;
mod vectors;
mod view;
pub mod window;

pub use layout::{Around, Dims, Layout, MAX_RANK, Strides, broadcast_shape, dense_strides};
pub use scratch::{Scratch, free_idle_scratch};
pub use strided::Strided;
pub use view::{Target, View};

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
