//! The pullback of a routine.

use crate::prim::{Fft, Prim, Routine, Task};
use crate::tape::{Mode, Sweep, Tensor};

#[inline(never)]
pub fn pull_routine<'t>(routine: &Routine, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let prim = |task| Prim::Routine(g.core().arena().alloc(Routine { task, ..*routine }));
    match routine.task {
        _ if g.is_empty() => {}
        Task::Fft(how) => {
            // A bin that has a mirror image counts twice in the inverse.
            let mirrored = how.mirrored.map(|factor| if how.is_inverse { factor * 2.0 } else { factor / 2.0 });
            let back = prim(Task::Fft(Fft { is_inverse: !how.is_inverse, mirrored, ..how }));
            sweep.accumulate(y.node().inputs[0], back, &[g.contiguous()]);
        }
        Task::Cholesky if sweep.mode() == Mode::InPlace => {
            sweep.accumulate(y.node().inputs[0], prim(Task::CholeskyPullback), &[y, g.contiguous()]);
        }
        #[cfg(feature = "linalg")]
        _ => super::linalg::pull_matrices(routine, sweep.operable(y), g, sweep),
        #[cfg(not(feature = "linalg"))]
        _ => unreachable!("its feature is off"),
    }
}
