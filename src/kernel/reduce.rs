//! Sums, products and extremes over any set of axes.
//!
//! Values are folded in blocks and the blocks' results folded again, so the error of a sum grows with the logarithm of
//! its length. The blocks depend on the shape alone.

use smallvec::SmallVec;

use super::map::dense_copy;
use super::pack::SQUARE;
use super::{Around, Scratch, Target, View, threads, with_float};
use crate::num::{Float, Lane, select, with_lanes};

/// The most values that one accumulator takes in.
const RUN: usize = 64;
/// Fewer columns than this do not fill the accumulators.
const WIDE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    /// Of real numbers only, like the next two.
    Product,
    /// NaN wins.
    Max,
    Min,
}

/// A [`Fold`] that is known at compile time.
pub trait Monoid {
    const IDENTITY: f64;
    fn join<L: Lane>(a: L, b: L) -> L;

    /// All lanes joined, in every lane.
    #[inline(always)]
    fn across<L: Lane>(mut lanes: L) -> L {
        for _ in 0..L::LEN.ilog2() {
            let (even, odd) = lanes.deinterleave(lanes);
            lanes = Self::join(even, odd);
        }
        lanes
    }

    /// A whole slice joined, in every lane. For a sum, it should be no longer than a few thousand.
    #[inline(always)]
    fn of_row<L: Lane>(witness: L, row: &[L::Float]) -> L {
        Self::across(Self::lanes_of(witness, row))
    }

    /// Each of the first `L::LEN` vectors joined, one in each lane.
    #[inline(always)]
    fn across_each<L: Lane>(mut vectors: [L; SQUARE]) -> L {
        for round in 1..=L::LEN.ilog2() {
            for i in 0..L::LEN >> round {
                let (even, odd) = vectors[2 * i].deinterleave(vectors[2 * i + 1]);
                vectors[i] = Self::join(even, odd);
            }
        }
        vectors[0]
    }

    /// Each of the first `L::LEN` rows of `x` joined, one in each lane. That is cheaper than a row at a time.
    #[inline(always)]
    fn of_rows<L: Lane>(witness: L, x: &[L::Float], width: usize) -> L {
        let mut rows = [witness.lit(Self::IDENTITY); SQUARE];
        for (lanes, row) in rows[..L::LEN].iter_mut().zip(x.chunks(width.max(1))) {
            *lanes = Self::lanes_of(witness, row);
        }
        Self::across_each(rows)
    }

    /// A whole slice joined into one vector.
    #[inline(always)]
    fn lanes_of<L: Lane>(witness: L, row: &[L::Float]) -> L {
        let identity = witness.lit(Self::IDENTITY);
        if row.len() <= L::LEN {
            return identity.load(row);
        }
        let mut parts = [identity; 4];
        let whole = row.chunks_exact(4 * L::LEN);
        let rest = whole.remainder();
        for chunk in whole {
            for (i, part) in parts.iter_mut().enumerate() {
                *part = Self::join(*part, identity.load(&chunk[i * L::LEN..]));
            }
        }
        for chunk in rest.chunks(L::LEN) {
            parts[0] = Self::join(parts[0], identity.load(chunk));
        }
        Self::join(Self::join(parts[0], parts[1]), Self::join(parts[2], parts[3]))
    }
}

macro_rules! monoids {
    ($($Name:ident = $identity:expr, |$a:ident, $b:ident| $join:expr;)*) => {$(
        pub struct $Name;
        impl Monoid for $Name {
            const IDENTITY: f64 = $identity;
            #[inline(always)]
            fn join<L: Lane>($a: L, $b: L) -> L {
                $join
            }
        }
    )*};
}
monoids! {
    Sum = 0.0, |a, b| a + b;
    Product = 1.0, |a, b| a * b;
    Max = f64::NEG_INFINITY, |a, b| select(a.gt(b) | a.is_nan(), a, b);
    Min = f64::INFINITY, |a, b| select(a.lt(b) | a.is_nan(), a, b);
}

/// Folds the axes of `x` whose bits are set in `axes`, and divides by `divisor`. `out` is contiguous, of the same type.
pub fn reduce(fold: Fold, x: View<'_>, axes: u32, divisor: f64, out: Target<'_>) {
    with_float!(x.dtype(), T => match fold {
        Fold::Sum => reduce_view::<T, Sum>(x, axes, divisor, out),
        Fold::Product => reduce_view::<T, Product>(x, axes, divisor, out),
        Fold::Max => reduce_view::<T, Max>(x, axes, divisor, out),
        Fold::Min => reduce_view::<T, Min>(x, axes, divisor, out),
    })
}

/// The accurate sum of a slice of any length.
pub fn sum<T: Float>(x: &[T]) -> T {
    let mut total = [T::default()];
    fold_axis::<T, Sum>(x, Around { outer: 1, len: x.len(), inner: 1 }, &mut total, Finish::STORE);
    total[0]
}

#[derive(Clone, Copy)]
struct Finish {
    divisor: f64,
    accumulate: bool,
}

impl Finish {
    const STORE: Self = Self { divisor: 1.0, accumulate: false };

    #[inline(always)]
    fn put<L: Lane>(self, value: L, out: &mut [L::Float]) {
        if self.divisor == 1.0 { value } else { value / self.divisor }.put(out, self.accumulate);
    }
}

