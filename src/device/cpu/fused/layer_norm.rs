//! Layer and RMS normalisation of contiguous rows.
//!
//! Rows are taken in groups with one lane for each, so that short rows share their sums across lanes and their roots.

use super::rescaled::{Groups, is_extreme};
use crate::device::cpu::map::copy;
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::reduce::{Fold, Monoid, Sum, reduce};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::sum::blocked_sums;
use crate::device::cpu::{Call, Target, View};
use crate::num::{Float, HostLanes, with_lanes};
use crate::prim::LayerNorm;

const STATISTICS: usize = LayerNorm::STATISTICS;
/// How many rows add their gradients for the weight and the bias to one partial sum.
pub const BLOCK: usize = 64;
/// A group of more than four rows has at most this many elements, and so stays in the first-level cache.
const GROUP: usize = 2048;

/// `(x - mean) / √(variance + eps) * weight + bias` along rows.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub x: &'a [T],
    /// Not zero.
    pub width: usize,
    pub weight: Option<&'a [T]>,
    /// If not, the mean is taken to be zero.
    pub centred: bool,
}

#[inline(always)]
fn group<L: HostLanes>(width: usize) -> usize {
    (GROUP / width).max(4).min(L::LEN)
}

/// Sets `out`, and `statistics` to three runs of one number a row: a rough mean, what that is short of the mean, and
/// the reciprocal of the deviation. A mean in two parts keeps its accuracy when it dwarfs the deviation.
pub fn forward<T: Float>(rows: Rows<'_, T>, bias: Option<&[T]>, eps: f64, out: &mut [T], statistics: &mut [T]) {
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        Rows { x, width, weight, centred }: Rows<'_, L::Float>,
        bias: Option<&[L::Float]>,
        eps: f64,
        [out, means, rests, scales]: [&mut [L::Float]; 4],
    ) {
        let group = group::<L>(width);
        for first in (0..means.len()).step_by(group) {
            let own = first..means.len().min(first + group);
            let (mut sums, mut squares) = ([zero; SQUARE], [zero; SQUARE]);
            if centred {
                for (sum, row) in sums.iter_mut().zip(own.clone()) {
                    let x = &x[row * width..][..width];
                    [*sum] = blocked_sums!(L, zero, width, 1, |at, sums| sums[0] = sums[0] + zero.load(at.of(x)));
                }
            }
            (Sum::across_each(sums) / width as f64).store(&mut means[own.clone()]);
            for ((sum, square), row) in sums.iter_mut().zip(&mut squares).zip(own.clone()) {
                let (x, mean) = (&x[row * width..][..width], zero.splat(means[row]));
                [*sum, *square] = blocked_sums!(L, zero, width, 2, |at, sums| {
                    let offset = mean.load(at.of(x)) - mean;
                    sums = [sums[0] + offset, offset.quick_mul_add(offset, sums[1])];
                });
            }
            let rest = if centred { Sum::across_each(sums) / width as f64 } else { zero };
            let variance = (Sum::across_each(squares) / width as f64 - rest * rest).at_least(0.0);
            rest.store(&mut rests[own.clone()]);
            (zero.lit(1.0) / (variance + eps).sqrt()).store(&mut scales[own.clone()]);
            let (x, out) = (&x[first * width..own.end * width], &mut out[first * width..own.end * width]);
            let (means, rests, scales) = (&means[own.clone()], &rests[own.clone()], &scales[own]);
            for_vectors!(L, width, |at| {
                let weight = if let Some(weight) = weight { zero.load(at.of(weight)) } else { zero.lit(1.0) };
                let bias = if let Some(bias) = bias { zero.load(at.of(bias)) } else { zero.lit(-0.0) };
                for row in 0..means.len() {
                    let at = at.plus(row * width);
                    let y = (zero.load(at.of(x)) - zero.splat(means[row]) - zero.splat(rests[row]))
                        * zero.splat(scales[row]);
                    y.quick_mul_add(weight, bias).store(at.of_mut(out));
                }
            });
        }
    }
    let count = statistics.len() / STATISTICS;
    let (means, others) = statistics.split_at_mut(count);
    let (rests, scales) = others.split_at_mut(count);
    threads::split_rows([out, means, rests, scales], count, 1, 3 * rows.x.len(), |own, outputs| {
        let rows = Rows { x: &rows.x[own.start * rows.width..own.end * rows.width], ..rows };
        with_lanes!(T, |zero| on(zero, rows, bias, eps, outputs));
    });
}

