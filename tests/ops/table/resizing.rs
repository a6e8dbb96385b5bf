//! Padding from the tensor itself, interpolation, adaptive pooling, and windows over three axes.

use wengert::ndarray::{Dimension, indices};
use wengert::prelude::*;

use super::Values;
use super::reference::{fold, mean, reshaped};
use super::windows::greatest;

/// Replaces each lane along `axis` by `size` values of a function of it.
fn resized(x: &Values, axis: usize, size: usize, f: impl Fn(&[Complex64], usize) -> Complex64) -> Values {
    let mut shape = x.shape().to_vec();
    shape[axis] = size;
    let mut y = Values::zeros(shape);
    for (mut out, lane) in y.lanes_mut(Axis(axis)).into_iter().zip(x.lanes(Axis(axis))) {
        out.iter_mut().enumerate().for_each(|(i, out)| *out = f(&lane.to_vec(), i));
    }
    y
}

/// Pads the last two of three axes by `[1, 0]` and `[2, 3]`. `inward` moves a position that is outside towards `0..=last`.
fn padded(x: &Values, inward: fn(isize, isize) -> isize) -> Values {
    let read = |lane: &[Complex64], mut at: isize| {
        while !(0..lane.len() as isize).contains(&at) {
            at = inward(at, lane.len() as isize - 1);
        }
        lane[at as usize]
    };
    let x = resized(x, 1, x.shape()[1] + 1, |lane, i| read(lane, i as isize - 1));
    resized(&x, 2, x.shape()[2] + 5, |lane, i| read(lane, i as isize - 2))
}

/// Resizes the last two of three axes to `[3, 7]`, with tents around the `place` of output `i` of `m` among `n`.
fn blended(x: &Values, place: fn(f64, f64, f64) -> f64) -> Values {
    let along = |x: &Values, axis, m| {
        resized(x, axis, m, |lane, i| {
            let n = lane.len() as f64;
            let at = place(i as f64, n, m as f64).clamp(0.0, n - 1.0);
            (0..lane.len()).map(|j| lane[j] * (1.0 - (at - j as f64).abs()).max(0.0)).sum()
        })
    };
    along(&along(x, 1, 3), 2, 7)
}

/// A function of the elements that overlap each cell of a 2 by 3 grid over the last two of three axes.
fn cells(x: &Values, f: fn(&[Complex64]) -> Complex64) -> Values {
    let overlaps = |j: usize, n: usize, i: usize, m: usize| j * m < (i + 1) * n && (j + 1) * m > i * n;
    Values::from_shape_fn(vec![x.shape()[0], 2, 3], |cell| {
        let is_inside = |at: &[usize]| {
            at[0] == cell[0] && overlaps(at[1], x.shape()[1], cell[1], 2) && overlaps(at[2], x.shape()[2], cell[2], 3)
        };
        f(&Vec::from_iter(x.indexed_iter().filter(|(at, _)| is_inside(at.slice())).map(|(_, &value)| value)))
    })
}

const STRIDE: [usize; 3] = [2, 1, 2];
const PADDING: [usize; 3] = [1, 0, 1];

/// The position that a tap of a window meets, which wraps around to a huge one before the start.
fn met(window: &[usize], tap: &[usize]) -> [usize; 3] {
    [0, 1, 2].map(|axis| (window[axis] * STRIDE[axis] + tap[axis]).wrapping_sub(PADDING[axis]))
}

/// Takes `[n, c, ..]` to `[n, c, ..windows, ..taps]`.
fn boxes(x: &Values, size: &[usize], fill: f64) -> Values {
    let counts = [0, 1, 2].map(|axis| (x.shape()[2 + axis] + 2 * PADDING[axis] - size[axis]) / STRIDE[axis] + 1);
    Values::from_shape_fn([&x.shape()[..2], &counts, size].concat(), |at| {
        let [d, h, w] = met(&at.slice()[2..5], &at.slice()[5..]);
        x.get([at[0], at[1], d, h, w]).copied().unwrap_or(fill.into())
    })
}

fn convolved(x: &Values, w: &Values) -> Values {
    let boxes = boxes(x, &w.shape()[2..], 0.0);
    let mut y = Values::zeros([&[x.shape()[0], w.shape()[0]], &boxes.shape()[2..5]].concat());
    for ((at, x), o) in boxes.indexed_iter().flat_map(|each| (0..w.shape()[0]).map(move |o| (each.clone(), o))) {
        y[[at[0], o, at[2], at[3], at[4]]] += x * w[[o, at[1], at[5], at[6], at[7]]];
    }
    y
}

