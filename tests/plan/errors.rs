//! Putting an op off changes neither where an error is reported, nor what the op computes with.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wengert::prelude::*;
use wengert::seam::planning_from;
use wengert::{Isa, elementwise};

use super::{LARGE, ramp};

#[test]
fn an_index_is_checked_at_the_call_even_if_it_is_computed() {
    let tape = Tape::new();
    let (table, wide) = (tape.constant(ramp(4 * LARGE)).reshape([4, LARGE]).sin(), tape.constant(ramp(LARGE)).exp());
    assert!(catch_unwind(AssertUnwindSafe(|| table.take([1, 4], 0))).is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| table.take(wide.argsort(0), 0))).is_err());
    assert_eq!(table.take([0, 3], 0).value()[[0, 0]], (-1.0_f32).sin());
}

#[test]
fn a_nan_inside_a_chain_is_traced_to_its_op_and_line() {
    let mut params = Params::new(0);
    let weight = params.add("weight", &ramp(LARGE));
    let mut line = 0;
    let outcome = Sgd::new(0.1).step(&mut params, |tape| {
        line = line!() + 1;
        let roots = (tape.param(weight) * 2.0).sqrt();
        (roots.tanh() + 1.0).sum()
    });
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains("sqrt") && message.contains(&format!("errors.rs:{line}")), "{message}");
    assert_eq!(params.get(weight), ramp(LARGE).into_dyn());
}

#[test]
fn an_op_runs_with_the_instruction_set_and_the_mode_that_it_was_recorded_under() {
    let results = |threshold| {
        let tape = planning_from(threshold, Tape::new);
        let x = tape.constant(ramp(LARGE)) * 3.0 + 0.7;
        let sums: Vec<_> = Isa::available().iter().map(|isa| isa.run(|| x.exp().sum())).collect();
        tape.set_fast_math(true);
        let fast = x.erf();
        tape.set_fast_math(false);
        (sums.iter().map(|sum| sum.item()).collect::<Vec<_>>(), fast.to_vec())
    };
    assert!(results(1) == results(usize::MAX));
}

static IS_BROKEN: AtomicBool = AtomicBool::new(false);

elementwise! {
    /// Panics on demand.
    Fragile(x) = if IS_BROKEN.load(Relaxed) { panic!("it broke") } else { x * x };
}

#[test]
fn a_tape_can_be_swept_again_after_a_planned_sweep_has_panicked() {
    let tape = Tape::new();
    let x = tape.var(ramp(LARGE));
    let loss = (x.softmax(0) * 0.0 + x.map(Fragile)).sum();
    // The first sweep panics as it traces the formula, and the second as it runs it.
    for _ in 0..2 {
        IS_BROKEN.store(true, Relaxed);
        assert!(catch_unwind(AssertUnwindSafe(|| loss.backward())).is_err());
        assert_eq!(x.abs().max().item(), 1.0);
        IS_BROKEN.store(false, Relaxed);
        assert_eq!(loss.backward().wrt(x), (ramp(LARGE) * 2.0).into_dyn());
    }
}

elementwise! {
    /// Always panics.
    Broken(x) = if std::hint::black_box(true) { panic!("it broke") } else { x };
}

#[test]
fn a_sweep_does_not_go_on_after_a_pullback_has_caught_the_panic_of_its_plan() {
    let panic = planning_from(LARGE, || {
        let tape = Tape::new();
        let x = tape.var(ramp(LARGE)).sin();
        let y = x.custom_gradient(x, |_, _, g| {
            assert!(catch_unwind(AssertUnwindSafe(|| g.map(Broken).realize())).is_err());
            g
        });
        catch_unwind(AssertUnwindSafe(|| _ = y.exp().sum().backward())).unwrap_err()
    });
    assert!(panic.downcast_ref::<&str>().unwrap().contains("a sweep cannot go on"));
}
