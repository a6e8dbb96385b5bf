//! The forms that a function can take, the options, and the report.

use wengert::DType;
use wengert::check::{Cause, Mode, Reason};
use wengert::prelude::*;

use crate::faults::{Foreign, assert_fails, skewed};

fn batch(rows: usize, columns: usize) -> Array2<f32> {
    let mut random = Random::new(3);
    Array2::from_shape_simple_fn((rows, columns), || random.normal() as f32)
}

#[test]
fn relu_network_passes_by_name() {
    let mut params = Params::new(7);
    let model = Mlp::new(&mut params, "mlp", &[784, 128, 10], Relu);
    let (images, labels) = (batch(32, 784), (0..32).map(|i| i % 10).collect::<Vec<usize>>());
    let report = gradcheck_model(|tape| model.forward(tape.constant(&images)).cross_entropy(&labels), &params);
    assert!(report.passed() && report.lost_precision.is_empty(), "{report}");
    let reverse = report.findings.iter().filter(|finding| finding.mode == Mode::Reverse);
    let names: Vec<_> = reverse.map(|finding| &finding.input).collect();
    assert_eq!(names, ["mlp.0.weight", "mlp.0.bias", "mlp.1.weight", "mlp.1.bias"]);
}

#[test]
fn convolutional_network_with_batch_norm_and_pooling() {
    for seed in 0..5 {
        let mut params = Params::new(seed);
        let (conv, norm) = (Conv2d::new(&mut params, "conv", 2, 8, 3), BatchNorm::new(&mut params, "norm", 8));
        let head = Linear::new(&mut params, "head", 8 * 4 * 4, 3);
        let images = batch(4 * 2, 100).into_shape_with_order((4, 2, 10, 10)).unwrap();
        let report = Check::new().seed(seed).order(2).run_model(&params, |tape| {
            let features = norm.forward(conv.forward(tape.constant(&images))).relu().max_pool2d(2);
            head.forward(features.flatten_from(1)).cross_entropy([0, 2, 1, 1])
        });
        report.assert_passed();
    }
}

#[test]
fn fault_in_a_model_is_laid_at_the_right_parameters() {
    let mut params = Params::new(7);
    let [first, second] = ["first", "second"].map(|name| Linear::new(&mut params, name, 20, 20));
    params.set_role(first.bias.unwrap(), Role::Frozen);
    let x = batch(8, 20);
    let report =
        gradcheck_model(|tape| second.forward(skewed(first.forward(tape.constant(&x)), 1.01).relu()).var(), &params);
    let reverse = report.findings.iter().filter(|finding| finding.mode == Mode::Reverse);
    let verdicts: Vec<_> = reverse.map(|finding| (finding.input.as_str(), finding.verdict)).collect();
    let expected = [("first.weight", Verdict::Fail), ("second.weight", Verdict::Pass), ("second.bias", Verdict::Pass)];
    assert_eq!(verdicts, expected);
    assert_fails(&report, Some(Cause::Factor(1.01)));
}

#[test]
fn randomness_is_frozen_and_the_store_untouched() {
    let mut params = Params::new(7);
    let layer = Linear::new(&mut params, "layer", 30, 30);
    let running = params.zeros::<f32>("running", &[30]);
    params.set_role(running, Role::Buffer);
    let (x, before) = (batch(8, 30), params.clone());
    let report = gradcheck_model(
        |tape| {
            assert!(tape.is_training());
            let hidden = layer.forward(tape.constant(&x));
            tape.update(running, hidden.mean_over(0).detach() + tape.param(running));
            (hidden.relu().dropout(0.5) * tape.normal::<f32>([8, 30])).sum()
        },
        &params,
    );
    report.assert_passed();
    assert_eq!((params.get(running), params.get(layer.weight)), (before.get(running), before.get(layer.weight)));
    let next_draw = |params| Tape::with_params(params).uniform::<f64>([1]).item();
    assert_eq!(next_draw(&params), next_draw(&before));
}

#[test]
fn inputs_of_mixed_types_to_third_order() {
    let check = Check::new().input_as("x", [0.3, 1.2], DType::BF16).input("z", Complex32::new(0.5, -1.0)).order(3);
    let report = check.run_dynamic(|_, v| (v[0] * v[1]).exp() * v[1].abs());
    assert!(report.passed() && report.findings.len() == 3 * 2 * 2, "{report}");
}

