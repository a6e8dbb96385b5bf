//! Dropout.

use crate::num::Numeric;
use crate::prim::Prim;
use crate::tape::{Sweep, Tensor, Var};

/// A diagonal map, and so its own adjoint: the pullback draws the same mask again.
pub fn pullback<'t>(p: f64, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let [x, seed] = y.inputs();
    sweep.accumulate(x, Prim::Dropout(p), &[g.contiguous(), seed]);
}

#[track_caller]
pub fn drop_with<'t>(input: Tensor<'t>, p: f64, seed: Tensor<'t>) -> Tensor<'t> {
    input.core().apply(Prim::Dropout(p), &[input.for_kernel(), seed]).converted(input.dtype())
}

#[track_caller]
fn drop_out(input: Tensor<'_>, p: f64) -> Tensor<'_> {
    assert!((0.0..=1.0).contains(&p), "dropout of {:?} with p = {p}: a probability is from 0 to 1", input.shape());
    if p > 0.0 && input.core().context().training { drop_with(input, p, input.core().seed()) } else { input }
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
