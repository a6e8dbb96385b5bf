//! Slow and obvious building blocks for references.

use wengert::ndarray::{Dimension, IxDyn, indices};
use wengert::prelude::*;

use super::Values;

/// A real function of each element.
pub fn real(x: &Values, f: impl Fn(f64) -> f64) -> Values {
    x.mapv(|z| f(z.re).into())
}

/// A function of each pair of elements, which broadcast.
pub fn zip<R: Into<Complex64>>(a: &Values, b: &Values, f: impl Fn(Complex64, Complex64) -> R) -> Values {
    let shape = (a + b).raw_dim();
    let (a, b) = (a.broadcast(shape.clone()).unwrap(), b.broadcast(shape.clone()).unwrap());
    ArrayD::from_shape_fn(shape, |at| f(a[&at], b[&at]).into())
}

/// A function of all the elements that differ only along `axes`.
pub fn fold<R: Into<Complex64>>(x: &Values, axes: &[usize], f: impl Fn(&[Complex64]) -> R) -> Values {
    let without =
        |all: &[usize]| -> Vec<usize> { (0..all.len()).filter(|i| !axes.contains(i)).map(|i| all[i]).collect() };
    let mut groups = ArrayD::from_elem(without(x.shape()), Vec::new());
    x.indexed_iter().for_each(|(at, &value)| groups[&without(at.slice())[..]].push(value));
    groups.map(|group| f(group).into())
}

/// A function of all the elements.
pub fn fold_all<R: Into<Complex64>>(x: &Values, f: impl Fn(&[Complex64]) -> R) -> Values {
    fold(x, &(0..x.ndim()).collect::<Vec<_>>(), f)
}

/// For each element, a function of its lane along `axis` and its position in it.
pub fn lanes(x: &Values, axis: usize, f: impl Fn(&[Complex64], usize) -> Complex64) -> Values {
    ArrayD::from_shape_fn(x.raw_dim(), |at| {
        let lane: Vec<_> = (0..x.shape()[axis]).map(|i| x[moved(&at, axis, i)]).collect();
        f(&lane, at[axis])
    })
}

/// An index with one position changed.
pub fn moved(at: &IxDyn, axis: usize, position: usize) -> IxDyn {
    let mut at = at.clone();
    at[axis] = position;
    at
}

/// The same elements in row-major order.
pub fn reshaped(x: &Values, shape: &[usize]) -> Values {
    ArrayD::from_shape_vec(shape, x.iter().copied().collect()).unwrap()
}

/// A sum of products by one loop over every letter. An axis of length 1 broadcasts.
pub fn contract(terms: &[(&str, &Values)], output: &str) -> Values {
    let mut sizes = [1; 26];
    let letters = |text: &str| -> Vec<usize> { text.bytes().map(|letter| usize::from(letter - b'a')).collect() };
    for (text, x) in terms {
        letters(text).into_iter().zip(x.shape()).filter(|(_, len)| **len != 1).for_each(|(i, &len)| sizes[i] = len);
    }
    let mut sums = Values::zeros(letters(output).iter().map(|&i| sizes[i]).collect::<Vec<_>>());
    for at in indices(&sizes[..]) {
        let place = |text: &str, shape: &[usize]| -> Vec<usize> {
            letters(text).iter().zip(shape).map(|(&i, len)| at[i] % len).collect()
        };
        let to = place(output, sums.shape());
        sums[&to[..]] += terms.iter().map(|(text, x)| x[&place(text, x.shape())[..]]).product::<Complex64>();
    }
    sums
}

pub fn sum(x: &[Complex64]) -> Complex64 {
    x.iter().sum()
}

pub fn mean(x: &[Complex64]) -> Complex64 {
    sum(x) / x.len() as f64
}

pub fn log_sum_exp(x: &[Complex64]) -> f64 {
    x.iter().map(|z| z.re.exp()).sum::<f64>().ln()
}

/// Some indices below `bound`, with repeats.
pub fn picks(shape: &[usize], bound: usize) -> ArrayD<usize> {
    let count = shape.iter().product();
    ArrayD::from_shape_vec(shape, (0..count).map(|i: usize| (i * i + i / 2) % bound).collect()).unwrap()
}
