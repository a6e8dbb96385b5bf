//! The GPU's kernels and its runtime, against the CPU. Without an adapter these fail.

mod edges;
mod judge;
mod layers;
#[path = "../support/mixed_program.rs"]
mod mixed_program;
mod ops;
#[path = "../support/random_program.rs"]
mod random_program;
mod runtime;
mod sizes;
#[path = "../ops/table/mod.rs"]
mod table;
#[path = "../support/tensors.rs"]
#[expect(dead_code, reason = "nothing here takes differences")]
mod tensors;
