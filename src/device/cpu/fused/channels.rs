//! Statistics and affine maps of each channel of a tensor that is `[outer, channels, inner]`: batch normalisation.

use super::rescaled::{Groups, is_extreme};
use crate::device::cpu::Scratch;
use crate::device::cpu::map::copy;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::{At, for_vectors};
use crate::device::cpu::vector::sum::{Partials, blocked_sums};
use crate::device::cpu::{Call, View};
use crate::num::{Float, HostLanes, Lanes, Stored, Twin, with_lanes};
use crate::prim::ChannelNorm;
use crate::shape::Around;

/// Shorter rows fill too few lanes, so the vectors lie across channels.
const SHORTEST_ROW: usize = 16;
/// How many such channels are taken together, and how many of their rows are summed in their own precision.
const BLOCK: [usize; 2] = [256, 64];

/// Adds to `[Σ g, Σ g (x - centre)]`, where a missing `g` stands for `x - centre`.
#[inline(always)]
fn add<L: HostLanes>(centre: L, x: &[L::Float], g: Option<&[L::Float]>, [plain, weighted]: &mut [L; 2]) {
    let x = centre.load(x) - centre;
    let g = if let Some(g) = g { centre.lit(0.0).load(g) } else { x };
    (*plain, *weighted) = (*plain + g, g.quick_mul_add(x, *weighted));
}

/// Both sums over one channel.
fn along_rows<T: Float>(x: &[T], g: Option<&[T]>, centre: T, shape: Around, channel: usize) -> [f64; 2] {
    #[inline(always)]
    fn on<L: HostLanes>(centre: L, x: &[L::Float], g: Option<&[L::Float]>, shape: Around, channel: usize) -> [f64; 2] {
        let (zero, mut partials) = (centre.lit(0.0), Partials::new(centre.lit(0.0)));
        for row in 0..shape.outer {
            let start = (row * shape.len + channel) * shape.inner;
            let (x, g) = (&x[start..][..shape.inner], g.map(|g| &g[start..][..shape.inner]));
            let sums =
                blocked_sums!(L, zero, x.len(), 2, |at, sums| add(centre, at.of(x), g.map(|g| at.of(g)), &mut sums));
            if let Some([plain, weighted]) = partials.add(sums, row + 1 == shape.outer) {
                return [plain.reduce_sum().as_f64(), weighted.reduce_sum().as_f64()];
            }
        }
        [0.0; 2]
    }
    with_lanes!(T, |zero| on(Twin(zero, zero).splat(centre), x, g, shape, channel))
}

/// Both sums over each of the channels from `first` on, as many as there are centres.
fn sums<T: Float>(x: &[T], g: Option<&[T]>, centres: &[T], shape: Around, first: usize) -> Scratch<f64> {
    #[inline(always)]
    fn down<L: HostLanes>(
        zero: L,
        x: &[L::Float],
        g: Option<&[L::Float]>,
        centres: &[L::Float],
        [rows, step]: [usize; 2],
        [plain, weighted]: [&mut [L::Float]; 2],
    ) {
        for_vectors!(L, centres.len(), |at| {
            let (centre, mut totals) = (zero.load(at.of(centres)), [zero; 2]);
            for row in 0..rows {
                let at = at.plus(row * step);
                add(centre, at.of(x), g.map(|g| at.of(g)), &mut totals);
            }
            totals[0].store(at.of_mut(plain));
            totals[1].store(at.of_mut(weighted));
        });
    }
    let mut pairs = Scratch::new(2 * centres.len());
    let totals = pairs.as_chunks_mut::<2>().0;
    if shape.inner >= SHORTEST_ROW {
        for ((totals, &centre), channel) in totals.iter_mut().zip(centres).zip(first..) {
            *totals = along_rows(x, g, centre, shape, channel);
        }
        return pairs;
    }
    totals.fill([0.0; 2]);
    let (centres, step) = (per_column(centres, shape.inner), shape.len * shape.inner);
    let mut parts = Scratch::<T>::new(2 * centres.len());
    let (plain, weighted) = parts.split_at_mut(centres.len());
    for top in (0..shape.outer).step_by(BLOCK[1]) {
        let (start, rows) = (top * step + first * shape.inner, BLOCK[1].min(shape.outer - top));
        let (x, g) = (&x[start..], g.map(|g| &g[start..]));
        with_lanes!(T, |zero| down(Twin(zero, zero), x, g, &centres, [rows, step], [plain, weighted]));
        for (totals, (plain, weighted)) in
            totals.iter_mut().zip(plain.chunks(shape.inner).zip(weighted.chunks(shape.inner)))
        {
            totals[0] += plain.iter().map(|sum| sum.as_f64()).sum::<f64>();
            totals[1] += weighted.iter().map(|sum| sum.as_f64()).sum::<f64>();
        }
    }
    pairs
}

