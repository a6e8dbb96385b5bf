//! Types narrower than `f64`: foreign code, lost precision, and a fault that exists only there.

use wengert::DType;
use wengert::check::{Mode, Reason};
use wengert::prelude::*;

use crate::faults::Foreign;

#[test]
fn right_foreign_code_gets_a_weaker_pass() {
    let long = Array::linspace(-2.0_f32, 3.0, 5000);
    let reports = [
        gradcheck(|x| custom(Foreign(|x: f32| x * x, |_, x| 2.0 * x), &[x]), 1.0),
        gradcheck(|x| custom(Foreign(f32::ln, |_, x| x.recip()), &[x]), [1e-7, 0.3, 1e12]),
        gradcheck(|x| custom(Foreign(f32::sin, |_, x| x.cos()), &[x.exp()]).tanh(), &long),
        gradcheck(|x| custom(Foreign(f32::sin, |_, x| x.cos()), &[x]), Array::linspace(-2.0, 3.0, 100_000)),
        gradcheck(|x| checkpoint([x], |[x]| custom(Foreign(f32::exp, |_, x| x.exp()), &[x])), 0.3),
        gradcheck(|x| x.custom_gradient(x.tape().copy(x.item().exp()), |_, y, g| y * g), 0.3_f32),
        gradcheck_plain(|x: &[f32]| x[0] * x[0], |x| vec![2.0 * x[0]], &[1.0]),
        gradcheck_plain(|x: &[f32]| x[0].exp() * x[1], |x| vec![x[0].exp() * x[1], x[0].exp()], &[0.0, 300.0]),
    ];
    for report in reports {
        assert!(report.passed() && report.precision == DType::F32, "{report}");
        assert!(report.to_string().contains("weaker verdict: foreign code computes in f32"));
    }
}

#[test]
fn right_foreign_code_is_never_blamed() {
    let mut random = Random::new(1);
    for _ in 0..300 {
        let x = (random.normal() * 10.0_f64.powf(random.uniform() * 6.0 - 4.0)) as f32;
        let reports = [
            gradcheck_plain(|x: &[f32]| x[0].tanh(), |x| vec![1.0 - x[0].tanh().powi(2)], &[x]),
            gradcheck_plain(|x: &[f32]| 1.0 - x[0].cos(), |x| vec![x[0].sin()], &[x]),
            gradcheck_plain(|x: &[f32]| (x[0] + 1e4) - 1e4 + x[0] * x[0], |x| vec![1.0 + 2.0 * x[0]], &[x]),
            gradcheck_plain(|x: &[f32]| (1.0 + x[0].exp()).ln(), |x| vec![1.0 / (1.0 + (-x[0]).exp())], &[x]),
            gradcheck_plain(|x: &[f32]| (x[0] * 300.0).sin(), |x| vec![300.0 * (x[0] * 300.0).cos()], &[x]),
            gradcheck_plain(|x: &[bf16]| x[0] * x[0], |x| vec![x[0] + x[0]], &[bf16::from_f32(x)]),
            gradcheck_plain(|x: &[f16]| x[0] * x[0], |x| vec![x[0] + x[0]], &[f16::from_f32(x)]),
        ];
        for (case, report) in reports.iter().enumerate() {
            assert_ne!(report.verdict, Verdict::Fail, "case {case} at {x}: {report}");
        }
    }
}

#[test]
fn custom_gradient_in_tape_ops_is_judged_in_double_precision() {
    let report = gradcheck(|x| x.custom_gradient(x * x, |x, _, g| g * x * 2.0), 1.0_f32);
    assert!(report.passed() && report.precision == DType::F64, "{report}");
}

#[test]
fn constants_of_single_precision_are_no_fault_there() {
    gradcheck(|x| x.custom_gradient(x * 0.1, |_, _, g| g * 0.1_f32), 0.7_f32).assert_passed();
    assert_eq!(gradcheck(|x| x.custom_gradient(x * 0.1, |_, _, g| g * 0.1_f32), 0.7_f64).verdict, Verdict::Fail);
}

#[test]
fn lost_precision_is_reported_and_passes() {
    let saturated = gradcheck(|x| x.tanh(), 10.0_f32);
    let cancelled = gradcheck(|x| ((x + 1e6) - 1e6).square(), 0.3_f32);
    let other_branch = gradcheck(|x| ((x + 1e3) - 1e3).relu(), 1e-6_f32);
    let overflowed = gradcheck(|x| (x.exp() + 1.0).recip(), f16::from_f32(20.0));
    for report in [saturated, cancelled, other_branch, overflowed] {
        assert!(report.passed() && report.lost_precision.len() == 1, "{report}");
        assert!(report.to_string().contains("lost precision: in f"));
    }
    assert!(gradcheck(|x| x.tanh(), 0.5_f32).lost_precision.is_empty());
    assert!(gradcheck(|x| x.softmax(0).sum(), [0.5_f32, 1.0, 0.1]).lost_precision.is_empty());
}

#[test]
fn fault_in_the_narrow_type_alone() {
    let report = gradcheck(
        |x| x.custom_gradient(x.exp(), |x, y, g| g * y * if x.dtype() == DType::F32 { 1.01 } else { 1.0 }),
        [0.3_f32, 0.8],
    );
    assert_eq!((report.reason, report.worst().unwrap().mode), (Some(Reason::NarrowMismatch), Mode::Narrow), "{report}");
    assert_eq!(report.verdict, Verdict::Fail);
}
