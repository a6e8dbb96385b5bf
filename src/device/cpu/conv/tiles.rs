//! The two products that convolutions reduce to. The rows of a factor lie wherever a table says, and may overlap.

#![expect(clippy::needless_range_loop, reason = "the indices are those of a tile")]

use std::ops::Range;

use crate::device::cpu::Scratch;
use crate::device::cpu::memory::disjoint::Disjoint;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::{SQUARE, read_up_to, sum_each};
use crate::num::{Float, Lane, Stored, with_lanes};

/// The most terms in one pass over the result, so that what they read stays in the first-level cache.
const DEPTH: usize = 96;
/// The floats past the end of a staged row that [`combine`] may read.
pub const OVERREAD: usize = 4 * SQUARE;
/// Threads get multiples of this many rows, which all heights of tile divide.
const GRAIN: usize = 12;

/// A table of positions in a slice, kept in the bits of floats so that its memory is recycled.
pub struct Offsets {
    table: Scratch<f64>,
    /// One more than the greatest.
    end: usize,
}

impl Offsets {
    /// `outer * step + offset` for each `outer` below `count` and, within that, each of `offsets`.
    pub fn grid(count: usize, step: usize, offsets: impl Iterator<Item = usize> + Clone) -> Self {
        let each = offsets.clone().count();
        let mut table = Scratch::new(count * each);
        table.iter_mut().zip(offsets).for_each(|(entry, offset)| *entry = f64::from_bits(offset as u64));
        for i in each..table.len() {
            table[i] = f64::from_bits(table[i - each].to_bits() + step as u64);
        }
        let end = table.iter().map(|entry| entry.to_bits() as usize + 1).max().unwrap_or(0);
        Self { table, end }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> usize {
        offset(self.table[index])
    }

    pub fn entries(&self) -> &[f64] {
        &self.table
    }
}

#[inline(always)]
pub fn offset(entry: f64) -> usize {
    entry.to_bits() as usize
}

/// Rows of `len` floats that start at `starts` in `data`.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub data: &'a [T],
    pub starts: &'a Offsets,
    pub len: usize,
}

/// The matrix whose element `[i, k]` is `data[rows[i] + columns[k]]`.
#[derive(Clone, Copy)]
pub struct Weights<'a, T> {
    pub data: &'a [T],
    pub rows: &'a Offsets,
    pub columns: &'a Offsets,
}

/// Calls `work` on ranges of `count` rows, which start `step` apart in `out`, each with the stretch that holds them.
fn share_rows<T: Float>(
    out: &mut [T],
    [count, len, step]: [usize; 3],
    cost: usize,
    work: &(dyn Fn(Range<usize>, &mut [T]) + Sync),
) {
    assert!(count > 0 && len <= step);
    let out = Disjoint::new(out);
    threads::split(count, GRAIN, cost, |rows| {
        // SAFETY: the ranges are disjoint, and a row ends before the next starts.
        work(rows.clone(), unsafe { out.part(rows.start * step, (rows.len() - 1) * step + len) });
    });
}

/// Sets row `i` of `out` to `bias[i] + Σₖ weights[i, k] x[k]`. Its rows start `step` apart.
pub fn combine<T: Float>(weights: Weights<'_, T>, x: Rows<'_, T>, bias: Option<&[T]>, out: &mut [T], step: usize) {
    let (count, terms) = (weights.rows.len(), weights.columns.len());
    assert!(terms == x.starts.len() && x.starts.end + x.len + OVERREAD <= x.data.len() + 1);
    assert!(terms == 0 || weights.rows.end + weights.columns.end <= weights.data.len() + 1);
    share_rows(out, [count, x.len, step], count * terms * x.len / 8, &|rows, out| {
        let pass = Pass {
            weights: weights.data.as_ptr(),
            rows: &weights.rows.entries()[rows.clone()],
            columns: weights.columns.entries(),
            x: x.data.as_ptr(),
            starts: x.starts.entries(),
            bias: bias.map(|bias| &bias[rows]),
            accumulate: false,
            out: out.as_mut_ptr(),
            step,
            len: x.len,
        };
        // SAFETY: the assertions cover every read, and `out` holds these rows.
        with_lanes!(T, |zero| unsafe { pass.run(zero) });
    });
}

#[derive(Clone, Copy)]
struct Pass<'a, T> {
    weights: *const T,
    rows: &'a [f64],
    columns: &'a [f64],
    x: *const T,
    starts: &'a [f64],
    bias: Option<&'a [T]>,
    accumulate: bool,
    out: *mut T,
    step: usize,
    len: usize,
}

