//! Elementwise work on tensors of any layout and type: functors, copies, picking and random numbers.

pub mod chain;
mod copy;
pub mod draw;
pub mod dropout;
mod functor;
pub mod index;
mod offsets;
mod sin_cos;
pub mod slices;
mod strided;
pub mod transpose;

pub use copy::{copy, copy_inlined, dense_copy, with_dense};
pub use functor::{Lazy, Loop};
pub use sin_cos::sin_cos;
pub use strided::with_order_of_all;
