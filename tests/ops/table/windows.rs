//! Convolution, pooling, normalisation over channels, and dropout.

use wengert::ndarray::indices;
use wengert::prelude::*;

use super::reference::{contract, fold, mean, reshaped};
use super::{Tensor, Values};

/// Takes `[n, c, height, width]` to `[n, c, row, column, a, b]`: tap `a, b` of the window at `row, column`.
fn windows(x: &Values, size: [usize; 2], stride: usize, padding: usize, fill: f64) -> Values {
    let count = |axis: usize| (x.shape()[2 + axis] + 2 * padding - size[axis]) / stride + 1;
    Values::from_shape_fn(&[x.shape()[0], x.shape()[1], count(0), count(1), size[0], size[1]][..], |at| {
        let position = |axis: usize| (at[2 + axis] * stride + at[4 + axis]).wrapping_sub(padding);
        x.get([at[0], at[1], position(0), position(1)]).copied().unwrap_or(fill.into())
    })
}

fn conv(x: &Values, w: &Values, stride: usize, padding: usize) -> Values {
    let windows = windows(x, [w.shape()[2], w.shape()[3]], stride, padding, 0.0);
    contract(&[("ncijab", &windows), ("ocab", w)], "noij")
}

/// With a stride of 2.
fn transposed(x: &Values, w: &Values) -> Values {
    let terms = contract(&[("ncij", x), ("coab", w)], "noijab");
    let size = |axis: usize| 2 * (x.shape()[axis] - 1) + w.shape()[axis];
    let mut y = Values::zeros(&[x.shape()[0], w.shape()[1], size(2), size(3)][..]);
    for at in indices(terms.shape()) {
        y[[at[0], at[1], 2 * at[2] + at[4], 2 * at[3] + at[5]]] += terms[&at];
    }
    y
}

fn image(signal: &Values) -> Values {
    signal.clone().insert_axis(Axis(2))
}

fn signal(image: Values) -> Values {
    image.remove_axis(Axis(2))
}

fn per_channel(values: &Values, rank: usize) -> Values {
    reshaped(values, &[values.len(), 1, 1][..rank - 1])
}

pub fn greatest(x: &[Complex64]) -> f64 {
    x.iter().map(|z| z.re).fold(f64::NEG_INFINITY, f64::max)
}

/// Gives each channel of `[n, c, length]` mean 0 and, but for an eps of 0.1, variance 1.
fn standardised(x: &Values) -> Values {
    let centred = x - per_channel(&fold(x, &[0, 2], mean), 3);
    &centred / per_channel(&fold(&(&centred * &centred), &[0, 2], |squares| (mean(squares).re + 0.1).sqrt()), 3)
}

