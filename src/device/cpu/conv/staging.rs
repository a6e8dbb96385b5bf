//! Copies between images and the dense planes that window kernels work on.

use std::ops::Range;
use std::slice;

use crate::device::cpu::Scratch;
use crate::device::cpu::vector::pack::SQUARE;
use crate::num::{Float, Lane, Stored, select, with_lanes};
use crate::prim::Slide;

/// The floats on each side of a plane that its unstaging may read.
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
fn within<L: Lane>(zero: L, first: isize, range: &Range<usize>) -> L::Mask {
    let numbers: [L::Float; SQUARE] = std::array::from_fn(|i| Stored::of(i as f64));
    let lane = |position: usize| (position as isize - first) as f64;
    zero.load(&numbers).ge(lane(range.start)) & zero.load(&numbers).lt(lane(range.end))
}

/// Three runs through a tensor from the float at `origin`, outermost first. The last is along contiguous floats.
#[derive(Clone, Copy)]
pub struct Plane {
    pub origin: usize,
    pub runs: [Run; 3],
}

impl Plane {
    /// The two outer runs with the longer last, each with the staged rows from one of its positions to the next.
    #[inline(always)]
    fn loops(&self) -> [(Run, usize); 2] {
        let [outer, middle] = [(self.runs[0], self.runs[1].count), (self.runs[1], 1)];
        if outer.0.count > middle.0.count { [middle, outer] } else { [outer, middle] }
    }

    /// The same floats as one long row, if they amount to that.
    #[inline(always)]
    fn as_one_row(&self) -> Option<Run> {
        let [rows, single, row] = self.runs;
        let (whole_rows, width) = (row == Run::all(rows.step, 1), row.count);
        (single == Run::all(1, single.step) && whole_rows && (rows.stride == 1 || width == 1)).then(|| Run {
            first: rows.first * width as isize,
            count: rows.count * width,
            limit: rows.limit * width,
            step: 1,
            ..rows
        })
    }
}

/// Copies a plane of `data` to the start of `out`, with `fill` for padding.
pub fn stage<T: Float>(data: &[T], plane: &Plane, fill: T, out: &mut [T]) {
    /// `width` is the floats that each vector fills.
    #[inline(always)]
    fn on<L: Lane>(fill: L, data: &[L::Float], plane: &Plane, width: usize, out: &mut [L::Float]) {
        let ([(outer, outer_rows), (inner, inner_rows)], row) = (plane.loops(), plane.runs[2]);
        let [outer_inside, inner_inside, row_inside] = [outer.inside(), inner.inside(), row.inside()];
        let (hop, pitch) = (inner.stride * inner.step, inner_rows * row.count);
        let out = out[..outer.count * inner.count * row.count].as_mut_ptr();
        for vector in 0..row.count.div_ceil(L::LEN) {
            // The last vector overlaps the one before it, so that only a narrow row needs a partial one.
            let column = (vector * L::LEN).min(row.count - width);
            let mask = within(fill, column as isize, &row_inside);
            let corner = plane.origin as isize + inner.at(inner_inside.start) + row.at(column);
            for i in 0..outer.count {
                let inside = if outer_inside.contains(&i) { inner_inside.clone() } else { 0..0 };
                let mut from = corner + outer.at(i);
                let end = from + (inside.len().saturating_sub(1) * hop + row.stride * L::LEN) as isize;
                // SAFETY: each line is within the plane, and vectors are read only between `from` and `end`.
                unsafe {
                    let top = out.add(i * outer_rows * row.count + column);
                    let line = |j: usize| slice::from_raw_parts_mut(top.add(j * pitch), width);
                    for j in 0..inside.start {
                        fill.store(line(j));
                    }
                    if row.stride <= 2 && from >= 0 && end <= data.len() as isize {
                        for j in inside.clone() {
                            let mut lanes = fill.read(data.as_ptr().offset(from));
                            if row.stride == 2 {
                                lanes = lanes.deinterleave(fill.read(data.as_ptr().offset(from).add(L::LEN))).0;
                            }
                            select(mask, lanes, fill).store(line(j));
                            from += hop as isize;
                        }
                    } else {
                        for j in inside.clone() {
                            select(mask, read_anywhere(fill, data, from, row.stride, width), fill).store(line(j));
                            from += hop as isize;
                        }
                    }
                    for j in inside.end..inner.count {
                        fill.store(line(j));
                    }
                }
            }
        }
    }
    let merged;
    let plane = match plane.as_one_row() {
        Some(row) if row.stride == 1 => {
            let inside = row.inside();
            out[..inside.start].fill(fill);
            out[inside.end..row.count].fill(fill);
            return out[inside].copy_from_slice(&data[row.span(plane.origin)]);
        }
        Some(row) => {
            merged = Plane { runs: [plane.runs[1], plane.runs[1], row], ..*plane };
            &merged
        }
        None => plane,
    };
    #[inline(always)]
    fn by_width<L: Lane>(fill: L, data: &[L::Float], plane: &Plane, out: &mut [L::Float]) {
        match plane.runs[2].count {
            narrow if narrow < L::LEN => on(fill, data, plane, narrow, out),
            _ => on(fill, data, plane, L::LEN, out),
        }
    }
    with_lanes!(T, |zero| by_width(zero.splat(fill), data, plane, out));
}

