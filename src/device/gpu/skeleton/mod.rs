//! The two ways in which lanes work together: teams along lines, and tiles of a product. Kernels fill in their hooks.

mod lines;
mod products;

pub use lines::{Lines, Monoid};
pub use products::{Multiplication, TILE, TILES};

/// Arithmetic that several kernels share.
pub const NUMBERS: &str = include_str!("numbers.wgsl");

/// Mesa 22 ends an invocation's loops in silence after 65,535 turns in all. Kernels plan for at most this many.
pub const MOST_TURNS: usize = 60_000;
