//! Forward mode.

/// A value with its tangent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dual<R> {
    /// The value.
    pub value: R,
    /// Its derivative in the chosen direction.
    pub tangent: R,
}