/// `count` floats from `start` on, `stride` apart, as far as they are within `data`.
#[inline(always)]
fn read_anywhere<L: Lane>(zero: L, data: &[L::Float], start: isize, stride: usize, count: usize) -> L {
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
struct Column<'a, L: Lane> {
    data: &'a [L::Float],
    step: usize,
    /// The other lanes count as zero.
    mask: L::Mask,
}

impl<'a, L: Lane> Column<'a, L> {
    #[inline(always)]
    fn new(data: &'a [L::Float], rows: usize, step: usize, mask: L::Mask) -> Self {
        Self { data: &data[..(rows - 1) * step + L::LEN], step, mask }
    }

    /// # Safety
    /// It must have that row.
    #[inline(always)]
    unsafe fn read(self, zero: L, row: usize) -> L {
        // SAFETY: `new` has checked the length.
        select(self.mask, unsafe { zero.read(self.data.as_ptr().add(row * self.step)) }, zero)
    }
}

/// What the taps add up to in `rows` rows, at positions `first`, `first + row.stride` and so on.
#[inline(always)]
fn sum_taps<'a, L: Lane>(
    zero: L,
    taps: Taps<'a, L::Float>,
    row: Run,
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
        let column = Column::new(data, rows, row.count, within(zero, output, &(0..row.count)));
        // A lone tap is never copied.
        let Some(earlier) = pending else {
            pending = Some(column);
            continue;
        };
        for (i, sum) in room.chunks_exact_mut(L::LEN).enumerate() {
            // SAFETY: both have as many rows as the room.
            unsafe { column.read(zero, i) + if summed { zero.load(sum) } else { earlier.read(zero, i) } }.store(sum);
        }
        summed = true;
    }
    match pending {
        Some(column) if !summed => column,
        _ => Column::new(room, rows, L::LEN, zero.lt(f64::from(summed))),
    }
}

/// The adjoint of staging each of `taps`, of which `plane` is the first. It sets, or adds to, whole rows of `out`.
pub fn unstage<T: Float>(taps: Taps<'_, T>, plane: &Plane, out: &mut [T], accumulate: bool) {
    #[inline(always)]
    fn on<L: Lane>(
        zero: L,
        taps: Taps<'_, L::Float>,
        plane: &Plane,
        room: &mut [L::Float],
        out: &mut [L::Float],
        add: bool,
    ) {
        let ([(outer, outer_rows), (inner, inner_rows)], row) = (plane.loops(), plane.runs[2]);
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
                    let start = (plane.origin + left).wrapping_add_signed(outer.at(i) + inner.at(inside.start));
                    let out = out[start..][..(inside.len() - 1) * hop + width].as_mut_ptr();
                    let first = i * outer_rows + inside.start * inner_rows;
                    // SAFETY: the rows are within the part of `out` above, and both columns have every row.
                    unsafe {
                        let line = |j: usize| slice::from_raw_parts_mut(out.add(j * hop), width);
                        if row.stride == 1 {
                            for j in 0..inside.len() {
                                even.read(zero, first + j * inner_rows).put(line(j), add);
                            }
                            continue;
                        }
                        for j in 0..inside.len() {
                            let (mut lanes, line) = (even.read(zero, first + j * inner_rows), line(j));
                            if row.stride == 2 {
                                let (low, high) = lanes.interleave(odd.read(zero, first + j * inner_rows));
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
    }
    if let Some(row) = plane.as_one_row().filter(|row| row.stride == 1 && taps.count == 1 && !accumulate) {
        let (there, here) = (row.span(plane.origin), row.inside());
        return out[there].copy_from_slice(&taps.data[SLACK..][here]);
    }
    let mut room = Scratch::new(2 * plane.runs[0].count * plane.runs[1].count * SQUARE);
    with_lanes!(T, |zero| on(zero, taps, plane, &mut room, out, accumulate));
}
