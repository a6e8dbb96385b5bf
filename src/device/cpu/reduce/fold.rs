//! Sums, products and extremes over any set of axes.
//!
//! Values are folded in blocks and the blocks' results folded again, so the error of a sum grows with the logarithm of
//! its length. The blocks depend on the shape and the layout alone.

use std::ops::Range;

use smallvec::SmallVec;

use super::monoid::{Fold, Monoid, Sum, with_monoid};
use crate::device::cpu::map::{Lazy, Loop, copy, with_order_of_all};
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::{Scratch, Target, View, with_float};
use crate::num::{Float, HostLanes, Isa, Lanes, Plain, Twin, with_lanes};
use crate::shape::{Around, Layout, Reduced, Window, dense_strides};

/// The most values that one accumulator takes in.
const RUN: usize = 64;
/// Rows of fewer bytes than this do not fill the accumulators.
const WIDE: usize = 256;
/// Rows are read about this many bytes at a time, so that what is computed or converted on the way stays in cache.
const PIECE: usize = 16 << 10;
/// The fewest rows that are read at a time.
const FEW_ROWS: usize = 8;
/// So many pairs are added one by one more quickly than across the lanes of a vector.
const FEW_PAIRS: usize = 8;

/// Folds the axes of `x` whose bits are set in `axes`, and divides by `divisor`. `out` is contiguous, and the
/// arithmetic is in its type.
#[inline]
pub fn reduce(fold: Fold, x: View<'_>, axes: u32, divisor: f64, out: Target<'_>) {
    let (len, width) = (x.len(), out.layout().len);
    // A few rows folded to one, as for the gradient of a bias, and a few numbers, as for a loss, are not worth planning.
    let is_short = match width {
        1 => (1..=RUN * WIDE / size_of::<f64>()).contains(&len) && !out.dtype().is_complex(),
        _ => (1..=RUN * width).contains(&len) && (axes & axes.wrapping_add(1)) == 0,
    };
    let is_short = is_short && x.layout().contiguous && !threads::is_large(len);
    if is_short && x.dtype().is_half() && len <= PIECE / size_of::<f32>() {
        let mut widened = Scratch::<f32>::new(len);
        copy(x, Target::of(&mut widened, x.layout(), false));
        return reduce(fold, View::of(&widened, x.layout()), axes, divisor, out);
    }
    if is_short && x.dtype() == out.dtype() {
        let finish = Finish { divisor, accumulate: out.accumulate, resume: false };
        return with_float!(x.dtype(), T => match (x.slice::<T>(), out.slice()) {
            (x, out @ [_]) => fold_each_row(fold, x, x.len(), out, finish),
            (x, out) => fold_blocks(fold, x, x.len(), out.len(), out, finish),
        });
    }
    reduce_mapped(fold, None, &[x], axes, divisor, out);
}

