//! Linear algebra on tensors. A file has some ops and their pullbacks.
//!
//! A decomposition whose derivative would be worse behaved than the op's is taken with no gradient, and the op's own
//! derivative is attached to the result by a [`Task::Given`](crate::prim::Task::Given).

mod determinant;
mod exponential;
mod factors;
mod least_squares;
mod matrix;
mod pullback;
mod spectrum;
mod systems;
mod ties;

pub use determinant::{det, slogdet};
pub use exponential::expm;
pub use factors::{cholesky, lu, qr};
pub use least_squares::{lstsq, pinv};
pub use matrix::status;
pub use pullback::pull_matrices;
pub use spectrum::{eigh, eigvalsh, svd, svdvals};
pub use systems::{cholesky_solve, inv, solve, solve_triangular};
