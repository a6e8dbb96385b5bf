//! Normalisation of numbers whose squares leave the range of their type. It is slow, and rarely needed.

use crate::device::cpu::map::copy;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::Float;

/// Whether any of these deviations, or reciprocals of them, is too far from 1 for the vectorized kernels.
/// NaN is not: it shows in the result.
pub fn is_extreme<T: Float>(deviations: impl Iterator<Item = T>) -> bool {
    let limit = T::of(if T::SINGLE { 1e10 } else { 1e80 });
    deviations.fold(false, |found, deviation| found | (deviation > limit) | (deviation * limit < T::one()))
}

/// Groups of elements, each normalised by its own statistics, and then weighted by channel.
pub struct Groups<'a, T> {
    pub x: &'a [T],
    pub weight: Option<&'a [T]>,
    pub centred: bool,
    pub eps: f64,
    /// The elements in a group.
    pub len: usize,
    /// The position in `x`, and the channel, of an element of a group.
    pub place: &'a dyn Fn(usize, usize) -> (usize, usize),
}

impl<T: Float> Groups<'_, T> {
    fn weight(&self, channel: usize) -> f64 {
        self.weight.map_or(1.0, |weight| weight[channel].as_f64())
    }

    /// Lends `each` every group's normalised elements, with their places, and the reciprocal of its deviation.
    fn for_groups(&self, mut each: impl FnMut(&[(f64, (usize, usize))], f64)) {
        for group in 0..self.x.len() / self.len {
            let places = (0..self.len).map(|i| (self.place)(group, i));
            let mut elements: Vec<_> = places.map(|place| (self.x[place.0].as_f64(), place)).collect();
            let largest = elements.iter().fold(self.eps.sqrt(), |most, (x, _)| x.abs().max(most));
            let unit = largest.max(f64::MIN_POSITIVE).log2().floor().min(1023.0).exp2();
            elements.iter_mut().for_each(|(x, _)| *x /= unit);
            // The second time takes out the rounding error of the first.
            for _ in 0..2 * usize::from(self.centred) {
                let mean = elements.iter().map(|(x, _)| x).sum::<f64>() / self.len as f64;
                elements.iter_mut().for_each(|(x, _)| *x -= mean);
            }
            let variance = elements.iter().map(|(x, _)| x * x).sum::<f64>() / self.len as f64;
            let inverse = variance.sqrt().hypot(self.eps.sqrt() / unit).recip();
            elements.iter_mut().for_each(|(x, _)| *x *= inverse);
            each(&elements, inverse / unit);
        }
    }

    pub fn forward(&self, bias: Option<&[T]>, out: &mut [T]) {
        self.for_groups(|elements, _| {
            for &(x, (at, channel)) in elements {
                out[at] = T::of(x * self.weight(channel) + bias.map_or(0.0, |bias| bias[channel].as_f64()));
            }
        });
    }

    /// `outs` are for the elements, the weight and the bias.
    pub fn pullback(&self, g: &[T], channels: usize, outs: [Option<Target<'_>>; 3]) {
        let mut sums = [self.x.len(), channels, channels].map(Scratch::<f64>::new);
        sums.iter_mut().for_each(|sums| sums.fill(0.0));
        self.for_groups(|elements, inverse| {
            let weighted = |(at, channel): (usize, usize)| g[at].as_f64() * self.weight(channel);
            let mean = |term: &dyn Fn(f64) -> f64| {
                elements.iter().map(|&(x, place)| weighted(place) * term(x)).sum::<f64>() / self.len as f64
            };
            let (shift, along) = (if self.centred { mean(&|_| 1.0) } else { 0.0 }, mean(&|x| x));
            for &(x, (at, channel)) in elements {
                sums[0][at] = (weighted((at, channel)) - shift - x * along) * inverse;
                sums[1][channel] += g[at].as_f64() * x;
                sums[2][channel] += g[at].as_f64();
            }
        });
        let wanted = sums.iter().zip(outs).filter_map(|(sums, out)| Some((sums, out?)));
        wanted.for_each(|(sums, out)| copy(View::of(sums, out.layout()), out));
    }
}
