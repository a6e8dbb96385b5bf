//! Max pooling over squares of four, the usual kind, in one pass and with no copy.
//!
//! Vectors run past the ends of rows. Rows are written in order, so each overwrites what the last one spilled.

use crate::device::cpu::vector::argmax::{NanWins, greater};
use crate::num::{Float, HostLanes, Twin, select, with_lanes};

/// Pools as many planes of `size` as `y` has room for.
pub fn max<T: Float>(x: &[T], size: [usize; 2], y: &mut [T], winners: &mut [T]) {
    #[inline(always)]
    fn pairs<L: HostLanes>(x: &[L::Float], first_tap: L) -> [L; 2] {
        let Twin(low, high) = Twin(first_tap, first_tap).load(x);
        let (left, right) = low.deinterleave(high);
        greater([left, first_tap], [right, first_tap + 1.0], NanWins::Last)
    }
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        x: &[L::Float],
        [height, width]: [usize; 2],
        y: &mut [L::Float],
        winners: &mut [L::Float],
    ) {
        let (winners, mut to) = (&mut winners[..y.len()], 0);
        for plane in 0..y.len() / (height / 2 * (width / 2)) {
            for row in 0..height / 2 {
                let (mut from, end) = ((plane * height + 2 * row) * width, to + width / 2);
                loop {
                    // One test for all four slices, which only the last vectors fail.
                    let (x, y, winners) = (&x[from..], &mut y[to..], &mut winners[to..]);
                    if y.len() >= L::LEN && x.len() >= 2 * L::LEN && x.len() - 2 * L::LEN >= width {
                        let [top, bottom] = [&x[..2 * L::LEN], &x[width..][..2 * L::LEN]];
                        let [value, winner] = greater(pairs(top, zero), pairs(bottom, zero.lit(2.0)), NanWins::Last);
                        value.store(&mut y[..L::LEN]);
                        winner.store(&mut winners[..L::LEN]);
                    } else {
                        let [value, winner] = greater(pairs(x, zero), pairs(&x[width..], zero.lit(2.0)), NanWins::Last);
                        value.store(y);
                        winner.store(winners);
                    }
                    (from, to) = (from + 2 * L::LEN, to + L::LEN);
                    if to >= end {
                        break;
                    }
                }
                to = end;
            }
        }
    }
    with_lanes!(T, |zero| on(zero, x, size, y, winners));
}

/// Sets `x`, whose planes have even sizes, to `y` at the winners and to zero elsewhere. `width` is that of `y`.
pub fn spread<T: Float>(y: &[T], winners: &[T], width: usize, x: &mut [T]) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, y: &[L::Float], winners: &[L::Float], width: usize, x: &mut [L::Float]) {
        let winners = &winners[..y.len()];
        for row in 0..x.len() / (2 * width) {
            let (first_tap, mut column) = (if row % 2 == 0 { zero } else { zero.lit(2.0) }, 0);
            while column < width {
                let from = row / 2 * width + column;
                let (y, winner) = (zero.load(&y[from..]), zero.load(&winners[from..]));
                let left = select(winner.equals(first_tap), y, zero);
                let (low, high) = left.interleave(select(winner.equals(first_tap + 1.0), y, zero));
                let x = &mut x[2 * (row * width + column)..];
                low.store(x);
                if 2 * (width - column) > L::LEN {
                    high.store(&mut x[L::LEN..]);
                }
                column += L::LEN;
            }
        }
    }
    with_lanes!(T, |zero| on(zero, y, winners, width, x));
}
