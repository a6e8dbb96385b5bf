//! Losses, optimizers, batches and checkpoints, against PyTorch's results and on their known pitfalls.

mod batches;
mod buffers;
mod checkpoints;
#[path = "../support/counting.rs"]
mod counting;
mod crashes;
mod custom;
mod damage;
mod definitions;
mod exchange;
mod gradients;
mod lbfgs;
mod losses;
mod memory;
mod optimizers;
mod overflow;
mod resume;
mod state_dict;
mod steps;
mod support;
