//! The tape: its sweeps, its memory, its errors and its ways of steering a gradient.

mod alone;
mod callbacks;
mod combinations;
mod control;
#[path = "../support/counting.rs"]
mod counting;
mod derivatives;
mod errors;
mod limits;
mod memory;
mod mishaps;
mod missing;
#[cfg(wengert_guard)]
mod planted;
mod singular;
mod soak;
mod sweeps;
mod training;
mod workers;
