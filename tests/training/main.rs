//! Losses, optimizers, batches and checkpoints, against PyTorch's results and on their known pitfalls.

mod batches;
mod checkpoints;
mod damage;
mod gradients;
mod losses;
mod memory;
mod optimizers;
mod resume;
mod steps;
mod support;
