//! What computes.

pub mod cpu;
