//! L-BFGS.

mod descent;
mod line_search;

pub use descent::{Lbfgs, LbfgsStop};
