//! What most programs need: `use wengert::prelude::*;`.

pub use half::{bf16, f16};
pub use ndarray::{
    self, Array, Array1, Array2, Array3, Array4, ArrayD, ArrayView, ArrayView1, ArrayView2, ArrayViewD, Axis, array, s,
};
pub use num_complex::{Complex, Complex32, Complex64};

pub use crate::Attention;
pub use crate::active::{self, Active};
pub use crate::check::{Check, Verdict, gradcheck, gradcheck_model, gradcheck_plain};
pub use crate::nn::*;
pub use crate::optim::*;
pub use crate::rules::{Arithmetic, Dual, Gelu, Number, Relu, Sigmoid, Silu, Tanh, select};
pub use crate::{Border, ConvOptions, FftNorm, Interpolation, Pool, Triangle};
pub use crate::{
    CustomOp, Device, Element, Gradients, Grads, INFER, Indices, Item, Keep, Mask, Param, Params, Random, RealElement,
    Role, Tape, Var, World, add_n, checkpoint, concat, custom, einsum, elementwise, mul_n, stack, value_and_grad, vmap,
};
pub use crate::{Sparsity, custom_rule, implicit_fixed_point, implicit_root, value_and_grad_with};
