//! Points at which differences cannot judge.

use std::cell::Cell;

use wengert::check::{Reason, Report};
use wengert::prelude::*;

#[track_caller]
fn assert_inconclusive(report: &Report, reason: Reason) {
    assert_eq!((report.verdict, report.reason), (Verdict::Inconclusive, Some(reason)), "{report}");
    assert!(!report.passed());
}

#[test]
fn kink_at_the_point() {
    assert_inconclusive(&gradcheck(|x| x.relu(), 0.0), Reason::Kink);
    // The central difference equals the engine's slope here.
    assert_inconclusive(&gradcheck(|x| x.abs(), 0.0), Reason::Kink);
    assert_inconclusive(&gradcheck(|x| x.abs() * 1e-6 + x.exp(), 0.0), Reason::Kink);
    assert_inconclusive(&gradcheck(|x| x.abs() * 1e-30, 0.0), Reason::Kink);
    assert_inconclusive(&gradcheck(|x| x.max(), [1.0, 2.0, 2.0]), Reason::Kink);
    assert_inconclusive(&gradcheck(|x| x.norm(), [0.0, 0.0]), Reason::Kink);
    assert_inconclusive(&gradcheck(|x| x.hard_swish(), 3.0_f32), Reason::Kink);
    assert_inconclusive(&gradcheck(|z| z.abs(), Complex64::ZERO), Reason::Kink);
}

#[test]
fn one_kink_in_a_long_array_is_located() {
    let mut x = Array::linspace(0.5, 2.0, 5000);
    x[3210] = 1.0;
    let report = gradcheck(|x| (x - 1.0).abs().sum(), &x);
    assert_inconclusive(&report, Reason::Kink);
    assert_eq!(report.worst().unwrap().index.as_ref().unwrap().index, [3210]);
}

#[test]
fn kink_in_a_higher_order() {
    let at_zero = |order| Check::new().input("x", 0.0).order(order).run(|[x]: [Var<f64>; 1]| x.relu().square());
    at_zero(1).assert_passed();
    assert_inconclusive(&at_zero(2), Reason::Kink);
}

#[test]
fn jump_at_the_point() {
    assert_inconclusive(&gradcheck(|x| x.floor(), 2.0), Reason::Jump);
    assert_inconclusive(&gradcheck(|x| x.sign(), 0.0), Reason::Jump);
    assert_inconclusive(&gradcheck(|x| x.floor() * 1e-8 + x, 2.0), Reason::Jump);
    assert_inconclusive(&gradcheck(|x| x.rem(2.0), 4.0), Reason::Jump);
    assert_inconclusive(&gradcheck(|z| z.ln(), Complex64::new(-1.0, 0.0)), Reason::Jump);
}

#[test]
fn outside_the_domain_or_on_its_edge() {
    assert_inconclusive(&gradcheck(|x| x.sqrt(), -1.0), Reason::ValueNotFinite);
    assert_inconclusive(&gradcheck(|x| x.exp(), 1000.0), Reason::ValueNotFinite);
    assert_inconclusive(&gradcheck(|x| x.exp(), 100.0_f32), Reason::ValueNotFinite);
    assert_inconclusive(&gradcheck(|x| x.exp().sum(), [f64::NEG_INFINITY, 1.0]), Reason::ValueNotFinite);
    assert_inconclusive(&gradcheck(|x| x.sqrt(), 0.0), Reason::DomainEdge);
    assert_inconclusive(&gradcheck(|x| x.asin(), 1.0), Reason::DomainEdge);
    assert_inconclusive(&gradcheck(|x| x.sqrt().outer(x + 1.0), [0.0, 1.0]), Reason::DomainEdge);
    assert_inconclusive(&gradcheck(|x| x.cbrt(), 0.0), Reason::Noise);
}

#[test]
fn noise_above_the_signal() {
    assert_inconclusive(&gradcheck(|x| x.sin() + 1e20, 0.7), Reason::Noise);
    assert_inconclusive(&gradcheck(|x| x.sin().detach() + 1e20, 0.7), Reason::Noise);
    assert_inconclusive(&gradcheck(|x| (x * 1e20).sin(), 0.7), Reason::Noise);
    assert_inconclusive(&gradcheck(|x| (x * 1e13).sin() * 1e-17 + 1.0, 0.7), Reason::Noise);
}

#[test]
fn term_that_drowns_inside_an_op() {
    // Whatever the order of the sum, some of the small terms meet a large one before those cancel.
    let terms = [1e20, 1.0, 1.0, 1.0, 1.0, -1e20, 1.0];
    assert_inconclusive(&gradcheck(|x| x.sum(), terms), Reason::Noise);
    assert_inconclusive(&gradcheck(|x| x.matmul(x.tape().ones::<f64>([7])), terms), Reason::Noise);
}

#[test]
fn staircase_finer_than_any_step() {
    assert_inconclusive(&gradcheck(|x| (x * 1e18).floor(), 0.7), Reason::Noise);
}

#[test]
fn function_with_randomness_of_its_own() {
    let calls = Cell::new(0.0);
    assert_inconclusive(&gradcheck(|x| x + calls.replace(calls.get() + 1.0), 0.7), Reason::NotRepeatable);
}

#[test]
fn nothing_to_check_is_not_a_pass() {
    assert_inconclusive(&gradcheck(|x| x.sum(), Vec::<f64>::new()), Reason::NothingToCheck);
    assert_inconclusive(&gradcheck(|x| x.narrow(0, 0, 0), [1.0]), Reason::NothingToCheck);
}

#[test]
#[should_panic(expected = "inconclusive: the function has a kink at the point")]
fn asserting_a_pass_rejects_an_inconclusive_check() {
    gradcheck(|x| x.abs(), 0.0).assert_passed();
}
