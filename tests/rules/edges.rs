//! Conventions at kinks and poles, and inputs on which the textbook formulas fail.

use wengert::DType::{C32, C64, F32, F64};
use wengert::rules::{Number, derivative};
use wengert::{Complex64, DType};

use crate::measure::on_every_isa;
use crate::rows::row;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn c(re: f64, im: f64) -> Complex64 {
    Complex64::new(re, im)
}

/// Checks the value and then as many derivatives as are given, each part to the six digits that it is written with.
#[track_caller]
fn check<A: Into<Complex64> + Copy>(name: &str, dtype: DType, args: &[A], right: &[A]) {
    let args: Vec<_> = args.iter().map(|&x| vec![x.into()]).collect();
    let close =
        |got: f64, right: f64| got == right || (got / right - 1.0).abs() < 5e-6 || (got.is_nan() && right.is_nan());
    for (result, (got, &right)) in on_every_isa(&row(name), dtype, &args).iter().zip(right).enumerate() {
        let (got, right) = (got[0], right.into());
        assert!(
            close(got.re, right.re) && close(got.im, right.im),
            "{name}{args:?}, result {result}: {got:e}, not {right:e}"
        );
    }
}

#[test]
fn real_formulas_that_fail_elsewhere() {
    check("log_sigmoid", F32, &[0.0], &[-std::f64::consts::LN_2, 0.5]);
    check("log_sigmoid", F32, &[20.0], &[-2.06115e-9, 2.06115e-9]);
    check("sigmoid", F32, &[-15.0], &[3.05902e-7]);
    check("sigmoid", F32, &[-20.0], &[2.06115e-9]);
    check("sigmoid", F32, &[-30.0], &[9.357623e-14, 9.357623e-14]);
    check("sigmoid", F32, &[-200.0], &[0.0, 0.0]);
    check("softplus", F64, &[0.0], &[std::f64::consts::LN_2, 0.5]);
    check("asinh", F32, &[1e20], &[46.74485, 1e-20]);
    check("asin", F32, &[0.9999], &[1.556653, 70.7066]);
    check("gelu_tanh", F32, &[1e20], &[1e20, 1.0]);
    check("gelu", F32, &[-6.0], &[-5.91953e-9]);
    check("expm1", F32, &[-20.0], &[-1.0, 2.06115e-9]);
    check("pow", F64, &[1e-200, 2.0], &[0.0, 2e-200]);
    check("atan2", F64, &[1e200, 1e200], &[std::f64::consts::FRAC_PI_4, 5e-201, -5e-201]);
    check("rem", F64, &[0.0, 2.0], &[0.0, 1.0, 0.0]);
    check("rem", F64, &[1.0, 0.1], &[0.1, 1.0, -9.0]);
    // The true slopes, 1.7e-17 and 8.2e-9, are within the absolute bound of 0.
    check("tanh", F64, &[-20.0], &[-1.0, 0.0]);
    check("tanh", F32, &[10.0], &[1.0, 0.0]);
}

#[test]
fn complex_formulas_that_fail_elsewhere() {
    check("asinh", C32, &[c(1e-10, 1e-10)], &[c(1e-10, 1e-10)]);
    check("asinh", C32, &[c(-1e4, 1.0)], &[c(-9.903488, 1e-4)]);
    check("asinh", C32, &[c(-1.0, -101999.0)], &[c(-12.225865, -1.5707865)]);
    check("sqrt", C32, &[c(-4.0, 0.0)], &[c(0.0, 2.0)]);
    check("div", C32, &[c(3e38, 3e38), c(3e38, 3e38)], &[c(1.0, 0.0)]);
    check("exp", C32, &[c(89.0, 1.5)], &[c(3.17583e37, INF)]);
    check("log", C32, &[c(1.0, 1e-4)], &[c(5e-9, 1e-4)]);
    check("div", C64, &[c(1.0, 0.0), c(1e300, 1e300)], &[c(5e-301, -5e-301)]);
    check("div", C64, &[c(1.0, 0.0), c(1e-301, 1e-301)], &[c(5e300, -5e300)]);
    check("tanh", C64, &[c(1000.0, 0.0)], &[c(1.0, 0.0), c(0.0, 0.0)]);
    check("exp", C64, &[c(0.0, 1.0)], &[c(0.54030231, 0.84147098), c(0.54030231, -0.84147098)]);
    check("abs2", C64, &[c(1.0, 2.0)], &[c(5.0, 0.0), c(2.0, 4.0)]);
}

