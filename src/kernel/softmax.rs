//! Softmax and its relatives, along contiguous rows.
//!
//! The exponentials of many rows are taken in one flat pass, so short rows still fill the lanes.

use super::pack::{SQUARE, positions};
use super::reduce::{Monoid, Sum, sum};
use super::{Scratch, threads};
use crate::num::{Float, Lane, Twin, real, select, with_lanes};
use crate::rules::Number;

/// The work on one element, in additions.
const COST: usize = 6;
/// Rows are taken in groups of about this many elements, which stay in the first-level cache.
const GROUP: usize = 2048;

/// The greatest of `x` or of `-x`. It need not keep a NaN, which its own exponential spreads over the row.
struct Peak<const NEGATED: bool>;

impl<const NEGATED: bool> Monoid for Peak<NEGATED> {
    const IDENTITY: f64 = if NEGATED { f64::INFINITY } else { f64::NEG_INFINITY };

    #[inline(always)]
    fn join<L: Lane>(a: L, b: L) -> L {
        if NEGATED { a.min(b) } else { a.max(b) }
    }
}

/// Sets `probabilities` to the softmax of each row of `scale * x`; a row that is all `-inf` gives zeros.
///
/// `logsumexp` of a row is `shifts + logs`. The two are kept apart because a large shift would swallow the logarithm.
pub fn softmax<T: Float>(x: &[T], scale: f64, probabilities: &mut [T], shifts: &mut [T], logs: &mut [T]) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, x: &[L::Float], scale: f64, [out, shifts, logs]: [&mut [L::Float]; 3]) {
        let width = x.len() / shifts.len();
        let rows = (GROUP / width).clamp(1, L::LEN);
        let groups = x.chunks(rows * width).zip(out.chunks_mut(rows * width));
        for ((x, out), (shifts, logs)) in groups.zip(shifts.chunks_mut(rows).zip(logs.chunks_mut(rows))) {
            let mut each = [L::Float::default(); SQUARE];
            let peaks = if scale < 0.0 {
                Peak::<true>::of_rows(zero, x, width)
            } else {
                Peak::<false>::of_rows(zero, x, width)
            };
            let peaks = select(peaks.abs().equals(f64::INFINITY), zero, peaks);
            (peaks * scale).store(shifts);
            peaks.store(&mut each);
            for ((x, out), &peak) in x.chunks_exact(width).zip(out.chunks_exact_mut(width)).zip(&each) {
                for (x, out) in x.chunks(L::LEN).zip(out.chunks_mut(L::LEN)) {
                    ((zero.load(x) - zero.splat(peak)) * scale).store(out);
                }
            }
            for out in out.chunks_mut(2 * L::LEN) {
                real::exp(Twin(zero, zero).load(out)).store(out);
            }
            let totals = if width <= 2 * GROUP { Sum::of_rows(zero, out, width) } else { zero.splat(sum(out)) };
            totals.store(logs);
            select(totals.equals(0.0), zero, zero.lit(1.0) / totals).store(&mut each);
            for (out, &factor) in out.chunks_exact_mut(width).zip(&each) {
                for out in out.chunks_mut(L::LEN) {
                    (zero.load(out) * zero.splat(factor)).store(out);
                }
            }
        }
        for logs in logs.chunks_mut(L::LEN) {
            real::ln(zero.lit(1.0).load(logs)).store(logs);
        }
    }
    if x.is_empty() {
        shifts.fill(T::default());
        return logs.fill(T::neg_infinity());
    }
    let (rows, width) = (shifts.len(), x.len() / shifts.len());
    threads::split_rows([probabilities, shifts, logs], rows, 1, COST * x.len(), |rows, outputs| {
        let x = &x[rows.start * width..rows.end * width];
        with_lanes!(T, |zero| on(zero, x, scale, outputs));
    });
}

