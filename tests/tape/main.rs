//! The tape: its sweeps, its memory, its errors and its ways of steering a gradient.

mod callbacks;
mod combinations;
mod control;
#[path = "../support/counting.rs"]
mod counting;
mod derivatives;
mod errors;
mod mishaps;
mod missing;
mod resources;
mod singular;
mod sweeps;
mod training;
mod vmap;
