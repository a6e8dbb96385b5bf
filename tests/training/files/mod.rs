//! Checkpoint files: saving, loading and resuming, and what can go wrong with each.

mod checkpoints;
mod crashes;
pub mod damage;
mod exchange;
mod large;
mod parts;
mod resume;
mod shards;
mod state_dict;