/// Each channel's number, once for each of its columns.
fn per_column<T: Float>(numbers: &[T], inner: usize) -> Scratch<T> {
    let mut columns = Scratch::new(numbers.len() * inner);
    for column in 0..inner {
        columns.iter_mut().skip(column).step_by(inner).zip(numbers).for_each(|(out, &number)| *out = number);
    }
    columns
}

/// Calls `work` with blocks of channels that are small enough to stay in cache: the first one's number, and their outputs.
fn each_block<T: Float>(shape: Around, outputs: [&mut [T]; 2], work: impl Fn(usize, [&mut [T]; 2]) + Sync) {
    let block = if shape.inner < SHORTEST_ROW { BLOCK[0] / shape.inner } else { 1 };
    let cost = 2 * shape.outer * shape.len * shape.inner;
    threads::split_rows(outputs, shape.len, 1, cost, |channels, [a, b]| {
        for (first, (a, b)) in channels.step_by(block).zip(a.chunks_mut(block).zip(b.chunks_mut(block))) {
            work(first, [a, b]);
        }
    });
}

/// The mean and the variance of each channel. The variance is taken around the mean, so an offset does not cancel.
pub fn moments<T: Float>(x: &[T], shape: Around, means: &mut [T], variances: &mut [T]) {
    let count = (shape.outer * shape.inner) as f64;
    each_block(shape, [means, variances], |first, [means, variances]| {
        means.fill(T::default());
        // The first round finds a rough mean, and the second what is left of it.
        for _ in 0..2 {
            let sums = sums(x, None, means, shape, first);
            for ((mean, variance), sums) in means.iter_mut().zip(&mut *variances).zip(sums.as_chunks::<2>().0) {
                let [shift, square] = sums.map(|sum| sum / count);
                let spread = square - shift * shift;
                (*mean, *variance) = (T::of(mean.as_f64() + shift), T::of(if spread < 0.0 { 0.0 } else { spread }));
            }
        }
    });
}

/// `Σ g` and `Σ g (x - mean)` over each channel.
pub fn projections<T: Float>(x: &[T], g: &[T], means: &[T], shape: Around, outputs: [&mut [T]; 2]) {
    each_block(shape, outputs, |first, [plain, weighted]| {
        let sums = sums(x, Some(g), &means[first..][..plain.len()], shape, first);
        for ((plain, weighted), sums) in plain.iter_mut().zip(weighted).zip(sums.as_chunks::<2>().0) {
            [*plain, *weighted] = sums.map(T::of);
        }
    });
}

/// `(x - centre) * scale + shift + g * gain`, with each coefficient but `x` and `g` given for each channel.
#[derive(Clone, Copy)]
pub struct Affine<'a, T> {
    pub centre: &'a [T],
    pub scale: &'a [T],
    pub shift: &'a [T],
    /// `g` and its gain.
    pub plus: Option<[&'a [T]; 2]>,
}

