//! Copies between images and the dense planes that window kernels work on.
//!
//! To *unfold* is to copy what one tap of a window reads, for many outputs. To *fold* is its adjoint.

use std::ops::Range;

use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::vector::square::{SQUARE, positions};
use crate::num::{Float, HostLanes, Lanes, Twin, select, with_lanes};
use crate::prim::Slide;

/// The floats on each side of a plane that its folding may read.
pub const SLACK: usize = SQUARE;

/// `count` positions along an axis of a tensor, `stride` apart. Those outside `0..limit` are padding.
#[derive(Clone, Copy, PartialEq)]
pub struct AxisRange {
    pub first: isize,
    pub stride: usize,
    pub count: usize,
    pub limit: usize,
    /// The floats from one position of the axis to the next.
    pub step: usize,
}

impl AxisRange {
    /// Every position of an axis.
    pub fn all(count: usize, step: usize) -> Self {
        Self { first: 0, stride: 1, count, limit: count, step }
    }

    /// The inputs that lie `offset` into the windows of some outputs.
    pub fn under(slide: Slide, outputs: Range<usize>, offset: usize, step: usize) -> Self {
        let first = (outputs.start * slide.stride + offset) as isize - slide.padding as isize;
        Self { first, stride: slide.stride, count: outputs.len(), limit: slide.input, step }
    }

    /// Which of its positions are not padding.
    #[inline(always)]
    fn inside(self) -> Range<usize> {
        let before = |end: usize| match end as isize - self.first {
            ..=0 => 0,
            distance if distance as usize >= self.count * self.stride => self.count,
            distance if self.stride == 1 => distance as usize,
            distance => (distance as usize).div_ceil(self.stride),
        };
        before(0)..before(self.limit)
    }

    /// The stretch that it covers of a contiguous axis that starts at `origin`.
    pub fn span(self, origin: usize) -> Range<usize> {
        let [start, end] =
            [0, self.count * self.stride].map(|i| origin + i.saturating_add_signed(self.first).min(self.limit));
        start..end
    }

    /// Where the `i`th position lies, in floats.
    #[inline(always)]
    fn at(self, i: usize) -> isize {
        (self.first + (i * self.stride) as isize) * self.step as isize
    }
}

/// Which lanes of a vector that starts at position `first` are within `range`.
#[inline(always)]
fn within<L: HostLanes>(zero: L, first: isize, range: &Range<usize>) -> L::Mask {
    let lane = |position: usize| (position as isize - first) as f64;
    positions(zero).ge(lane(range.start)) & positions(zero).lt(lane(range.end))
}

/// Part of a tensor, from the float at `origin`. Its axes are outermost first, and the last is along contiguous floats.
#[derive(Clone, Copy)]
pub struct Patch {
    pub origin: usize,
    pub axes: [AxisRange; 3],
}

impl Patch {
    /// The two outer axes with the longer last, each with the unfolded rows from one of its positions to the next.
    #[inline(always)]
    fn loops(&self) -> [(AxisRange, usize); 2] {
        let [outer, middle] = [(self.axes[0], self.axes[1].count), (self.axes[1], 1)];
        if outer.0.count > middle.0.count { [middle, outer] } else { [outer, middle] }
    }

    /// The same floats as one long row, if they amount to that.
    #[inline(always)]
    fn as_one_row(&self) -> Option<AxisRange> {
        let [rows, single, row] = self.axes;
        let (whole_rows, width) = (row == AxisRange::all(rows.step, 1), row.count);
        (single == AxisRange::all(1, single.step) && whole_rows && (rows.stride == 1 || width == 1)).then(|| {
            AxisRange {
                first: rows.first * width as isize,
                count: rows.count * width,
                limit: rows.limit * width,
                step: 1,
                ..rows
            }
        })
    }
}

