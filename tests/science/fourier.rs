//! Fourier transforms of every length, and their conventions.

use std::f64::consts::TAU;

use wengert::DType::{C32, C64};
use wengert::prelude::*;

use crate::{assert_alike, assert_near, random};

#[test]
fn the_bins_of_a_real_signal_count_once() {
    let cases: [(f64, &[f64]); 2] = [(112.0, &[12.0, 20.0, 20.0, 28.0]), (250.0, &[20.0, 25.0, 30.0, 35.0, 40.0])];
    for (value, gradient) in cases {
        let tape = Tape::new();
        let x = tape.arange(1.0, 1.0 + gradient.len() as f64, 1.0).to_var();
        let power = x.rfft(None, -1, FftNorm::Backward).abs2().sum();
        assert_near(power, &[value], 1e-15);
        assert_near(power.backward().of(x), gradient, 1e-15);
    }
}

#[test]
fn only_some_imaginary_parts_count_in_the_inverse() {
    let cases = [
        (4, -2.0, [2.5, -1.0, -0.5], [0.0, 1.0, 0.0]),
        (5, -2.72654253, [3.0, -1.0, -1.0], [0.0, 1.37638192, 0.3249197]),
    ];
    for (n, value, re, im) in cases {
        let tape = Tape::new();
        let bins = tape.constant([1.0, 2.0, 3.0]).complex(tape.constant([1.0, -1.0, 2.0])).to_var();
        let y = bins.irfft(n, -1, FftNorm::Backward).dot(tape.arange(1.0, 1.0 + n as f64, 1.0));
        assert_near(y, &[value], 1e-8);
        assert_near(y.grad(bins).real(), &re, 1e-8);
        assert_near(y.grad(bins).imag(), &im, 1e-8);
    }
}

#[test]
fn the_norm_is_of_the_padded_length() {
    let tape = Tape::new();
    let bins = tape.constant([1.0, 3.0]).rfft(4, -1, FftNorm::Ortho);
    assert_near(concat(&[bins.real(), bins.imag()], 0), &[2.0, 0.5, -1.0, 0.0, -1.5, 0.0], 1e-15);
    assert_near(bins.irfft(None, -1, FftNorm::Ortho), &[1.0, 3.0, 0.0, 0.0], 1e-15);
}

#[test]
fn any_length() {
    for (n, (dtype, tolerance)) in (1..50).chain([97, 256, 358]).flat_map(|n| [(n, (C32, 2e-6)), (n, (C64, 4e-15))]) {
        let tape = Tape::new();
        let waves = Array2::from_shape_fn([n, n], |(j, k)| Complex::cis(-TAU * (j * k % n) as f64 / n as f64));
        let (waves, z) = (tape.constant(waves).dynamic(), random(&tape, &[2, n], dtype));
        let (x, norm) = (z.real(), FftNorm::Backward);
        assert_alike("fft", z.fft(None, -1, norm), z.matmul(waves), tolerance);
        assert_alike("rfft", x.rfft(None, -1, norm), x.matmul(waves).narrow(1, 0, n / 2 + 1), tolerance);
        assert_alike("ifft", z.fft(None, -1, norm).ifft(None, -1, norm), z, tolerance);
        assert_alike("irfft", x.rfft(None, -1, norm).irfft(n, -1, norm), x, tolerance);
    }
}

#[test]
fn a_masked_signal_leaves_the_gradient_of_the_others() {
    let tape = Tape::new();
    let x = tape.var(array![[1.0, 2.0], [0.0, 0.0]]);
    let roots = x.sqrt().rfft(None, -1, FftNorm::Backward).abs2();
    assert_near(roots.index_axis(0, 0).sum().grad(x), &[2.0, 2.0, 0.0, 0.0], 1e-15);
}

#[test]
fn long_plans_do_not_pile_up() {
    let transform = |blocks: usize| _ = Tape::new().ones::<f32>([1]).fft(blocks << 14, 0, FftNorm::Ortho).realize();
    (29..33).for_each(transform);
    let kept = crate::counting::usage_of(|| (16..29).for_each(transform)).live;
    assert!(kept < 8 << 20, "{kept}");
}

#[test]
fn a_masked_signal_may_come_from_an_infinite_slope() {
    let tape = Tape::new();
    let x = tape.var(array![[1.0, 4.0], [0.0, 0.0]]);
    let power = x.sqrt().fft(None, -1, FftNorm::Ortho).index_axis(0, 0).abs2().sum();
    assert_near(power.grad(x), &[1.0, 1.0, 0.0, 0.0], 1e-15);
}