/// Where [`backward`] puts the gradients. One that is not wanted is empty.
pub struct Gradients<'a, T> {
    pub x: &'a mut [T],
    /// Whether to add to `x`.
    pub accumulate: bool,
    /// For each [`BLOCK`] of rows, its share of the weight's gradient and then of the bias's.
    pub partial: &'a mut [T],
}

/// Pulls the cotangent `g` back to the rows, the weight and the bias, in one pass over memory.
pub fn backward<T: Float>(rows: Rows<'_, T>, statistics: &[T], g: &[T], out: Gradients<'_, T>) {
    /// For one block.
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        Rows { x, width, weight, centred }: Rows<'_, L::Float>,
        [means, rests, scales]: [&[L::Float]; STATISTICS],
        g: &[L::Float],
        out: Gradients<'_, L::Float>,
    ) {
        out.partial.fill(Default::default());
        let group = group::<L>(width);
        for first in (0..means.len()).step_by(group) {
            let own = first..means.len().min(first + group);
            let (mut plain, mut along) = ([zero; SQUARE], [zero; SQUARE]);
            let (x, g) = (&x[first * width..own.end * width], &g[first * width..own.end * width]);
            let (means, rests, scales) = (&means[own.clone()], &rests[own.clone()], &scales[own.clone()]);
            let summed = if out.x.is_empty() { 0 } else { means.len() };
            for ((plain, along), row) in plain.iter_mut().zip(&mut along).zip(0..summed) {
                let (x, g) = (&x[row * width..][..width], &g[row * width..][..width]);
                let (mean, rest, scale) = (zero.splat(means[row]), zero.splat(rests[row]), zero.splat(scales[row]));
                [*plain, *along] = blocked_sums!(L, zero, width, 2, |at, sums| {
                    let (y, g) = ((mean.load(at.of(x)) - mean - rest) * scale, zero.load(at.of(g)));
                    let g = if let Some(weight) = weight { g * zero.load(at.of(weight)) } else { g };
                    sums = [sums[0] + g, g.quick_mul_add(y, sums[1])];
                });
            }
            let mut plain = if centred { Sum::across_each(plain) / width as f64 } else { zero };
            let mut along = -Sum::across_each(along) / width as f64;
            let dx = out.x.get_mut(first * width..own.end * width).unwrap_or_default();
            for_vectors!(L, width, |at| {
                let weight = if let Some(weight) = weight { zero.load(at.of(weight)) } else { zero.lit(1.0) };
                let (mut d_weight, mut d_bias) = (zero, zero);
                for row in 0..means.len().min(L::LEN) {
                    let (at, scale) = (at.plus(row * width), zero.splat(scales[row]));
                    let y = (zero.load(at.of(x)) - zero.splat(means[row]) - zero.splat(rests[row])) * scale;
                    let g = zero.load(at.of(g));
                    (d_weight, d_bias) = (g.quick_mul_add(y, d_weight), d_bias + g);
                    if !dx.is_empty() {
                        let (plain, along) = (zero.splat(*plain.lane(row)), zero.splat(*along.lane(row)));
                        (y.quick_mul_add(along, g * weight - plain) * scale).put(at.of_mut(dx), out.accumulate);
                    }
                }
                if !out.partial.is_empty() {
                    d_weight.put(at.of_mut(out.partial), true);
                    d_bias.put(at.plus(width).of_mut(out.partial), true);
                }
            });
        }
    }
    let (count, width, accumulate) = (statistics.len() / STATISTICS, rows.width, out.accumulate);
    let unit = if out.partial.is_empty() { 1 } else { BLOCK };
    let (outputs, sizes) = ([out.x, out.partial], [unit * width, 2 * width]);
    threads::split_chunks(outputs, sizes, count.div_ceil(unit), 1, 5 * g.len(), &|own, [dx, partial]| {
        let (mut dx, mut partial) = (dx.chunks_mut(BLOCK * width), partial.chunks_mut(2 * width));
        let own = own.start * unit..count.min(own.end * unit);
        for first in own.clone().step_by(BLOCK) {
            let end = own.end.min(first + BLOCK);
            let (start, len) = (first * width, (end - first) * width);
            let (x, partial) = (dx.next().unwrap_or_default(), partial.next().unwrap_or_default());
            let out = Gradients { x, accumulate, partial };
            let statistics = std::array::from_fn(|i| &statistics[i * count..][first..end]);
            let rows = Rows { x: &rows.x[start..][..len], ..rows };
            with_lanes!(T, |zero| on(zero, rows, statistics, &g[start..][..len], out));
        }
    });
}

