//! The losses.

use std::f64::consts::LN_2;

use wengert::prelude::*;

use crate::support::{Fixture, assert_near, assert_panics};

pub const REDUCTIONS: [&str; 3] = ["mean", "sum", "none"];
/// Each case, with the name of its target in the fixture.
pub const CASES: [(&str, &str); 12] = [
    ("mse", "real"),
    ("mae", "real"),
    ("huber", "real"),
    ("bce", "chances"),
    ("kl", "chances"),
    ("plain", "labels"),
    ("weighted", "labels"),
    ("smoothed", "labels"),
    ("ignoring", "labels"),
    ("all", "labels"),
    ("soft", "chances"),
    ("soft_all", "chances"),
];

pub fn loss<'t, T: RealElement>(case: &str, reduction: &str, x: Var<'t, T>, t: Var<'t, T>) -> Var<'t, T> {
    let (plain, weights, labels) = (CrossEntropy::new(), [0.5, 2.0, 0.0, 1.5], [3, 0, 1, 2, 1]);
    let hard = |loss: CrossEntropy| [loss.mean(x, labels), loss.sum(x, labels), loss.each(x, labels)];
    let soft = |loss: CrossEntropy| [loss.mean(x, t), loss.sum(x, t), loss.each(x, t)];
    let pair = |mean, each: Var<'t, T>| [mean, each.sum(), each];
    let all = match case {
        "mse" => pair(x.mse(t), x.mse_each(t)),
        "mae" => pair(x.mae(t), x.mae_each(t)),
        "huber" => pair(x.huber(t, 1.5), x.huber_each(t, 1.5)),
        "bce" => pair(x.bce_with_logits(t), x.bce_with_logits_each(t)),
        "kl" => pair(x.kl_div(t), x.kl_div_each(t)),
        "plain" => pair(x.cross_entropy(labels), x.cross_entropy_each(labels)),
        "weighted" => hard(plain.with_weights(weights)),
        "smoothed" => hard(plain.with_smoothing(0.2)),
        "ignoring" => hard(plain.ignoring(1)),
        "all" => hard(plain.with_weights(weights).with_smoothing(0.2).ignoring(1)),
        "soft" => soft(plain),
        "soft_all" => soft(plain.with_weights(weights).with_smoothing(0.2)),
        _ => unreachable!(),
    };
    all[REDUCTIONS.iter().position(|&name| name == reduction).unwrap()]
}

fn match_pytorch<T: RealElement>(tolerance: f64) {
    let fixture = Fixture::open("losses");
    for (case, target_name) in CASES {
        for reduction in REDUCTIONS {
            let tape = Tape::new();
            let [x, target] = ["x", target_name].map(|name| tape.var(fixture.get::<T>(name)));
            let expect = |part, found| fixture.expect(&format!("{case}.{reduction}.{part}"), found, tolerance);
            let value = loss(case, reduction, x, target);
            let total = value.sin().sum();
            expect("value", value.value());
            expect("value", loss(case, reduction, x, target.detach()).value());
            expect("dx", total.backward().wrt(x));
            expect("dx", total.grad(x).value());
            expect("ddx", (total.grad(x) * tape.constant(fixture.get::<T>("direction"))).sum().backward().wrt(x));
            if target_name != "labels" {
                expect("dtarget", total.backward().wrt(target));
            }
        }
    }
}

#[test]
fn values_and_two_orders_of_derivatives_match_pytorch() {
    match_pytorch::<f64>(1e-12);
    // The sine turns the rounding of a sum near 100 into an absolute error of 1e-5.
    match_pytorch::<f32>(1e-4);
}

#[test]
fn a_target_is_never_broadcast() {
    let tape = Tape::new();
    let x = tape.var(Array2::<f64>::zeros((4, 4)));
    for shape in [&[4][..], &[4, 1], &[1, 4], &[], &[1, 4, 4]] {
        for (case, _) in CASES.into_iter().filter(|(_, target)| *target != "labels") {
            assert_panics("the shapes differ", || loss(case, "mean", x, tape.zeros(shape)));
        }
    }
    for shape in [&[4, 1][..], &[1], &[], &[4, 4]] {
        assert_panics("one label", || CrossEntropy::new().mean(x, tape.zeros::<usize>(shape)));
    }
}

