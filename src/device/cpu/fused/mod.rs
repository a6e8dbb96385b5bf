//! Kernels that do the work of several plain primitives at once.

pub mod attention;
pub mod channels;
pub mod layer_norm;
pub mod recurrent;
mod rescaled;
pub mod run;
pub mod softmax;
pub mod update;
