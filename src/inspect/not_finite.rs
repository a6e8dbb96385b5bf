//! Finds the op that made an infinity or a NaN, after the fact.

use std::fmt;
use std::panic::Location;

use crate::kernel::View;
use crate::num::{Stored, with_stored};
use crate::tape::{Sweep, Tensor};

/// A loss or a gradient held an infinity or a NaN.
#[derive(Clone, Debug)]
pub struct NotFinite {
    /// What was not finite: the loss, or the gradient of a named parameter.
    pub what: String,
    /// The op that made the first such number, if a tape was there to ask.
    pub op: Option<&'static str>,
    /// The line that recorded that op.
    pub line: Option<&'static Location<'static>>,
    /// Whether it was the op's pullback that made it.
    pub backward: bool,
}

/// 0 if every element is finite, 1 if one is infinite, 2 if one is NaN.
fn severity(view: View<'_>) -> u8 {
    let of = |z: num_complex::Complex64| u8::from(!z.is_finite()) + u8::from(z.is_nan());
    with_stored!(view.dtype(), T => view.array::<T>().fold(0, |worst, x| worst.max(of(x.widen()))))
}

impl NotFinite {
    pub(crate) fn new(what: String, culprit: Option<Tensor<'_>>, backward: bool) -> Self {
        Self { what, op: culprit.map(|y| y.node().op.name()), line: culprit.map(|y| y.node().site), backward }
    }

    /// Follows the worst input back from `value`, so that a `-inf` that some mask uses rightly is not blamed for a NaN.
    pub(crate) fn in_value<'t>(what: String, value: Tensor<'t>) -> Self {
        let worst_input = |y: &Tensor<'t>| {
            let own = severity(y.data());
            y.node().inputs.iter().copied().find(|input| severity(input.data()) >= own)
        };
        Self::new(what, std::iter::successors(Some(value), worst_input).last(), false)
    }

    /// Sweeps again, and looks at what each pullback leaves.
    pub(crate) fn in_gradient<'t>(what: String, loss: Tensor<'t>, seed: Tensor<'t>, target: Tensor<'t>) -> Self {
        let (mut sweep, mut culprit) = (Sweep::to(loss, [target].into_iter(), false), None);
        sweep.run(loss, seed, |y, sweep| {
            if culprit.is_none() && y.node().inputs.iter().filter_map(|&x| sweep.cotangent(x)).any(|g| severity(g) > 0)
            {
                culprit = Some(y);
            }
        });
        Self::new(what, culprit, true)
    }
}

impl fmt::Display for NotFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not finite", self.what)?;
        if let (Some(op), Some(line)) = (self.op, self.line) {
            let pass = if self.backward { "the pullback of " } else { "" };
            write!(f, "; the first such number came from {pass}`{op}` at {line}")?;
        }
        Ok(())
    }
}

impl std::error::Error for NotFinite {}
