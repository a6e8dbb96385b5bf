//! Embeddings, layer and RMS norm, attention and recurrent layers.

mod allocation;
mod attention;
mod char_gpt;
#[path = "../support/counting.rs"]
mod counting;
mod decoder;
mod layers;
mod machines;
mod models;
mod norms;
#[path = "../support/plain_device/mod.rs"]
#[allow(dead_code, reason = "only the device itself is needed")]
mod plain_device;
mod recurrent;

use std::panic::{AssertUnwindSafe, catch_unwind};

use wengert::prelude::*;

/// Seeded values from the standard normal distribution.
fn normal(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = Random::new(seed);
    ArrayD::from_shape_simple_fn(shape, || random.normal())
}

fn widened<T: RealElement>(x: ArrayViewD<'_, T>) -> ArrayD<f64> {
    Tape::new().copy(x).cast::<f64>().to_array()
}

/// Each element must be within `tolerance` of the expected one, in units of the largest of those, or of 1.
#[track_caller]
fn assert_close<T: RealElement>(found: ArrayViewD<'_, T>, expected: &ArrayD<f64>, tolerance: f64, what: &str) {
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let bound = tolerance * expected.fold(1.0_f64, |largest, x| largest.max(x.abs()));
    for ((at, expected), found) in expected.indexed_iter().zip(&widened(found)) {
        assert!((found - expected).abs() <= bound, "{what} at {at:?}: {found}, not {expected}");
    }
}

/// `work` must panic with a message that contains `part`.
#[track_caller]
fn assert_refused<R>(part: &str, work: impl FnOnce() -> R) {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { panic!("no panic with {part:?}") };
    let message = payload.downcast_ref::<String>().map_or_else(|| *payload.downcast_ref().unwrap(), String::as_str);
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}

/// The kernels' gradients of `y` must be those that a recorded sweep gets from the definition in plain ops.
#[track_caller]
fn assert_sweeps_agree(y: Var<'_, f64>, inputs: &[Var<'_, f64>], what: &str) {
    let loss = (y * y.tape().copy(normal(y.shape(), 99))).sum();
    let gradients = loss.backward();
    for (i, &input) in inputs.iter().enumerate() {
        assert_close(gradients.wrt(input), &loss.grad(input).to_array(), 1e-11, &format!("gradient {i} of {what}"));
    }
}
