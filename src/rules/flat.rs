//! Tells a slope that is zero all around a point, and so cancels an infinite factor, from one that is zero only there.

use std::ops::{BitAnd, BitOr};

use crate::num::{Arithmetic, select};

/// The steps to a near and a far neighbour. The far one sees past a high power's underflow.
const STEPS: [f64; 2] = [1.0 / 1024.0, 0.5];

/// Where a slope is zero at the point and on one side of it: on a flat piece, at its edge, or where it has underflowed.
/// `is_zero` looks at the slope with the arguments that vary moved by a step, as [`neighbour`] moves them.
pub fn is_flat<M: BitAnd<Output = M> + BitOr<Output = M>>(mut is_zero: impl FnMut(f64) -> M) -> M {
    let [near, far] = STEPS;
    is_zero(0.0) & ((is_zero(near) & is_zero(far)) | (is_zero(-near) & is_zero(-far)))
}

/// Argument `which`, moved by a step. Each moves at its own rate, so that equal arguments part.
pub fn neighbour<A: Arithmetic>(x: A, which: usize, step: f64) -> A {
    if step == 0.0 { x } else { x + (select(x.lt(0.0), -x, x) + 1.0) * (step * (1.0 + which as f64 / 4.0)) }
}