/// Copies a patch of `data` to the start of `out`, with `fill` for padding.
pub fn unfold<T: Float>(data: &[T], patch: &Patch, fill: T, out: &mut [T]) {
    /// `width` is the floats that each vector fills.
    #[inline(always)]
    fn on<L: HostLanes>(fill: L, data: &[L::Float], patch: &Patch, width: usize, out: &mut [L::Float]) {
        let ([(outer, outer_rows), (inner, inner_rows)], row) = (patch.loops(), patch.axes[2]);
        let [outer_inside, inner_inside, row_inside] = [outer.inside(), inner.inside(), row.inside()];
        let (hop, pitch) = (inner.stride * inner.step, inner_rows * row.count);
        for vector in 0..row.count.div_ceil(L::LEN) {
            // The last vector overlaps the one before it, so that only a narrow row needs a partial one.
            let column = (vector * L::LEN).min(row.count - width);
            let mask = within(fill, column as isize, &row_inside);
            let corner = patch.origin as isize + inner.at(inner_inside.start) + row.at(column);
            for i in 0..outer.count {
                let inside = if outer_inside.contains(&i) { inner_inside.clone() } else { 0..0 };
                let mut lines =
                    MatrixMut::new(&mut out[i * outer_rows * row.count + column..], [inner.count, width], pitch);
                for j in 0..inside.start {
                    fill.store(lines.row(j));
                }
                for j in inside.end..inner.count {
                    fill.store(lines.row(j));
                }
                let (from, mut lines) = (corner + outer.at(i), lines.part(inside.clone(), 0..width));
                let end = from + (inside.len().saturating_sub(1) * hop + row.stride * L::LEN) as isize;
                match data.get(from as usize..end as usize) {
                    Some(data) if row.stride == 1 => {
                        let source = Matrix::new(data, [inside.len(), L::LEN], hop);
                        for j in 0..inside.len() {
                            select(mask, fill.load(source.row(j)), fill).store(lines.row(j));
                        }
                    }
                    Some(data) if row.stride == 2 => {
                        let source = Matrix::new(data, [inside.len(), 2 * L::LEN], hop);
                        for j in 0..inside.len() {
                            let Twin(low, high) = Twin(fill, fill).load(source.row(j));
                            select(mask, low.deinterleave(high).0, fill).store(lines.row(j));
                        }
                    }
                    _ => {
                        for j in 0..inside.len() {
                            let lanes = read_anywhere(fill, data, from + (j * hop) as isize, row.stride, width);
                            select(mask, lanes, fill).store(lines.row(j));
                        }
                    }
                }
            }
        }
    }
    let merged;
    let patch = match patch.as_one_row() {
        Some(row) if row.stride == 1 => {
            let inside = row.inside();
            out[..inside.start].fill(fill);
            out[inside.end..row.count].fill(fill);
            return out[inside].copy_from_slice(&data[row.span(patch.origin)]);
        }
        Some(row) => {
            merged = Patch { axes: [patch.axes[1], patch.axes[1], row], ..*patch };
            &merged
        }
        None => patch,
    };
    #[inline(always)]
    fn by_width<L: HostLanes>(fill: L, data: &[L::Float], patch: &Patch, out: &mut [L::Float]) {
        match patch.axes[2].count {
            narrow if narrow < L::LEN => on(fill, data, patch, narrow, out),
            _ => on(fill, data, patch, L::LEN, out),
        }
    }
    with_lanes!(T, |zero| by_width(zero.splat(fill), data, patch, out));
}

/// `count` floats from `start` on, `stride` apart, as far as they are within `data`.
#[inline(always)]
fn read_anywhere<L: HostLanes>(zero: L, data: &[L::Float], start: isize, stride: usize, count: usize) -> L {
    #[inline(never)]
    fn one_by_one<T: Float>(data: &[T], start: isize, stride: usize, count: usize) -> [T; SQUARE] {
        let mut lanes = [T::default(); SQUARE];
        for (i, lane) in lanes.iter_mut().enumerate().take(count) {
            *lane = data.get((i * stride).wrapping_add_signed(start)).copied().unwrap_or_default();
        }
        lanes
    }
    match data.get(start as usize..) {
        Some(rest) if stride == 1 => zero.load(rest),
        Some(rest) if stride == 2 => zero.load(rest).deinterleave(zero.load(&rest[rest.len().min(L::LEN)..])).0,
        _ => zero.load(&one_by_one(data, start, stride, count)),
    }
}

/// Dense planes, one for each tap of a window along a row.
#[derive(Clone, Copy)]
pub struct Taps<'a, T> {
    /// The planes, with [`SLACK`] before the first and after the last.
    pub data: &'a [T],
    pub count: usize,
    /// The floats from one plane to the next.
    pub step: usize,
    pub dilation: usize,
}

/// A column of vectors: one for each row of a plane.
#[derive(Clone, Copy)]
struct Column<'a, L: HostLanes> {
    data: &'a [L::Float],
    step: usize,
    /// The other lanes count as zero.
    mask: L::Mask,
}

impl<L: HostLanes> Column<'_, L> {
    /// Reads `count` of its vectors, `every` apart from the `first` on. Their bounds are checked once, here.
    #[inline(always)]
    fn vectors(self, zero: L, first: usize, count: usize, every: usize) -> impl Fn(usize) -> L {
        let rows = Matrix::new(&self.data[first * self.step..], [count, L::LEN], every * self.step);
        #[inline(always)]
        move |i| select(self.mask, zero.load(rows.row(i)), zero)
    }
}

