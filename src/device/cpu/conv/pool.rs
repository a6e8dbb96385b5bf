//! Max and average pooling, and their adjoints.

use super::pool_2x2;
use super::unfold::{AxisRange, Patch, SLACK, Taps, fold, unfold};
use crate::device::cpu::Scratch;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::argmax::{NanWins, greater};
use crate::num::{Arithmetic, Float, HostLanes, select, with_lanes};
use crate::prim::{Pooling, Slide};

/// The inputs that are pooled together, which stay in the first-level cache.
const BLOCK: usize = 4096;

/// A linear pooling: how much of each tap an output takes.
#[derive(Clone, Copy)]
pub enum Weighting<'a, T> {
    /// All of the tap with this number, for each output.
    Winner(&'a [T]),
    /// Equal parts of the taps within the input, and of those within its padding if `count_padding`.
    Equal { count_padding: bool },
}

impl Pooling {
    /// The floats in a plane of the input and of the output.
    fn lens(&self) -> [usize; 2] {
        [self.rows.input * self.columns.input, self.rows.output * self.columns.output]
    }

    fn taps(&self) -> usize {
        self.rows.taps * self.columns.taps
    }

    fn cost(&self) -> usize {
        (4 * self.planes * self.lens()[1]).saturating_mul(self.taps())
    }

    /// Whether the windows are squares of four that lie side by side within the input.
    fn is_2x2(&self) -> bool {
        let halves =
            |slide: Slide| (slide.taps, slide.stride, slide.padding, slide.output) == (2, 2, 0, slide.input / 2);
        halves(self.rows) && halves(self.columns)
    }

    /// How many planes are pooled together.
    fn block(&self) -> usize {
        (BLOCK / self.lens()[0].max(self.lens()[1])).clamp(1, self.planes)
    }

    /// What one tap reads of `count` planes from `first` on.
    fn under(&self, tap: usize, first: usize, count: usize) -> Patch {
        let axes = [
            AxisRange::all(count, self.lens()[0]),
            AxisRange::under(self.rows, 0..self.rows.output, tap / self.columns.taps, self.columns.input),
            AxisRange::under(self.columns, 0..self.columns.output, tap % self.columns.taps, 1),
        ];
        Patch { origin: first * self.lens()[0], axes }
    }

    /// `value` of each output's row and column, for a block of planes.
    fn table<T: Float>(&self, value: impl Fn(usize, usize) -> usize) -> Scratch<T> {
        let (len, mut table) = (self.lens()[1], Scratch::new(self.block() * self.lens()[1]));
        for (row, entries) in table[..len].chunks_exact_mut(self.columns.output).enumerate() {
            entries.iter_mut().enumerate().for_each(|(column, entry)| *entry = T::of(value(row, column) as f64));
        }
        (1..self.block()).for_each(|plane| table.copy_within(..len, plane * len));
        table
    }

    /// What each output of a block is divided by.
    fn divisors<T: Float>(&self, weighting: Weighting<'_, T>) -> Scratch<T> {
        let Weighting::Equal { count_padding } = weighting else { return Scratch::new(0) };
        self.table(|row, column| self.rows.counted(row, count_padding) * self.columns.counted(column, count_padding))
    }

    /// Sets `y` to the greatest input in each window, and `winners` to the first tap that has it. A NaN always wins.
    pub fn max<T: Float>(&self, x: &[T], y: &mut [T], winners: &mut [T]) {
        #[inline(always)]
        fn challenge<L: HostLanes>(tap: L, x: &[L::Float], best: &mut [L::Float], winners: &mut [L::Float]) {
            for ((x, best), winners) in x.chunks(L::LEN).zip(best.chunks_mut(L::LEN)).zip(winners.chunks_mut(L::LEN)) {
                let [value, winner] = greater([tap.load(best), tap.load(winners)], [tap.load(x), tap], NanWins::Last);
                value.store(best);
                winner.store(winners);
            }
        }
        if self.is_2x2() {
            return threads::split_rows([y, winners], self.planes, 1, self.cost() / 2, |own, [y, winners]| {
                let ([x_len, len], block) = (self.lens(), 4 * self.block());
                // The planes that were written last are still in cache.
                let blocks = y.chunks_mut(block * len).zip(winners.chunks_mut(block * len));
                for (first, (y, winners)) in own.step_by(block).zip(blocks).rev() {
                    pool_2x2::max(&x[first * x_len..], [self.rows.input, self.columns.input], y, winners);
                }
            });
        }
        // Padding never wins, even against `-∞`, so the first tap within the input starts as the winner.
        let first = |slide: Slide, output: usize| slide.padding.saturating_sub(output * slide.stride);
        let firsts =
            self.table::<T>(|row, column| first(self.rows, row) * self.columns.taps + first(self.columns, column));
        let (len, block) = (self.lens()[1], self.block());
        threads::split_rows([y, winners], self.planes, 1, self.cost(), |own, [y, winners]| {
            let mut unfolded = Scratch::new(block * len);
            for (first, (y, winners)) in
                own.step_by(block).zip(y.chunks_mut(block * len).zip(winners.chunks_mut(block * len)))
            {
                winners.copy_from_slice(&firsts[..y.len()]);
                for tap in 0..self.taps() {
                    unfold(x, &self.under(tap, first, y.len() / len), T::neg_infinity(), &mut unfolded);
                    match tap {
                        0 => y.copy_from_slice(&unfolded[..y.len()]),
                        _ => with_lanes!(T, |zero| challenge(zero.lit(tap as f64), &unfolded, y, winners)),
                    }
                }
            }
        });
    }

