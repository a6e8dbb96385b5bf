//! Special functions at ordinary points. `tests/rules/special.rs` covers their accuracy and their edges.

use std::f64::consts::{PI, SQRT_2};

use libm::{erf, erfc, lgamma, tgamma};

use super::reference::{real, zip};
use super::scalars::cdf;

/// The terms from `first` on, each `ratio(n)` times the one before, for `n` from 1.
fn series(first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    (1..200).rev().fold(1.0, |sum, n| 1.0 + sum * ratio(n.into())) * first
}

/// Where an increasing function has this value.
fn inverse(f: fn(f64) -> f64, value: f64) -> f64 {
    (0..60).fold(0.0, |x, halvings| x + 4.0 * 0.5_f64.powi(halvings) * (value - f(x)).signum())
}

/// By recurrence up to where four terms of Stirling's series suffice.
fn digamma(x: f64) -> f64 {
    let (far, u) = (x + 100.0, (x + 100.0).powi(-2));
    let near: f64 = (0..100).rev().map(|j| 1.0 / (x + f64::from(j))).sum();
    far.ln() - 0.5 / far - u * (1.0 / 12.0 - u * (1.0 / 120.0 - u / 252.0)) - near
}

fn tetragamma(x: f64) -> f64 {
    let (u, near) = (1.0 / (x + 100.0), (0..100).rev().map(|j| (x + f64::from(j)).powi(-3)).sum::<f64>());
    -u * u * (1.0 + u + u * u / 2.0 - u.powi(4) / 6.0) - 2.0 * near
}

fn bessel(order: f64, x: f64) -> f64 {
    series((x / 2.0).powf(order), |n| x * x / (4.0 * n * (n + order)))
}

fn lbeta(a: f64, b: f64) -> f64 {
    lgamma(a) + lgamma(b) - lgamma(a + b)
}

fn gammainc(a: f64, x: f64) -> f64 {
    series(x.powf(a) * (-x).exp() / tgamma(a + 1.0), |n| x / (a + n))
}

fn betainc(a: f64, b: f64, x: f64) -> f64 {
    series(x.powf(a) * (1.0 - x).powf(b) / a / lbeta(a, b).exp(), |n| x * (a + b + n - 1.0) / (a + n))
}

op_cases! {
    lgamma: |x| x.lgamma(), |x| real(x, lgamma), .domain(0.3..9.0);
    gamma: |x| x.gamma(), |x| real(x, tgamma), .domain(0.4..3.5);
    digamma: |x| x.digamma(), |x| real(x, digamma), .domain(0.5..6.0);
    polygamma: |x| x.polygamma(2), |x| real(x, tetragamma), .domain(1.0..4.0);
    lbeta: |a, b| a.lbeta(b), |a, b| zip(a, b, |a, b| lbeta(a.re, b.re)), .domain(0.5..4.0).broadcasting();
    gammainc: |a, x| a.gammainc(x), |a, x| zip(a, x, |a, x| gammainc(a.re, x.re)), .domain(0.4..5.0).broadcasting();
    gammaincc: |a, x| a.gammaincc(x), |a, x| zip(a, x, |a, x| 1.0 - gammainc(a.re, x.re)), .domain(0.4..5.0);
    betainc: |a, b, x| (a * 8.0).betainc(b * 8.0, x), |a, b, x| {
        let shapes = zip(a, b, |a, b| wengert::Complex64::new(a.re, b.re) * 8.0);
        zip(&shapes, x, |shapes, x| betainc(shapes.re, shapes.im, x.re))
    }, .domain(0.15..0.7).shapes(&[&[&[], &[], &[]], &[&[0], &[0], &[0]], &[&[3, 1], &[17], &[3, 17]]]);

    erfinv: |x| x.erfinv(), |x| real(x, |x| inverse(erf, x)), .domain(-0.8..0.8);
    erfcx: |x| x.erfcx(), |x| real(x, |x| erfc(x) * (x * x).exp()), .domain(-0.8..3.0);
    ndtr: |x| x.ndtr(), |x| real(x, |x| erfc(-x / SQRT_2) / 2.0);
    log_ndtr: |x| x.log_ndtr(), |x| real(x, |x| cdf(x).ln());
    ndtri: |p| p.ndtri(), |p| real(p, |p| inverse(cdf, p)), .domain(0.1..0.9);

    xlogy: |x, y| x.xlogy(y), |x, y| zip(x, y, |x, y| x.re * y.re.ln()), .domain(0.3..3.0).broadcasting();
    sinc: |x| x.sinc(), |x| real(x, |x| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) });
    i0: |x| x.i0(), |x| real(x, |x| bessel(0.0, x));
    i1: |x| x.i1(), |x| real(x, |x| bessel(1.0, x));
    i0e: |x| x.i0e(), |x| real(x, |x| bessel(0.0, x) / x.abs().exp()), .domain(-8.0..-0.2);
    i1e: |x| x.i1e(), |x| real(x, |x| bessel(1.0, x) / x.abs().exp()), .domain(0.2..8.0);
}
