//! The kernels of fused primitives that are neither elementwise nor plain folds and products.

pub mod attention;
pub mod norm;
pub mod recurrent;
pub mod softmax;