/// Like [`reduce`], of a functor's values at inputs of one shape. They are read in the order in which the first lies.
pub fn reduce_mapped(fold: Fold, map: Option<Loop>, inputs: &[View<'_>], axes: u32, divisor: f64, out: Target<'_>) {
    let in_order = |inputs: &[View<'_>], axes: u32, out: Target<'_>| {
        with_float!(out.dtype(), T => reduce_in_order::<T>(fold, map, inputs, axes, divisor, out));
    };
    if inputs[0].layout().contiguous {
        return in_order(inputs, axes, out);
    }
    let (shape, order, mut out) = (inputs[0].shape(), inputs[0].layout().memory_order(), out);
    let kept = Reduced { bits: axes, kept: true }.shape(shape);
    let axes = order.iter().rev().fold(0, |bits, &axis| bits << 1 | axes >> axis & 1);
    let into = |out: Target<'_>| {
        let fold_into =
            |out: Target<'_>| with_order_of_all(inputs, shape, &order, |inputs| in_order(inputs, axes, out));
        match out.layout().contiguous {
            true => fold_into(out),
            false => Temporary::new(out.layout().shape, out.dtype(), fold_into).with_view(|folded| copy(folded, out)),
        }
    };
    let strides = dense_strides(&kept);
    out.with_part(Window::Run { start: 0, layout: &Layout::new(&kept, &strides) }, |mut out| {
        out.with_order(&order, into)
    });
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

/// The sum of a long run of floats that come a piece at a time. It has the bits that [`reduce`] gives.
pub struct Piecewise;

impl Piecewise {
    /// The bytes that are summed to one row of partial sums. It takes only runs of more.
    pub const BLOCK: usize = RUN * WIDE;

    /// The bytes of the partial sums of so many.
    pub fn room(bytes: usize) -> usize {
        bytes.div_ceil(Self::BLOCK) * WIDE
    }

    /// Takes in a piece that starts `done` bytes into the run. `partials` starts with the row of the piece's first block.
    /// A block's pieces must come in order, and part at multiples of 512 bytes.
    pub fn add<T: Float>(mut x: &[T], mut done: usize, partials: &mut [T]) {
        for row in partials.chunks_mut(WIDE / size_of::<T>()) {
            let (piece, rest) = x.split_at(x.len().min((Self::BLOCK - done % Self::BLOCK) / size_of::<T>()));
            let finish = Finish { resume: !done.is_multiple_of(Self::BLOCK), ..Finish::STORE };
            fold_blocks(Fold::Sum, piece, piece.len(), row.len(), row, finish);
            (x, done) = (rest, 0);
        }
    }

    pub fn finish<T: Float>(partials: &[T], divisor: f64, out: Target<'_>) {
        let finish = Finish { divisor, accumulate: out.accumulate, resume: false };
        fold_rows(Fold::Sum, &stored(partials), 0..partials.len(), out.slice(), finish);
    }
}

/// How a fold gets into its output.
#[derive(Clone, Copy)]
struct Finish {
    divisor: f64,
    accumulate: bool,
    /// Whether the output holds the fold of earlier rows, to go on from.
    resume: bool,
}

impl Finish {
    const STORE: Self = Self { divisor: 1.0, accumulate: false, resume: false };

    #[inline(always)]
    fn put<L: HostLanes>(self, value: L, out: &mut [L::Float]) {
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
    let finish = Finish { divisor, accumulate: out.accumulate, resume: false };
    step(folded.as_deref(), last, out.slice(), finish);
}

fn fold_axis<T: Float>(fold: Fold, read: Read<'_, T>, shape: Around, out: &mut [T], finish: Finish) {
    if out.is_empty() {
        return;
    }
    let Around { outer, len, inner } = shape;
    // Single numbers, and sums of pairs such as complex numbers, are folded along the lanes of a vector.
    let in_pairs = inner == 2 && fold == Fold::Sum && Isa::current().lanes::<T>() > 1;
    let (each, along_lanes) = (len * inner, inner == 1 || in_pairs);
    threads::split_rows([out], outer, 1, outer * each, |slabs, [out]| {
        if if along_lanes { each * size_of::<T>() > RUN * WIDE } else { len > RUN } {
            for (slab, out) in slabs.zip(out.chunks_mut(inner)) {
                fold_rows(fold, read, slab * each..(slab + 1) * each, out, finish);
            }
            return;
        }
        let grain = if along_lanes && each * size_of::<T>() < WIDE { SQUARE } else { 1 };
        let together = (PIECE / size_of::<T>() / each.max(1) + 1).next_multiple_of(grain);
        for (slab, out) in slabs.step_by(together).zip(out.chunks_mut(together * inner)) {
            read(slab * each..slab * each + out.len() * len, &mut |x| match inner {
                1 => fold_each_row(fold, x, each, out, finish),
                _ if in_pairs && (1..=FEW_PAIRS).contains(&len) => each_short_row_of_pairs(x, len, out, finish),
                _ if in_pairs => with_lanes!(T, |zero| each_row_of_pairs(zero, x, each, out, finish)),
                _ => fold_blocks(fold, x, each, inner, out, finish),
            });
        }
    });
}

fn fold_each_row<T: Float>(fold: Fold, x: &[T], width: usize, out: &mut [T], finish: Finish) {
    with_monoid!(fold, M => with_lanes!(T, |zero| each_row::<_, M>(zero, x, width, out, finish)))
}

#[inline(always)]
fn each_row<L: HostLanes, M: Monoid>(zero: L, x: &[L::Float], width: usize, out: &mut [L::Float], finish: Finish) {
    for (group, out) in out.chunks_mut(L::LEN).enumerate() {
        finish.put(M::of_rows(zero, &x[group * L::LEN * width..], width), out);
    }
}

/// Like [`each_row`] for sums, with one of the even and one of the odd elements of each row.
#[inline(always)]
fn each_row_of_pairs<L: HostLanes>(zero: L, x: &[L::Float], width: usize, out: &mut [L::Float], finish: Finish) {
    for (group, out) in out.chunks_mut(L::LEN).enumerate() {
        let mut parts = [zero; SQUARE];
        for (pair, row) in
            parts[..L::LEN].as_chunks_mut().0.iter_mut().zip(x[group * L::LEN / 2 * width..].chunks(width.max(1)))
        {
            *pair = Sum::lanes_of(zero, row).deinterleave(zero).into();
        }
        finish.put(Sum::across_each(parts), out);
    }
}

fn each_short_row_of_pairs<T: Float>(x: &[T], len: usize, out: &mut [T], finish: Finish) {
    for (row, out) in x.as_chunks::<2>().0.chunks_exact(len).zip(out.as_chunks_mut::<2>().0) {
        let [even, odd] = row.iter().fold([T::default(); 2], |[even, odd], pair| [even + pair[0], odd + pair[1]]);
        finish.put(Twin(Plain::<T>(even), Plain(odd)), out);
    }
}

/// Folds the rows in `range`, which are as long as `out`.
fn fold_rows<T: Float>(fold: Fold, read: Read<'_, T>, range: Range<usize>, out: &mut [T], finish: Finish) {
    if range.len() <= RUN * out.len() {
        return read(range, &mut |x| fold_blocks(fold, x, x.len(), out.len(), out, finish));
    }
    // Several narrow rows side by side make one wide row.
    let width = out.len() * (WIDE / size_of_val(out)).max(1);
    let (blocks, piece) = (range.len().div_ceil(RUN * width), (PIECE / size_of::<T>() / width).max(FEW_ROWS) * width);
    let mut partial = Scratch::<T>::new(blocks * width);
    threads::split_rows([&mut partial], blocks, 1, range.len(), |blocks, [partial]| {
        for (block, partial) in blocks.zip(partial.chunks_mut(width)) {
            let first = range.start + block * RUN * width;
            let end = range.end.min(first + RUN * width);
            for start in (first..end).step_by(piece) {
                let finish = Finish { resume: start > first, ..Finish::STORE };
                read(start..end.min(start + piece), &mut |x| fold_blocks(fold, x, x.len(), width, partial, finish));
            }
        }
    });
    fold_rows(fold.of_results(), &stored(&partial), 0..partial.len(), out, finish);
}

/// Folds each block of `each` values to one row of `out`, in one pass. A block's last row may be short.
fn fold_blocks<T: Float>(fold: Fold, x: &[T], each: usize, width: usize, out: &mut [T], finish: Finish) {
    #[inline(always)]
    fn columns<L: HostLanes, M: Monoid, const N: usize>(
        identity: L,
        x: &[L::Float],
        first: usize,
        out: &mut [L::Float],
        finish: Finish,
    ) {
        let (mut totals, mut start, width) = ([identity; N], first, out.len());
        for (i, total) in totals.iter_mut().enumerate().filter(|_| finish.resume) {
            *total = identity.load(&out[first + i * L::LEN..]);
        }
        // Lanes past the end of a row take in the next one, and are not stored. Rows are joined in pairs first, so that
        // a total waits half as often for its last step.
        while start + width + N * L::LEN <= x.len() {
            let (upper, lower) = (&x[start..][..N * L::LEN], &x[start + width..][..N * L::LEN]);
            for (i, total) in totals.iter_mut().enumerate() {
                let (a, b) = (identity.load(&upper[i * L::LEN..]), identity.load(&lower[i * L::LEN..]));
                *total = M::join(*total, M::join(M::term(a), M::term(b)));
            }
            start += 2 * width;
        }
        while start < x.len() {
            for (total, rest) in totals.iter_mut().zip(x[start..].chunks(L::LEN)) {
                *total = M::join(*total, M::term(identity.load(rest)));
            }
            start += width;
        }
        for (i, total) in totals.into_iter().enumerate() {
            finish.put(total, &mut out[first + i * L::LEN..]);
        }
    }
    #[inline(always)]
    fn on<L: HostLanes, M: Monoid>(identity: L, x: &[L::Float], out: &mut [L::Float], finish: Finish) {
        let (width, mut first) = (out.len(), 0);
        while first + 4 * L::LEN <= width {
            columns::<L, M, 4>(identity, x, first, out, finish);
            first += 4 * L::LEN;
        }
        while first < width {
            columns::<L, M, 1>(identity, x, first, out, finish);
            first += L::LEN;
        }
    }
    with_monoid!(fold, M => with_lanes!(T, |zero| for (block, out) in out.chunks_mut(width).enumerate() {
        on::<_, M>(zero.splat(T::of(M::IDENTITY)), &x[block * each..][..each], out, finish);
    }));
}
