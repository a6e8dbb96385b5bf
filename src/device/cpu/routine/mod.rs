//! The kernels of the routines, on faer and rustfft.

#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "linalg")]
mod linalg;

use smallvec::SmallVec;

use super::map::copy;
use super::{Target, View};
use crate::prim::Task;

/// Computes all the results of a task from the inputs that it reads. They are contiguous, and overwritten.
pub fn run(task: Task, inputs: &[View<'_>], mut outs: SmallVec<[Target<'_>; 4]>) {
    match task {
        Task::Given(_) => copy(inputs[0], outs.remove(0)),
        #[cfg(feature = "fft")]
        Task::Fft(how) => fft::run(how, inputs[0], outs.remove(0)),
        #[cfg(feature = "linalg")]
        _ => linalg::run(task, inputs, outs),
        #[cfg(not(feature = "linalg"))]
        _ => unreachable!("its feature is off"),
    }
}
