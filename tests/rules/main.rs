//! The scalar rules: accuracy over the whole range, special values, and agreement between the modes.
//!
//! `cargo test --test rules -- --nocapture` prints the worst error of each sweep.

mod annex_g;
mod answers;
mod edges;
mod every_f32;
mod measure;
mod modes;
mod multiprecision;
mod points;
mod rows;
#[path = "../ops/table/scalars.rs"]
mod scalars;
mod special;
mod special_answers;
mod sweeps;
mod user;
