//! Optimizers.

mod adam;
mod optimizer;
mod sgd;
mod state;

pub use adam::Adam;
pub use optimizer::Optimizer;
pub use sgd::Sgd;

pub use crate::inspect::NotFinite;