impl<T: Float> Pass<'_, T> {
    /// # Safety
    /// As asserted in [`combine`].
    #[inline(always)]
    unsafe fn run<L: Lane<Float = T>>(self, zero: L) {
        let terms = self.columns.len();
        let depth = terms.div_ceil(terms.div_ceil(DEPTH).max(1)).max(1);
        let mut left = 0;
        while left < self.len {
            let needed = (self.len - left).div_ceil(L::LEN);
            let vectors = if L::REGISTERS == 32 && needed > 2 { 4 } else { needed.min(2) };
            for first in (0..terms.max(1)).step_by(depth) {
                let some = first..terms.min(first + depth);
                let (columns, starts) = (&self.columns[some.clone()], &self.starts[some]);
                let pass = Self { columns, starts, accumulate: first > 0, ..self };
                // SAFETY: passed on from the caller.
                unsafe {
                    match vectors {
                        4 if const { L::REGISTERS == 32 } => pass.column::<L, 4>(zero, left),
                        2 => pass.column::<L, 2>(zero, left),
                        _ => pass.column::<L, 1>(zero, left),
                    }
                }
            }
            left += vectors * L::LEN;
        }
    }

    #[inline(always)]
    unsafe fn column<L: Lane<Float = T>, const VECTORS: usize>(&self, zero: L, left: usize) {
        let mut top = 0;
        while top < self.rows.len() {
            // SAFETY: passed on from the caller.
            top += unsafe {
                match self.rows.len() - top {
                    1 => self.tile::<L, 1, VECTORS>(zero, top, left),
                    2..=4 | 7 | 8 => self.tile::<L, 4, VECTORS>(zero, top, left),
                    _ => self.tile::<L, 6, VECTORS>(zero, top, left),
                }
            };
        }
    }

    /// A tile that overhangs the last row repeats that row's work, and stores nothing of it.
    #[inline(always)]
    unsafe fn tile<L: Lane<Float = T>, const ROWS: usize, const VECTORS: usize>(
        &self,
        zero: L,
        top: usize,
        left: usize,
    ) -> usize {
        let (height, room) = (ROWS.min(self.rows.len() - top), self.len - left);
        let (mut sums, mut weights) = ([[zero; VECTORS]; ROWS], [self.weights; ROWS]);
        for i in 0..ROWS {
            let row = top + i.min(height - 1);
            weights[i] = self.weights.wrapping_add(offset(self.rows[row]));
            if let (Some(bias), false) = (self.bias, self.accumulate) {
                sums[i] = [zero.splat(bias[row]); VECTORS];
            }
        }
        // SAFETY: reads overrun a row by less than `OVERREAD`, and writes stay within `room`.
        unsafe {
            for (&column, &start) in self.columns.iter().zip(self.starts) {
                let mut x = [zero; VECTORS];
                for j in 0..VECTORS {
                    x[j] = zero.read(self.x.add(left + offset(start) + j * L::LEN));
                }
                for i in 0..ROWS {
                    let weight = zero.splat(*weights[i].add(offset(column)));
                    for j in 0..VECTORS {
                        sums[i][j] = weight.quick_mul_add(x[j], sums[i][j]);
                    }
                }
            }
            let out = self.out.add(top * self.step + left);
            if height == ROWS && room >= VECTORS * L::LEN {
                for i in 0..ROWS {
                    for j in 0..VECTORS {
                        let to = out.add(i * self.step + j * L::LEN);
                        if self.accumulate { sums[i][j] + zero.read(to) } else { sums[i][j] }.write(to);
                    }
                }
            } else {
                // A copy, so that indexing at run time does not keep the sums out of registers.
                let spilled = sums;
                for (i, sums) in spilled.iter().enumerate().take(height) {
                    let row = std::slice::from_raw_parts_mut(out.add(i * self.step), room);
                    for (sum, to) in sums.iter().zip(row.chunks_mut(L::LEN)) {
                        sum.put(to, self.accumulate);
                    }
                }
            }
        }
        ROWS
    }
}

/// How many rows of `x` a tile of dot products has.
const ACROSS: usize = 4;