impl<'a, T: Float> Rows<'a, T> {
    fn of(norm: &LayerNorm, call: &Call<'_, 'a, '_>) -> Self {
        let weight = norm.affine()[0].map(|i| call.input(i).slice());
        Self { x: call.input(0).slice(), width: norm.width, weight, centred: norm.centred }
    }

    /// Lends `work` the rows if their statistics show that the vectorized kernels cannot take them.
    fn if_extreme(self, eps: f64, statistics: &[T], work: impl FnOnce(Groups<'_, T>)) -> bool {
        let Self { x, width, weight, centred } = self;
        let found = is_extreme(statistics[x.len() / width * (STATISTICS - 1)..].iter().copied());
        if found {
            work(Groups { x, weight, centred, eps, len: width, place: &|row, i| (row * width + i, i) });
        }
        found
    }
}

/// Runs `norm` as a primitive.
pub fn run<T: Float>(norm: &LayerNorm, call: &Call<'_, '_, '_>, out: &mut [T], statistics: &mut [T]) {
    let (rows, bias) = (Rows::of(norm, call), norm.affine()[1].map(|i| call.input(i).slice()));
    forward(rows, bias, norm.eps, out, statistics);
    rows.if_extreme(norm.eps, statistics, |rows| rows.forward(bias, out));
}

/// Runs the pullback of `norm` as a primitive.
pub fn pullback<T: Float>(norm: &LayerNorm, call: &mut Call<'_, '_, '_>) {
    let (rows, width, count) = (Rows::<T>::of(norm, call), norm.width, call.count());
    let [statistics, g] = [count - 2, count - 1].map(|i| call.input(i).slice());
    let mut outs = || [Some(0), norm.affine()[0], norm.affine()[1]].map(|input| call.out(input?));
    if rows.if_extreme(norm.eps, statistics, |rows| rows.pullback(g, width, outs())) {
        return;
    }
    let [dx, affine @ ..] = outs();
    let blocks = if affine.iter().any(Option::is_some) { (rows.x.len() / width).div_ceil(BLOCK) } else { 0 };
    let partial = Temporary::new(&[blocks, 2, width], T::DTYPE, |partial| {
        let accumulate = dx.as_ref().is_some_and(|dx| dx.accumulate);
        let out = Gradients { x: dx.map_or(&mut [], Target::slice), accumulate, partial: partial.slice() };
        backward(rows, statistics, g, out);
    });
    if affine.iter().any(Option::is_some) {
        let sums =
            Temporary::new(&[2, width], T::DTYPE, |sums| partial.with_view(|x| reduce(Fold::Sum, x, 1, 1.0, sums)));
        sums.with_view(|sums| {
            let wanted = sums.slice::<T>().chunks(width).zip(affine).filter_map(|(sums, out)| Some((sums, out?)));
            wanted.for_each(|(sums, out)| copy(View::of(sums, out.layout()), out));
        });
    }
}
