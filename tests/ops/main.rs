//! The tensor ops: the table of cases, and what differences cannot judge.

mod coverage;
mod edges;
mod half_products;
mod indexing;
mod judge;
mod kernels;
#[path = "../support/mixed_program.rs"]
mod mixed_program;
#[path = "../support/plain_device/mod.rs"]
mod plain_device;
mod planned;
mod products;
mod programs;
mod pytorch;
#[path = "../support/random_program.rs"]
mod random_program;
mod replay;
mod sizes;
mod steps;
mod table;
#[path = "../support/tensors.rs"]
mod tensors;
mod together;
mod vmap;
