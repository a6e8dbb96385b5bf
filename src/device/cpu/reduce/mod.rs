//! Reductions, scans and sorting.

mod fold;
mod monoid;
pub mod norm;
mod scaled;
pub mod scan;
pub mod sort;

pub use fold::{reduce, reduce_mapped, sum};
pub use monoid::{Fold, Max, Monoid, Sum};
