//! A sum of vectors that threads share.

use std::ops::Range;

use crate::device::cpu::Scratch;
use crate::device::cpu::runtime::threads;
use crate::num::{Float, with_lanes};

/// The most partial sums, and so threads, that a sum is split into.
const PARTS: usize = 8;
/// The most floats in those sums together.
const FLOATS: usize = 1 << 20;

/// Sets the first `len` floats of the result to what `work` adds for all of `items`, which it takes `together` at best.
pub fn partial_sums<T: Float>(
    items: usize,
    together: usize,
    len: usize,
    cost: usize,
    work: &(dyn Fn(Range<usize>, &mut [T]) + Sync),
) -> Scratch<T> {
    // A fixed split, so that the order of the sum does not depend on threads.
    let count = 1 << items.div_ceil(together).min(FLOATS / len).clamp(1, PARTS).ilog2();
    let mut sums = Scratch::<T>::new(count * len);
    threads::split_rows([&mut sums], count, 1, cost, |own, [sums]| {
        for (part, sum) in own.zip(sums.chunks_exact_mut(len)) {
            sum.fill(T::default());
            work(items * part / count..items * (part + 1) / count, sum);
        }
    });
    let (total, others) = sums.split_at_mut(len);
    others.chunks_exact(len).for_each(|sum| add(sum, total));
    sums
}

pub fn add<T: Float>(terms: &[T], sums: &mut [T]) {
    with_lanes!(T, |_zero| sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term));
}
