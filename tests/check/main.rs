//! The gradient checker: it catches planted faults, passes right gradients, and says when it cannot tell.

mod faults;
mod forms;
mod hard;
mod narrow;
mod programs;
mod singular;
