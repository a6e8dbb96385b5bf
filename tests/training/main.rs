//! Losses, optimizers, batches and checkpoints, against PyTorch's results and on their known pitfalls.

mod batches;
mod checkpoints;
#[path = "../support/counting.rs"]
mod counting;
mod crashes;
mod damage;
mod gradients;
mod losses;
mod memory;
mod optimizers;
mod resume;
mod state_dict;
mod steps;
mod support;
