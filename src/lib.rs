//! Tape-based reverse-mode automatic differentiation on SIMD kernels.

pub mod check;
pub mod inspect;
mod kernel;
pub mod nn;
mod num;
mod ops;
pub mod optim;
pub mod prelude;
pub mod rules;
mod store;
mod tape;

pub use half::{self, bf16, f16};
pub use kernel::slices;
pub use kernel::threads::{set_threads, threads};
pub use ndarray;
pub use num::{DType, Dynamic, Element, Float, Isa, Kind, Numeric, RealElement, RealNumeric, Stored};
pub use num_complex::{self, Complex, Complex32, Complex64};
pub use ops::Attention;
pub use ops::{
    Activation, Axes, CustomOp, INFER, Keep, Operand, Promote, Scalar, Size, add_n, checkpoint, concat, custom, einsum,
    mul_n, stack, value_and_grad,
};
pub use ops::{ConvOptions, PerAxis, Pool};
pub use store::{Grads, Key, Param, Params, Random, Role};
pub use tape::{Gradients, Indices, Input, Item, Mask, Tape, Var, Wrt};
