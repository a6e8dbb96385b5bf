//! Shorthands for branches and loops on lanes. They skip work that no lane needs, and never change a result.

use crate::num::{Lanes, select};

/// `$value` where the mask holds, and `$usual` elsewhere. The type of the lanes must be called `L`.
macro_rules! patched {
    ($usual:expr, where $mask:expr => $value:expr) => {
        L::patch(
            [$usual],
            !$mask,
            #[inline(always)]
            || [$value],
        )[0]
    };
}
pub(super) use patched;

/// [`Lanes::repeat`] for a loop that may take no step: a step gives the next state, and whether to go there. It must be
/// `#[inline(always)]`.
#[inline(always)]
pub fn iterate<L: Lanes, const N: usize>(
    state: [L; N],
    most: usize,
    step: impl Fn([L; N]) -> ([L; N], L::Mask),
) -> [L; N] {
    L::repeat(
        most,
        state,
        #[inline(always)]
        |state| {
            let (mut next, goes_on) = step(state);
            for i in 0..N {
                next[i] = select(goes_on, next[i], state[i]);
            }
            (next, !goes_on)
        },
    )
}
