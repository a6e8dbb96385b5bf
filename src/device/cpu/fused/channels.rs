//! Statistics and affine maps of each channel of a tensor that is `[outer, channels, inner]`: batch normalisation.

use std::ops::Range;

use super::rescaled::{Groups, is_extreme};
use crate::device::cpu::Scratch;
use crate::device::cpu::map::copy;
use crate::device::cpu::reduce::partial_sums;
use crate::device::cpu::runtime::ranges::parts;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::{At, for_vectors};
use crate::device::cpu::vector::sum::{Partials, blocked_sums};
use crate::device::cpu::{Call, View};
use crate::memory::prefetch;
use crate::num::{Float, HostLanes, Lanes, Stored, Twin, select, with_lanes};
use crate::prim::ChannelNorm;
use crate::shape::Around;

/// Shorter rows fill too few lanes, so the vectors lie across channels.
const SHORTEST_ROW: usize = 16;
/// How many such rows are summed in registers, and how many of those sums in their own precision.
const BLOCK: [usize; 2] = [4, 32];
/// About how many of them show where the means lie.
const SAMPLE: usize = 64;

/// A cotangent, which passes only where `(x - centre) * gain + threshold` is not at most zero. That is how a ReLU's does.
#[derive(Clone, Copy)]
struct Gated<'a, T> {
    g: &'a [T],
    /// For each channel. An infinite threshold lets everything pass.
    gain: &'a [T],
    threshold: &'a [T],
}

/// Loads, and asks for what follows. The loops here are too long for the processor to run far ahead by itself.
#[inline(always)]
fn streamed<L: HostLanes>(rest: L, from: &[L::Float]) -> L {
    prefetch(from.as_ptr().cast(), true);
    rest.load(from)
}

#[inline(always)]
fn gated<L: HostLanes>(centred: L, g: &[L::Float], [gain, threshold]: [L; 2]) -> L {
    let zero = centred.lit(0.0);
    select(centred.quick_mul_add(gain, threshold).le(zero), zero, streamed(zero, g))
}

/// The terms of `[Σ g, Σ g (x - centre)]`, where a missing `g` stands for `x - centre`.
#[derive(Clone, Copy)]
struct Terms<'a, T> {
    x: &'a [T],
    centres: &'a [T],
    g: Option<Gated<'a, T>>,
}

impl<T: Float> Terms<'_, T> {
    /// Something of the centres, the gains and the thresholds, for which without `g` any numbers stand in.
    #[inline(always)]
    fn coefficients<R>(self, of: impl Fn(&[T]) -> R) -> [R; 3] {
        let (gain, threshold) = self.g.map_or((self.centres, self.centres), |g| (g.gain, g.threshold));
        [of(self.centres), of(gain), of(threshold)]
    }

    #[inline(always)]
    fn add<L: HostLanes<Float = T>>(self, at: At, [centre, gain, threshold]: [L; 3], [plain, weighted]: &mut [L; 2]) {
        let x = streamed(centre, at.of(self.x)) - centre;
        let g = if let Some(own) = self.g { gated(x, at.of(own.g), [gain, threshold]) } else { x };
        (*plain, *weighted) = (*plain + g, g.quick_mul_add(x, *weighted));
    }

    /// Both sums over one channel, whose coefficients are at `index`.
    fn along_rows(self, shape: Around, channel: usize, index: usize) -> [f64; 2] {
        #[inline(always)]
        fn on<L: HostLanes>(
            zero: L,
            terms: Terms<'_, L::Float>,
            shape: Around,
            [channel, index]: [usize; 2],
        ) -> [f64; 2] {
            let mut partials = Partials::new(zero);
            let own = terms.coefficients(
                #[inline(always)]
                |numbers| zero.splat(numbers[index]),
            );
            for row in 0..shape.outer {
                let start = (row * shape.len + channel) * shape.inner;
                let g = terms.g.map(|all| Gated { g: &all.g[start..][..shape.inner], ..all });
                let terms = Terms { x: &terms.x[start..][..shape.inner], g, ..terms };
                let sums = blocked_sums!(L, zero, shape.inner, 2, |at, sums| terms.add(at, own, &mut sums));
                if let Some([plain, weighted]) = partials.add(sums, row + 1 == shape.outer) {
                    return [plain.reduce_sum().as_f64(), weighted.reduce_sum().as_f64()];
                }
            }
            [0.0; 2]
        }
        with_lanes!(T, |zero| on(Twin(zero, zero), self, shape, [channel, index]))
    }

    /// Both sums over each channel of short rows, in pairs. It takes one of `every` along the outer axis.
    fn down_columns(self, shape: Around, every: usize) -> Scratch<f64> {
        #[inline(always)]
        fn on<L: HostLanes>(zero: L, terms: Terms<'_, L::Float>, rows: Range<usize>, step: usize, totals: &mut [f64]) {
            // Rows that are summed together lie far apart, so that memory is read in a few steady streams.
            let (width, apart) = (terms.centres.len(), rows.len().div_ceil(BLOCK[0]));
            let mut room = Scratch::new(2 * width);
            let (plain, weighted) = room.split_at_mut(width);
            for firsts in parts(rows.start..rows.start + apart, BLOCK[1]) {
                for first in firsts.clone() {
                    for_vectors!(L, width, |at| {
                        let own = terms.coefficients(
                            #[inline(always)]
                            |numbers| zero.load(at.of(numbers)),
                        );
                        let mut sums = [zero; 2];
                        for row in (0..BLOCK[0]).map(|i| first + i * apart) {
                            if row < rows.end {
                                terms.add(at.plus(row * step), own, &mut sums);
                            }
                        }
                        sums[0].put(at.of_mut(plain), first > firsts.start);
                        sums[1].put(at.of_mut(weighted), first > firsts.start);
                    });
                }
                for (totals, sums) in totals.chunks_exact_mut(width).zip([&*plain, &*weighted]) {
                    totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.as_f64());
                }
            }
        }
        let (mut pairs, width) = (Scratch::new(2 * shape.len), shape.len * shape.inner);
        let [centres, gain, threshold] = &self.coefficients(|numbers| per_column(numbers, shape.inner));
        let wide = Terms { x: self.x, centres, g: self.g.map(|Gated { g, .. }| Gated { g, gain, threshold }) };
        let (rows, cost) = (shape.outer.div_ceil(every), 2 * self.x.len() / every);
        let totals = partial_sums(rows, BLOCK[0] * BLOCK[1], 2 * width, cost, &|rows, totals| {
            with_lanes!(T, |zero| on(Twin(zero, zero), wide, rows, every * width, totals));
        });
        for (channel, pair) in pairs.as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [0, width].map(|first| totals[first + channel * shape.inner..][..shape.inner].iter().sum::<f64>());
        }
        pairs
    }
}

