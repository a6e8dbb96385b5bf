//! Reductions, scans, softmax and the losses built on them.

use wengert::prelude::*;

use super::Values;
use super::reference::{fold, fold_all, lanes, log_sum_exp, mean, picks, sum, zip};

fn product(x: &[Complex64]) -> Complex64 {
    x.iter().product()
}

fn max(x: &[Complex64]) -> f64 {
    x.iter().map(|z| z.re).fold(f64::NEG_INFINITY, f64::max)
}

fn min(x: &[Complex64]) -> f64 {
    x.iter().map(|z| z.re).fold(f64::INFINITY, f64::min)
}

fn norm(x: &[Complex64]) -> f64 {
    x.iter().map(|z| z.norm_sqr()).sum::<f64>().sqrt()
}

fn variance(x: &[Complex64]) -> f64 {
    x.iter().map(|z| (z - mean(x)).norm_sqr()).sum::<f64>() / x.len() as f64
}

fn cross_entropies(x: &Values) -> Values {
    let labels = picks(&x.shape()[..2], x.shape()[2]);
    fold(x, &[2], log_sum_exp) - Values::from_shape_fn(labels.raw_dim(), |at| x[[at[0], at[1], labels[&at]]])
}

op_cases! {
    sum: |x| x.sum(), |x| fold_all(x, sum), .complex().also(&[70, 67]);
    sum_over: |x| x.sum_over([0, -1]), |x| fold(x, &[0, 2], sum), .cubes().complex().also(&[0, 3, 2]).also(&[3, 0, 2]);
    sum_columns: |x| x.sum_over(0), |x| fold(x, &[0], sum), .shapes(&[&[&[300, 3]], &[&[70, 67]], &[&[1, 5]]]).complex();
    mean: |x| x.mean(), |x| fold_all(x, mean), .cubes().complex().also(&[]);
    mean_over: |x| x.mean_over(Keep(1)), |x| fold(x, &[1], mean).insert_axis(Axis(1)), .cubes().complex();
    prod: |x| x.prod(), |x| fold_all(x, product), .complex().domain(0.5..1.2);
    prod_over: |x| x.prod_over([0, 2]), |x| fold(x, &[0, 2], product), .cubes().complex().domain(0.5..1.2).also(&[0, 2, 2]);
    max: |x| x.max(), |x| fold_all(x, max), .cubes().also(&[]);
    max_over: |x| x.max_over([0, 1]), |x| fold(x, &[0, 1], max), .cubes();
    min: |x| x.min(), |x| fold_all(x, min), .cubes();
    min_over: |x| x.min_over(-1), |x| fold(x, &[2], min), .cubes().also(&[0, 2, 2]);
    norm: |x| x.norm(), |x| fold_all(x, norm), .complex();
    norm_over: |x| x.norm_over(1), |x| fold(x, &[1], norm), .cubes().complex();
    var: |x| x.var(), |x| fold_all(x, variance), .cubes().complex();
    var_over: |x| x.var_over([0, 2]), |x| fold(x, &[0, 2], variance), .cubes().complex();
    std: |x| x.std(), |x| fold_all(x, |x| variance(x).sqrt()), .cubes().complex();
    std_over: |x| x.std_over([1, 2]), |x| fold(x, &[1, 2], |x| variance(x).sqrt()), .cubes().complex();
    logsumexp: |x| x.logsumexp(), |x| fold_all(x, log_sum_exp), .cubes().also(&[]);
    logsumexp_over: |x| x.logsumexp_over([0, 2]), |x| fold(x, &[0, 2], log_sum_exp), .cubes().also(&[1, 0, 2]);
    cumsum: |x| x.cumsum(1), |x| lanes(x, 1, |lane, i| sum(&lane[..=i])), .cubes().complex().also(&[3, 7]).also(&[2, 0]);
    cumprod: |x| x.cumprod(1), |x| lanes(x, 1, |lane, i| product(&lane[..=i])),
        .cubes().complex().domain(-1.2..1.2).also(&[3, 7]).also(&[2, 1]).also(&[2, 0]);
    softmax: |x| x.softmax(-1), |x| lanes(x, 2, |lane, i| (lane[i] - log_sum_exp(lane)).exp()), .cubes().also(&[1, 2, 0]).also(&[0, 1, 3]);
    softmax_scaled: |x| x.softmax_scaled(0, -0.5), |x| lanes(&x.mapv(|z| -0.5 * z), 0, |lane, i| (lane[i] - log_sum_exp(lane)).exp()), .cubes();
    log_softmax: |x| x.log_softmax(1), |x| lanes(x, 1, |lane, i| lane[i] - log_sum_exp(lane)), .cubes().also(&[2, 70]);
    cross_entropy: |x| x.cross_entropy(picks(&x.shape()[..2], x.len_of(2))), |x| fold_all(&cross_entropies(x), mean), .cubes();
    cross_entropy_each: |x| x.cross_entropy_each(picks(&x.shape()[..2], x.len_of(2))), |x| cross_entropies(x), .cubes().also(&[0, 2, 3]);
    mse: |a, b| a.mse(b), |a, b| fold_all(&zip(a, b, |a, b| (a - b).norm_sqr()), mean),
        .shapes(&[&[&[], &[]], &[&[3, 17], &[3, 17]]]).complex();
}