/// Dropout of `x`, plus what it took from `x`, so that the sum does not depend on the mask.
fn dropped_and_restored(x: Tensor<'_>) -> Tensor<'_> {
    let (tape, wide) = (x.tape(), x.cast_to(x.dtype().compute()));
    tape.set_training(true);
    let [y, gain] = [wide, tape.ones::<f32>(x.shape()).cast_to(wide.dtype())].map(|x| {
        tape.set_seed(1);
        x.dropout(0.5)
    });
    tape.set_training(false);
    (y + wide * (1.0 - gain)).cast_to(x.dtype())
}

const SIGNALS: &[&[&[usize]]] = &[&[&[2, 3, 5]], &[&[1, 2, 37]], &[&[0, 2, 4]]];
const IMAGES: &[&[&[usize]]] = &[&[&[2, 3, 4, 6]], &[&[1, 1, 3, 35]], &[&[0, 2, 4, 4]]];
const CHANNELS: &[&[&[usize]]] = &[&[&[3, 4, 2], &[4], &[4]], &[&[2, 2, 19], &[2], &[2]]];
const MANY_SIGNALS: &[usize] = &[16, 16, 256];
const MANY_IMAGES: &[usize] = &[16, 16, 16, 16];

op_cases! {
    conv1d: |x, w| x.conv1d(w, None, ConvOptions::new().stride(2)), |x, w| signal(conv(&image(x), &image(w), 2, 0)),
        .shapes(&[&[&[2, 2, 37], &[3, 2, 3]]]).bench(&[MANY_SIGNALS, &[16, 16, 3]]).domain(-1.0..1.0).complex();
    conv2d: |x, w, b| x.conv2d(w, b, ConvOptions::new().padding(1)), |x, w, b| conv(x, w, 1, 1) + per_channel(b, 4),
        .shapes(&[&[&[2, 2, 3, 4], &[3, 2, 2, 3], &[3]], &[&[1, 1, 1, 17], &[1, 1, 3, 3], &[1]], &[&[0, 2, 3, 3], &[2, 2, 3, 3], &[2]]])
        .bench(&[MANY_IMAGES, &[16, 16, 3, 3], &[16]]).domain(-1.0..1.0).complex();
    conv_transpose1d: |x, w| x.conv_transpose1d(w, None, ConvOptions::new().stride(2)), |x, w| signal(transposed(&image(x), &image(w))),
        .shapes(&[&[&[2, 2, 18], &[2, 3, 3]]]).bench(&[MANY_SIGNALS, &[16, 16, 3]]).domain(-1.0..1.0).complex();
    conv_transpose2d: |x, w, b| x.conv_transpose2d(w, b, ConvOptions::new().stride(2)), |x, w, b| transposed(x, w) + per_channel(b, 4),
        .shapes(&[&[&[2, 2, 2, 3], &[2, 3, 3, 2], &[3]]]).bench(&[MANY_IMAGES, &[16, 16, 3, 3], &[16]]).domain(-1.0..1.0).complex();

    max_pool1d: |x| x.max_pool1d(Pool::new(3).stride(2)), |x| signal(fold(&windows(&image(x), [1, 3], 2, 0, 0.0), &[4, 5], greatest)),
        .shapes(SIGNALS).bench(&[MANY_SIGNALS]);
    max_pool2d: |x| x.max_pool2d(2), |x| fold(&windows(x, [2, 2], 2, 0, 0.0), &[4, 5], greatest), .shapes(IMAGES).bench(&[MANY_IMAGES]);
    avg_pool1d: |x| x.avg_pool1d(2), |x| signal(fold(&windows(&image(x), [1, 2], 2, 0, 0.0), &[4, 5], mean)),
        .shapes(SIGNALS).bench(&[MANY_SIGNALS]);
    avg_pool2d: |x| x.avg_pool2d(Pool::new(3).stride(2).padding(1)), |x| fold(&windows(x, [3, 3], 2, 1, 0.0), &[4, 5], mean),
        .shapes(IMAGES).bench(&[MANY_IMAGES]);
    global_max_pool: |x| x.global_max_pool(), |x| fold(x, &[2, 3], greatest), .shapes(IMAGES).bench(&[MANY_IMAGES]);
    global_avg_pool: |x| x.global_avg_pool(), |x| fold(x, &[2], mean), .shapes(SIGNALS).bench(&[MANY_SIGNALS]).complex();

    batch_norm: |x, w, b| x.batch_norm(None, w, b, 0.1), |x, w, b| standardised(x) * per_channel(w, 3) + per_channel(b, 3),
        .shapes(CHANNELS).bench(&[MANY_SIGNALS, &[16], &[16]]);
    group_norm: |x, w, b| x.group_norm(2, w, b, 0.1), |x, w, b| {
        let groups = 2 * x.shape()[0];
        reshaped(&standardised(&reshaped(x, &[1, groups, x.len() / groups])), x.shape()) * per_channel(w, 3) + per_channel(b, 3)
    }, .shapes(CHANNELS).bench(&[MANY_SIGNALS, &[16], &[16]]);
    dropout: |x| dropped_and_restored(x), |x| x.clone(), .complex();
}
