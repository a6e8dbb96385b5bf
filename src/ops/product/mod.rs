//! Ops that are linear in each of two inputs.

pub mod conv;
pub mod einsum;
pub mod linear;
pub mod matmul;
