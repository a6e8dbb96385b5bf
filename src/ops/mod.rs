//! The tensor ops, a family to a file: each one's method, shape check, forward call and pullback side by side.

mod axes;
mod checkpoint;
mod compare;
mod control;
mod create;
mod custom;
mod derivatives;
mod einsum;
mod elementwise;
mod functions;
mod index;
mod join;
mod layer_norm;
mod linear;
mod loss;
mod matmul;
mod operators;
mod reduce;
mod scan;
mod softmax;
mod sort;
mod views;

pub use axes::{Axes, INFER, Keep, Size};
pub use checkpoint::checkpoint;
pub use custom::{CustomOp, custom};
pub use derivatives::value_and_grad;
pub use einsum::einsum;
pub use elementwise::Activation;
pub use functions::{add_n, mul_n};
pub use join::{concat, stack};
pub use operators::{Operand, Promote, Scalar};
