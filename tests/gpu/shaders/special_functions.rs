//! The special functions, held to the bounds of the CPU.

use wengert::{DType, Tape};

use crate::gpu;
use crate::special_answers::{evaluate_on, sweep};

#[test]
fn against_mpmath() {
    sweep(DType::F32, |name, dtype, points, orders| evaluate_on(&Tape::on(&gpu()), name, dtype, points, orders));
}
