//! Softmax and its relatives, along contiguous rows.
//!
//! The exponentials of many rows are taken in one flat pass, so short rows still fill the lanes.

use crate::device::cpu::Scratch;
use crate::device::cpu::reduce::{Monoid, Sum, sum};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::square::{SQUARE, positions};
use crate::device::cpu::vector::sum::blocked_sums;
use crate::num::{Float, HostLanes, Twin, real, select, with_lanes};
use crate::prim::LEADING;
use crate::rules::Number;

/// The work on one element, in additions.
const COST: usize = 6;
/// Rows are taken in groups of about this many elements, which stay in the first-level cache.
const GROUP: usize = 2048;
/// A longer row is taken a group at a time.
const LONG: usize = 2 * GROUP;

/// The greatest of `x` or of `-x`. It need not keep a NaN, which its own exponential spreads over the row.
struct Peak<const NEGATED: bool>;

impl<const NEGATED: bool> Monoid for Peak<NEGATED> {
    const IDENTITY: f64 = if NEGATED { f64::INFINITY } else { f64::NEG_INFINITY };

    #[inline(always)]
    fn join<L: HostLanes>(a: L, b: L) -> L {
        if NEGATED { a.min(b) } else { a.max(b) }
    }
}

/// How many rows are taken together. Only rows that are short come in groups.
#[inline(always)]
fn group_rows<L: HostLanes>(width: usize) -> usize {
    (GROUP / width).clamp(1, L::LEN)
}

/// The sum of each row of a group, one in each lane.
#[inline(always)]
fn row_sums<L: HostLanes>(zero: L, x: &[L::Float], width: usize) -> L {
    if width <= LONG { Sum::of_rows(zero, x, width) } else { zero.splat(sum(x)) }
}

/// Like [`row_sums`], of the elements whose key is below `limit`.
#[inline(always)]
fn row_sums_below<L: HostLanes>(zero: L, [x, keys]: [&[L::Float]; 2], limit: f64, width: usize) -> L {
    let mut sums = [zero; SQUARE];
    for (sum, (x, keys)) in sums.iter_mut().zip(x.chunks_exact(width).zip(keys.chunks_exact(width))) {
        [*sum] = blocked_sums!(L, zero, width, 1, |at, sums| {
            sums[0] = sums[0] + select(zero.load(at.of(keys)).lt(limit), zero.load(at.of(x)), zero);
        });
    }
    Sum::across_each(sums)
}

/// Sets each row of `powers` to `exp((x * unit - peak * unit) * rest)`.
#[inline(always)]
fn exponentials<L: HostLanes>(
    [x, peaks]: [&[L::Float]; 2],
    [unit, rest]: [L; 2],
    width: usize,
    powers: &mut [L::Float],
) {
    let zero = unit.lit(0.0);
    for ((x, powers), &peak) in x.chunks(width).zip(powers.chunks_mut(width)).zip(peaks) {
        let shift = -zero.splat(peak) * unit;
        for_vectors!(L, width, |at| (zero.load(at.of(x)).quick_mul_add(unit, shift) * rest).store(at.of_mut(powers)));
    }
    for powers in powers.chunks_mut(2 * L::LEN) {
        real::exp(Twin(zero, zero).load(powers)).store(powers);
    }
}

/// Where a total of exponentials is mostly the 1 that the peak adds, in which the rest of the row may drown.
#[inline(always)]
fn has_leader<L: HostLanes>(totals: L) -> L::Mask {
    totals.ge(1.0) & totals.lt((-LEADING).exp())
}

/// What is wanted of each row. Where there are logarithms, its `logsumexp` is `shift + log`. The two are kept apart
/// because a large shift would swallow the logarithm.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Probabilities,
    /// And the probabilities.
    Logarithms,
    LogProbabilities,
}