#[test]
fn real_conventions() {
    for dtype in [F32, F64] {
        for zero in [0.0, -0.0] {
            check("sqrt", dtype, &[zero], &[0.0, INF]);
            check("cbrt", dtype, &[zero], &[0.0, INF]);
            for name in ["abs", "sign", "angle", "relu"] {
                check(name, dtype, &[zero], &[0.0, 0.0]);
            }
        }
        check("relu", dtype, &[NAN], &[NAN]);
        check("leaky_relu", dtype, &[0.0, 0.25], &[0.0, 0.25, 0.0]);
        check("elu", dtype, &[0.0, 2.0], &[0.0, 2.0, 0.0]);
        check("hard_sigmoid", dtype, &[-3.0], &[0.0, 0.0]);
        check("hard_sigmoid", dtype, &[3.0], &[1.0, 0.0]);
        check("hard_swish", dtype, &[-3.0], &[0.0, 0.0]);
        check("hard_swish", dtype, &[3.0], &[3.0, 1.0]);
        check("round", dtype, &[2.5], &[2.0, 0.0]);
        check("hypot", dtype, &[0.0, 0.0], &[0.0, 0.0, 0.0]);
        check("hypot", dtype, &[-INF, 1.0], &[INF, -1.0, 0.0]);
        check("atan2", dtype, &[0.0, 0.0], &[0.0, 0.0, 0.0]);
        check("rem", dtype, &[6.0, 2.0], &[0.0, NAN, NAN]);
        check("rem", dtype, &[-7.0, 2.0], &[-1.0, 1.0, 3.0]);
        check("maximum", dtype, &[1.0, 1.0], &[1.0, 0.0, 1.0]);
        check("minimum", dtype, &[1.0, 1.0], &[1.0, 1.0, 0.0]);
        check("maximum", dtype, &[NAN, 1.0], &[NAN, 1.0, 0.0]);
        check("minimum", dtype, &[1.0, NAN], &[NAN, 0.0, 1.0]);
    }
}

#[test]
fn powers_at_zero_and_of_negative_numbers() {
    for dtype in [F32, F64] {
        check("pow", dtype, &[0.0, 1.0], &[0.0, 1.0, 0.0]);
        check("pow", dtype, &[0.0, 0.0], &[1.0, 0.0, NAN]);
        check("pow", dtype, &[0.0, 2.5], &[0.0, 0.0, 0.0]);
        check("pow", dtype, &[0.0, 0.5], &[0.0, INF, 0.0]);
        check("pow", dtype, &[0.0, 1e-30], &[0.0, INF, 0.0]);
        check("pow", dtype, &[0.0, -1.0], &[INF, -INF, NAN]);
        check("pow", dtype, &[-0.0, -1.0], &[-INF, -INF, NAN]);
        check("pow", dtype, &[-0.0, -2.0], &[INF, INF, NAN]);
        check("pow", dtype, &[-3.0, 0.0], &[1.0, 0.0, 3_f64.ln()]);
        check("pow", dtype, &[-2.0, 3.0], &[-8.0, 12.0, -8.0 * 2_f64.ln()]);
        check("pow", dtype, &[-2.0, 0.5], &[NAN, NAN, NAN]);
    }
}

