//! Looks for infinities and NaNs.

use std::sync::atomic::{AtomicBool, Ordering};

use super::monoid::Monoid;
use crate::device::cpu::runtime::threads;
use crate::num::{Float, HostLanes, with_lanes};

/// How many elements are read in ascending order, as the processor expects.
const PIECE: usize = 16 << 10;

/// Whether no element is infinite or NaN, on this thread.
#[inline(always)]
pub fn are_finite<L: HostLanes>(zero: L, x: &[L::Float]) -> bool {
    /// Zero times anything finite is zero.
    struct Zeros;
    impl Monoid for Zeros {
        const IDENTITY: f64 = 0.0;
        #[inline(always)]
        fn join<L: HostLanes>(total: L, x: L) -> L {
            x.quick_mul_add(x.lit(0.0), total)
        }
    }
    !L::any(Zeros::join(zero, Zeros::lanes_of(zero, x)).is_nan())
}

/// Whether no element of a gradient is infinite or NaN.
pub fn all_finite<T: Float>(x: &[T]) -> bool {
    let finite = AtomicBool::new(true);
    threads::split(x.len(), 64, threads::over_weights(x.len()), |range| {
        // The end of a gradient was written last, and is likeliest to be in cache.
        if !x[range].chunks(PIECE).rev().all(|x| with_lanes!(T, |zero| are_finite(zero, x))) {
            finite.store(false, Ordering::Relaxed);
        }
    });
    finite.into_inner()
}
