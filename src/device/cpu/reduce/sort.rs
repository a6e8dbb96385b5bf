//! The indices that sorting gives.

use std::cmp::Ordering;

use crate::device::cpu::Scratch;
use crate::device::cpu::reduce::{Max, Monoid};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::argmax::{NanWins, greater};
use crate::device::cpu::vector::square::{SQUARE, positions, transpose};
use crate::num::{Float, HostLanes, Stored, select, with_lanes};

/// A row is sifted before it is sorted if it has this many elements for each one that is wanted.
const SIFTED: usize = 8;

/// An integer that orders as `x` does, with NaN above everything and the two zeros equal.
#[inline]
fn rank<T: Float>(x: T, descending: bool) -> u64 {
    let bits = (x.as_f64() + 0.0).to_bits();
    let ascending = match (x.is_nan(), x < T::default()) {
        (true, _) => u64::MAX,
        (_, true) => !bits,
        _ => bits | 1 << 63,
    };
    if descending { !ascending } else { ascending }
}

#[inline(always)]
fn first_greatest<L: HostLanes>(zero: L, row: &[L::Float]) -> usize {
    let (greatest, positions) = (Max::of_row(zero, row), positions(zero));
    for (chunk, x) in row.chunks(L::LEN).enumerate() {
        let x = zero.lit(f64::NEG_INFINITY).load(x);
        let hits = x.equals(greatest) | x.is_nan();
        if L::any(hits) {
            return chunk * L::LEN + -select(hits, -positions, zero.lit(-16.0)).reduce_max().as_f64() as usize;
        }
    }
    unreachable!("the greatest is one of the elements")
}

/// [`first_greatest`] of each row. Rows of a few vectors are transposed, and take a lane each.
#[inline(always)]
fn each_first_greatest<L: HostLanes>(zero: L, x: &[L::Float], width: usize, out: &mut [usize]) {
    if width > 3 * L::LEN {
        for (row, out) in x.chunks_exact(width).zip(out) {
            *out = first_greatest(zero, row);
        }
        return;
    }
    for (x, out) in x.chunks(L::LEN * width).zip(out.chunks_mut(L::LEN)) {
        let (mut greatest, mut place, mut position) = (zero.lit(f64::NEG_INFINITY), zero, zero);
        for first in (0..width).step_by(L::LEN) {
            let mut square = [zero; SQUARE];
            for (row, vector) in square[..L::LEN].iter_mut().enumerate() {
                *vector = zero.load(&x[x.len().min(row * width + first)..]);
            }
            transpose(&mut square);
            for &column in &square[..L::LEN.min(width - first)] {
                [greatest, place] = greater([greatest, place], [column, position], NanWins::First);
                position = position + 1.0;
            }
        }
        for (lane, out) in out.iter_mut().enumerate() {
            *out = place.lane(lane).as_f64() as u8 as usize;
        }
    }
}

/// Notes the positions of some elements, among them the `count` greatest, and says how many there are.
///
/// Each of `count` parts of the row has an element that reaches the least of their peaks, so none below that is wanted.
#[inline(always)]
fn sift<L: HostLanes>(zero: L, row: &[L::Float], count: usize, pairs: &mut [[u64; 2]]) -> usize {
    let mut floor = zero.lit(f64::INFINITY);
    for part in row.chunks_exact(row.len() / count).take(count) {
        let peak = Max::of_row(zero, part);
        floor = select(peak.lt(floor), peak, floor);
    }
    let (least, mut found) = (*floor.lane(0), 0);
    for (start, x) in (0..).step_by(L::LEN).zip(row.chunks(L::LEN)) {
        if !L::all(floor.load(x).lt(floor)) {
            for (position, &x) in (start..).zip(x) {
                pairs[found][1] = position;
                found += usize::from(x.partial_cmp(&least) != Some(Ordering::Less));
            }
        }
    }
    found
}

/// For each row of `x`, the positions of its first elements in sorted order, as many as `out` has room for.
/// Equal elements keep their order.
pub fn sorted_positions<T: Float>(x: &[T], width: usize, descending: bool, out: &mut [usize]) {
    if out.is_empty() {
        return;
    }
    let rows = x.len() / width;
    let count = out.len() / rows;
    if count == 1 && descending {
        return threads::split_rows([out], rows, 1, 4 * x.len(), |rows, [out]| {
            with_lanes!(T, |zero| each_first_greatest(zero, &x[rows.start * width..], width, out))
        });
    }
    let sifted = descending && count * SIFTED <= width;
    threads::split_rows([out], rows, 1, if sifted { 4 } else { 100 } * x.len(), |rows, [out]| {
        // Pairs of a rank and a position.
        let mut pairs = Scratch::<u64>::new(2 * width);
        let pairs = pairs.as_chunks_mut::<2>().0;
        for (x, out) in x.chunks_exact(width).skip(rows.start).zip(out.chunks_exact_mut(count)) {
            let found = if sifted { with_lanes!(T, |zero| sift(zero, x, count, pairs)) } else { width };
            let pairs = &mut pairs[..found];
            for (i, pair) in pairs.iter_mut().enumerate() {
                let position = if sifted { pair[1] as usize } else { i };
                *pair = [rank(x[position], descending), position as u64];
            }
            if count < found {
                pairs.select_nth_unstable(count);
            }
            pairs[..count].sort_unstable();
            out.iter_mut().zip(&*pairs).for_each(|(out, pair)| *out = pair[1] as usize);
        }
    });
}
