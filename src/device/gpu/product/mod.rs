//! Matrix products, and the windows that slide over images.

pub mod matmul;
mod results;
pub mod sliding;

pub use results::{Head, store};
