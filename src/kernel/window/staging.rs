//! Copies between images and the dense planes that window kernels work on.

use std::ops::Range;

use super::Slide;
use crate::kernel::Scratch;
use crate::kernel::pack::SQUARE;
use crate::num::{Float, Lane, Stored, select, with_lanes};

/// The floats past its end that the staging of a plane may overwrite.
pub const SLACK: usize = SQUARE;

/// `count` positions along an axis of a tensor, `stride` apart. Those outside `0..limit` are padding.
#[derive(Clone, Copy, PartialEq)]
pub struct Run {
    pub first: isize,
    pub stride: usize,
    pub count: usize,
    pub limit: usize,
    /// The floats from one position of the axis to the next.
    pub step: usize,
}

impl Run {
    /// Every position of an axis.
    pub fn all(count: usize, step: usize) -> Self {
        Self { first: 0, stride: 1, count, limit: count, step }
    }

    /// The inputs that lie `offset` into the windows of some outputs.
    pub fn under(slide: Slide, outputs: Range<usize>, offset: usize, step: usize) -> Self {
        let first = (outputs.start * slide.stride + offset) as isize - slide.padding as isize;
        Self { first, stride: slide.stride, count: outputs.len(), limit: slide.input, step }
    }

    /// Where the `i`th lies, unless it is padding.
    #[inline(always)]
    fn at(self, i: usize) -> Option<usize> {
        let position = (i * self.stride).wrapping_add_signed(self.first);
        (position < self.limit).then(|| position * self.step)
    }

    /// Which of the `L::LEN` positions from the `i`th on are not padding.
    #[inline(always)]
    fn inside<L: Lane>(self, zero: L, i: usize) -> L::Mask {
        let before = |end: usize| match end as isize - self.first - (i * self.stride) as isize {
            ..=0 => 0,
            distance if distance as usize >= L::LEN * self.stride => L::LEN as u32,
            distance => (distance as usize).div_ceil(self.stride) as u32,
        };
        let lanes = lane_numbers(zero);
        lanes.ge(f64::from(before(0))) & lanes.lt(f64::from(before(self.limit)))
    }
}

#[inline(always)]
fn lane_numbers<L: Lane>(zero: L) -> L {
    let numbers: [L::Float; SQUARE] = std::array::from_fn(|i| Stored::of(i as f64));
    zero.load(&numbers)
}

/// The floats at `start`, `start + stride` and so on. Only `count` lanes matter, and only those within `data`.
#[inline(always)]
fn read_strided<L: Lane>(zero: L, data: &[L::Float], start: isize, stride: usize, count: usize) -> L {
    #[inline(never)]
    fn one_by_one<T: Float>(data: &[T], start: isize, stride: usize, count: usize) -> [T; SQUARE] {
        let mut lanes = [T::default(); SQUARE];
        for (i, lane) in lanes.iter_mut().enumerate().take(count) {
            *lane = data.get((i * stride).wrapping_add_signed(start)).copied().unwrap_or_default();
        }
        lanes
    }
    match data.get(start as usize..) {
        Some(rest) if stride == 1 || L::LEN == 1 => zero.load(rest),
        Some(rest) if stride == 2 && rest.len() >= L::LEN => zero.load(rest).deinterleave(zero.load(&rest[L::LEN..])).0,
        _ => zero.load(&one_by_one(data, start, stride, count.min(L::LEN))),
    }
}

/// Three runs through a tensor from the float at `origin`, outermost first. The last is along contiguous floats.
#[derive(Clone, Copy)]
pub struct Plane {
    pub origin: usize,
    pub runs: [Run; 3],
}

impl Plane {
    /// The same floats as one long row, if the outer run and the rows amount to that.
    fn merged(self) -> Self {
        let [outer, middle, row] = self.runs;
        let whole_rows = middle == Run::all(1, middle.step) && row == Run::all(outer.step, 1);
        if !whole_rows || (outer.stride > 1 && row.count > 1) {
            return self;
        }
        let (first, count, limit) =
            (outer.first * row.count as isize, outer.count * row.count, outer.limit * row.count);
        Self { runs: [middle, middle, Run { first, count, limit, step: 1, ..outer }], ..self }
    }
}

