//! Special functions on lanes.
//!
//! As in [`real`](super::real), all give the same bits on every instruction set, and no lane's result depends on its
//! neighbours. The long ones are compiled once for each kind of lane, out of line.

mod bessel;
mod beta;
mod coefficients;
mod control;
mod gamma;
mod incomplete;
mod jet;
mod normal;
mod polygamma;
mod sinc;
mod stirling;

pub use bessel::*;
pub use beta::*;
pub use gamma::*;
pub use incomplete::*;
pub use jet::{Jet, Orders};
pub use normal::*;
pub use polygamma::*;
pub use sinc::*;
