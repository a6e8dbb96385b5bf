//! Real elementary functions on lanes.
//!
//! Each is a range reduction and a polynomial with no branch on ordinary arguments. All give the same bits on every
//! instruction set, and no lane's result depends on its neighbours.

mod activations;
mod algebraic;
mod coefficients;
mod exponential;
pub(super) mod format;
mod gaussian;
mod logarithm;
pub(super) mod polynomial;
mod power;
mod trigonometric;

pub use activations::*;
pub use algebraic::*;
pub use exponential::*;
pub use gaussian::*;
pub use logarithm::*;
pub use power::*;
pub use trigonometric::*;
