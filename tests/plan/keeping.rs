//! Each rule for what a run keeps, and the bounds on the memory that fusing may cost.

use wengert::inspect::Plan;
use wengert::prelude::*;
use wengert::seam::planning_from;

use super::{LARGE, plan_of, ramp, repeats, steps};

/// The most large tensors that were held at once.
fn tensors_held(plan: &Plan) -> usize {
    plan.peak_memory / (4 * LARGE)
}

fn runs_of(op: &str, plan: &Plan) -> usize {
    steps(plan).concat().iter().filter(|&&name| name == op).count()
}

#[test]
fn what_is_small_or_awaited_is_kept() {
    let tape = Tape::new();
    let base = tape.constant(ramp(LARGE)).exp();
    let (total, later) = (base.sum(), base.cos());
    assert_eq!(repeats(&plan_of(|| ((total * 2.0).item(), total.item(), later.realize()))), 0);
}

#[test]
fn a_dropped_value_is_kept_once_a_new_op_needs_it() {
    let tape = Tape::new();
    let base = tape.constant(ramp(LARGE)).exp();
    assert_eq!(runs_of("exp", &plan_of(|| [base.sum().item(), base.max().item(), base.min().item()])), 2);
}

#[test]
fn a_value_that_only_old_ops_need_is_kept_the_third_time_or_if_one_waits() {
    let runs = |has_waiter: bool| {
        let tape = Tape::new();
        let base = tape.constant(ramp(LARGE)).exp();
        let terms = [base.sin(), base.cos(), base.tanh(), base.sqrt(), base.ln()];
        let plan = plan_of(|| {
            add_n(&terms).realize();
            let waiter = has_waiter.then(|| base.erf());
            terms.into_iter().chain(waiter).for_each(|term| _ = term.realize());
        });
        runs_of("exp", &plan)
    };
    assert_eq!([runs(false), runs(true)], [3, 2]);
}

/// Reads the last of many values from one line twice, if it is training.
fn read_the_last(is_training: bool) -> Plan {
    let tape = Tape::new();
    tape.set_training(is_training);
    let last = (0..20).fold(tape.constant(ramp(LARGE)), |x, _| x.cos());
    plan_of(|| (last.sum().item(), is_training.then(|| last.max().item())))
}

#[test]
fn a_lesson_is_of_one_value_in_one_mode_and_is_forgotten() {
    let [first, second, evaluation] = [true, true, false].map(read_the_last);
    assert_eq!([repeats(&first), repeats(&second), tensors_held(&second), tensors_held(&evaluation)], [20, 0, 1, 0]);
    planning_from(1, || (0..4096).for_each(|_| _ = Tape::new().constant(ramp(2)).sin().realize()));
    assert_eq!(repeats(&read_the_last(true)), 20);
}

#[test]
fn a_long_tail_of_small_ops_is_not_put_off() {
    let tape = Tape::new();
    let plan = plan_of(|| (0..1000).fold(tape.constant(ramp(LARGE)).exp().sum(), |x, _| x.sin()).item());
    assert_eq!(runs_of("sum", &plan) + runs_of("sin", &plan), 64);
}

#[test]
fn only_a_few_large_ops_move_around_a_chain() {
    let tape = Tape::new();
    let x = tape.constant(ramp(LARGE));
    let before = plan_of(|| (0..40).fold(x.sin(), |sum, _| sum + x.cumsum(0)).realize());

    let behind = plan_of(|| (0..40).fold((x.sin(), x.lit(0.0)), |(y, peak), _| (y.cos(), peak + y.max())).1.item());
    assert!(tensors_held(&before) <= 7 && tensors_held(&behind) <= 11, "{before}{behind}");
}

#[test]
fn an_input_that_a_pullback_does_not_read_is_not_kept_for_it() {
    let tape = Tape::new();
    let loss = (0..20).fold(tape.var(ramp(LARGE)), |x, _| (x.cumsum(0) * 1e-9).exp().cumsum(0).sqrt()).sum();
    let plan = plan_of(|| loss.backward());
    assert!(tensors_held(&plan) <= 46, "{plan}");
}