#[test]
fn result_that_is_a_mask_or_a_constant() {
    let check = Check::new().input("x", [0.3, 1.2]).order(2);
    check.run_dynamic(|_, v| v[0].gt(1.0).dynamic()).assert_passed();
    check.run_dynamic(|tape, _| tape.constant(2.0).dynamic()).assert_passed();
}

#[test]
fn custom_op_has_first_derivatives_only() {
    let check = |order| Check::new().input("x", [0.3, 1.2]).order(order);
    fn function([x]: [Var<'_, f64>; 1]) -> Var<'_, f64> {
        custom(Foreign(f64::sin, |_, x| x.cos()), &[x])
    }
    let first = check(1).run(function);
    assert!(first.passed() && first.findings.iter().all(|finding| finding.mode == Mode::Reverse), "{first}");
    assert_eq!(check(2).run(function).reason, Some(Reason::NoHigherOrder));
}

#[test]
fn claimed_gradients() {
    let check = || Check::new().input("a", [0.3_f32, 1.2]).input("b", 2.0_f32);
    fn function([a, b]: [Var<'_>; 2]) -> Var<'_> {
        a.sin() * b
    }
    let report = check().claim_with("a", |_, v| v[0].cos() * v[1]).run(function);
    assert!(report.passed() && report.findings[0].mode == Mode::Claimed, "{report}");
    check().claim("b", 0.3_f32.sin() + 1.2_f32.sin()).run(function).assert_passed();
    assert_fails(&check().claim_with("a", |_, v| -v[0].cos() * v[1]).run(function), Some(Cause::Sign));
    assert_fails(&check().claim("a", 1.0).run(function), None);
    let nan = check().claim("b", f32::NAN).run(function);
    assert!(nan.reason == Some(Reason::DerivativeNotFinite) && nan.culprit.is_none(), "{nan}");
}

#[test]
#[should_panic(expected = "the gradient claimed for \"x\" is [3], but the input is [2]")]
fn claim_of_another_shape() {
    _ = Check::new().input("x", [0.3, 1.2]).claim("x", [1.0; 3]).run(|[x]: [Var<f64>; 1]| x);
}

#[test]
#[should_panic(expected = "is complex, but that of a real input is real")]
fn complex_claim_for_a_real_input() {
    _ = Check::new().input("x", 0.3).claim("x", Complex64::new(1.0, 1.0)).run(|[x]: [Var<f64>; 1]| x);
}

#[test]
#[should_panic(expected = "a gradient is claimed for \"y\", which is not an input")]
fn claim_for_no_input() {
    _ = Check::new().input("x", 0.3).claim("y", 1.0).run(|[x]: [Var<f64>; 1]| x);
}

#[test]
fn a_seed_decides_the_report() {
    let x = batch(30, 30);
    let report = |seed| Check::new().input("x", &x).seed(seed).run(|[x]: [Var; 1]| x.tanh());
    assert_eq!(report(1).to_string(), report(1).to_string());
    assert_ne!(report(1).findings[0].analytic, report(2).findings[0].analytic);
}

#[test]
fn curve_falls_with_truncation_and_rises_with_rounding() {
    let report = Check::new().input("x", 0.7).curves(true).run(|[x]: [Var<f64>; 1]| x.exp());
    let curve = &report.findings[0].curve;
    assert!(curve.is_sorted_by(|a, b| a.step > b.step) && curve[0].step > 0.1 && curve[curve.len() - 1].step < 1e-14);
    for point in curve {
        assert!(point.extrapolated <= point.estimate, "{point:?}");
        if (1e-4..1e-1).contains(&point.step) {
            let leading_term = 0.7_f64.exp() * point.step * point.step / 6.0;
            assert!((point.central / leading_term - 1.0).abs() < 0.01, "{point:?}");
        }
    }
}

#[test]
fn table_shows_the_place_the_numbers_and_the_cause() {
    let report = Check::new().input("w", &array![[0.0, 1.0]]).seed(5).run(|[w]: [Var<f64>; 1]| skewed(w.exp(), 2.0));
    let (text, line) = (report.to_string(), line!() - 1);

    let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[0], "gradient check (seed 5): fail: the derivative disagrees with the differences");
    assert_eq!(lines[1], "input order mode index output analytic numeric step error verdict");
    assert!(lines[2].starts_with("w 1 reverse [0, 1] [0, 1] 5.436563657e0 2.718281828e0 "), "{text}");
    assert_eq!(lines[4], "likely cause: the gradient by w is 2 times the right one");
    assert!(
        lines[5].starts_with(&format!("the first wrong pullback is that of `custom_gradient` at {}:{line}", file!()))
    );
}