impl<T: Float> Affine<'_, T> {
    pub fn apply(self, x: &[T], shape: Around, out: &mut [T], accumulate: bool) {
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
        let [centre, scale, shift, gain] = self.coefficients(|numbers| per_column(numbers, shape.inner));
        let wide = Affine { centre: &centre, scale: &scale, shift: &shift, plus: self.plus.map(|[g, _]| [g, &gain]) };
        threads::split_rows([out], shape.outer, 1, 2 * x.len(), |rows, [out]| {
            with_lanes!(T, |zero| for (row, out) in rows.zip(out.chunks_mut(width)) {
                wide.row(
                    zero,
                    x,
                    row * width,
                    out,
                    accumulate,
                    #[inline(always)]
                    |at| {
                        wide.coefficients(
                            #[inline(always)]
                            |numbers| zero.load(at.of(numbers)),
                        )
                    },
                );
            });
        });
    }

    /// Something of the centres, the scales, the shifts and the gains, for which without `g` any numbers stand in.
    #[inline(always)]
    fn coefficients<R>(self, of: impl Fn(&[T]) -> R) -> [R; 4] {
        [of(self.centre), of(self.scale), of(self.shift), of(self.plus.map_or(self.shift, |[_, gain]| gain))]
    }

    #[inline(always)]
    fn row<L: HostLanes<Float = T>>(
        self,
        zero: L,
        x: &[T],
        start: usize,
        out: &mut [T],
        accumulate: bool,
        coefficients: impl Fn(At) -> [L; 4],
    ) {
        let (x, g) = (&x[start..][..out.len()], self.plus.map(|[g, _]| &g[start..][..out.len()]));
        for_vectors!(L, out.len(), |at| {
            let [centre, scale, shift, gain] = coefficients(at);
            let mut value = (zero.load(at.of(x)) - centre).quick_mul_add(scale, shift);
            if let Some(g) = g {
                value = zero.load(at.of(g)).quick_mul_add(gain, value);
            }
            value.put(at.of_mut(out), accumulate);
        });
    }
}

fn per_channel<T: Float>(channels: usize, value: impl Fn(usize) -> T) -> Scratch<T> {
    let mut values = Scratch::new(channels);
    values.iter_mut().enumerate().for_each(|(channel, out)| *out = value(channel));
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
    if if_extreme(norm, std::array::from_fn(|i| call.input(i)), |groups| groups.forward(Some(shift), out)) {
        return;
    }
    let scale = per_channel(weight.len(), |c| weight[c] * inverse_deviation(norm, variance[c]));
    Affine { centre, scale: &scale, shift, plus: None }.apply(x, Around::axis(call.input(0).shape(), 1), out, false);
}

/// Runs the pullback of `norm` as a primitive. The mean and the variance get no cotangent.
pub fn pullback<T: Float>(norm: &ChannelNorm, call: &mut Call<'_, '_, '_>) {
    let [x, weight, _, centre, variance, _, g] = std::array::from_fn(|i| call.input(i).slice::<T>());
    let shape = Around::axis(call.input(0).shape(), 1);
    let inputs = std::array::from_fn(|i| call.input(i));
    if if_extreme(norm, inputs, |groups| groups.pullback(g, shape.len, [0, 1, 2].map(|i| call.out(i)))) {
        return;
    }
    let inverse = per_channel(shape.len, |c| inverse_deviation(norm, variance[c]));
    let (mut plain, mut weighted) = (Scratch::new(shape.len), Scratch::new(shape.len));
    projections(x, g, centre, shape, [&mut plain, &mut weighted]);
    weighted.iter_mut().zip(&*inverse).for_each(|(sum, &inverse)| *sum *= inverse);
    for (input, sums) in [(1, &weighted), (2, &plain)] {
        call.out(input).into_iter().for_each(|out| copy(View::of(sums, out.layout()), out));
    }
    let Some(out) = call.out(0) else { return };
    let (gain, add) = (per_channel(shape.len, |c| weight[c] * inverse[c]), out.accumulate);
    if !norm.own_statistics {
        let zeros = per_channel(shape.len, |_| T::default());
        return Affine { centre: &zeros, scale: &gain, shift: &zeros, plus: None }.apply(g, shape, out.slice(), add);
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
    Affine { centre, scale: &scale, shift: &shift, plus: Some([g, &gain]) }.apply(x, shape, out.slice(), add);
}
