//! Lanes that compute nothing, and write a formula down as WGSL.

mod angles;
mod listing;
mod traced;

pub use listing::Code;
pub use traced::{Traced, trace};
