//! Losses, optimizers, batches and checkpoints, against PyTorch's results and on their known pitfalls.

mod batches;
mod buffers;
#[path = "../support/counting.rs"]
mod counting;
mod custom;
mod definitions;
mod files;
mod gradients;
mod lbfgs;
mod losses;
mod memory;
mod optimizers;
mod overflow;
mod steps;
mod support;
