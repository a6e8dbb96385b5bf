//! Reductions, scans, sorting, indexing and random numbers.

pub mod index;
pub mod random;
pub mod reduce;
pub mod sort;
