//! Arithmetic on the host's vectors of `f64`.

use std::array::from_fn;

/// How many results a reduction keeps apart, so that no step waits for the one before.
const LANES: usize = 8;

#[inline(always)]
fn reduce<const N: usize>(
    vectors: [&[f64]; N],
    term: impl Fn([f64; N]) -> f64,
    combine: impl Fn(f64, f64) -> f64,
) -> f64 {
    let (len, mut lanes) = (vectors[0].len(), [0.0; LANES]);
    let chunks = vectors.map(|vector| vector[..len].as_chunks::<LANES>().0);
    for at in 0..len / LANES {
        let own = chunks.map(|chunks| chunks[at]);
        lanes = from_fn(|lane| combine(lanes[lane], term(own.map(|chunk| chunk[lane]))));
    }
    let rest = (len - len % LANES..len).map(|at| term(vectors.map(|vector| vector[at])));
    lanes.into_iter().chain(rest).fold(0.0, combine)
}

/// The sum of `term` of the elements at each index.
pub fn sum<const N: usize>(vectors: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    reduce(vectors, term, |sum, term| sum + term)
}

/// The largest of 0 and those terms that are not NaN.
pub fn most<const N: usize>(vectors: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    reduce(vectors, term, |most, term| if term > most { term } else { most })
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum([a, b], |[a, b]| a * b)
}

pub fn largest(x: &[f64]) -> f64 {
    most([x], |[x]| x.abs())
}

pub fn add(x: &mut [f64], factor: f64, y: &[f64]) {
    x.iter_mut().zip(y).for_each(|(x, y)| *x += factor * y);
}