/// Each channel's number, once for each of its columns.
fn per_column<T: Float>(numbers: &[T], inner: usize) -> Scratch<T> {
    let mut columns = Scratch::new(numbers.len() * inner);
    if inner == 1 {
        columns.copy_from_slice(numbers);
    } else {
        columns.chunks_exact_mut(inner).zip(numbers).for_each(|(columns, &number)| columns.fill(number));
    }
    columns
}

/// Sets both outputs of each channel to what `work` gives for its number.
fn each_channel<T: Float>(shape: Around, outputs: [&mut [T]; 2], work: impl Fn(usize) -> [T; 2] + Sync) {
    threads::split_rows(outputs, shape.len, 1, 2 * shape.outer * shape.len * shape.inner, |channels, [a, b]| {
        for (channel, (a, b)) in channels.zip(a.iter_mut().zip(b)) {
            [*a, *b] = work(channel);
        }
    });
}

/// The mean and the variance, from both sums of `count` numbers around `centre`.
fn around<T: Float>(centre: T, sums: [f64; 2], count: usize) -> [T; 2] {
    let [shift, square] = sums.map(|sum| sum / count as f64);
    let spread = square - shift * shift;
    [centre.as_f64() + shift, if spread < 0.0 { 0.0 } else { spread }].map(T::of)
}

/// The mean and the variance of each channel. The variance is taken around a rough mean, so an offset does not cancel.
pub fn moments<T: Float>(x: &[T], shape: Around, means: &mut [T], variances: &mut [T]) {
    if shape.inner >= SHORTEST_ROW {
        return each_channel(shape, [means, variances], |channel| {
            let refined = |centre| {
                let sums = Terms { x, centres: &[centre], g: None }.along_rows(shape, channel, 0);
                around(centre, sums, x.len() / shape.len)
            };
            refined(refined(T::default())[0])
        });
    }
    // Here a pass does not stay in cache. So a sample gives the rough means, and there is a second only if one was far out.
    means.fill(T::default());
    for (round, every) in [(shape.outer / SAMPLE) | 1, 1, 1].into_iter().enumerate() {
        let (sums, mut are_near) = (Terms { x, centres: means, g: None }.down_columns(shape, every), true);
        for ((mean, variance), &sums) in means.iter_mut().zip(&mut *variances).zip(sums.as_chunks().0) {
            let centre = *mean;
            [*mean, *variance] = around(centre, sums, shape.outer.div_ceil(every) * shape.inner);
            are_near &= 4.0 * (*mean - centre).as_f64().powi(2) <= variance.as_f64();
        }
        if round > 0 && are_near {
            break;
        }
    }
}

