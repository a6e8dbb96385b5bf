//! Dropout.

use crate::device::cpu::map::dropout::Dropout;
use crate::device::cpu::{Target, with_float};
use crate::num::Numeric;
use crate::tape::{Compute, Core, Op, Sweep, Tensor, Var};

/// A diagonal map, and so its own adjoint: the pullback draws the same mask again.
impl Op for Dropout {
    fn name(&self) -> &'static str {
        "dropout"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        sweep.accumulate(y.node().inputs[0], *self, &[g.contiguous()], y.dense_layout(), g.dtype());
    }
}

impl Compute for Dropout {
    fn run(&self, inputs: &[Tensor<'_>], out: Target<'_>) {
        let (x, add) = (inputs[0].data(), out.accumulate);
        with_float!(x.dtype(), T => self.mask::<T>(x.slice(), x.dtype().is_complex(), out.slice(), add));
    }
}

impl Dropout {
    /// A new mask from the tape's stream, unless nothing is to be dropped.
    pub(super) fn draw(core: &Core, p: f64) -> Option<Self> {
        (p > 0.0 && core.context().training).then(|| Self { p, seed: core.draw().bits() })
    }

    #[track_caller]
    pub(super) fn apply(self, input: Tensor<'_>) -> Tensor<'_> {
        let x = input.computable().contiguous();
        x.core().compute(self, &[x], x.dense_layout(), x.dtype()).converted(input.dtype())
    }
}

#[track_caller]
fn drop_out(input: Tensor<'_>, p: f64) -> Tensor<'_> {
    assert!((0.0..=1.0).contains(&p), "dropout of {:?} with p = {p}: a probability is from 0 to 1", input.shape());
    let Some(mask) = Dropout::draw(input.core(), p) else { return input };
    mask.apply(input)
}

impl<T: Numeric> Var<'_, T> {
    /// In [training](crate::Tape::is_training), zeroes each element with probability `p` and divides the others by
    /// `1 - p`. In evaluation it returns `self`.
    ///
    /// The mask depends on the tape's random stream and on positions alone, not on threads, layout or precision. A
    /// dropped element is 0 even if it was infinite or NaN.
    ///
    /// # Panics
    /// Unless `p` is from 0 to 1.
    #[track_caller]
    pub fn dropout(self, p: f64) -> Self {
        drop_out(self.erased(), p).typed()
    }
}