/// What the taps add up to in `rows` rows, at positions `first`, `first + row.stride` and so on.
#[inline(always)]
fn sum_taps<'a, L: HostLanes>(
    zero: L,
    taps: Taps<'a, L::Float>,
    row: AxisRange,
    [first, rows]: [usize; 2],
    room: &'a mut [L::Float],
) -> Column<'a, L> {
    let (mut pending, mut summed) = (None::<Column<'a, L>>, false);
    let room = &mut room[..rows * L::LEN];
    for tap in 0..taps.count {
        let mut output = first as isize - row.first - (tap * taps.dilation) as isize;
        if row.stride > 1 {
            if output % row.stride as isize != 0 {
                continue;
            }
            output /= row.stride as isize;
        }
        if output <= -(L::LEN as isize) || output >= row.count as isize {
            continue;
        }
        let data = &taps.data[(SLACK + tap * taps.step).wrapping_add_signed(output)..];
        let column = Column { data, step: row.count, mask: within(zero, output, &(0..row.count)) };
        // A lone tap is never copied.
        let Some(earlier) = pending else {
            pending = Some(column);
            continue;
        };
        let (column, earlier) = (column.vectors(zero, 0, rows, 1), earlier.vectors(zero, 0, rows, 1));
        for (i, sum) in (0..rows).zip(room.chunks_exact_mut(L::LEN)) {
            (column(i) + if summed { zero.load(sum) } else { earlier(i) }).store(sum);
        }
        summed = true;
    }
    match pending {
        Some(column) if !summed => column,
        _ => Column { data: room, step: L::LEN, mask: zero.lt(f64::from(summed)) },
    }
}

/// The adjoint of unfolding each of `taps`, of which `patch` is the first. It sets, or adds to, whole rows of `out`.
pub fn fold<T: Float>(taps: Taps<'_, T>, patch: &Patch, out: &mut [T], accumulate: bool) {
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        taps: Taps<'_, L::Float>,
        patch: &Patch,
        room: &mut [L::Float],
        out: &mut [L::Float],
        add: bool,
    ) {
        let ([(outer, outer_rows), (inner, inner_rows)], row) = (patch.loops(), patch.axes[2]);
        let (rows, inside, hop) = (outer.count * inner.count, inner.inside(), inner.stride * inner.step);
        let (room, other_room) = room.split_at_mut(rows * L::LEN);
        if inside.is_empty() {
            return;
        }
        for block in 0..row.limit.div_ceil(row.stride * L::LEN) {
            // Positions that leave the same remainder by the stride share a vector. Two such vectors interleave.
            for phase in 0..if row.stride == 2 { 1 } else { row.stride.min(row.limit - block * row.stride * L::LEN) } {
                let left = block * row.stride * L::LEN + phase;
                let width = (row.limit - left).min(row.stride * L::LEN - phase);
                let even = sum_taps(zero, taps, row, [left, rows], room);
                let odd = if row.stride == 2 { sum_taps(zero, taps, row, [left + 1, rows], other_room) } else { even };
                for i in outer.inside() {
                    let start = (patch.origin + left).wrapping_add_signed(outer.at(i) + inner.at(inside.start));
                    let mut lines = MatrixMut::new(&mut out[start..], [inside.len(), width], hop);
                    let first = i * outer_rows + inside.start * inner_rows;
                    let even = even.vectors(zero, first, inside.len(), inner_rows);
                    if row.stride == 1 {
                        for j in 0..inside.len() {
                            even(j).put(lines.row(j), add);
                        }
                        continue;
                    }
                    let odd = odd.vectors(zero, first, inside.len(), inner_rows);
                    for j in 0..inside.len() {
                        let (mut lanes, line) = (even(j), lines.row(j));
                        if row.stride == 2 {
                            let (low, high) = lanes.interleave(odd(j));
                            low.put(line, add);
                            if width > L::LEN {
                                high.put(&mut line[L::LEN..], add);
                            }
                            continue;
                        }
                        for (lane, out) in line.iter_mut().step_by(row.stride).enumerate() {
                            *out = if add { *out + *lanes.lane(lane) } else { *lanes.lane(lane) };
                        }
                    }
                }
            }
        }
    }
    if let Some(row) = patch.as_one_row().filter(|row| row.stride == 1 && taps.count == 1 && !accumulate) {
        let (there, here) = (row.span(patch.origin), row.inside());
        return out[there].copy_from_slice(&taps.data[SLACK..][here]);
    }
    let mut room = Scratch::new(2 * patch.axes[0].count * patch.axes[1].count * SQUARE);
    with_lanes!(T, |zero| on(zero, taps, patch, &mut room, out, accumulate));
}
