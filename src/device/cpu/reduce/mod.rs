//! Reductions, scans and sorting.

pub mod dot;
mod finite;
mod fold;
mod monoid;
pub mod norm;
mod partial;
mod scaled;
pub mod scan;
pub mod sort;

pub use finite::{all_finite, are_finite};
pub use fold::{Piecewise, reduce, sum};
pub use monoid::{Fold, Max, Monoid, Sum};
pub use partial::{add, partial_sums};
