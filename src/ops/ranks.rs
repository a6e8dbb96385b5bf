//! Sums over the ranks that record one step. Such a sum is its own adjoint.

use super::host::Callback;
use crate::device::cpu::View;
use crate::distributed::{Topic, World};
use crate::num::{Stored, with_float};
use crate::tape::{Core, Nature, Sweep, Tensor};

/// What errors call it.
pub const SUM_OVER_RANKS: &str = "sum_over_ranks";

struct SumOverRanks {
    /// Tells it from other sums of the step.
    subject: u64,
}

impl Callback for SumOverRanks {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        sweep.pass(y.node().inputs[0], g.sum_over_ranks(!self.subject));
    }

    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        inputs[0].sum_over_ranks(self.subject)
    }
}

impl Core {
    /// The ranks that are recording this step, if there are several.
    #[inline]
    pub fn world(&self) -> Option<&World> {
        Some(&self.params().filter(|_| self.context().is_collective)?.sharing()?.world)
    }
}

impl Tensor<'_> {
    /// Of `f32` or `f64`.
    #[track_caller]
    pub(crate) fn sum_over_ranks(self, subject: u64) -> Self {
        let (core, dtype) = (self.core(), self.dtype());
        let own = with_float!(dtype, T => Vec::from_iter(self.contiguous().observed().slice::<T>().iter().map(|x| x.as_f64())));
        let sums = core.world().expect("the step is collective").add_up(Topic::WithinStep, subject, &own, false);
        let value = core.upload(View::of(&sums, self.dense_layout()), dtype);
        core.record_callback((SUM_OVER_RANKS, Nature::Rounded), SumOverRanks { subject }, (&[self], 0), value)
    }
}
