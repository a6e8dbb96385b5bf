//! Gradients of scalar code that is generic over [`num_traits::Float`].
//!
//! An [`Active`] is an `f64` that remembers how it was computed, on a tape that holds only slopes. That costs about a
//! nanosecond an op, where a scalar [`Var`](crate::Var) costs tens. It gives first derivatives.
//!
//! ```
//! use wengert::active;
//! use wengert::num_traits::Float;
//!
//! fn rosenbrock<T: Float>(x: &[T]) -> T {
//!     (T::one() - x[0]).powi(2) + T::from(100.0).unwrap() * (x[1] - x[0] * x[0]).powi(2)
//! }
//!
//! let (value, gradient) = active::gradient(rosenbrock, &[2.0, 3.0]);
//! assert_eq!((value, gradient), (rosenbrock(&[2.0, 3.0]), vec![802.0, -200.0]));
//! ```

mod derivatives;
#[cfg(feature = "nalgebra")]
mod field;
mod float;
mod op;
mod operators;
mod recorder;
mod recording;
mod rows;

pub use derivatives::{Results, gradient, jacobian};
pub use op::apply;
pub use recorder::Active;
