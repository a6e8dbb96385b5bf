//! Decompositions and solves. Small matrices take the textbook loops, and large ones faer's blocked code, on one thread.

mod batch;
mod cholesky;
mod expm;
mod jacobi;
mod lu;
mod qr;
mod scalar;
mod spectrum;
mod triangular;

pub use batch::run;