/// `Σ g` and `Σ g (x - mean)` over each channel.
fn projections<T: Float>(terms: Terms<'_, T>, shape: Around, outputs: [&mut [T]; 2]) {
    let pairs = (shape.inner < SHORTEST_ROW).then(|| terms.down_columns(shape, 1));
    let pairs = pairs.as_deref().map(|pairs| pairs.as_chunks().0);
    each_channel(shape, outputs, |channel| {
        pairs.map_or_else(|| terms.along_rows(shape, channel, channel), |pairs| pairs[channel]).map(T::of)
    });
}

/// `(x - centre) * scale + shift + g * gain`, with each coefficient but `x` and `g` given for each channel.
#[derive(Clone, Copy)]
struct Affine<'a, T> {
    centre: &'a [T],
    scale: &'a [T],
    shift: &'a [T],
    plus: Option<Gated<'a, T>>,
    /// Without `g`, the least that it gives.
    floor: T,
}

impl<T: Float> Affine<'_, T> {
    fn apply(self, x: &[T], shape: Around, out: &mut [T], accumulate: bool) {
        if shape.inner >= SHORTEST_ROW {
            return threads::split_rows([out], shape.outer * shape.len, 1, 2 * x.len(), |rows, [out]| {
                with_lanes!(T, |zero| for (row, out) in rows.zip(out.chunks_mut(shape.inner)) {
                    let lanes = self.coefficients(
                        #[inline(always)]
                        |numbers| zero.splat(numbers[row % shape.len]),
                    );
                    self.row(
                        zero,
                        x,
                        row * shape.inner,
                        out,
                        accumulate,
                        #[inline(always)]
                        |_| lanes,
                    );
                });
            });
        }
        let width = shape.len * shape.inner;
        let [centre, scale, shift, gain, threshold] = &self.coefficients(|numbers| per_column(numbers, shape.inner));
        let all: [&[T]; 5] = [centre, scale, shift, gain, threshold];
        threads::split_rows([out], shape.outer, 1, 2 * x.len(), |rows, [out]| {
            with_lanes!(T, |zero| {
                let (zero, own, all) = (Twin(zero, zero), self, all.map(|numbers| &numbers[..width]));
                for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
                    own.row(
                        zero,
                        x,
                        row * width,
                        out,
                        accumulate,
                        #[inline(always)]
                        |at| {
                            let mut lanes = [zero; 5];
                            for (lanes, numbers) in lanes.iter_mut().zip(all) {
                                *lanes = zero.load(at.of(numbers));
                            }
                            lanes
                        },
                    );
                }
            });
        });
    }

    /// Something of the centres, the scales, the shifts, the gains and the thresholds. Without `g` any stand in for those.
    #[inline(always)]
    fn coefficients<R>(self, of: impl Fn(&[T]) -> R) -> [R; 5] {
        let (gain, threshold) = self.plus.map_or((self.shift, self.shift), |g| (g.gain, g.threshold));
        [of(self.centre), of(self.scale), of(self.shift), of(gain), of(threshold)]
    }

    #[inline(always)]
    fn row<L: HostLanes<Float = T>>(
        self,
        zero: L,
        x: &[T],
        start: usize,
        out: &mut [T],
        accumulate: bool,
        coefficients: impl Fn(At) -> [L; 5],
    ) {
        let (x, g) = (&x[start..][..out.len()], self.plus.map(|all| &all.g[start..][..out.len()]));
        let floor = zero.splat(self.floor);
        for_vectors!(L, out.len(), |at| {
            let [centre, scale, shift, gain, threshold] = coefficients(at);
            let centred = streamed(zero, at.of(x)) - centre;
            let value = centred.quick_mul_add(scale, shift);
            let value = match g {
                Some(g) => gated(centred, at.of(g), [gain, threshold]).quick_mul_add(gain, value),
                None => select(value.lt(floor), floor, value),
            };
            value.put(at.of_mut(out), accumulate);
        });
    }
}

fn tabulate<T: Float>(len: usize, value: impl Fn(usize) -> T) -> Scratch<T> {
    let mut values = Scratch::new(len);
    values.iter_mut().enumerate().for_each(|(i, out)| *out = value(i));
    values
}

fn inverse_deviation<T: Float>(norm: &ChannelNorm, variance: T) -> T {
    T::of((variance.as_f64() + norm.eps).sqrt().recip())
}

