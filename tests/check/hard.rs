//! Right gradients that are hard to difference.

use wengert::DType;
use wengert::prelude::*;

#[test]
fn class_whose_probability_rounds_to_one() {
    let (logits, tiny) = (array![[0.0, -50.0, -60.0], [-60.0, 0.0, -50.0]], (-50.0_f64).exp() + (-60.0_f64).exp());
    let tape = Tape::new();
    let x = tape.var(&logits);
    let leaders = x.log_softmax(1).slice(s![0, 0]) + x.log_softmax(1).slice(s![1, 1]);
    for loss in [x.cross_entropy([0, 1]), leaders / -2.0] {
        let (swept, recorded) = (loss.backward().wrt(x)[[1, 1]], loss.grad(x).to_array()[[1, 1]]);
        for (found, right) in [(loss.item(), tiny), (swept, -tiny / 2.0), (recorded, -tiny / 2.0)] {
            assert!((found / right - 1.0).abs() < 1e-14, "{found} is not {right}");
        }
    }
    let check = Check::new().input("x", &logits).order(2);
    check.run(|[x]: [Var<f64>; 1]| x.cross_entropy([0, 1]) * 1e22).assert_passed();
    check.run(|[x]: [Var<f64>; 1]| x.log_softmax(1).slice(s![0, 0]) * 1e22).assert_passed();
}

#[test]
fn inputs_of_any_magnitude() {
    for exponent in -7..=12 {
        let x = 1.37 * 10.0_f64.powi(exponent);
        gradcheck(|x| x.ln(), x).assert_passed();
        gradcheck(|x| x.sqrt(), x).assert_passed();
        gradcheck(|x| x.recip(), -x).assert_passed();
        gradcheck(|x| x * x * x, x).assert_passed();
        gradcheck(|x| x.sin(), x).assert_passed();
        gradcheck(|x| x.atan() + 1.0, x).assert_passed();
        gradcheck(|x| x.abs(), x).assert_passed();
    }
    for x in [1e-300, 1e-100, 1e-20, 1e100, 1e300] {
        gradcheck(|x| x.ln(), x).assert_passed();
        gradcheck(|x| x.tanh() + 1.0, x).assert_passed();
    }
}

#[test]
fn magnitudes_mixed_in_one_array() {
    for len in [20, 2000] {
        let x = Array::logspace(10.0, -7.0, 12.0, len);
        gradcheck(|x| x.ln(), &x).assert_passed();
        gradcheck(|x| x.ln().sum(), &x).assert_passed();
        gradcheck(|x| x.square(), &x).assert_passed();
        gradcheck(|x| x.sin().sum(), &x).assert_passed();
    }
}

#[test]
fn large_offset() {
    for offset in [1e3, 1e6, 1e9] {
        gradcheck(|x| x.sin() + offset, 0.7).assert_passed();
        gradcheck(|x| (x + offset) - offset + x * x, 0.7).assert_passed();
        gradcheck_plain(|x: &[f64]| x[0].sin() + offset, |x| vec![x[0].cos()], &[0.7]).assert_passed();
        gradcheck_plain(|x: &[f64]| (x[0] + offset) - offset, |_| vec![1.0], &[0.7]).assert_passed();
    }
    gradcheck(|x| x * x + 1e15, 0.7).assert_passed();
}

#[test]
fn high_frequency() {
    for frequency in [1e2, 1e4, 1e6, 1e8, 1024.0 * std::f64::consts::TAU] {
        gradcheck(|x| (x * frequency).sin(), 0.3).assert_passed();
        gradcheck(|x| x + (x * frequency).sin() / frequency, 0.3).assert_passed();
    }
    gradcheck(|x| x.recip().sin(), 1e-4).assert_passed();
}

#[test]
fn next_to_the_edge_or_a_kink() {
    for distance in [1e-3, 1e-6, 1e-9, 1e-12] {
        gradcheck(|x| x.asin(), 1.0 - distance).assert_passed();
        gradcheck(|x| x.atanh(), distance - 1.0).assert_passed();
        gradcheck(|x| (x - 2.0).ln(), 2.0 + distance).assert_passed();
        gradcheck(|x| (x - 2.0).recip(), 2.0 + distance).assert_passed();
        gradcheck(|x| (x - 2.0).relu(), 2.0 + distance).assert_passed();
        gradcheck(|x| (x - 2.0).relu(), 2.0 - distance).assert_passed();
    }
    gradcheck(|x| x.floor() + x, 2.0 + 1e-9).assert_passed();
    gradcheck(|z| z.sqrt(), Complex64::new(-1.0, 1e-9)).assert_passed();
}

#[test]
fn slopes_that_are_zero() {
    gradcheck(|x| x * x, 0.0).assert_passed();
    gradcheck(|x| x * x * x, 0.0).assert_passed();
    gradcheck(|x| x.cos(), 0.0).assert_passed();
    gradcheck(|x| x.tanh(), 25.0).assert_passed();
    gradcheck(|x| x.relu().square(), 0.0).assert_passed();
    gradcheck(|x| x.softmax(0).sum(), [0.3, -1.0, 2.0]).assert_passed();
    gradcheck(|x| x * 0.7 / x, 1.3e-7).assert_passed();
    gradcheck(|x| x.masked_fill([true, false], -1e30), [1.0, 2.0]).assert_passed();
}

#[test]
fn narrow_types_are_judged_in_double_precision() {
    let report = gradcheck(|x| x * x, 1.0_f32);
    assert!(report.passed() && report.precision == DType::F64, "{report}");
    assert!((report.findings[0].numeric - 2.0).abs() < 1e-12);
    let x = array![0.3_f32, -1.2, 2.5, 11.0];
    gradcheck(|x| (x.tanh() * x.exp()).softmax(0), &x).assert_passed();
    gradcheck(|x| (x.tanh() * x.sin()).softmax(0), x.mapv(bf16::from_f32)).assert_passed();
    gradcheck(|x| (x.tanh() * x.sin()).softmax(0), x.mapv(f16::from_f32)).assert_passed();
    gradcheck(|z| z.exp() * z.conj(), Complex32::new(0.3, -1.2)).assert_passed();
}
