//! The special functions, held to the bounds of the CPU. A subnormal argument may count as 0.

use std::ops::RangeInclusive;

use wengert::{DType, Tape};

use crate::gpu;
use crate::special_answers::{evaluate_on, sweep};

fn against_mpmath(orders: RangeInclusive<usize>) {
    sweep(DType::F32, orders, f32::MIN_POSITIVE.into(), |name, dtype, points, orders| {
        evaluate_on(&Tape::on(&gpu()), name, dtype, points, orders)
    });
}

#[test]
fn values_and_slopes() {
    against_mpmath(0..=1);
}

#[test]
#[ignore = "its shaders take many minutes to compile"]
fn higher_derivatives() {
    against_mpmath(2..=4);
}
