//! Layer and RMS normalisation.

use crate::num::RealNumeric;
use crate::ops::axes::{Axes, Keep};
use crate::ops::elementwise::map::common_dtype;
use crate::prim::{Fused, LayerNorm};
use crate::tape::{Tensor, Var};

/// `x / √(mean(x²) + eps)` over axes that are kept, in units that bring the divisor near 1, so that neither the squares
/// nor the powers in its derivatives leave the range of the type.
pub fn standardised(x: Tensor<'_>, axes: impl Axes + Copy, eps: f64) -> Tensor<'_> {
    if x.is_empty() {
        return x;
    }
    let floor = x.core().full(&[], eps.sqrt().into(), x.dtype());
    let unit = x.detach().abs().max_over(axes).maximum(floor);
    let x = x / unit;
    x * (x.square().mean_over(axes) + (floor / unit).square()).rsqrt()
}

pub fn define<'t>(norm: &LayerNorm, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let mut x = inputs[0].reshaped(&[inputs[0].len() / norm.width, norm.width]);
    if norm.centred {
        // The second time takes out the rounding error of the first.
        x = x - x.mean_over(Keep(-1));
        x = x - x.mean_over(Keep(-1));
    }
    let (y, [weight, bias]) = (standardised(x, Keep(-1), norm.eps).reshaped(inputs[0].shape()), norm.affine());
    let y = weight.map_or(y, |weight| y * inputs[weight]);
    bias.map_or(y, |bias| y + inputs[bias])
}

#[track_caller]
fn normalise<'t>(input: Tensor<'t>, affine: [Option<Tensor<'t>>; 2], eps: f64, centred: bool) -> Tensor<'t> {
    let (name, shape, core) = (if centred { "layer_norm" } else { "rms_norm" }, input.shape(), input.core());
    let mut inputs: smallvec::SmallVec<[_; 3]> = [Some(input)].into_iter().chain(affine).flatten().collect();
    assert!(!shape.is_empty(), "{name} of []: it needs an axis");
    assert!(eps >= 0.0, "{name} with eps {eps}: it must not be negative");
    let normalised = inputs.get(1).map_or(&shape[shape.len() - 1..], |first| first.shape());
    let fits =
        !normalised.is_empty() && shape.ends_with(normalised) && affine[1].is_none_or(|b| b.shape() == normalised);
    if !fits {
        let [weight, bias] = affine.map(|given| given.map_or("none".into(), |given| format!("{:?}", given.shape())));
        panic!("{name} of {shape:?} with weight {weight} and bias {bias}: both need the shape of its last axes");
    }
    let dtype = common_dtype(&inputs);
    for input in &mut inputs {
        *input = input.expect_real(name).contiguous_in(dtype.compute());
    }
    let (width, [has_weight, has_bias]) = (normalised.iter().product::<usize>().max(1), affine.map(|x| x.is_some()));
    let norm = core.arena().alloc(LayerNorm { centred, eps, width, has_weight, has_bias });
    core.fuse(Fused::LayerNorm(norm), &inputs).converted(dtype)
}

impl<T: RealNumeric> Var<'_, T> {
    /// `(x - mean) / √(variance + eps) * weight + bias`, in one op. The variance divides by `n`.
    ///
    /// The statistics are over as many last axes as `weight` or `bias` has, or over the last one if there is neither.
    /// The mean is kept in two parts, so a large offset costs no accuracy. Nor do squares that overflow or underflow.
    ///
    /// ```
    /// let tape = wengert::Tape::new();
    /// let y = tape.var([1.0_f32, 5.0]).layer_norm(None, None, 0.0);
    /// assert_eq!(y.to_vec(), [-1.0, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If `weight` or `bias` does not have the shape of the last axes, or `eps` is negative.
    #[track_caller]
    pub fn layer_norm(self, weight: impl Into<Option<Self>>, bias: impl Into<Option<Self>>, eps: f64) -> Self {
        normalise(self.erased(), [weight.into().map(Self::erased), bias.into().map(Self::erased)], eps, true).typed()
    }

    /// `x / √(mean(x²) + eps) * weight`, in one op. Its axes and panics are those of [`layer_norm`](Self::layer_norm).
    #[track_caller]
    pub fn rms_norm(self, weight: impl Into<Option<Self>>, eps: f64) -> Self {
        normalise(self.erased(), [weight.into().map(Self::erased), None], eps, false).typed()
    }
}
