//! Tools to see inside a tape.

mod not_finite;

pub use not_finite::NotFinite;
