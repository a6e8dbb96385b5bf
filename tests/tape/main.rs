//! The tape: its sweeps, its memory, its errors and its ways of steering a gradient.

mod control;
mod derivatives;
mod errors;
mod memory;
mod training;
