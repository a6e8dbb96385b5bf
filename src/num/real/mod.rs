//! Real elementary functions on lanes.

use super::Lane;

/// `eˣ`
#[inline(always)]
pub fn exp<L: Lane>(x: L) -> L {
    x.per_lane(f64::exp)
}

/// The natural logarithm.
#[inline(always)]
pub fn ln<L: Lane>(x: L) -> L {
    x.per_lane(f64::ln)
}
