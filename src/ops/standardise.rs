//! Normalisation of numbers whose squares, or the powers in its derivatives, would leave the range of their type.

use super::axes::Axes;
use crate::num::Float;
use crate::tape::Tensor;

/// What a normalisation is to compute, which decides how far its deviations may be from 1.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// The value and the gradient, which take the deviation's square.
    Kernels,
    /// Higher derivatives, which take its fifth power.
    Definition,
}

impl Reach {
    /// Whether any of these deviations, or reciprocals of them, is too far. NaN is not: it shows in the result.
    pub(super) fn is_exceeded<T: Float>(self, deviations: impl Iterator<Item = T>) -> bool {
        let [single, double] = match self {
            Self::Kernels => [1e10, 1e80],
            Self::Definition => [2e6, 1e50],
        };
        let limit = T::of(if T::SINGLE { single } else { double });
        deviations.fold(false, |found, deviation| found | (deviation > limit) | (deviation * limit < T::one()))
    }
}

/// `x / √(mean(x²) + eps)` over axes that are kept, in units that bring the divisor near 1.
pub(super) fn standardised(x: Tensor<'_>, axes: impl Axes + Copy, eps: f64) -> Tensor<'_> {
    let floor = x.core().full(&[], eps.sqrt().into(), x.dtype());
    let unit = x.detach().abs().max_over(axes).maximum(floor);
    let x = x / unit;
    x * (x.square().mean_over(axes) + (floor / unit).square()).rsqrt()
}