fn transposed(x: &Values, w: &Values) -> Values {
    let size = |axis: usize| (x.shape()[2 + axis] - 1) * STRIDE[axis] + w.shape()[2 + axis] - 2 * PADDING[axis];
    let mut y = Values::zeros(vec![x.shape()[0], w.shape()[1], size(0), size(1), size(2)]);
    for (at, x) in x.indexed_iter() {
        for tap in indices(&w.shape()[1..]) {
            let [d, h, c] = met(&at.slice()[2..], &tap.slice()[1..]);
            if let Some(y) = y.get_mut([at[0], tap[0], d, h, c]) {
                *y += x * w[[at[1], tap[0], tap[1], tap[2], tap[3]]];
            }
        }
    }
    y
}

fn options() -> ConvOptions<3> {
    ConvOptions::new().stride(STRIDE).padding(PADDING)
}

fn pool() -> Pool<3> {
    Pool::new([3, 2, 2]).stride(STRIDE).padding(PADDING)
}

const WIDTHS: [[usize; 2]; 2] = [[1, 0], [2, 3]];
const VOLUMES: &[&[&[usize]]] = &[&[&[1, 2, 4, 3, 4]], &[&[0, 1, 3, 2, 2]]];
const MANY_VOLUMES: &[usize] = &[2, 8, 16, 16, 16];

op_cases! {
    pad_reflect: |x| x.pad_border(WIDTHS, Border::Reflect), |x| padded(x, |at, last| if at < 0 { -at } else { 2 * last - at }), .cubes().complex();
    pad_replicate: |x| x.pad_border(WIDTHS, Border::Replicate), |x| padded(x, |at, _| at - at.signum()), .cubes().complex().also(&[0, 1, 1]);
    pad_circular: |x| x.pad_border(WIDTHS, Border::Circular), |x| padded(x, |at, last| at - at.signum() * (last + 1)), .cubes().complex();

    interpolate_nearest: |x| x.interpolate([3, 7], Interpolation::Nearest), |x| blended(x, |i, n, m| (i * n / m).floor()), .cubes().complex();
    interpolate_linear: |x| x.interpolate([3, 7], Interpolation::Linear), |x| blended(x, |i, n, m| (i + 0.5) * n / m - 0.5),
        .cubes().complex().also(&[0, 3, 1]);
    interpolate_aligned: |x| x.interpolate([3, 7], Interpolation::LinearAligned), |x| blended(x, |i, n, m| i * (n - 1.0) / (m - 1.0)), .cubes();

    adaptive_avg_pool: |x| x.adaptive_avg_pool([2, 3]), |x| cells(x, mean), .cubes().complex().also(&[0, 5, 6]);
    adaptive_max_pool: |x| x.adaptive_max_pool([2, 3]), |x| cells(x, |cell| greatest(cell).into()), .cubes().also(&[1, 5, 6]).also(&[0, 5, 6]);

    max_pool3d: |x| x.max_pool3d(pool()), |x| fold(&boxes(x, &[3, 2, 2], f64::NEG_INFINITY), &[5, 6, 7], greatest), .shapes(VOLUMES).bench(&[MANY_VOLUMES]);
    avg_pool3d: |x| x.avg_pool3d(pool()), |x| fold(&boxes(x, &[3, 2, 2], 0.0), &[5, 6, 7], mean), .shapes(VOLUMES).bench(&[MANY_VOLUMES]);
    conv3d: |x, w, b| x.conv3d(w, b, options()), |x, w, b| convolved(x, w) + reshaped(b, &[b.len(), 1, 1, 1]),
        .shapes(&[&[&[2, 2, 3, 2, 2], &[2, 2, 3, 1, 2], &[2]], &[&[0, 1, 1, 1, 1], &[2, 1, 2, 1, 1], &[2]]])
        .bench(&[MANY_VOLUMES, &[8, 8, 3, 3, 3], &[8]]).domain(-1.0..1.0).complex();
    conv_transpose3d: |x, w, b| x.conv_transpose3d(w, b, options()), |x, w, b| transposed(x, w) + reshaped(b, &[b.len(), 1, 1, 1]),
        .shapes(&[&[&[2, 2, 2, 1, 2], &[2, 2, 3, 2, 2], &[2]]]).bench(&[MANY_VOLUMES, &[8, 8, 3, 3, 3], &[8]]).domain(-1.0..1.0).complex();
}
