//! Chooses the kernel for each fused primitive.

use super::{attention, channels, layer_norm, recurrent, softmax};
use crate::device::BadIndex;
use crate::device::cpu::conv::{channels_last, convolve};
use crate::device::cpu::gemm::matmul::{batched, matmul};
use crate::device::cpu::map::index::{check_indices, keep_diagonals};
use crate::device::cpu::map::{Loop, copy, sin_cos};
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::reduce::all_finite;
use crate::device::cpu::reduce::dot::dot;
use crate::device::cpu::reduce::norm::norm;
use crate::device::cpu::reduce::scan::products_of_others;
use crate::device::cpu::{Call, Target, View};
use crate::num::{DType, Float, with_float};
use crate::prim::{Fused, Layer, Matmul, Prim, Product};
use crate::shape::{Around, Dims};

/// Runs any but the pullbacks and [`Fused::Layer`]. `out` is for its first result.
pub fn forward(fused: &Fused<'_>, mut call: Call<'_, '_, '_>, out: Target<'_>) -> Result<(), BadIndex> {
    let (x, dtype) = (call.input(0), out.dtype());
    match *fused {
        Fused::Dot(axes) => dot([x, call.input(1)], axes, out),
        Fused::Norm(axes) => norm(x, axes, out),
        Fused::ProductsOfOthers => products_of_others(x, out),
        Fused::Triangle(&diagonals) => keep_diagonals(x, diagonals, out),
        Fused::ChannelsLast(how) => channels_last::run(how, &mut call, out),
        Fused::AllFinite => out.slice()[0] = (0..call.count()).all(|i| is_finite(call.input(i))),
        _ => return with_float!(dtype, T => of_floats::<T>(fused, &mut call, out)),
    }
    Ok(())
}

fn of_floats<T: Float>(fused: &Fused<'_>, call: &mut Call<'_, '_, '_>, out: Target<'_>) -> Result<(), BadIndex> {
    if let Fused::MaskedMatmul = fused {
        masked_matmul::<T>([0, 1, 2].map(|i| call.input(i)), out);
        return Ok(());
    }
    let second = if Prim::Fused(*fused).results() == 2 { call.out(1) } else { None };
    let (second, add, out) = (second.map_or(&mut [][..], Target::slice), out.accumulate, out.slice::<T>());
    let (shape, input) = (call.input(0).shape(), |i: usize| call.input(i).slice::<T>());
    let (x, rows) = (input(0), shape.iter().rev().skip(1).product());
    match *fused {
        Fused::SinCos => sin_cos(x, second, out),
        Fused::Softmax(scale) => softmax::softmax(x, rows, scale, out),
        Fused::SoftmaxPullback(scale) => softmax::softmax_pullback(x, input(1), rows, scale, out, add),
        Fused::LogSoftmax => softmax::log_softmax(x, rows, out),
        Fused::LogSoftmaxPullback => softmax::log_softmax_pullback(x, input(1), rows, out, add),
        Fused::LogSumExp => {
            let parts = softmax::normalisers(x, rows, second);
            out.iter_mut().enumerate().for_each(|(row, out)| *out = parts[row] + parts[rows + row]);
        }
        Fused::CrossEntropy => {
            let classes = shape[shape.len() - 1];
            let (labels, parts) = (check_indices(call.input(1), classes)?, softmax::normalisers(x, rows, second));
            for (row, (out, label)) in out.iter_mut().zip(labels).enumerate() {
                *out = parts[row] - x[row * classes + label] + parts[rows + row];
            }
        }
        Fused::CrossEntropyPullback => {
            softmax::cross_entropy_pullback([input(3), input(2), input(4)], call.input(1).slice(), out, add);
        }
        Fused::LayerNorm(norm) => layer_norm::run(norm, call, out, second),
        Fused::Moments => {
            let (means, variances) = out.split_at_mut(shape[1]);
            channels::moments(x, Around::axis(shape, 1), means, variances);
        }
        Fused::ChannelNorm(norm) => channels::normalise(norm, call, out),
        Fused::Attention(how) => attention::forward(how, call, out, second),
        Fused::Recurrent(layer) => recurrent::run(layer, call, second, out),
        _ => unreachable!("the caller runs the others"),
    }
    Ok(())
}

/// Runs the [`Fused::Pullback`] of `forward`.
pub fn pullback(forward: &Fused<'_>, mut call: Call<'_, '_, '_>) {
    with_float!(call.input(0).dtype(), T => match forward {
        Fused::LayerNorm(norm) => layer_norm::pullback::<T>(norm, &mut call),
        Fused::ChannelNorm(norm) => channels::pullback::<T>(norm, &mut call),
        Fused::Attention(how) => attention::pullback::<T>(how, &mut call),
        Fused::Recurrent(layer) => recurrent::pullback::<T>(layer, &mut call),
        _ => unreachable!("the others have pullbacks of their own"),
    });
}

#[inline(always)]
pub fn layer(how: &Layer<'_>, call: &Call<'_, '_, '_>, mut out: Target<'_>) {
    let (x, weight, bias) = (call.input(0), call.input(1), (call.count() > 2).then(|| call.input(2)));
    match how.product {
        Product::Linear(linear) => matmul(linear, [x, weight], bias, out.reborrow()),
        Product::Conv(conv) => convolve(conv, [x, weight], bias, out.reborrow()),
    }
    if let Some(map) = how.activation {
        Loop::of(&Prim::Map(map)).run_in_place(out, None);
    }
}

/// A masked term is one with a weight of zero, so it needs leaving out only where it has made a NaN.
fn masked_matmul<T: Float>([weights, values, hidden]: [View<'_>; 3], mut out: Target<'_>) {
    batched(Matmul::BATCHED, [weights, values], out.reborrow());
    let (shape, out) = (out.layout().shape, out.slice::<T>());
    if all_finite(out) {
        return;
    }
    let (rank, hidden) = (shape.len(), hidden.array::<bool>());
    let (hidden, weights, values) = (hidden.broadcast(weights.shape()), weights.array::<T>(), values.array::<T>());
    let hidden = hidden.expect("the mask broadcasts to the weights");
    for (at, out) in ndarray::indices(shape).into_iter().zip(out).filter(|(_, out)| out.is_nan()) {
        let with = |axis: usize, term: usize| (0..rank).map(|i| if i == axis { term } else { at[i] }).collect::<Dims>();
        let visible = (0..values.shape()[rank - 2]).filter(|&term| !hidden[&with(rank - 1, term)[..]]);
        let term = |term| weights[&with(rank - 1, term)[..]] * values[&with(rank - 2, term)[..]];
        *out = visible.map(term).fold(T::default(), |sum, term| sum + term);
    }
}

#[inline]
pub fn is_finite(x: View<'_>) -> bool {
    fn any_layout(x: View<'_>) -> bool {
        let order = x.layout().memory_order();
        x.with_order(x.shape(), &order, |x| match x.layout().contiguous && x.dtype() == x.dtype().compute() {
            true => is_finite(x),
            false => Temporary::new(x.shape(), x.dtype().compute(), |to| copy(x, to)).with_view(is_finite),
        })
    }
    match x.dtype().real() {
        DType::F32 if x.layout().contiguous => all_finite::<f32>(x.slice()),
        DType::F64 if x.layout().contiguous => all_finite::<f64>(x.slice()),
        _ => any_layout(x),
    }
}
