//! The `train` example, run as a user runs it.

#[path = "../support/capped.rs"]
mod capped;
mod checkpoints;
#[path = "../support/example.rs"]
mod example;
mod finetune;
mod images;
mod limits;
mod output;
mod program;
mod readings;
mod scores;
mod tables;