/// The softmax of each row of `scale * x`; a row that is all `-inf` gives zeros.
fn normalise<T: Float>(x: &[T], rows: usize, scale: f64, wanted: Wanted, out: &mut [T]) -> Scratch<T> {
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        x: &[L::Float],
        scale: f64,
        wanted: Wanted,
        [out, shifts, logs]: [&mut [L::Float]; 3],
    ) {
        let width = x.len() / shifts.len();
        let rows = group_rows::<L>(width);
        // A difference of halves cannot overflow before a small scale brings it back.
        let unit = if scale.abs() < 1.0 { 0.5 } else { 1.0 };
        let (unit, rest) = (zero.lit(unit), zero.lit(scale / unit));
        // Were the exponentials scaled in place, the load of each short row would wait for the store of the last.
        let is_long = width > LONG;
        let (piece, pieces) = if is_long { (GROUP, width.div_ceil(GROUP)) } else { (rows * width, 0) };
        let mut room = Scratch::new(piece + 2 * pieces);
        let (room, sums) = room.split_at_mut(piece);
        let groups = x.chunks(rows * width).zip(out.chunks_mut(rows * width));
        for ((x, out), (shifts, logs)) in groups.zip(shifts.chunks_mut(rows).zip(logs.chunks_mut(rows))) {
            let [mut each_peak, mut each] = [[L::Float::default(); SQUARE]; 2];
            let peaks = if scale < 0.0 {
                Peak::<true>::of_rows(zero, x, width)
            } else {
                Peak::<false>::of_rows(zero, x, width)
            };
            let peaks = select(peaks.abs().equals(f64::INFINITY), zero, peaks);
            (peaks * scale).store(shifts);
            peaks.store(&mut each_peak);
            // The exponentials of a long row go straight to its result, if that is what they become.
            let is_in_place = is_long && wanted != Wanted::LogProbabilities;
            let (mut totals, mut rests) = (zero, zero);
            for (i, x) in x.chunks(piece).enumerate() {
                let powers = if is_in_place { &mut out[i * piece..][..x.len()] } else { &mut room[..x.len()] };
                let width = width.min(x.len());
                exponentials([x, &each_peak], [unit, rest], width, powers);
                totals = Sum::of_rows(zero, powers, width);
                let needs_rests = wanted != Wanted::Probabilities && L::any(has_leader(totals));
                rests = if needs_rests { row_sums_below(zero, [powers, powers], 1.0, width) } else { totals };
                if is_long {
                    totals.store(&mut sums[i..=i]);
                    rests.store(&mut sums[pieces + i..][..1]);
                }
            }
            if is_long {
                (totals, rests) = (zero.splat(sum(&sums[..pieces])), zero.splat(sum(&sums[pieces..])));
            }
            let (mut row_logs, is_masked) = (zero, totals.equals(0.0));
            if wanted != Wanted::Probabilities {
                let rests = select(has_leader(totals), rests, totals - 1.0);
                row_logs = real::ln_1p(select(is_masked, zero, rests));
                select(is_masked, zero.lit(f64::NEG_INFINITY), row_logs).store(logs);
            }
            let out = out.chunks_mut(width);
            if wanted == Wanted::LogProbabilities {
                row_logs.store(&mut each);
                for ((out, x), (&peak, &log)) in out.zip(x.chunks(width)).zip(each_peak.iter().zip(&each)) {
                    let (peak, log) = (zero.splat(peak), zero.splat(log));
                    for_vectors!(L, width, |at| (zero.load(at.of(x)) - peak - log).store(at.of_mut(out)));
                }
            } else {
                select(is_masked, zero, zero.lit(1.0) / totals).store(&mut each);
                for ((out, powers), &factor) in out.zip(room.chunks(width)).zip(&each) {
                    let factor = zero.splat(factor);
                    if is_in_place {
                        for_vectors!(L, width, |at| (zero.load(at.of(out)) * factor).store(at.of_mut(out)));
                    } else {
                        for_vectors!(L, width, |at| (zero.load(at.of(powers)) * factor).store(at.of_mut(out)));
                    }
                }
            }
        }
    }
    let mut both = Scratch::new(2 * rows);
    let (shifts, logs) = both.split_at_mut(rows);
    if x.is_empty() {
        shifts.fill(T::default());
        logs.fill(T::neg_infinity());
    } else {
        let width = x.len() / rows;
        threads::split_rows([out, shifts, logs], rows, 1, COST * x.len(), |rows, outputs| {
            let x = &x[rows.start * width..rows.end * width];
            with_lanes!(T, |zero| on(zero, x, scale, wanted, outputs));
        });
    }
    both
}

/// Sets `out` to the softmax of each row of `scale * x`.
pub fn softmax<T: Float>(x: &[T], rows: usize, scale: f64, out: &mut [T]) {
    normalise(x, rows, scale, Wanted::Probabilities, out);
}

/// All the rows' shifts and then all their logarithms. `probabilities` gets the softmax.
pub fn normalisers<T: Float>(x: &[T], rows: usize, probabilities: &mut [T]) -> Scratch<T> {
    normalise(x, rows, 1.0, Wanted::Logarithms, probabilities)
}

/// Sets `out` to each row of `x` less its `logsumexp`; a row that is all `-inf` stays so.
pub fn log_softmax<T: Float>(x: &[T], rows: usize, out: &mut [T]) {
    normalise(x, rows, 1.0, Wanted::LogProbabilities, out);
}