/// Lends `work` the groups if their variances show that the vectorized kernels cannot take them.
fn if_extreme<T: Float>(norm: &ChannelNorm, inputs: [View<'_>; 5], work: impl FnOnce(Groups<'_, T>)) -> bool {
    let ([x, weight, _, _, variance], eps) = (inputs.map(View::slice::<T>), norm.eps);
    let found = norm.own_statistics && is_extreme(variance.iter().map(|&variance| (variance + T::of(eps)).sqrt()));
    if found {
        let Around { outer, len, inner } = Around::axis(inputs[0].shape(), 1);
        let place = |group: usize, i: usize| {
            let channel = group * norm.group + i / inner % norm.group;
            ((i / (inner * norm.group) * len + channel) * inner + i % inner, channel)
        };
        work(Groups { x, weight: Some(weight), centred: true, eps, len: outer * norm.group * inner, place: &place });
    }
    found
}

/// Runs `norm` as a primitive.
pub fn normalise<T: Float>(norm: &ChannelNorm, call: &Call<'_, '_, '_>, out: &mut [T]) {
    let [x, weight, shift, centre, variance] = std::array::from_fn(|i| call.input(i).slice::<T>());
    let floor = if norm.is_rectified { T::default() } else { T::neg_infinity() };
    if if_extreme(norm, std::array::from_fn(|i| call.input(i)), |groups| groups.forward(Some(shift), out)) {
        return out.iter_mut().filter(|y| **y < floor).for_each(|y| *y = floor);
    }
    let scale = tabulate(weight.len(), |c| weight[c] * inverse_deviation(norm, variance[c]));
    Affine { centre, scale: &scale, shift, plus: None, floor }.apply(
        x,
        Around::axis(call.input(0).shape(), 1),
        out,
        false,
    );
}

/// Runs the pullback of `norm` as a primitive. The mean and the variance get no cotangent.
pub fn pullback<T: Float>(norm: &ChannelNorm, call: &mut Call<'_, '_, '_>) {
    let [x, weight, bias, centre, variance, y, g] = std::array::from_fn(|i| call.input(i).slice::<T>());
    let shape = Around::axis(call.input(0).shape(), 1);
    let inputs = std::array::from_fn(|i| call.input(i));
    let slowly = |groups: Groups<'_, T>| {
        let passed = tabulate(g.len(), |i| if norm.is_rectified && y[i] <= T::default() { T::default() } else { g[i] });
        groups.pullback(&passed, shape.len, [0, 1, 2].map(|i| call.out(i)));
    };
    if if_extreme(norm, inputs, slowly) {
        return;
    }
    let inverse = tabulate(shape.len, |c| inverse_deviation(norm, variance[c]));
    let (mut plain, mut weighted) = (Scratch::new(shape.len), Scratch::new(shape.len));
    let gain = tabulate(shape.len, |c| weight[c] * inverse[c]);
    let threshold = tabulate(shape.len, |c| if norm.is_rectified { bias[c] } else { T::infinity() });
    let plus = Some(Gated { g, gain: &gain, threshold: &threshold });
    projections(Terms { x, centres: centre, g: plus }, shape, [&mut plain, &mut weighted]);
    weighted.iter_mut().zip(&*inverse).for_each(|(sum, &inverse)| *sum *= inverse);
    for (input, sums) in [(1, &weighted), (2, &plain)] {
        call.out(input).into_iter().for_each(|out| copy(View::of(sums, out.layout()), out));
    }
    let Some(out) = call.out(0) else { return };
    let (add, floor) = (out.accumulate, T::neg_infinity());
    if !norm.own_statistics {
        let zeros = tabulate(shape.len, |_| T::default());
        return Affine { centre: &zeros, scale: &gain, shift: &zeros, plus: None, floor }.apply(
            g,
            shape,
            out.slice(),
            add,
        );
    }
    let factor = -1.0 / (shape.outer * shape.inner * norm.group) as f64;
    let over_groups = |term: &dyn Fn(usize) -> T| {
        let mut totals = Scratch::new(shape.len);
        for (first, totals) in (0..).step_by(norm.group).zip(totals.chunks_mut(norm.group)) {
            totals.fill(T::of(factor * (first..first + norm.group).map(|c| term(c).as_f64()).sum::<f64>()));
        }
        totals
    };
    let (scale, shift) = (over_groups(&|c| weighted[c] * gain[c] * inverse[c]), over_groups(&|c| plain[c] * gain[c]));
    Affine { centre, scale: &scale, shift: &shift, plus, floor }.apply(x, shape, out.slice(), add);
}
