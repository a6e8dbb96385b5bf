//! The `train` example, run as a user runs it.

mod checkpoints;
mod images;
mod output;
mod program;
mod tables;
