//! Forward and reverse mode against each other, and both against differences.

use fastrand::Rng;
use wengert::rules::{self, Domain, Dual, Number, PlainNumber};
use wengert::{Complex64, DType, Tape};

use crate::rows::{Row, rows};

/// Seeded points, tangents and cotangents. Complex ones lie off the axes, unless the row takes real arguments.
fn each_case(check: impl Fn(&Row, DType, [Complex64; 2], [Complex64; 2], Complex64)) {
    for row in rows() {
        for dtype in [DType::F64, DType::C64].into_iter().filter(|&dtype| row.takes(dtype)) {
            let mut rng = Rng::with_seed(11);
            let mut number = |complex: bool| {
                let mut part = || (0.1 + 3.4 * rng.f64()) * if rng.bool() { 1.0 } else { -1.0 };
                Complex64::new(part(), if complex { part() } else { 0.0 })
            };
            let complex_arguments = dtype.is_complex() && row.domain != Domain::ToComplex;
            let mut checked = 0;
            while checked < 40 {
                let [x, t] = [(); 2].map(|()| [(); 2].map(|()| number(complex_arguments)));
                let g = number(dtype.is_complex());
                if (row.forward)(dtype, &x, &t).iter().all(|y| y.is_finite()) {
                    check(&row, dtype, x, t, g);
                    checked += 1;
                } else {
                    assert!((row.reverse)(dtype, &x, &[g])[0].is_nan(), "{} has no derivative at {x:?}", row.name);
                }
            }
        }
    }
}

fn inner(a: Complex64, b: Complex64) -> f64 {
    (a.conj() * b).re
}

#[test]
fn the_pullback_is_the_transpose_of_the_pushforward() {
    each_case(|row, dtype, x, t, g| {
        let (pushed, pulled) = ((row.forward)(dtype, &x, &t), (row.reverse)(dtype, &x, &[g]));
        assert_eq!(pushed[0], pulled[0]);
        let terms = || pulled[1..].iter().zip(t);
        let (left, right) = (inner(g, pushed[1]), terms().map(|(&share, t)| inner(share, t)).sum::<f64>());
        let size: f64 = terms().map(|(share, t)| share.norm() * t.norm()).sum();
        assert!((left - right).abs() <= 1e-14 * size, "{} in {dtype} at {x:?}: {left} and {right}", row.name);
    });
}

#[test]
fn two_orders_of_derivative_match_differences() {
    each_case(|row, dtype, x, t, _| {
        let at = |step: f64| (row.forward)(dtype, &[0, 1].map(|i| x[i] + t[i] * step), &t);
        let (centre, ahead, behind) = (at(0.0), at(1e-7), at(-1e-7));
        for order in 1..3 {
            let (got, difference) = (centre[order], (ahead[order - 1] - behind[order - 1]) / 2e-7);
            let tolerance = 1e-6 * (1e-1 + got.norm() + centre[order - 1].norm());
            assert!(
                (got - difference).norm() < tolerance,
                "{} at {x:?}, order {order}: {got}, not {difference}",
                row.name
            );
        }
    });
}

/// A pullback is itself recorded and differentiated, with real and complex tensors mixed.
#[test]
fn the_tape_agrees_with_nested_duals() {
    each_case(|row, dtype, x, t, g| {
        let tape = Tape::new();
        let args = x.map(|x| tape.var(x));
        let mut term =
            ((row.record)(args.map(|x| x.cast_to(dtype))).cast::<Complex64>() * tape.constant(g.conj())).real();
        for (order, right) in (row.forward)(dtype, &x, &t).into_iter().enumerate() {
            let (got, size) = (term.item(), g.norm() * right.norm() + 1e-2);
            assert!((got - inner(g, right)).abs() < 1e-11 * size, "{} in {dtype} at {x:?}, order {order}", row.name);
            let [a, b] = [0, 1].map(|i| (term.grad(args[i]) * tape.constant(t[i].conj())).real());
            term = a + b;
        }
    });
}

/// Where a formula has a seam, or a factor of 0, its derivatives are easily lost.
#[test]
fn second_derivatives_at_zero_and_in_the_tails() {
    let second = |name, x: f64, b: f64| {
        (crate::rows::row(name).forward)(DType::F64, &[x.into(), b.into()], &[1.0.into(), 0.0.into()])[2].re
    };
    let peak = (2.0 / std::f64::consts::PI).sqrt();
    let at_zero = [
        ("softplus", 0.25),
        ("log_sigmoid", -0.25),
        ("gelu", peak),
        ("gelu_tanh", peak),
        ("silu", 0.5),
        ("mish", 0.64),
        ("cosh", 1.0),
        ("cos", -1.0),
        ("asinh", 0.0),
        ("abs2", 2.0),
        ("pow", 2.0),
        ("hypot", 0.5),
        ("expm1", 1.0),
        ("log1p", -1.0),
    ];
    for (name, right) in at_zero {
        assert!((second(name, 0.0, 2.0) - right).abs() < 1e-15, "{name}: {}", second(name, 0.0, 2.0));
    }
    for name in ["sigmoid", "log_sigmoid", "softplus", "gelu", "gelu_tanh", "silu", "mish", "erf", "tanh", "elu"] {
        for x in [1e4, 1e300, f64::INFINITY] {
            assert_eq!([second(name, x, 1.0), second(name, -x, 1.0)], [0.0; 2], "{name} at ±{x}");
        }
    }
}

#[test]
fn duals_nest_to_the_third_order() {
    let x = Dual::variable(Dual::variable(Dual::variable(0.5_f64.lift())));
    assert!(((x.sin() * x).tangent().tangent().tangent().0 + 3.0 * 0.5_f64.sin() + 0.5 * 0.5_f64.cos()).abs() < 1e-15);
}

/// The derivative of `x g(x)`, where `g(x)` is that of `y -> x + y` at `y = x`.
#[test]
fn nested_duals_keep_their_directions_apart() {
    let (_, slope) = rules::derivative(|x| x * (Dual::constant(x) + Dual::variable(x)).tangent(), 5.0);
    assert_eq!(slope, 1.0);
}

#[test]
fn the_scalar_rules_take_each_plain_type() {
    let z = wengert::Complex32::new(3.0, 4.0);
    assert_eq!(rules::value(rules::Abs, [z]), 5.0.into());
    assert_eq!(rules::rrule(rules::Square, [z]).1(1.0.into()), [z.conj() * 2.0]);
    assert_eq!(rules::frule(rules::Square, [z], [1.0.into()]).1, z * 2.0);
    assert_eq!(rules::frule(rules::Div, [1.0_f32, 2.0], [1.0, 1.0]), (0.5, 0.25));
    for x in [0.3, -7.0, 1e22] {
        let (values, pullback) = rules::sin_cos(x);
        assert_eq!(values, [rules::value(rules::Sin, [x]), rules::value(rules::Cos, [x])]);
        assert_eq!(pullback([2.0, 3.0]), 2.0 * values[1] - 3.0 * values[0]);
    }
}

#[test]
#[should_panic(expected = "erf is not computed in Complex64")]
fn a_real_rule_refuses_a_complex_number() {
    rules::value(rules::Erf, [Complex64::i()]);
}
