//! The features where they meet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use wengert::DType;
use wengert::prelude::*;
use wengert::seam::planning_from;

use crate::judge::{assert_close, assert_slope, inner, noise};
use crate::mixed_program::Program;
use crate::plain_device::PlainDevice;

fn judge(seed: u64, depth: usize) {
    let (program, cpu) = (Program::new(seed, depth), Device::cpu());
    let (loss, gradient) = program.plainly(&Device::of(Arc::new(PlainDevice::default())), &program.start);
    if !program.has_halves {
        let direction = noise(gradient.shape(), DType::F64, &mut Random::new(!seed));
        assert_slope("plain", inner(&gradient, &direction), &program.start, &direction, |at| {
            program.plainly(&cpu, &at).0
        });
    }
    let [eager, planned] = [usize::MAX, [1, 48, 200][seed as usize % 3]]
        .map(|threshold| planning_from(threshold, || program.by_a_step::<f64>(&cpu)));
    assert!(eager == planned, "planning changes the result");
    let tolerance = if program.has_halves { 3e-2 } else { 1e-9 };
    assert!((eager.0 - loss).abs() <= tolerance, "the loss is {}, not {loss}", eager.0);
    assert_close("the gradient", &eager.1, &gradient, tolerance);
}

fn judge_each(seeds: std::ops::Range<u64>) {
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| judge(seed, 1 + seed as usize % 3))).is_err();
    let failures = Vec::from_iter(seeds.filter(fails));
    assert!(failures.is_empty(), "the seeds {failures:?}");
}

#[test]
fn nested_transforms_agree_with_plain_ops_and_with_differences() {
    judge_each(0..150);
}

#[test]
#[ignore = "it takes minutes"]
fn more_nested_transforms() {
    judge_each(150..6000);
}
