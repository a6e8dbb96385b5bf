//! Sums, products and extremes over any set of axes.
//!
//! Values are folded in blocks and the blocks' results folded again, so the error of a sum grows with the logarithm of
//! its length. The blocks depend on the shape and the layout alone.

pub mod norm;
mod scaled;
pub mod scan;
pub mod sort;

use std::ops::Range;

use smallvec::SmallVec;

use crate::device::cpu::map::{Lazy, Loop, copy};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::SQUARE;
use crate::device::cpu::{Scratch, Target, View, with_float};
use crate::num::{Float, Lane, select, with_lanes};
use crate::shape::{Around, Dims, Strided};

/// The most values that one accumulator takes in.
const RUN: usize = 64;
/// Fewer columns than this do not fill the accumulators.
const WIDE: usize = 64;
/// Short rows are read about this many values at a time.
const PIECE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    /// Of real numbers only, like those below. It is not finite if any partial product was not a normal number.
    Product,
    /// The sum of the squares.
    Squares,
    /// NaN wins.
    Max,
    Min,
}

impl Fold {
    /// How partial results are folded on.
    fn of_results(self) -> Self {
        if self == Self::Squares { Self::Sum } else { self }
    }
}

/// Evaluates `$body` with `$M` naming the [`Monoid`] of `$fold`.
macro_rules! with_monoid {
    ($fold:expr, $M:ident => $body:expr) => {
        with_monoid!(@ $fold, $M, $body, Sum Product Squares Max Min)
    };
    (@ $fold:expr, $M:ident, $body:expr, $($Name:ident)*) => {
        match $fold { $(Fold::$Name => { type $M = $Name; $body })* }
    };
}

/// A [`Fold`] that is known at compile time.
pub trait Monoid {
    const IDENTITY: f64;
    fn join<L: Lane>(a: L, b: L) -> L;

