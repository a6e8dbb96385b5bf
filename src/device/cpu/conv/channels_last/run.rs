//! Chooses the kernel.

use super::dense::Dense;
use super::separate::{Finish, Separate};
use super::walk::Walk;
use crate::device::cpu::conv::sparse::Sparse;
use crate::device::cpu::gemm::gemm;
use crate::device::cpu::map::{Loop, transpose};
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::sparse::density;
use crate::device::cpu::vector::tile::Onto;
use crate::device::cpu::{Call, Scratch, Target};
use crate::num::{Float, with_float};
use crate::prim::{Conv, Geometry, Part, Pool, PoolKind, Pooling, Prim, Slide, Sliding};
use crate::shape::Layout;

/// About the most results in a block of a pointwise convolution, unless it would have too few rows to repay packing.
const BLOCK: usize = 64 << 10;
const FEWEST_ROWS: usize = 500;

/// Runs `how` as a primitive. It cannot accumulate.
pub fn run(how: &Sliding<'_>, call: &mut Call<'_, '_, '_>, out: Target<'_>) {
    with_float!(out.dtype(), T => match *how {
            Sliding::Conv(conv, activation) => {
                let bias = (call.count() > 2).then(|| call.input(2).slice::<T>());
                let activate = |results: &mut [T]| {
                    let (Some(map), len) = (activation, results.len()) else { return };
    Loop::of(&Prim::Map(map)).run_in_place(Target::of(results, &Layout::vector(&len), false), None);
                };
                convolve(conv, [0, 1].map(|i| call.input(i).slice()), bias, out.slice(), &activate);
            }
            Sliding::Pool(how) => pool::<T>(how, call, out.slice()),
        });
}

fn convolve<T: Float>(conv: &Conv<'_>, [a, b]: [&[T]; 2], bias: Option<&[T]>, out: &mut [T], finish: Finish<'_, T>) {
    let (geometry, part) = (conv.geometry, conv.result);
    let Geometry { batch, groups, inputs, outputs, rows, columns } = geometry;
    // A signal is taken as one long row, not as many short ones.
    let (slides, adjoint) =
        (if columns == Slide::NONE { [columns, rows] } else { [rows, columns] }, part == Part::Input);
    let channels = if adjoint { [outputs, inputs] } else { [inputs, outputs] };
    let mut zeros = Scratch::new(groups * channels[1]);
    zeros.fill(T::default());
    if groups > 1 {
        let depthwise = Separate { batch, channels: groups, slides, adjoint };
        return match part {
            Part::Weight => depthwise.weight(a, b, out),
            _ => depthwise.convolve(a, b, bias.unwrap_or(&zeros), out, finish),
        };
    }
    if geometry.is_pointwise() {
        let rows = |all, width| Matrix::<T>::new(all, [all.len() / width, width], width);
        return match part {
            Part::Input => pointwise(rows(a, outputs), rows(b, inputs), bias, out, finish),
            Part::Weight => gemm(rows(b, outputs).t(), rows(a, inputs), out, inputs, Onto::Zero),
            Part::Output => pointwise(rows(a, inputs), rows(b, inputs).t(), bias, out, finish),
        };
    }
    // A mask puts its zeros in every kernel, so the first shows them.
    let is_masked = part != Part::Weight && b[..rows.taps * columns.taps].contains(&T::default());
    let dense = |walks| Dense::new(batch, walks, channels, adjoint, is_masked);
    if bias.is_none() && !dense(slides.map(Walk::forward)).is_winograd() && skip_zeros(&geometry, part, [a, b], out) {
        return finish(out);
    }
    let mut all =
        Walk::all(slides[0], adjoint).flat_map(|down| Walk::all(slides[1], adjoint).map(move |across| [down, across]));
    // The zeros of padding and the differences in a transform both make NaN of an infinity.
    let is_done = geometry.lanes_across(part) >= Sliding::CHANNELS
        && all.all(|walks| match part {
            Part::Weight => dense(walks).weight(a, b, out),
            _ => dense(walks).images(a, b, bias.unwrap_or(&zeros), out),
        });
    if !is_done {
        with_channels_first(geometry, part, [a, b], bias, out);
    }
    finish(out);
}