#[test]
fn complex_conventions() {
    let (zero, one) = (c(0.0, 0.0), c(1.0, 0.0));
    for dtype in [C32, C64] {
        for name in ["abs", "sign", "angle"] {
            check(name, dtype, &[zero], &[zero, zero]);
        }
        check("hypot", dtype, &[zero, zero], &[zero, zero, zero]);
        check("pow", dtype, &[zero, c(2.0, 1.0)], &[zero, zero, zero]);
        check("pow", dtype, &[zero, one], &[zero, one, zero]);
        check("pow", dtype, &[zero, zero], &[one, zero, c(NAN, NAN)]);
        check("conj", dtype, &[c(1.0, 2.0)], &[c(1.0, -2.0), one]);
        check("real", dtype, &[c(3.0, 2.0)], &[c(3.0, 0.0), one]);
        check("imag", dtype, &[c(3.0, 2.0)], &[c(2.0, 0.0), c(0.0, 1.0)]);
        check("complex", dtype, &[c(3.0, 0.0), c(INF, 0.0)], &[c(3.0, INF), one, zero]);
        check("polar", dtype, &[c(2.0, 0.0), one], &[c(1.0806046, 1.682942), c(0.5403023, 0.0), c(-1.682942, 0.0)]);
        check("polar", dtype, &[c(INF, 0.0), zero], &[c(INF, 0.0)]);
        check("polar", dtype, &[-one, one], &[c(NAN, NAN)]);
        check("polar", dtype, &[c(NAN, 0.0), zero], &[c(NAN, NAN)]);
    }
    assert_eq!((row("pow").reverse)(C64, &[zero, c(1e-30, 0.0)], &[one])[2], zero);
}

#[test]
fn the_strong_zero() {
    use wengert::rules::{Arithmetic, select};
    assert_eq!(derivative(|x| select(x.gt(0.0), x.sqrt(), x.lit(0.0)), -1.0), (0.0, 0.0));
    assert_eq!(derivative(|x| x.relu().sqrt(), -1.0), (0.0, 0.0));
    assert_eq!(derivative(|x| (-x.square()).exp().sqrt(), 100.0), (0.0, 0.0));
    assert_eq!(derivative(|x| x.sqrt() * 0.0, 0.0), (0.0, 0.0));
    assert!(derivative(|x| x.cbrt().powi(3), 0.0_f64).1.is_nan());
    assert!(derivative(|x| x.powi(3).cbrt(), 0.0_f64).1.is_nan());
    assert!(derivative(|x| x.sqrt().cos(), 0.0_f64).1.is_nan());
    assert_eq!(wengert::rules::sin_cos(INF).1([0.0; 2]), 0.0);
    for row in crate::rows::rows() {
        for dtype in [F64, C64].into_iter().filter(|&dtype| row.takes(dtype)) {
            for x in [0.0, 1.0, -1.0, INF, NAN].map(Complex64::from) {
                let pulled = (row.reverse)(dtype, &[x, x], &[0.0.into()]);
                assert!(pulled[1..].iter().all(|&g| g == 0.0.into()), "{} at {x} pulls 0 back to {pulled:?}", row.name);
                assert_eq!((row.forward)(dtype, &[x, x], &[0.0.into(); 2])[1], 0.0.into(), "{} at {x}", row.name);
            }
        }
    }
}

#[test]
fn the_gradient_of_a_real_argument_is_real() {
    for name in ["complex", "polar"] {
        let pulled = (row(name).reverse)(C64, &[c(2.0, 0.0), c(1.0, 0.0)], &[c(3.0, 4.0)]);
        assert!(pulled[1..].iter().all(|share| share.re != 0.0 && share.im == 0.0), "{name}: {pulled:?}");
    }
}

#[test]
fn clamp_passes_the_gradient_on_its_bounds() {
    let slopes = [-2.0, -1.0, 0.0, 1.0, 2.0].map(|x| derivative(|x| x.clamp(-1.0, 1.0), x));
    assert_eq!(slopes, [(-1.0, 0.0), (-1.0, 1.0), (0.0, 1.0), (1.0, 1.0), (1.0, 0.0)]);
}

#[test]
fn whole_powers() {
    for n in -3..7 {
        let right = ((-2_f64).powi(n), f64::from(n) * (-2_f64).powi(n - 1));
        assert_eq!(derivative(|x| x.powi(n), -2.0), right);
    }
}