#[test]
fn bad_options_and_labels_are_refused() {
    let tape = Tape::new();
    let x = tape.var(Array2::<f64>::zeros((1, 3)));
    assert_panics("index 3 is not below 3", || CrossEntropy::new().with_weights([1.0; 3]).ignoring(7).mean(x, [3]));
    assert_panics("with 1 class weights", || CrossEntropy::new().with_weights([1.0]).mean(x, [0]));
    assert_panics("each must be finite", || CrossEntropy::new().with_weights([1.0, f64::NAN]));
    assert_panics("between 0 and 1", || CrossEntropy::new().with_smoothing(1.1));
    assert_panics("above 0", || x.huber(x, 0.0));
}

#[test]
fn ignored_rows_count_for_nothing_whatever_they_hold() {
    for junk in [0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for smoothing in [0.0, 0.5] {
            let (tape, loss) = (Tape::new(), CrossEntropy::new().ignoring(usize::MAX).with_smoothing(smoothing));
            let x = tape.var(array![[0.0, 0.0], [junk, junk]]);
            let (some, none) = (loss.mean(x, [0, usize::MAX]), loss.mean(x, [usize::MAX; 2]));
            let slope = 0.5 * (1.0 - smoothing);
            assert_near(some.item(), LN_2, 1e-15);
            assert_eq!(some.backward().wrt(x), array![[-slope, slope], [0.0, 0.0]].into_dyn());
            assert_eq!(some.grad(x).to_vec(), [-slope, slope, 0.0, 0.0]);
            assert_eq!(none.item(), 0.0);
            assert!(none.backward().wrt(x).iter().all(|&g| g == 0.0));
        }
    }
}

#[test]
fn a_masked_class_costs_nothing_unless_it_is_wanted() {
    let tape = Tape::new();
    let x = tape.var(array![[0.0, 0.0, f64::NEG_INFINITY]]);
    let target = array![[1.0, 0.0, 0.0]];
    let divergence = x.log_softmax(-1).kl_div_each(&target).sum();
    for loss in [CrossEntropy::new().mean(x, [0]), CrossEntropy::new().mean(x, &target), divergence] {
        assert_near(loss.item(), LN_2, 1e-15);
        assert_eq!(loss.backward().wrt(x), array![[-0.5, 0.5, 0.0]].into_dyn());
    }
    assert_eq!(CrossEntropy::new().mean(x, [2]).item(), f64::INFINITY);
}

#[test]
fn cross_entropy_depends_only_on_the_differences_of_huge_logits() {
    let tape = Tape::new();
    for offset in [1e7_f32, -1e7, 3e38] {
        let x = tape.var(array![[offset, offset]]);
        let options = CrossEntropy::new().with_smoothing(0.5);
        for loss in [options.mean(x, [0]), options.mean(x, array![[1.0, 0.0]])] {
            assert_near(loss.item(), LN_2, 1e-6);
            assert_near(loss.backward().wrt(x)[[0, 1]], 0.25, 1e-6);
        }
    }
}