/// Adds the dot product of `g[i]` and `x[k]` to `out[i, k]`.
pub fn correlate<T: Float>(g: Rows<'_, T>, x: Rows<'_, T>, out: &mut [T]) {
    #[inline(always)]
    unsafe fn on<L: Lane>(
        zero: L,
        g: &[L::Float],
        mut starts: &[f64],
        x: Rows<'_, L::Float>,
        mut out: &mut [L::Float],
    ) {
        while !starts.is_empty() {
            // SAFETY: passed on from the caller.
            let done = unsafe {
                if starts.len() <= if L::REGISTERS == 32 { 1 } else { 2 } {
                    dots::<L, 1>(zero, g, starts, x, out)
                } else if const { L::REGISTERS != 32 } {
                    dots::<L, 3>(zero, g, starts, x, out)
                } else if matches!(starts.len(), 2..=4 | 7 | 8) {
                    dots::<L, 4>(zero, g, starts, x, out)
                } else {
                    dots::<L, 6>(zero, g, starts, x, out)
                }
            };
            (starts, out) = (&starts[done..], &mut out[done * x.starts.len()..]);
        }
    }
    assert!(g.len == x.len && [g, x].iter().all(|rows| rows.starts.end + rows.len <= rows.data.len() + 1));
    let (count, width) = (g.starts.len(), x.starts.len());
    share_rows(out, [count, width, width], count * width * x.len / 8, &|rows, out| {
        // SAFETY: every row is within its slice.
        with_lanes!(T, |zero| unsafe { on(zero, g.data, &g.starts.entries()[rows], x, out) });
    });
}

/// Up to `ROWS` rows of [`correlate`]. Returns how many.
///
/// # Safety
/// The rows of `x`, and rows as long at `starts` in `g`, must be within their slices.
#[inline(always)]
unsafe fn dots<L: Lane, const ROWS: usize>(
    zero: L,
    g: &[L::Float],
    starts: &[f64],
    x: Rows<'_, L::Float>,
    out: &mut [L::Float],
) -> usize {
    #[inline(always)]
    fn pointers<T, const N: usize>(data: &[T], starts: &[f64]) -> [*const T; N] {
        let mut pointers = [data.as_ptr(); N];
        for i in 0..N {
            pointers[i] = pointers[i].wrapping_add(offset(starts[i.min(starts.len() - 1)]));
        }
        pointers
    }
    #[inline(always)]
    unsafe fn step<L: Lane, const ROWS: usize>(
        zero: L,
        sums: &mut [[L; ACROSS]; ROWS],
        (g, x): ([*const L::Float; ROWS], [*const L::Float; ACROSS]),
        at: usize,
        count: usize,
    ) {
        let mut held = [zero; ROWS];
        // SAFETY: the caller has `count` floats from `at` on in each row.
        unsafe {
            for i in 0..ROWS {
                held[i] = read_up_to(zero, g[i].add(at), count);
            }
            for k in 0..ACROSS {
                let x = read_up_to(zero, x[k].add(at), count);
                for i in 0..ROWS {
                    sums[i][k] = held[i].quick_mul_add(x, sums[i][k]);
                }
            }
        }
    }
    let (height, width, whole) = (ROWS.min(starts.len()), x.starts.len(), x.len / L::LEN * L::LEN);
    let g = pointers::<_, ROWS>(g, starts);
    for (tile, starts) in x.starts.entries().chunks(ACROSS).enumerate() {
        let (mut sums, rows) = ([[zero; ACROSS]; ROWS], (g, pointers(x.data, starts)));
        // SAFETY: each step stays within the rows' length.
        unsafe {
            for vector in 0..x.len / L::LEN {
                step(zero, &mut sums, rows, vector * L::LEN, L::LEN);
            }
            if whole < x.len {
                step(zero, &mut sums, rows, whole, x.len % L::LEN);
            }
        }
        let mut totals: [L::Float; 2 * SQUARE] = [Stored::of(0.0); 2 * SQUARE];
        for vector in 0..(ROWS * ACROSS).div_ceil(L::LEN) {
            let mut square = [zero; SQUARE];
            for lane in 0..L::LEN {
                let i = vector * L::LEN + lane;
                if i < ROWS * ACROSS {
                    square[lane] = sums[i / ACROSS][i % ACROSS];
                }
            }
            sum_each(square).store(&mut totals[vector * L::LEN..]);
        }
        for (i, totals) in totals.as_chunks::<ACROSS>().0.iter().enumerate().take(height) {
            let out = &mut out[i * width + tile * ACROSS..][..starts.len()];
            match out.first_chunk_mut::<ACROSS>() {
                Some(out) => *out = std::array::from_fn(|k| out[k] + totals[k]),
                None => out.iter_mut().zip(totals).for_each(|(out, &total)| *out += total),
            }
        }
    }
    height
}