/// `scale * y * (g - Σ y g)`: the pullback of a softmax `y` with `rows` rows.
pub fn softmax_pullback<T: Float>(y: &[T], g: &[T], rows: usize, scale: f64, out: &mut [T], accumulate: bool) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, [y, g]: [&[L::Float]; 2], scale: f64, out: &mut [L::Float], accumulate: bool) {
        let [total] = blocked_sums!(L, zero, y.len(), 1, |at, sums| {
            sums[0] = sums[0] + zero.load(at.of(y)).mul0(zero.load(at.of(g)));
        });
        let total = Sum::across(total);
        for ((y, g), out) in y.chunks(L::LEN).zip(g.chunks(L::LEN)).zip(out.chunks_mut(L::LEN)) {
            (zero.load(y).mul0(zero.load(g) - total) * scale).put(out, accumulate);
        }
    }
    if !out.is_empty() {
        let width = out.len() / rows;
        threads::split_rows([out], rows, 1, 3 * y.len(), |rows, [out]| {
            with_lanes!(T, |zero| for (row, out) in rows.zip(out.chunks_mut(width)) {
                on(zero, [&y[row * width..][..width], &g[row * width..][..width]], scale, out, accumulate);
            });
        });
    }
}

/// `g - eʸ Σ g`: the pullback of a log-softmax `y` with `rows` rows.
pub fn log_softmax_pullback<T: Float>(y: &[T], g: &[T], rows: usize, out: &mut [T], add: bool) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, [y, g]: [&[L::Float]; 2], width: usize, out: &mut [L::Float], add: bool) {
        let group = group_rows::<L>(width) * width;
        for ((y, g), out) in y.chunks(group).zip(g.chunks(group)).zip(out.chunks_mut(group)) {
            let (sums, peaks) = (row_sums(zero, g, width), Peak::<false>::of_rows(zero, y, width));
            let [mut totals, mut leaders] = [[L::Float::default(); SQUARE]; 2];
            sums.store(&mut totals);
            if L::any(peaks.ge(LEADING)) {
                let rests = row_sums_below(zero, [g, y], LEADING, width);
                (-real::exp_m1(peaks.max(LEADING)).mul0(sums) - rests).store(&mut leaders);
            }
            let rows = y.chunks_exact(width).zip(g.chunks_exact(width)).zip(out.chunks_exact_mut(width));
            for (((y, g), out), (&total, &leader)) in rows.zip(totals.iter().zip(&leaders)) {
                for ((y, g), out) in y.chunks(L::LEN).zip(g.chunks(L::LEN)).zip(out.chunks_mut(L::LEN)) {
                    let y = zero.load(y);
                    let usual = zero.load(g) - real::exp(y).mul0(zero.splat(total));
                    select(y.ge(LEADING), zero.splat(leader), usual).put(out, add);
                }
            }
        }
    }
    if !out.is_empty() {
        let width = out.len() / rows;
        threads::split_rows([out], rows, 1, COST * y.len(), |rows, [out]| {
            let part = rows.start * width..rows.end * width;
            with_lanes!(T, |zero| on(zero, [&y[part.clone()], &g[part]], width, out, add));
        });
    }
}

/// `(probabilities - one_hot(labels)) * g`, with one label, one loss and one `g` for each row.
pub fn cross_entropy_pullback<T: Float>([p, losses, g]: [&[T]; 3], labels: &[usize], out: &mut [T], add: bool) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, [p, losses, g]: [&[L::Float]; 3], labels: &[usize], out: &mut [L::Float], add: bool) {
        let (width, positions) = (p.len() / labels.len(), positions(zero));
        let mut misses = [L::Float::default(); SQUARE];
        for (row, (p, out)) in p.chunks_exact(width).zip(out.chunks_exact_mut(width)).enumerate() {
            if row % L::LEN == 0 {
                real::exp_m1((-zero.load(&losses[row..])).max(LEADING)).store(&mut misses);
            }
            let (g, label, leads) = (zero.splat(g[row]), labels[row], zero.splat(losses[row]).le(-LEADING));
            let miss = select(leads, zero.splat(misses[row % L::LEN]), zero.splat(p[label]) - 1.0);
            for (i, (p, out)) in p.chunks(L::LEN).zip(out.chunks_mut(L::LEN)).enumerate() {
                let lane = label.wrapping_sub(i * L::LEN).min(L::LEN) as u8;
                select(positions.equals(f64::from(lane)), miss, zero.load(p)).mul0(g).put(out, add);
            }
        }
    }
    if let Some(width) = out.len().checked_div(labels.len()) {
        threads::split_rows([out], labels.len(), 1, 2 * p.len(), |rows, [out]| {
            let parts = [&p[rows.start * width..rows.end * width], &losses[rows.clone()], &g[rows.clone()]];
            with_lanes!(T, |zero| on(zero, parts, &labels[rows], out, add));
        });
    }
}