    /// Sets `y` to the weighted sum of each window of `x`.
    pub fn gather<T: Float>(&self, x: &[T], weighting: Weighting<'_, T>, y: &mut [T]) {
        let (len, block, divisors) = (self.lens()[1], self.block(), self.divisors(weighting));
        threads::split_rows([y], self.planes, 1, self.cost(), |own, [y]| {
            let mut unfolded = Scratch::new(block * len);
            for (first, y) in own.step_by(block).zip(y.chunks_mut(block * len)) {
                for tap in 0..self.taps() {
                    unfold(x, &self.under(tap, first, y.len() / len), T::default(), &mut unfolded);
                    put_weighted(&unfolded, weighting.skip(first * len), tap, y, tap > 0);
                }
                divide(y, &divisors);
            }
        });
    }

    /// The adjoint of [`gather`](Self::gather): sets `x` to the weighted `y`, or adds that.
    pub fn spread<T: Float>(&self, y: &[T], weighting: Weighting<'_, T>, x: &mut [T], accumulate: bool) {
        let ([x_len, len], block, divisors) = (self.lens(), self.block(), self.divisors(weighting));
        if let (Weighting::Winner(winners), true) = (weighting, self.is_2x2() && x_len == 4 * len && !accumulate) {
            return threads::split_rows([x], self.planes, 1, self.cost() / 2, |own, [x]| {
                // Whatever reads them next starts with the first planes, which are then still in cache.
                for (first, x) in own.step_by(4 * block).zip(x.chunks_mut(4 * block * x_len)).rev() {
                    pool_2x2::spread(&y[first * len..], &winners[first * len..], self.columns.output, x);
                }
            });
        }
        let Slide { input, output, taps, stride, padding, .. } = self.rows;
        let each_row_once = taps == stride && output * stride >= input + padding;
        threads::split_rows([x], self.planes, 1, self.cost(), |own, [x]| {
            let (width, step) = (self.columns.taps, (block * len).next_multiple_of(SLACK));
            let mut parts = Scratch::new(width * step + 2 * SLACK);
            for (first, x) in own.step_by(block).zip(x.chunks_mut(block * x_len)) {
                if !accumulate && !each_row_once {
                    x.fill(T::default());
                }
                let (planes, weighting) = (x.len() / x_len, weighting.skip(first * len));
                for tap in 0..self.taps() {
                    let out = &mut parts[SLACK + tap % width * step..][..planes * len];
                    put_weighted(&y[first * len..], weighting, tap, out, false);
                    divide(out, &divisors);
                    if (tap + 1) % width == 0 {
                        let taps = Taps { data: &parts, count: width, step, dilation: 1 };
                        fold(taps, &self.under(tap + 1 - width, 0, planes), x, accumulate || !each_row_once);
                    }
                }
            }
        });
    }
}

impl<T> Weighting<'_, T> {
    fn skip(self, outputs: usize) -> Self {
        if let Self::Winner(winners) = self { Self::Winner(&winners[outputs..]) } else { self }
    }
}

/// Sets `out` to those of `values` in which `tap` has a weight, or adds them.
fn put_weighted<T: Float>(values: &[T], weighting: Weighting<'_, T>, tap: usize, out: &mut [T], accumulate: bool) {
    #[inline(always)]
    fn on<L: HostLanes>(
        tap: L,
        values: &[L::Float],
        winners: Option<&[L::Float]>,
        out: &mut [L::Float],
        accumulate: bool,
    ) {
        for (i, out) in out.chunks_mut(L::LEN).enumerate() {
            let mut value = tap.load(&values[i * L::LEN..]);
            if let Some(winners) = winners {
                value = select(tap.load(&winners[i * L::LEN..]).equals(tap), value, tap.lit(0.0));
            }
            value.put(out, accumulate);
        }
    }
    let winners = if let Weighting::Winner(winners) = weighting { Some(winners) } else { None };
    with_lanes!(T, |zero| on(zero.lit(tap as f64), values, winners, out, accumulate));
}

/// Divides as many of `values` as there are divisors.
fn divide<T: Float>(values: &mut [T], divisors: &[T]) {
    with_lanes!(T, |_zero| for (value, &divisor) in values.iter_mut().zip(divisors) {
        *value /= divisor;
    });
}
