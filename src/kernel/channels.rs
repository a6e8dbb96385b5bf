//! Statistics and affine maps of each channel of a tensor that is `[outer, channels, inner]`: batch normalisation.

use super::{Around, threads};
use crate::num::{Float, Lane, Stored, with_lanes};

/// The most floats that are summed in their own precision. Those sums are added in `f64`.
const RUN: usize = 1024;

/// `[Σ g, Σ g (x - centre)]` over one channel, where a missing `g` stands for `x - centre`.
fn sums<T: Float>(x: &[T], g: Option<&[T]>, centre: T, shape: Around, channel: usize) -> [f64; 2] {
    #[inline(always)]
    fn add<L: Lane>(centre: L, x: &[L::Float], g: Option<&[L::Float]>, [plain, weighted]: &mut [L; 2]) {
        let x = centre.load(x) - centre;
        let g = if let Some(g) = g { centre.lit(0.0).load(g) } else { x };
        (*plain, *weighted) = (*plain + g, g.quick_mul_add(x, *weighted));
    }
    #[inline(always)]
    fn on<L: Lane>(centre: L, x: &[L::Float], g: Option<&[L::Float]>, shape: Around, channel: usize) -> [f64; 2] {
        let (zeros, mut totals) = ([centre.lit(0.0); 2], [0.0; 2]);
        let (mut even, mut odd, mut pending) = (zeros, zeros, 0);
        for row in 0..shape.outer {
            let first = (row * shape.len + channel) * shape.inner;
            let end = first + shape.inner;
            for start in (first..end).step_by(2 * L::LEN) {
                let middle = end.min(start + L::LEN);
                add(centre, &x[start..end], g.map(|g| &g[start..end]), &mut even);
                add(centre, &x[middle..end], g.map(|g| &g[middle..end]), &mut odd);
                pending += 2 * L::LEN;
                if pending >= RUN.min(64 * L::LEN) || (row + 1 == shape.outer && start + 2 * L::LEN >= end) {
                    totals[0] += (even[0] + odd[0]).reduce_sum().as_f64();
                    totals[1] += (even[1] + odd[1]).reduce_sum().as_f64();
                    (even, odd, pending) = (zeros, zeros, 0);
                }
            }
        }
        totals
    }
    with_lanes!(T, |zero| on(zero.splat(centre), x, g, shape, channel))
}

/// The mean and the variance of each channel. The variance is taken around the mean, so an offset does not cancel.
pub fn moments<T: Float>(x: &[T], shape: Around, means: &mut [T], variances: &mut [T]) {
    let count = (shape.outer * shape.inner) as f64;
    threads::split_rows([means, variances], shape.len, 1, 2 * x.len(), |channels, [means, variances]| {
        for (i, channel) in channels.enumerate() {
            let rough = T::of(sums(x, None, T::default(), shape, channel)[0] / count);
            let [shift, square] = sums(x, None, rough, shape, channel).map(|sum| sum / count);
            let variance = square - shift * shift;
            (means[i], variances[i]) =
                (T::of(rough.as_f64() + shift), T::of(if variance < 0.0 { 0.0 } else { variance }));
        }
    });
}

/// `Σ g` and `Σ g (x - mean)` over each channel.
pub fn projections<T: Float>(x: &[T], g: &[T], means: &[T], shape: Around, outputs: [&mut [T]; 2]) {
    threads::split_rows(outputs, shape.len, 1, 2 * x.len(), |channels, [plain, weighted]| {
        for (i, channel) in channels.enumerate() {
            [plain[i], weighted[i]] = sums(x, Some(g), means[channel], shape, channel).map(T::of);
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
        threads::split_rows([out], shape.outer * shape.len, 1, 2 * x.len(), |rows, [out]| {
            with_lanes!(T, |zero| for (row, out) in rows.zip(out.chunks_exact_mut(shape.inner)) {
                self.row(zero, x, row * shape.inner, row % shape.len, out, accumulate);
            });
        });
    }

    #[inline(always)]
    fn row<L: Lane<Float = T>>(self, zero: L, x: &[T], start: usize, channel: usize, out: &mut [T], accumulate: bool) {
        let (centre, scale) = (zero.splat(self.centre[channel]), zero.splat(self.scale[channel]));
        let (shift, plus) = (zero.splat(self.shift[channel]), self.plus.map(|[g, gain]| (g, gain[channel])));
        for (start, out) in (start..).step_by(L::LEN).zip(out.chunks_mut(L::LEN)) {
            let mut value = (zero.load(&x[start..]) - centre).quick_mul_add(scale, shift);
            if let Some((g, gain)) = plus {
                value = zero.load(&g[start..]).quick_mul_add(zero.splat(gain), value);
            }
            value.put(out, accumulate);
        }
    }
}
