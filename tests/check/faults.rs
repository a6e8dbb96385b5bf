//! Planted faults: each is caught, placed and, where it has a pattern, named.

use wengert::check::{Cause, Mode, Reason, Report};
use wengert::prelude::*;
use wengert::{DType, Numeric};

#[track_caller]
pub fn assert_fails(report: &Report, cause: Option<Cause>) {
    assert_eq!((report.verdict, report.reason), (Verdict::Fail, Some(Reason::Mismatch)), "{report}");
    assert_eq!(report.worst().unwrap().cause, cause, "{report}");
}

fn index(report: &Report) -> &[usize] {
    &report.worst().unwrap().index.as_ref().expect("one element").index
}

/// The identity, with a pullback that is `factor` times too large.
#[track_caller]
pub fn skewed<T: Numeric>(x: Var<'_, T>, factor: f64) -> Var<'_, T> {
    x.custom_gradient(x, move |_, _, g| g * factor)
}

/// An elementwise op in plain Rust. Its slope is told the element's position.
pub struct Foreign<T>(pub fn(T) -> T, pub fn(usize, T) -> T);

impl<T: Element + std::ops::Mul<Output = T>> CustomOp<T> for Foreign<T> {
    fn name(&self) -> &'static str {
        "foreign"
    }

    fn forward(&self, x: &[ArrayViewD<'_, T>]) -> ArrayD<T> {
        x[0].mapv(self.0)
    }

    fn pullback(&self, x: &[ArrayViewD<'_, T>], _: ArrayViewD<'_, T>, g: ArrayViewD<'_, T>) -> Vec<ArrayD<T>> {
        let shares = x[0].iter().zip(&g).enumerate().map(|(i, (&x, &g))| (self.1)(i, x) * g);
        vec![ArrayD::from_shape_vec(g.shape(), shares.collect()).unwrap()]
    }
}

fn wave(len: usize) -> Array1<f64> {
    Array::from_shape_fn(len, |i| (i as f64 * 0.77 + 0.3).sin())
}

#[test]
fn slope_off_by_a_ten_thousandth() {
    for len in [2, 5000] {
        assert_fails(&gradcheck(|x| skewed(x.sin(), 1.0001), wave(len)), Some(Cause::Factor(1.0001)));
    }
    for exponent in -7..=12 {
        let x = 1.37 * 10.0_f64.powi(exponent);
        assert_fails(&gradcheck(|x| skewed(x.ln(), 1.0001), x), None);
        assert_fails(&gradcheck(|x| skewed(x.sin(), 1.0001), x), None);
    }
    assert_fails(&gradcheck(|x| skewed(x.sin(), 1.0001) + 1e6, 0.7), None);
    assert_fails(&gradcheck(|x| skewed(x * 1e6, 1.0001).sin(), 0.7), None);
    assert_fails(&gradcheck(|x| skewed(x.asin(), 1.0001), 1.0 - 1e-9), None);
    assert_fails(&gradcheck(|x| skewed(x.relu(), 1.0001), 1e-9), None);
}

#[test]
fn slope_off_by_a_hundredth_in_narrow_types() {
    let x = array![0.3_f32, -1.2, 2.0];
    assert_fails(&gradcheck(|x| skewed(x.sin(), 1.01), &x), Some(Cause::Factor(1.01)));
    assert_fails(&gradcheck(|x| skewed(x.sin(), 1.01), x.mapv(bf16::from_f32)), Some(Cause::Factor(1.01)));
    for x in [x, wave(5000).mapv(|x| x as f32)] {
        let report = gradcheck(|x| custom(Foreign(f32::sin, |_, x| 1.01 * x.cos()), &[x]), &x);
        assert_eq!((report.verdict, report.precision), (Verdict::Fail, DType::F32), "{report}");
    }
    let plain = gradcheck_plain(|x: &[f32]| x[0] * x[0], |x| vec![2.02 * x[0]], &[1.0]);
    assert_fails(&plain, None);
}

#[test]
fn one_wrong_element_among_a_hundred_thousand() {
    let op = || Foreign(|x: f64| x * x * x, |i, x| 3.0 * x * x * if i == 77_777 { 1.001 } else { 1.0 });
    let report = gradcheck(|x| custom(op(), &[x]).sum(), wave(100_000));
    assert_fails(&report, None);
    assert_eq!((index(&report), report.culprit.unwrap().op), (&[77_777][..], "foreign"));
}

#[test]
fn dropped_tail_in_single_precision() {
    let op = || Foreign(|x: f32| x * x, |i, x| if i < 10_000 { 2.0 * x } else { 0.0 });
    let report = gradcheck(|x| custom(op(), &[x]), wave(10_003).mapv(|x| x as f32));
    assert_fails(&report, None);
    assert!(index(&report)[0] >= 10_000);
}

#[test]
fn lost_conjugate() {
    for len in [1, 3, 1000] {
        let z = wave(len).mapv(|x| Complex64::new(x, 0.5 - x * x));
        assert_fails(&gradcheck(|z| z.custom_gradient(z.exp(), |_, y, g| y * g), &z), Some(Cause::Conjugate));
        gradcheck(|z| z.custom_gradient(z.exp(), |_, y, g| y.conj() * g), &z).assert_passed();
    }
}

#[test]
fn gradient_of_the_squared_modulus() {
    let claiming = |re, im| {
        let check = Check::new().input("z", Complex64::new(1.0, 2.0)).claim("z", Complex64::new(re, im));
        check.run(|[z]: [Var<Complex64>; 1]| z * z.conj())
    };
    claiming(2.0, 4.0).assert_passed();
    assert_fails(&claiming(2.0, -4.0), Some(Cause::Conjugate));
    let real_only = claiming(2.0, 0.0);
    assert_fails(&real_only, None);
    let finding = real_only.worst().unwrap();
    assert!(finding.index.as_ref().unwrap().imaginary == Some(true) && (finding.numeric - 4.0).abs() < 1e-9);
}

#[test]
fn overwriting_in_place_of_adding() {
    const PICKS: [usize; 3] = [0, 2, 0];
    struct Pick;
    impl CustomOp<f64> for Pick {
        fn forward(&self, x: &[ArrayViewD<'_, f64>]) -> ArrayD<f64> {
            x[0].select(Axis(0), &PICKS)
        }
        fn pullback(&self, x: &[ArrayViewD<f64>], _: ArrayViewD<f64>, g: ArrayViewD<f64>) -> Vec<ArrayD<f64>> {
            let mut share = ArrayD::zeros(x[0].shape());
            PICKS.iter().zip(&g).for_each(|(&i, &g)| share[i] = g);
            vec![share]
        }
    }
    for len in [4, 4000] {
        let report = gradcheck(|x| custom(Pick, &[x]), wave(len));
        assert_fails(&report, None);
        assert_eq!(index(&report), [0]);
    }
}

#[test]
fn pushforward_that_disagrees_with_a_right_pullback() {
    /// A square, whose pushforward is too large by this factor.
    struct Square<T>(T);
    impl<T: Element + ndarray::LinalgScalar> CustomOp<T> for Square<T> {
        fn forward(&self, x: &[ArrayViewD<T>]) -> ArrayD<T> {
            &x[0] * &x[0]
        }
        fn pullback(&self, x: &[ArrayViewD<T>], _: ArrayViewD<T>, g: ArrayViewD<T>) -> Vec<ArrayD<T>> {
            vec![(&x[0] + &x[0]) * g]
        }
        fn pushforward(&self, x: &[ArrayViewD<T>], _: ArrayViewD<T>, rates: &[ArrayViewD<T>]) -> Option<ArrayD<T>> {
            Some(((&x[0] + &x[0]) * &rates[0]).mapv(|rate| rate * self.0))
        }
    }
    for len in [3, 3000] {
        let wide = |factor| gradcheck(|x| custom(Square(factor), &[x.sin()]).exp(), wave(len));
        let narrow = |factor| gradcheck(|x| custom(Square(factor), &[x]), wave(len).mapv(|x| x as f32));
        for right in [wide(1.0), narrow(1.0)] {
            right.assert_passed();
            assert!(right.findings.iter().any(|finding| finding.mode == Mode::Forward), "{right}");
        }
        for wrong in [wide(1.001), narrow(1.1)] {
            let failures = wrong.findings.iter().filter(|finding| finding.verdict == Verdict::Fail);
            assert_eq!(Vec::from_iter(failures.map(|finding| finding.mode)), [Mode::Forward], "{wrong}");
        }
    }
    // One op without a pushforward rules out forward mode for the whole function.
    let mixed = gradcheck(|x| custom(Foreign(f64::sin, |_, x| x.cos()), &[custom(Square(2.0), &[x])]), wave(3));
    assert!(mixed.verdict == Verdict::Pass && mixed.findings.iter().all(|finding| finding.mode != Mode::Forward));
}

#[test]
fn pullback_that_mishandles_its_cotangent() {
    let ignoring = gradcheck(|x| x.custom_gradient(x.sin(), |x, _, _| x.cos()), 0.7);
    let squaring = gradcheck(|x| x.custom_gradient(x.sin(), |x, _, g| x.cos() * g * g), 0.7);
    // Blind under a cotangent of ones, where both are zero.
    let softmax = gradcheck(|x| x.custom_gradient(x.softmax(0), |_, _, g| g * 0.0), wave(500));
    assert!([ignoring, squaring, softmax].iter().all(|report| report.verdict == Verdict::Fail));
}

#[test]
fn wrong_second_and_third_derivatives() {
    fn second(x: Var<'_, f64>) -> Var<'_, f64> {
        x.custom_gradient(x.sin(), |x, _, g| g * x.detach().cos())
    }
    fn third(x: Var<'_, f64>) -> Var<'_, f64> {
        x.custom_gradient(-x.cos(), |x, _, g| g * second(x))
    }
    let up_to = |order| Check::new().input("x", [0.3, 1.1]).order(order);
    up_to(1).run(|[x]| second(x)).assert_passed();
    up_to(2).run(|[x]| third(x)).assert_passed();
    for (order, report) in [(2, up_to(3).run(|[x]| second(x))), (3, up_to(3).run(|[x]| third(x)))] {
        assert_fails(&report, Some(Cause::AllZero));
        assert_eq!((report.worst().unwrap().order, report.culprit.unwrap().op), (order, "detach"));
    }
}

#[test]
fn wrong_in_forward_mode_only() {
    let check = || Check::new().input("x", 0.7);
    fn function([x]: [Var<'_, f64>; 1]) -> Var<'_, f64> {
        x.custom_gradient(x.sin(), |x, _, g| g.detach() * x.cos())
    }
    let report = check().run(function);
    assert_eq!((report.verdict, report.worst().unwrap().mode), (Verdict::Fail, Mode::Forward));
    check().forward_mode(false).run(function).assert_passed();
}

#[test]
fn zero_where_the_slope_is_tiny() {
    assert_fails(&gradcheck(|x| x.detach() * 1e-7 + 1.0, 0.7), Some(Cause::AllZero));
    assert_fails(&gradcheck(|x| x.detach().sigmoid(), 16.0_f32), Some(Cause::AllZero));
    assert_fails(&gradcheck(|x| x.detach().exp(), 1e-20), Some(Cause::AllZero));
    assert_fails(&gradcheck(|x| (x.detach() * 3.0).sin(), 1e9), Some(Cause::AllZero));
    let report = gradcheck(|x| x.index_axis(0, 0).exp() + x.index_axis(0, 1).detach() * 1e-7, [0.3, 0.7]);
    assert_fails(&report, None);
    assert_eq!(index(&report), [1]);
}

#[test]
fn slope_that_ignores_a_fine_ripple() {
    let report = gradcheck(|x| x + (x.detach() * 1e6).sin() * 1e-6, 0.3);
    assert_ne!(report.verdict, Verdict::Pass, "{report}");
}

#[test]
fn wrong_at_one_point_only() {
    let piecewise_softplus = gradcheck(|x| x.relu() + (-x.abs()).exp().ln_1p(), 0.0);
    assert_fails(&piecewise_softplus, Some(Cause::AllZero));
}

#[test]
fn derivative_that_is_not_finite() {
    for slope in [f64::NAN, f64::INFINITY] {
        let report = gradcheck(|x| skewed(x * x, slope).sin(), 1.0);
        assert_eq!((report.verdict, report.reason), (Verdict::Fail, Some(Reason::DerivativeNotFinite)), "{report}");
        assert_eq!(report.culprit.unwrap().op, "custom_gradient");
    }
    let op = || Foreign(|x: f64| x * x, |i, x| if i == 1234 { f64::NAN } else { 2.0 * x });
    let report = gradcheck(|x| custom(op(), &[x]).sum(), wave(3000));
    assert_eq!((report.reason, index(&report)), (Some(Reason::DerivativeNotFinite), &[1234][..]));
}

#[test]
fn sign_factor_and_transpose_are_named() {
    for side in [3, 30] {
        let x = wave(side * side).into_shape_with_order((side, side)).unwrap();
        assert_fails(&gradcheck(|x| skewed(x.exp(), -1.0), &x), Some(Cause::Sign));
        assert_fails(&gradcheck(|x| skewed(x.exp(), 0.5).sum(), &x), Some(Cause::Factor(0.5)));
        assert_fails(&gradcheck(|x| x.custom_gradient(x.t(), |_, _, g| g).exp(), &x), Some(Cause::Transpose));
    }
    let reshaped = gradcheck(|x| x.custom_gradient(x.t(), |_, _, g| g.reshape([2, 3])), Array2::from_elem((2, 3), 1.0));
    assert_fails(&reshaped, Some(Cause::Transpose));
    let forwards = gradcheck(|x| x.custom_gradient(x.cumsum(0), |_, _, g| g.cumsum(0)), wave(4));
    assert_fails(&forwards, Some(Cause::Transpose));
    assert_fails(&gradcheck(|x| skewed(x.exp(), 2.0), 0.7), Some(Cause::Factor(2.0)));
}

#[test]
fn first_wrong_op_is_found_with_its_line() {
    elementwise! {
        BadCube(x) = x * x * x, slope(_) = x * x * 3.001;
    }
    for len in [3, 3000] {
        let line = line!() + 3;
        let function = gradcheck(
            |x| {
                let cubed = (x.tanh() * x).map(BadCube);
                skewed(cubed.softmax(0) * x, 1.0002).exp().sum() + cubed.sum()
            },
            wave(len) * 0.2 + 0.8,
        );
        let culprit = function.culprit.unwrap();
        assert_eq!((culprit.op, culprit.line.line(), culprit.cuts_gradient), ("BadCube", line, false), "{function}");
    }
    let culprit = gradcheck(|x| (x.exp().detach().sin() * x).sum(), wave(3)).culprit.unwrap();
    assert_eq!((culprit.op, culprit.line.line(), culprit.cuts_gradient), ("detach", line!() - 1, true));
}
