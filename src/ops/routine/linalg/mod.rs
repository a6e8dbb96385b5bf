//! Linear algebra on tensors. A file has some ops and their pullbacks.
//!
//! A decomposition whose derivative would be worse behaved than the op's is taken with no gradient, and the op's own
//! derivative is attached to the result by a [`Task::Given`](crate::prim::Task::Given).

mod det;
mod expm;
mod factors;
mod least_squares;
mod matrix;
mod pullback;
mod solve;
mod spectrum;
mod ties;

pub use det::{det, slogdet};
pub use expm::expm;
pub use factors::{cholesky, lu, qr};
pub use least_squares::{lstsq, pinv};
pub use matrix::status;
pub use pullback::pullback;
pub use solve::{cholesky_solve, inv, solve, solve_triangular};
pub use spectrum::{eigh, eigvalsh, svd, svdvals};