/// [`softmax`] for a caller that wants only the shifts and logarithms, which it returns one after the other.
pub fn normalisers<T: Float>(x: &[T], rows: usize, scale: f64, probabilities: &mut [T]) -> Scratch<T> {
    let mut both = Scratch::new(2 * rows);
    let (shifts, logs) = both.split_at_mut(rows);
    softmax(x, scale, probabilities, shifts, logs);
    both
}

/// Sets `out` to each row of `x` less its `logsumexp`; a row that is all `-inf` stays so.
pub fn log_softmax<T: Float>(x: &[T], rows: usize, out: &mut [T]) {
    let normalisers = normalisers(x, rows, 1.0, out);
    let (shifts, logs) = normalisers.split_at(rows);
    map_rows(out, rows, |row, range, out| {
        let log = if logs[row] == T::neg_infinity() { T::default() } else { logs[row] };
        out.iter_mut().zip(&x[range]).for_each(|(out, &x)| *out = x - shifts[row] - log);
    });
}

/// `scale * y * (g - Σ y g)`: the pullback of a softmax `y` with `rows` rows.
pub fn softmax_pullback<T: Float>(y: &[T], g: &[T], rows: usize, scale: f64, out: &mut [T], accumulate: bool) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, [y, g]: [&[L::Float]; 2], scale: f64, out: &mut [L::Float], accumulate: bool) {
        let mut total = zero;
        for (y, g) in y.chunks(GROUP).zip(g.chunks(GROUP)) {
            let mut part = zero;
            for (y, g) in y.chunks(L::LEN).zip(g.chunks(L::LEN)) {
                part = part + zero.load(y).mul0(zero.load(g));
            }
            total = total + part;
        }
        let total = Sum::across(total);
        for ((y, g), out) in y.chunks(L::LEN).zip(g.chunks(L::LEN)).zip(out.chunks_mut(L::LEN)) {
            (zero.load(y).mul0(zero.load(g) - total) * scale).put(out, accumulate);
        }
    }
    map_rows(out, rows, |_, range, out| {
        with_lanes!(T, |zero| on(zero, [&y[range.clone()], &g[range]], scale, out, accumulate));
    });
}

/// `(probabilities - one_hot(labels)) * g`, with one label and one `g` for each row.
pub fn cross_entropy_pullback<T: Float>(probabilities: &[T], labels: &[usize], g: &[T], out: &mut [T], add: bool) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, p: &[L::Float], labels: &[usize], g: &[L::Float], out: &mut [L::Float], add: bool) {
        let width = p.len() / labels.len();
        let (positions, one) = (positions(zero), zero.lit(1.0));
        for (row, (p, out)) in p.chunks_exact(width).zip(out.chunks_exact_mut(width)).enumerate() {
            let (g, label) = (zero.splat(g[row]), labels[row]);
            for (i, (p, out)) in p.chunks(L::LEN).zip(out.chunks_mut(L::LEN)).enumerate() {
                let lane = label.wrapping_sub(i * L::LEN).min(L::LEN) as u8;
                let miss = zero.load(p) - select(positions.equals(f64::from(lane)), one, zero);
                miss.mul0(g).put(out, add);
            }
        }
    }
    if let Some(width) = out.len().checked_div(labels.len()) {
        threads::split_rows([out], labels.len(), 1, 2 * probabilities.len(), |rows, [out]| {
            let p = &probabilities[rows.start * width..rows.end * width];
            with_lanes!(T, |zero| on(zero, p, &labels[rows.clone()], &g[rows], out, add));
        });
    }
}

/// Calls `work` with each row's number, its range in the whole, and its part of `out`.
#[inline(always)]
fn map_rows<T: Float>(out: &mut [T], rows: usize, work: impl Fn(usize, std::ops::Range<usize>, &mut [T]) + Sync) {
    if !out.is_empty() {
        let (width, cost) = (out.len() / rows, 3 * out.len());
        threads::split_rows([out], rows, 1, cost, |rows, [out]| {
            rows.zip(out.chunks_exact_mut(width)).for_each(|(row, out)| work(row, row * width..(row + 1) * width, out));
        });
    }
}
