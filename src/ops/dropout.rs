//! Dropout.

use crate::device::cpu::map::dropout::dropout;
use crate::device::cpu::{Target, with_float};
use crate::num::Numeric;
use crate::store::Random;
use crate::tape::{Compute, Op, Sweep, Tensor, Var};

/// A diagonal map, and so its own adjoint: the pullback draws the same mask again.
#[derive(Clone, Copy)]
struct Dropout {
    p: f64,
    seed: u64,
}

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
        let (x, random, add) = (inputs[0].data(), Random::new(self.seed), out.accumulate);
        let bits = move |position| random.bits_at(position);
        with_float!(x.dtype(), T => dropout::<T>(x.slice(), self.p, x.dtype().is_complex(), bits, out.slice(), add));
    }
}

#[track_caller]
fn drop_out(input: Tensor<'_>, p: f64) -> Tensor<'_> {
    assert!((0.0..=1.0).contains(&p), "dropout of {:?} with p = {p}: a probability is from 0 to 1", input.shape());
    let core = input.core();
    if p == 0.0 || !core.context().training {
        return input;
    }
    let (op, x) = (Dropout { p, seed: core.draw().bits() }, input.computable().contiguous());
    core.compute(op, &[x], x.dense_layout(), x.dtype()).converted(input.dtype())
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
