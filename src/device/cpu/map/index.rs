//! Selecting by index or by diagonal, and the adjoint of the first.

use std::ops::AddAssign;
use std::sync::atomic::{AtomicBool, Ordering};

use num_complex::Complex;

use crate::device::BadIndex;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Target, View, with_float};
use crate::num::{HostLanes, Stored, with_lanes, with_stored};
use crate::prim::Pick;
use crate::shape::Around;

/// Which elements along an axis are picked.
#[derive(Clone, Copy)]
pub struct Picks<'a> {
    /// The tensor that is picked from.
    pub source: Around,
    /// One index for each picked element if `each`; otherwise one list, that picks whole slices.
    pub indices: &'a [usize],
    pub each: bool,
}

impl<'a> Picks<'a> {
    /// The length of the axis after picking.
    fn count(&self) -> usize {
        if self.each { self.indices.len() / (self.source.outer * self.source.inner) } else { self.indices.len() }
    }

    /// The indices of one slab, from pick `first` on. Others may follow them.
    #[inline]
    fn of_slab(&self, slab: usize, first: usize, count: usize) -> &'a [usize] {
        &self.indices[if self.each { (slab * count + first) * self.source.inner } else { first }..]
    }
}

/// The indices, once each is known to be below `bound`.
pub fn check_indices(indices: View<'_>, bound: usize) -> Result<&[usize], BadIndex> {
    let indices = indices.slice();
    if all_below(indices, bound) {
        return Ok(indices);
    }
    Err(BadIndex { index: *indices.iter().find(|&&index| index >= bound).expect("one is not below"), bound })
}

fn all_below(indices: &[usize], bound: usize) -> bool {
    with_lanes!(f64, |_zero| {
        let mut greatest = 0;
        for &index in indices {
            greatest = greatest.max(index);
        }
        indices.is_empty() || greatest < bound
    })
}

/// Copies the picked elements of `x` to `out`. Both are contiguous. It checks the indices as it goes, which saves a
/// pass over them.
pub fn gather(x: View<'_>, pick: Pick, indices: View<'_>, out: Target<'_>) -> Result<(), BadIndex> {
    /// Fills part of the output, from pick `first` of a slab on. Gives up at a bad index.
    fn fill<T: Stored>(x: &[T], picks: Picks<'_>, [mut slab, mut first]: [usize; 2], mut rest: &mut [T]) -> Option<()> {
        let (Around { len, inner, .. }, count) = (picks.source, picks.count());
        let start = |index: usize| (index < len).then(|| index * inner);
        while !rest.is_empty() {
            let out = rest.split_off_mut(..rest.len().min((count - first) * inner)).expect("it is no longer");
            let (x, indices) = (&x[slab * len * inner..][..len * inner], picks.of_slab(slab, first, count));
            if inner == 1 {
                for (out, &index) in out.iter_mut().zip(indices) {
                    *out = *x.get(index)?;
                }
            } else if picks.each {
                for (out, indices) in out.chunks_mut(inner).zip(indices.chunks(inner)) {
                    for (i, (out, &index)) in out.iter_mut().zip(indices).enumerate() {
                        *out = x[start(index)? + i];
                    }
                }
            } else {
                for (out, &index) in out.chunks_mut(inner).zip(indices) {
                    out.copy_from_slice(&x[start(index)?..][..inner]);
                }
            }
            (slab, first) = (slab + 1, 0);
        }
        Some(())
    }
    let picks = Picks { source: Around::axis(x.shape(), pick.axis), indices: indices.slice(), each: pick.each };
    let (len, all_good) = (out.layout().len, AtomicBool::new(out.layout().len > 0));
    if len > 0 {
        let count = picks.count();
        with_stored!(x.dtype(), T => {
            threads::split_rows([out.slice::<T>()], picks.source.outer * count, 1, 2 * len, |rows, [out]| {
                if fill(x.slice(), picks, [rows.start / count, rows.start % count], out).is_none() {
                    all_good.store(false, Ordering::Relaxed);
                }
            });
        });
    }
    if all_good.into_inner() { Ok(()) } else { check_indices(indices, picks.source.len).map(drop) }
}

/// Adds `values` to the picked elements of `out`: the adjoint of [`gather`].
pub fn scatter_add(values: View<'_>, picks: Picks<'_>, out: Target<'_>) {
    fn elements<T: Stored + AddAssign>(values: &[T], picks: Picks<'_>, out: &mut [T]) {
        let (Around { outer, len, inner }, count) = (picks.source, picks.count());
        threads::split_rows([out], outer, 1, 3 * values.len(), |slabs, [out]| {
            for (slab, out) in slabs.zip(out.chunks_mut(len * inner)) {
                let (values, indices) =
                    (&values[slab * count * inner..][..count * inner], picks.of_slab(slab, 0, count));
                if inner == 1 {
                    values.iter().zip(indices).for_each(|(&value, &index)| out[index] += value);
                    continue;
                }
                for (values, indices) in values.chunks(inner).zip(indices.chunks(inner)) {
                    (0..).zip(values).zip(indices).for_each(|((i, &value), &index)| out[index * inner + i] += value);
                }
            }
        });
    }
    #[inline(always)]
    fn slices<L: HostLanes>(zero: L, values: &[L::Float], picks: Picks<'_>, out: &mut [L::Float]) {
        let (Around { outer, len, .. }, count) = (picks.source, picks.count());
        let width = values.len() / (outer * count);
        for (values, out) in values.chunks(count * width).zip(out.chunks_mut(len * width)) {
            for (values, &index) in values.chunks(width).zip(picks.indices) {
                for (values, out) in values.chunks(L::LEN).zip(out[index * width..][..width].chunks_mut(L::LEN)) {
                    zero.load(values).put(out, true);
                }
            }
        }
    }
    let out = out.zeroed();
    with_float!(values.dtype(), T => if values.len() == 0 {
    } else if !picks.each && picks.source.inner > 1 {
        with_lanes!(T, |zero| slices(zero, values.slice(), picks, out.slice()));
    } else if values.dtype().is_complex() {
        elements::<Complex<T>>(values.slice(), picks, out.slice());
    } else {
        elements::<T>(values.slice(), picks, out.slice());
    });
}

/// Copies the diagonals from `lowest` to `highest` of contiguous matrices, and zeroes the others.
pub fn keep_diagonals(x: View<'_>, [lowest, highest]: [isize; 2], out: Target<'_>) {
    fn run<T: Stored>(x: &[T], [rows, columns]: [usize; 2], diagonals: [isize; 2], out: &mut [T]) {
        threads::split_rows([out], x.len() / columns, 1, x.len(), |range, [out]| {
            let row_numbers = (0..rows as isize).cycle().skip(range.start % rows);
            for ((x, out), row) in x.chunks(columns).skip(range.start).zip(out.chunks_mut(columns)).zip(row_numbers) {
                let column = |diagonal| row.saturating_add(diagonal).clamp(0, columns as isize) as usize;
                let (start, end) = (column(diagonals[0]), column(diagonals[1]));
                out[..start].fill(T::default());
                out[start..end].copy_from_slice(&x[start..end]);
                out[end..].fill(T::default());
            }
        });
    }
    if let (&[.., rows, columns], 1..) = (x.shape(), x.len()) {
        let diagonals = [lowest, highest.saturating_add(1)];
        with_stored!(x.dtype(), T => run::<T>(x.slice(), [rows, columns], diagonals, out.slice()));
    }
}