#[test]
fn binary_cross_entropy_is_accurate_on_extreme_logits() {
    let tape = Tape::new();
    let x = tape.var([100.0_f32, 100.0, -200.0, f32::INFINITY, f32::NEG_INFINITY, 3e38]);
    let each = x.bce_with_logits_each([0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
    let found = each.to_vec().into_iter().chain(each.sum().backward().wrt(x).to_owned());
    for (found, expected) in found.zip([100.0, 0.0, 200.0, 0.0, 0.0, 3e38, 1.0, 0.0, -1.0, 0.0, 0.0, 1.0]) {
        assert!((found - expected).abs() < 1e-40, "{found} is not {expected}");
    }
    // A confident, right answer keeps its small loss and slope; at 0 the curvature is not lost to a kink.
    let (sure, unsure) = (tape.var(30.0_f32), tape.var(0.0_f32));
    assert_near(sure.bce_with_logits(1.0).item(), (-30.0_f64).exp(), 1e-6);
    assert_near(sure.bce_with_logits(1.0).grad(sure).item(), -(-30.0_f64).exp(), 1e-6);
    assert_near(unsure.bce_with_logits(1.0).grad(unsure).grad(unsure).item(), 0.25, 1e-6);
}

#[test]
fn huber_does_not_square_a_large_error_and_is_curved_at_zero() {
    let tape = Tape::new();
    let x = tape.var([1e30_f32, -1e30, 0.0, 2.0]);
    let each = x.huber_each([0.0; 4], 2.0);
    assert_eq!(each.to_vec(), [2e30, 2e30, 0.0, 2.0]);
    assert_eq!(each.sum().backward().wrt(x), array![2.0, -2.0, 0.0, 2.0].into_dyn());
    assert_eq!(each.sum().grad(x).sum().grad(x).to_vec()[..3], [0.0, 0.0, 1.0]);
    assert!(tape.var(f32::NAN).huber(0.0, 1.0).item().is_nan());
}

#[test]
fn a_divergence_has_a_gradient_by_vanishing_targets() {
    let tape = Tape::new();
    let tiny = tape.var(1e-40_f32);
    assert_near(tape.constant(0.0).kl_div(tiny).backward().wrt(tiny).item(), 1e-40_f64.ln() + 1.0, 1e-5);
    let teacher = tape.var([0.0_f32, -95.0, -500.0]);
    let loss = tape.constant([0.0_f32; 3]).log_softmax(0).kl_div_each(teacher.softmax(0)).sum();
    assert_near(loss.item(), 3.0_f64.ln(), 1e-6);
    assert!(loss.backward().wrt(teacher).iter().all(|g| g.abs() < 1e-6));
}

#[test]
fn half_precision_losses_round_once_and_complex_errors_are_moduli() {
    let tape = Tape::new();
    let x = tape.var([300.0, 0.0, 0.0, 0.0].map(f16::from_f32));
    assert_eq!(x.mse([f16::ZERO; 4]).item(), f16::from_f32(22500.0));
    let z = tape.var(Complex64::new(3.0, 4.0));
    assert_eq!((z.mse(Complex64::ZERO).item(), z.mae(Complex64::ZERO).item()), (25.0, 5.0));
    assert!((z.mae(Complex64::ZERO).backward().wrt(z).item() - Complex64::new(0.6, 0.8)).norm() < 1e-15);
}

#[test]
fn rows_may_have_any_shape_and_layout() {
    let (tape, loss) = (Tape::new(), CrossEntropy::new().with_weights([1.0, 2.0, 3.0]).with_smoothing(0.1).ignoring(2));
    let (x, labels) = (tape.normal::<f64>([3, 2, 2]).transpose(0, 2), array![[0, 1], [2, 0]]);
    let flat = loss.each(x.reshape([4, 3]), [0, 2, 1, 0]);
    assert_eq!(loss.each(x, labels.t()).to_vec(), flat.to_vec());
    assert_eq!(loss.mean(tape.zeros::<f64>([0, 3]), tape.zeros::<usize>([0])).item(), 0.0);
}

#[test]
fn every_loss_passes_the_gradient_checker_to_second_order() {
    fn in_type<T: RealElement>() {
        let fixture = Fixture::open("losses");
        for (case, target) in CASES {
            for reduction in REDUCTIONS {
                let target = fixture.get::<T>(if target == "labels" { "real" } else { target });
                let check = wengert::check::Check::new().order(2).input("x", fixture.get::<T>("x"));
                check.input("target", target).run(|[x, t]| loss::<T>(case, reduction, x, t)).assert_passed();
            }
        }
    }
    in_type::<f32>();
    in_type::<f64>();
}