    /// What an element counts as. The identity stays as it is.
    #[inline(always)]
    fn term<L: Lane>(x: L) -> L {
        x
    }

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
            return Self::term(identity.load(row));
        }
        let mut parts = [identity; 4];
        let whole = row.chunks_exact(4 * L::LEN);
        let rest = whole.remainder();
        for chunk in whole {
            for (i, part) in parts.iter_mut().enumerate() {
                *part = Self::join(*part, Self::term(identity.load(&chunk[i * L::LEN..])));
            }
        }
        for chunk in rest.chunks(L::LEN) {
            parts[0] = Self::join(parts[0], Self::term(identity.load(chunk)));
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
    Product = 1.0, |a, b| {
        let (product, least) = (a * b, a.lit_for(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        select(product.abs().lt(least), a.lit(f64::NAN), product)
    };
    Max = f64::NEG_INFINITY, |a, b| select(b.is_nan(), b, b.max(a));
    Min = f64::INFINITY, |a, b| select(b.is_nan(), b, b.min(a));
}

struct Squares;

impl Monoid for Squares {
    const IDENTITY: f64 = 0.0;

    #[inline(always)]
    fn join<L: Lane>(a: L, b: L) -> L {
        a + b
    }

    #[inline(always)]
    fn term<L: Lane>(x: L) -> L {
        x * x
    }
}

/// Folds the axes of `x` whose bits are set in `axes`, and divides by `divisor`. `out` is contiguous, and the
/// arithmetic is in its type.
#[inline]
pub fn reduce(fold: Fold, x: View<'_>, axes: u32, divisor: f64, out: Target<'_>) {
    let (len, width) = (x.len(), out.layout().len);
    // A few rows folded to one, as for the gradient of a bias, are not worth planning.
    let is_short = width > 1 && (1..=RUN * width).contains(&len) && (axes & axes.wrapping_add(1)) == 0;
    if is_short && x.layout().contiguous && x.dtype() == out.dtype() && !threads::is_large(len) {
        let finish = Finish { divisor, accumulate: out.accumulate };
        return with_float!(x.dtype(), T => {
            let (x, out) = (x.slice::<T>(), out.slice());
            fold_blocks(fold, x, x.len(), out.len(), out, finish);
        });
    }
    reduce_mapped(fold, None, &[x], axes, divisor, out);
}

/// Like [`reduce`], of a functor's values at inputs of one shape. They are read in the order in which the first lies.
pub fn reduce_mapped(fold: Fold, map: Option<Loop>, inputs: &[View<'_>], axes: u32, divisor: f64, out: Target<'_>) {
    let in_order = |inputs: &[View<'_>], axes: u32, out: Target<'_>| {
        with_float!(out.dtype(), T => reduce_in_order::<T>(fold, map, inputs, axes, divisor, out));
    };
    let (shape, folds) = (inputs[0].shape(), |axis: usize| axes >> axis & 1 == 1);
    if inputs[0].layout().contiguous {
        return in_order(inputs, axes, out);
    }
    let order = inputs[0].layout().memory_order();
    let parts: SmallVec<[_; 2]> = inputs.iter().map(|x| Strided::arranged(x.layout(), shape, &order)).collect();
    let layouts: SmallVec<[_; 2]> = parts.iter().map(Strided::layout).collect();
    // SAFETY: each has the same elements as before.
    let inputs: SmallVec<[_; 2]> = inputs.iter().zip(&layouts).map(|(x, to)| unsafe { x.window(0, to) }).collect();
    let axes = order.iter().rev().fold(0, |bits, &axis| bits << 1 | u32::from(folds(axis)));
    let mut results = Strided::dense(&(0..shape.len()).map(|i| if folds(i) { 1 } else { shape[i] }).collect::<Dims>());
    results.permute(&order);
    let (results, mut out) = (results.layout(), out);
    if results.contiguous {
        return in_order(&inputs, axes, out);
    }
    let (dense, mut room) = (Strided::dense(results.shape), Scratch::<f32>::new(results.len * out.dtype().size() / 4));
    let dense = dense.layout();
    // SAFETY: the scratch has room for the results, and `results` has the elements of `out`.
    unsafe {
        let folded = View::new(room.as_mut_ptr().cast(), &dense, out.dtype());
        in_order(&inputs, axes, Target::new(folded, false));
        copy(folded, out.window(0, &results));
    }
}

/// Calls back with the floats in a range.
type Read<'a, T> = &'a (dyn Fn(Range<usize>, Take<'_, T>) + Sync);
type Take<'a, T> = &'a mut dyn FnMut(&[T]);

fn stored<T: Float>(x: &[T]) -> impl Fn(Range<usize>, Take<'_, T>) + Sync {
    |range, take| take(&x[range])
}

/// The accurate sum of a slice of any length.
pub fn sum<T: Float>(x: &[T]) -> T {
    let mut total = [T::default()];
    fold_axis(Fold::Sum, &stored(x), Around { outer: 1, len: x.len(), inner: 1 }, &mut total, Finish::STORE);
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

fn reduce_in_order<T: Float>(fold: Fold, map: Option<Loop>, x: &[View<'_>], axes: u32, divisor: f64, out: Target<'_>) {
    let (elements, lazy, computed);
    let read: Read<'_, T> = if map.is_none() && x[0].layout().contiguous && x[0].dtype() == out.dtype() {
        elements = stored(x[0].slice());
        &elements
    } else {
        lazy = Lazy::new(map, x, out.dtype());
        computed = |range, take: Take<'_, T>| take(&lazy.floats(range));
        &computed
    };
    let (x, floats) = (x[0], if out.dtype().is_complex() { 2 } else { 1 });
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
    let step = |folded: Option<&[T]>, pass: Around, out: &mut [T], finish: Finish| match folded {
        Some(folded) => fold_axis(fold.of_results(), &stored(folded), pass, out, finish),
        None => fold_axis(fold, read, pass, out, finish),
    };
    let mut folded: Option<Scratch<T>> = None;
    for pass in passes {
        let mut next = Scratch::new(pass.outer * pass.inner);
        step(folded.as_deref(), pass, &mut next, Finish::STORE);
        folded = Some(next);
    }
    let finish = Finish { divisor, accumulate: out.accumulate };
    step(folded.as_deref(), last, out.slice(), finish);
}

fn fold_axis<T: Float>(fold: Fold, read: Read<'_, T>, shape: Around, out: &mut [T], finish: Finish) {
    if out.is_empty() {
        return;
    }
    let Around { outer, len, inner } = shape;
    let each = len * inner;
    threads::split_rows([out], outer, 1, outer * each, |slabs, [out]| {
        if len > if inner == 1 { RUN * WIDE } else { RUN } {
            for (slab, out) in slabs.zip(out.chunks_mut(inner)) {
                fold_rows(fold, read, slab * each..(slab + 1) * each, out, finish);
            }
            return;
        }
        let together = (PIECE / each.max(1) + 1).next_multiple_of(if inner == 1 && len < WIDE { SQUARE } else { 1 });
        for (slab, out) in slabs.step_by(together).zip(out.chunks_mut(together * inner)) {
            read(slab * each..slab * each + out.len() * len, &mut |x| match inner {
                1 => with_monoid!(fold, M => with_lanes!(T, |zero| each_row::<_, M>(zero, x, len, out, finish))),
                _ => fold_blocks(fold, x, each, inner, out, finish),
            });
        }
    });
}

#[inline(always)]
fn each_row<L: Lane, M: Monoid>(zero: L, x: &[L::Float], width: usize, out: &mut [L::Float], finish: Finish) {
    for (group, out) in out.chunks_mut(L::LEN).enumerate() {
        finish.put(M::of_rows(zero, &x[group * L::LEN * width..], width), out);
    }
}

/// Folds the rows in `range`, which are as long as `out`.
fn fold_rows<T: Float>(fold: Fold, read: Read<'_, T>, range: Range<usize>, out: &mut [T], finish: Finish) {
    if range.len() <= RUN * out.len() {
        return read(range, &mut |x| fold_blocks(fold, x, x.len(), out.len(), out, finish));
    }
    // Several narrow rows side by side make one wide row.
    let width = out.len() * if out.len() < WIDE { WIDE / out.len() } else { 1 };
    let blocks = range.len().div_ceil(RUN * width);
    let mut partial = Scratch::<T>::new(blocks * width);
    threads::split_rows([&mut partial], blocks, 1, range.len(), |blocks, [partial]| {
        for (block, partial) in blocks.zip(partial.chunks_mut(width)) {
            let start = range.start + block * RUN * width;
            read(start..range.end.min(start + RUN * width), &mut |x| {
                fold_blocks(fold, x, x.len(), width, partial, Finish::STORE);
            });
        }
    });
    fold_rows(fold.of_results(), &stored(&partial), 0..partial.len(), out, finish);
}

/// Folds each block of `each` values to one row of `out`, in one pass. A block's last row may be short.
fn fold_blocks<T: Float>(fold: Fold, x: &[T], each: usize, width: usize, out: &mut [T], finish: Finish) {
    #[inline(always)]
    fn columns<L: Lane, M: Monoid, const N: usize>(identity: L, x: &[L::Float], first: usize, width: usize) -> [L; N] {
        let (mut totals, mut start) = ([identity; N], first);
        // Lanes past the end of a row take in the next one, and are not stored.
        while start + N * L::LEN <= x.len() {
            for (i, total) in totals.iter_mut().enumerate() {
                *total = M::join(*total, M::term(identity.load(&x[start..][..N * L::LEN][i * L::LEN..])));
            }
            start += width;
        }
        while start < x.len() {
            for (total, rest) in totals.iter_mut().zip(x[start..].chunks(L::LEN)) {
                *total = M::join(*total, M::term(identity.load(rest)));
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
    with_monoid!(fold, M => with_lanes!(T, |zero| for (block, out) in out.chunks_mut(width).enumerate() {
        on::<_, M>(zero.splat(T::of(M::IDENTITY)), &x[block * each..][..each], out, finish);
    }));
}
