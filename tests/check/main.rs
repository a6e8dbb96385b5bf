//! The gradient checker: it catches planted faults, passes right gradients, and says when it cannot tell.

mod faults;
mod hard;
mod singular;
