//! Fourier transforms.

use std::f64::consts::TAU;

use wengert::ndarray::Slice;
use wengert::prelude::*;

use super::Values;
use super::reference::{lanes, moved, real};

/// The axis cut or padded to `len`.
fn resized(x: &Values, axis: usize, len: usize) -> Values {
    Values::from_shape_fn(moved(&x.raw_dim(), axis, len), |at| x.get(at).copied().unwrap_or_default())
}

/// The sum of the definition, with this sign in the exponent, over `len` to this power.
fn dft(x: &Values, axis: usize, len: usize, sign: f64, power: f64) -> Values {
    lanes(&resized(x, axis, len), axis, |lane, k| {
        let term = |j: usize| lane[j] * Complex::cis(sign * TAU * (j * k % len) as f64 / len as f64);
        (0..len).map(term).sum::<Complex64>() / (len as f64).powf(power)
    })
}

fn half(spectrum: &Values, axis: usize) -> Values {
    spectrum.slice_axis(Axis(axis), Slice::from(..=spectrum.shape()[axis] / 2)).to_owned()
}

/// The real signal of `len` samples whose first bins these are.
fn signal(bins: &Values, axis: usize, len: usize, power: f64) -> Values {
    let mirrored = |lane: &[Complex64], k: usize| if 2 * k <= len { lane[k] } else { lane[len - k].conj() };
    real(&dft(&lanes(&resized(bins, axis, len), axis, mirrored), axis, len, 1.0, power), |x| x)
}

const ROWS: &[&[&[usize]]] = &[&[&[2, 8]], &[&[3, 7]], &[&[1, 1]], &[&[0, 4]], &[&[1, 37]]];
const BLOCKS: &[&[&[usize]]] = &[&[&[2, 3, 4]], &[&[4, 2, 5]]];
const BLOCK: &[&[usize]] = &[&[32, 32, 64]];

op_cases! {
    fft: |x| x.fft(None, -1, FftNorm::Backward), |x| dft(x, 1, x.shape()[1], -1.0, 0.0), .shapes(ROWS).complex();
    ifft: |x| x.ifft(5, 0, FftNorm::Backward), |x| dft(x, 0, 5, 1.0, 1.0), .shapes(&[&[&[7, 2]], &[&[3]], &[&[0]]]).complex();
    rfft: |x| x.rfft(None, -1, FftNorm::Ortho), |x| half(&dft(x, 1, x.shape()[1], -1.0, 0.5), 1), .shapes(ROWS);
    irfft: |x| x.irfft(None, -1, FftNorm::Backward), |x| signal(x, 1, 2 * x.shape()[1] - 2, 1.0),
        .shapes(&[&[&[3, 2]], &[&[2, 6]], &[&[0, 3]]]).complex();
    irfft_odd: |x| x.irfft(7, 0, FftNorm::Forward), |x| signal(x, 0, 7, 0.0), .shapes(&[&[&[4, 2]], &[&[2]], &[&[6]]]).complex();
    fftn: |x| x.fftn(None, [0, -1], FftNorm::Forward), |x| dft(&dft(x, 0, x.shape()[0], -1.0, 1.0), 2, x.shape()[2], -1.0, 1.0),
        .shapes(BLOCKS).bench(BLOCK).complex();
    ifftn: |x| x.ifftn(Some(&[3, 2, 4]), .., FftNorm::Ortho), |x| dft(&dft(&dft(x, 0, 3, 1.0, 0.5), 1, 2, 1.0, 0.5), 2, 4, 1.0, 0.5),
        .shapes(BLOCKS).bench(BLOCK).complex();
    rfftn: |x| x.rfftn(Some(&[6, 3]), [2, 0], FftNorm::Backward), |x| half(&dft(&dft(x, 2, 6, -1.0, 0.0), 0, 3, -1.0, 0.0), 0),
        .shapes(BLOCKS).bench(BLOCK);
    irfftn: |x| x.irfftn(None, [1, 2], FftNorm::Backward), |x| signal(&dft(x, 1, x.shape()[1], 1.0, 1.0), 2, 2 * x.shape()[2] - 2, 1.0),
        .shapes(BLOCKS).bench(BLOCK).complex();
}