/// Computes an adjoint from the elements of the output that are not zero, if those are few. Returns whether it has.
fn skip_zeros<T: Float>(geometry: &Geometry, part: Part, [a, b]: [&[T]; 2], out: &mut [T]) -> bool {
    let (y, finite) = if part == Part::Input { (a, &[a, b][..]) } else { (b, &[a][..]) };
    let pixels = Matrix::new(y, [y.len() / geometry.outputs, geometry.outputs], geometry.outputs);
    // The dense products here are quicker than those which the sparse kernels measure themselves against.
    let is_sparse = part != Part::Output && geometry.terms() >= 64 && density(pixels, 64) < 0.3;
    match is_sparse.then(|| Sparse::new(geometry, y, 0.1, finite)).flatten().map(Sparse::on_channels_last) {
        Some(sparse) if part == Part::Input => sparse.input(a, b, out, false),
        sparse => return sparse.is_some_and(|sparse| sparse.weight(a, b, out, false)),
    }
    true
}

/// `pixels` times `weight`, plus a bias, in blocks that are finished while they are in cache.
fn pointwise<T: Float>(
    pixels: Matrix<'_, T>,
    weight: Matrix<'_, T>,
    bias: Option<&[T]>,
    out: &mut [T],
    finish: Finish<'_, T>,
) {
    let (terms, width) = (weight.rows(), weight.columns());
    let (height, cost) = ((BLOCK / width).max(FEWEST_ROWS), out.len().saturating_mul(terms + 8) / 8);
    let blocks = pixels.rows().div_ceil(height).next_power_of_two();
    let height = pixels.rows().div_ceil(blocks);
    threads::split_chunks([out], [height * width], blocks, 1, cost, &|own, [out]| {
        for (block, out) in own.zip(out.chunks_mut(height * width)) {
            let pixels = pixels.part(block * height..block * height + out.len() / width, 0..terms);
            gemm(pixels, weight, out, width, bias.map_or(Onto::Zero, Onto::Bias));
            finish(out);
        }
    });
}

/// The same by the kernels whose vectors lie along rows, on transposed copies.
fn with_channels_first<T: Float>(geometry: Geometry, part: Part, given: [&[T]; 2], bias: Option<&[T]>, out: &mut [T]) {
    let shape = |part| match part {
        Part::Input => [geometry.input_plane(), geometry.inputs],
        _ => [geometry.output_plane(), geometry.outputs],
    };
    let transposed = |from: &[T], [rows, columns]: [usize; 2], to: &mut [T]| {
        threads::split_rows([to], geometry.batch, 1, from.len(), |images, [to]| {
            for (image, to) in images.zip(to.chunks_exact_mut(rows * columns)) {
                transpose::matrix(&from[image * rows * columns..], [rows, columns], [columns, rows], to, false);
            }
        });
    };
    let copies = [0, 1].map(|i| {
        (part.others()[i] != Part::Weight).then(|| {
            let mut copy = Scratch::new(given[i].len());
            transposed(given[i], shape(part.others()[i]), &mut copy);
            copy
        })
    });
    let [a, b] = [0, 1].map(|i| copies[i].as_deref().unwrap_or(given[i]));
    if part == Part::Weight {
        return geometry.weight(a, b, out, false);
    }
    let (mut result, [pixels, channels]) = (Scratch::new(out.len()), shape(part));
    if part == Part::Input {
        geometry.input(a, b, &mut result, false)
    } else {
        geometry.output(a, b, None, &mut result)
    }
    for (plane, &bias) in result.chunks_exact_mut(pixels).zip(bias.unwrap_or_default().iter().cycle()) {
        plane.iter_mut().for_each(|sum| *sum += bias);
    }
    transposed(&result, [channels, pixels], out);
}

fn pool<T: Float>(how: &Pool<'_>, call: &mut Call<'_, '_, '_>, out: &mut [T]) {
    let (Pooling { planes, rows, columns }, x) = (how.pooling, call.input(0));
    let channels = x.shape()[x.shape().len() - 1];
    let windows = Separate { batch: planes / channels, channels, slides: [rows, columns], adjoint: how.adjoint };
    match how.kind {
        PoolKind::Max => windows.max(x.slice(), out, call.out(1).expect("it has two").slice()),
        PoolKind::Chosen => windows.give_to_winners(x.slice(), call.input(1).slice(), out),
        PoolKind::Average { count_padding } => {
            let mut divisors = Scratch::new(windows.batch * rows.output * columns.output);
            for (line, divisors) in divisors.chunks_exact_mut(columns.output).enumerate() {
                let height = rows.counted(line % rows.output, count_padding);
                for (column, divisor) in divisors.iter_mut().enumerate() {
                    *divisor = T::of((height * columns.counted(column, count_padding)) as f64);
                }
            }
            windows.average(x.slice(), &divisors, out);
        }
    }
}