/// Copies a plane of `data` to the start of `out`, which must have [`SLACK`], with `fill` for padding.
pub fn stage<T: Float>(data: &[T], plane: Plane, fill: T, out: &mut [T]) {
    #[inline(always)]
    fn on<L: Lane>(fill: L, data: &[L::Float], plane: Plane, stride: usize, out: &mut [L::Float]) {
        let [outer, middle, row] = plane.runs;
        // Whole vectors are written. The last column goes first, so that the others overwrite what it spills.
        for column in (0..row.count.div_ceil(L::LEN)).rev().map(|vector| vector * L::LEN) {
            let (inside, start) = (row.inside(fill, column), (plane.origin + column * stride) as isize + row.first);
            let mut to = column;
            for i in 0..outer.count {
                let above = outer.at(i);
                for j in 0..middle.count {
                    let mut lanes = fill;
                    if let (Some(above), Some(within)) = (above, middle.at(j)) {
                        let start = start + (above + within) as isize;
                        lanes = select(inside, read_strided(fill, data, start, stride, row.count - column), fill);
                    }
                    lanes.store(&mut out[to..to + L::LEN]);
                    to += row.count;
                }
            }
        }
    }
    let plane = plane.merged();
    with_lanes!(T, |zero| match plane.runs[2].stride {
        1 => on(zero.splat(fill), data, plane, 1, out),
        stride => on(zero.splat(fill), data, plane, stride, out),
    });
}

/// Dense planes, one for each tap of a window along a row.
#[derive(Clone, Copy)]
pub struct Taps<'a, T> {
    /// The first plane starts at `start`. It is quicker if there are other floats around the planes.
    pub data: &'a [T],
    pub start: usize,
    pub count: usize,
    /// The floats from one plane to the next.
    pub step: usize,
    pub dilation: usize,
}

/// The adjoint of staging each of `taps`, of which `plane` is the first. It sets, or adds to, whole rows of `out`.
pub fn unstage<T: Float>(taps: Taps<'_, T>, plane: Plane, out: &mut [T], accumulate: bool) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, taps: Taps<'_, L::Float>, plane: Plane, out: &mut [L::Float], accumulate: bool) {
        let [outer, middle, row] = plane.runs;
        let (stride, rows) = (row.stride, outer.count * middle.count);
        // One vector for each row and each remainder of a position by the stride.
        let mut sums = Scratch::<L::Float>::new(stride * rows * L::LEN);
        let sums = &mut *sums;
        for left in (0..row.limit).step_by(stride * L::LEN) {
            let width = (row.limit - left).min(stride * L::LEN);
            for (phase, sums) in sums.chunks_exact_mut(rows * L::LEN).enumerate().take(width) {
                let mut started = false;
                for tap in 0..taps.count {
                    let distance = (left + phase) as isize - row.first - (tap * taps.dilation) as isize;
                    if distance % stride as isize != 0 {
                        continue;
                    }
                    let first = distance / stride as isize;
                    let inside = Run { first, ..Run::all(row.count, 1) }.inside(zero, 0);
                    let mut start = (taps.start + tap * taps.step) as isize + first;
                    for sum in sums.chunks_exact_mut(L::LEN) {
                        select(inside, read_strided(zero, taps.data, start, 1, L::LEN), zero).put(sum, started);
                        start += row.count as isize;
                    }
                    started = true;
                }
                if !started {
                    sums.fill(Stored::of(0.0));
                }
            }
            for i in 0..outer.count {
                let Some(above) = outer.at(i) else { continue };
                for j in 0..middle.count {
                    let Some(within) = middle.at(j) else { continue };
                    let out = &mut out[plane.origin + above + within + left..][..width];
                    weave(zero, &sums[(i * middle.count + j) * L::LEN..], rows * L::LEN, stride, out, accumulate);
                }
            }
        }
    }
    with_lanes!(T, |zero| on(zero, taps, plane, out, accumulate));
}

/// Deals the lanes of `count` vectors, which lie `step` apart, to `out` in turn.
#[inline(always)]
fn weave<L: Lane>(zero: L, vectors: &[L::Float], step: usize, count: usize, out: &mut [L::Float], accumulate: bool) {
    if count == 1 {
        zero.load(&vectors[..L::LEN]).put(out, accumulate);
    } else if count == 2 {
        let (low, high) = zero.load(&vectors[..L::LEN]).interleave(zero.load(&vectors[step..][..L::LEN]));
        low.put(out, accumulate);
        if out.len() > L::LEN {
            high.put(&mut out[L::LEN..], accumulate);
        }
    } else {
        for (lane, out) in out.chunks_mut(count).enumerate() {
            for (vector, out) in out.iter_mut().enumerate() {
                let value = vectors[vector * step + lane];
                *out = if accumulate { *out + value } else { value };
            }
        }
    }
}
