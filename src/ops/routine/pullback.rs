//! The pullback of a routine.

use crate::prim::{Fft, Prim, Routine, Task};
use crate::tape::{Mode, Sweep, Tensor};

#[inline(never)]
pub fn pull_routine<'t>(routine: &Routine, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    match routine.task {
        _ if g.is_empty() => {}
        Task::Fft(how) => {
            // A bin that has a mirror image counts twice in the inverse.
            let mirrored = how.mirrored.map(|factor| if how.is_inverse { factor * 2.0 } else { factor / 2.0 });
            let task = Task::Fft(Fft { is_inverse: !how.is_inverse, mirrored, ..how });
            sweep.pass_routine(y.node().inputs[0], Routine { task, ..*routine }, &[g.contiguous()]);
        }
        Task::Cholesky if sweep.mode() == Mode::InPlace => {
            let back = Routine { task: Task::CholeskyPullback, ..*routine };
            sweep.pass_routine(y.node().inputs[0], back, &[y, g.contiguous()]);
        }
        #[cfg(feature = "linalg")]
        _ => super::linalg::pull_matrices(routine, sweep.operable(y), g, sweep),
        #[cfg(not(feature = "linalg"))]
        _ => unreachable!("its feature is off"),
    }
}

impl<'t> Sweep<'t> {
    /// Passes on the result of a routine that is linear in its last argument, a cotangent.
    fn pass_routine(&mut self, input: Tensor<'t>, routine: Routine, args: &[Tensor<'t>]) {
        let g = args[args.len() - 1];
        let prim = Prim::Routine(g.core().arena().alloc(routine));
        match self.mode() {
            Mode::InPlace => self.accumulate(input, prim, args),
            _ => self.pass(input, self.evaluate(prim, args).unless_unused(g, routine.coupled_axes())),
        }
    }
}