fn reduce_view<T: Float, M: Monoid>(x: View<'_>, axes: u32, divisor: f64, out: Target<'_>) {
    let floats = if x.dtype().is_complex() { 2 } else { 1 };
    let dense = (!x.layout().contiguous).then(|| dense_copy::<T>(x));
    let elements = dense.as_deref().unwrap_or_else(|| x.slice());
    // Each run of neighbouring axes to fold is one pass, innermost first.
    let mut passes: SmallVec<[Around; 4]> = SmallVec::new();
    let (mut inner, mut in_run) = (floats, false);
    for (axis, &len) in x.shape().iter().enumerate().rev().filter(|(_, len)| **len != 1) {
        if axes >> axis & 1 == 0 {
            (inner, in_run) = (inner * len, false);
            continue;
        }
        let outer = x.shape()[..axis].iter().product();
        match passes.last_mut() {
            Some(pass) if in_run => *pass = Around { outer, len: pass.len * len, inner },
            _ => passes.push(Around { outer, len, inner }),
        }
        in_run = true;
    }
    let last = passes.pop().unwrap_or(Around { outer: 1, len: 1, inner });
    let mut folded: Option<Scratch<T>> = None;
    for pass in passes {
        let mut next = Scratch::new(pass.outer * pass.inner);
        fold_axis::<T, M>(folded.as_deref().unwrap_or(elements), pass, &mut next, Finish::STORE);
        folded = Some(next);
    }
    let finish = Finish { divisor, accumulate: out.accumulate };
    fold_axis::<T, M>(folded.as_deref().unwrap_or(elements), last, out.slice(), finish);
}

fn fold_axis<T: Float, M: Monoid>(x: &[T], Around { outer, len, inner }: Around, out: &mut [T], finish: Finish) {
    if out.is_empty() {
        return;
    }
    let each = len * inner;
    threads::split_rows([out], outer, 1, x.len(), |slabs, [out]| {
        let x = &x[slabs.start * each..slabs.end * each];
        if inner == 1 && len <= RUN * WIDE {
            return with_lanes!(T, |zero| each_row::<_, M>(zero, x, len, out, finish));
        }
        for (i, out) in out.chunks_exact_mut(inner).enumerate() {
            fold_rows::<T, M>(&x[i * each..][..each], out, finish);
        }
    });
}

#[inline(always)]
fn each_row<L: Lane, M: Monoid>(zero: L, x: &[L::Float], width: usize, out: &mut [L::Float], finish: Finish) {
    for (group, out) in out.chunks_mut(L::LEN).enumerate() {
        finish.put(M::of_rows(zero, &x[group * L::LEN * width..], width), out);
    }
}

/// Folds the rows of `x`, which are as long as `out`.
fn fold_rows<T: Float, M: Monoid>(x: &[T], out: &mut [T], finish: Finish) {
    if x.len() <= RUN * out.len() {
        return fold_block::<T, M>(x, out, finish);
    }
    // Several narrow rows side by side make one wide row.
    let width = out.len() * if out.len() < WIDE { WIDE / out.len() } else { 1 };
    let blocks = x.len().div_ceil(RUN * width);
    let mut partial = Scratch::<T>::new(blocks * width);
    threads::split_rows([&mut partial], blocks, 1, x.len(), |blocks, [partial]| {
        for (block, partial) in x.chunks(RUN * width).skip(blocks.start).zip(partial.chunks_exact_mut(width)) {
            fold_block::<T, M>(block, partial, Finish::STORE);
        }
    });
    fold_rows::<T, M>(&partial, out, finish);
}

/// Like `fold_rows`, in one pass. The last row may be short.
fn fold_block<T: Float, M: Monoid>(x: &[T], out: &mut [T], finish: Finish) {
    #[inline(always)]
    fn columns<L: Lane, M: Monoid, const N: usize>(identity: L, x: &[L::Float], first: usize, width: usize) -> [L; N] {
        let (mut totals, mut start) = ([identity; N], first);
        // Lanes past the end of a row take in the next one, and are not stored.
        while start + N * L::LEN <= x.len() {
            for (i, total) in totals.iter_mut().enumerate() {
                *total = M::join(*total, identity.load(&x[start..][..N * L::LEN][i * L::LEN..]));
            }
            start += width;
        }
        while start < x.len() {
            for (total, rest) in totals.iter_mut().zip(x[start..].chunks(L::LEN)) {
                *total = M::join(*total, identity.load(rest));
            }
            start += width;
        }
        totals
    }
    #[inline(always)]
    fn on<L: Lane, M: Monoid>(identity: L, x: &[L::Float], out: &mut [L::Float], finish: Finish) {
        let (width, mut first) = (out.len(), 0);
        while first + 4 * L::LEN <= width {
            for total in columns::<L, M, 4>(identity, x, first, width) {
                finish.put(total, &mut out[first..]);
                first += L::LEN;
            }
        }
        while first < width {
            finish.put(columns::<L, M, 1>(identity, x, first, width)[0], &mut out[first..]);
            first += L::LEN;
        }
    }
    with_lanes!(T, |zero| on::<_, M>(zero.splat(T::of(M::IDENTITY)), x, out, finish));
}
