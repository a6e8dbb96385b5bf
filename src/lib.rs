//! Tape-based reverse-mode automatic differentiation on SIMD kernels.
//!
//! ```
//! use wengert::prelude::*;
//!
//! let tape = Tape::new();
//! let x = tape.var(array![1.0, 2.0]);
//! let y = (x * x + 1.0).sum();
//! assert_eq!(y.backward().wrt(x), array![2.0, 4.0].into_dyn());
//! ```
//!
//! A [`Tape`] records ops on [`Var`]s. [`Params`] holds a model's weights, [`nn`] has the layers and [`optim`] the
//! optimizers. [`rules`] lists the elementwise functions, [`check`] tests gradients, and [`inspect`] looks inside a tape.
//!
//! Three terms recur. The *cotangent* of a tensor is the gradient of the loss by that tensor. An op's *pullback* turns
//! the cotangent of its result into those of its inputs. A *sweep*, or backward pass, runs the pullbacks from the loss
//! back to the variables.

#![deny(unsafe_code)]

pub mod active;
pub mod check;
#[allow(missing_docs, reason = "public only through `seam`")]
mod device;
mod distributed;
pub mod inspect;
mod io;
mod memory;
pub mod nn;
mod num;
mod ops;
pub mod optim;
mod plan;
pub mod prelude;
#[allow(missing_docs, reason = "public only through `seam`")]
mod prim;
pub mod rules;
#[allow(missing_docs, reason = "public only through `seam`")]
mod shape;
mod store;
mod tape;
mod transform;

pub use device::cpu::map::slices;
pub use device::cpu::runtime::threads::{set_threads, threads};
#[cfg(feature = "gpu")]
#[doc(hidden)]
pub use device::gpu::Gpu;
pub use device::{Device, GpuCounters, GpuError};
pub use distributed::{World, WorldError};
pub use half::{self, bf16, f16};
#[cfg(feature = "nalgebra")]
pub use nalgebra;
pub use ndarray;
pub use num::{DType, Dynamic, Element, Float, Isa, Kind, Numeric, RealElement, RealNumeric, Stored};
pub use num_complex::{self, Complex, Complex32, Complex64};
pub use num_traits;
pub use ops::Attention;
pub use ops::{
    Activation, Axes, Branch, INFER, Keep, NamedFunction, Operand, Promote, Scalar, Size, add_n, concat, einsum, mul_n,
    stack,
};
pub use ops::{Border, ConvOptions, Interpolation, Ordered, PerAxis, Pool, Summable};
pub use prim::{FftNorm, Triangle};
pub use store::{Grads, Key, Param, Params, Random, Role};
pub use tape::{Indices, Input, Item, Mask, Tape, Var};
pub use transform::{CustomOp, Gradients, Vars, Wrt, checkpoint, custom, value_and_grad, vmap};
pub use transform::{Sparsity, custom_rule, implicit_fixed_point, implicit_root, value_and_grad_with};

/// What a device of one's own is written against. It may change in any release.
#[doc(hidden)]
pub mod seam {
    #[cfg(feature = "gpu")]
    pub use crate::device::gpu::GpuOptions;
    pub use crate::device::{Backend, BadIndex, Link};
    pub use crate::ops::beside_definition;
    pub use crate::plan::planning_from;
    pub use crate::prim::*;
    pub use crate::shape::{Layout, Reduced, Step, Steps, Window};
    pub use crate::transform::replay;
}

/// Runs the code in the README, the manual and the docs of the last release as doctests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$condition:meta])* $name:ident = $path:literal,)*) => {$(
            $(#[$condition])*
            #[doc = include_str!(concat!("../", $path, ".md"))]
            mod $name {}
        )*};
    }
    pages! {
        readme = "README",
        guide_checkpoints = "docs/guide/checkpoints",
        guide_cluster = "docs/guide/cluster",
        guide_custom = "docs/guide/custom",
        guide_debugging = "docs/guide/debugging",
        guide_derivatives = "docs/guide/derivatives",
        guide_finetuning = "docs/guide/finetuning",
        guide_gpu = "docs/guide/gpu",
        guide_gradcheck = "docs/guide/gradcheck",
        guide_layers = "docs/guide/layers",
        guide_pytorch = "docs/guide/pytorch",
        guide_science = "docs/guide/science",
        guide_sequences = "docs/guide/sequences",
        guide_tensors = "docs/guide/tensors",
        guide_training = "docs/guide/training",
        guide_tutorial = "docs/guide/tutorial",
        #[cfg(all(feature = "linalg", feature = "fft"))]
        reference_linalg = "docs/reference/linalg",
        reference_losses = "docs/reference/losses",
        reference_rules = "docs/reference/rules",
        reference_special = "docs/reference/special",
        released = "tests/released/0.2.0",
    }
}
