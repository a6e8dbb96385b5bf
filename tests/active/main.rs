//! Scalar code, custom rules, implicit derivatives and sparse Jacobians.

#[path = "../support/counting.rs"]
mod counting;
#[cfg(feature = "nalgebra")]
mod decompositions;
mod implicit;
mod recordings;
mod rules;
mod scalars;
mod sparse;

use std::panic::{AssertUnwindSafe, catch_unwind};

#[track_caller]
fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * (1.0 + b.abs());
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(is_close), "{found:?}\nis not\n{wanted:?}");
}

#[track_caller]
fn assert_panics<R>(words: &str, mistake: impl FnOnce() -> R) {
    let Err(payload) = catch_unwind(AssertUnwindSafe(mistake)) else { panic!("it did not panic with `{words}`") };
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied()).unwrap();
    assert!(message.contains(words), "{message}");
}

/// The gradient by differences of fourth order.
fn differences(function: impl Fn(&[f64]) -> f64, point: &[f64]) -> Vec<f64> {
    let moved = |i: usize, step: f64| {
        let mut x = point.to_vec();
        x[i] += step * 1e-4;
        function(&x)
    };
    (0..point.len())
        .map(|i| (8.0 * (moved(i, 1.0) - moved(i, -1.0)) - moved(i, 2.0) + moved(i, -2.0)) / 12e-4)
        .collect()
}

fn random_vector(random: &mut fastrand::Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| 2.0 * random.f64() - 1.0).collect()
}
