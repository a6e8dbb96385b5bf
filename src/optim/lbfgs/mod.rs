//! L-BFGS.

mod descent;
mod line_search;
mod vectors;

pub use descent::{Lbfgs, LbfgsStop};
