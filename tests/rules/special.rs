//! The special functions: against mpmath, and at their edges.

use std::f64::consts::PI;

use wengert::prelude::*;
use wengert::rules::{self, Dual, Number, PlainNumber, derivative};
use wengert::{DType, Isa};

use crate::measure::Format;
use crate::special_answers::{FUNCTIONS, all_orders, evaluate_on, sweep};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// What `evaluate_on` gives, having checked that every instruction set gives the same bits.
fn evaluate(name: &str, dtype: DType, points: &[&[f64]], orders: &[usize]) -> Vec<f64> {
    let on = |isa: Isa| isa.run(|| evaluate_on(&Tape::new(), name, dtype, points, orders));
    let first = on(Isa::current());
    for isa in Isa::available() {
        for ((ours, theirs), point) in first.iter().zip(on(isa)).zip(points) {
            let is_same = ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan());
            assert!(is_same, "{name}{orders:?} at {point:?} in {dtype}: {ours}, but {theirs} on {isa:?}");
        }
    }
    first
}

#[test]
fn against_mpmath_in_f64() {
    sweep(DType::F64, 0..=4, 0.0, evaluate);
}

#[test]
fn against_mpmath_in_f32() {
    sweep(DType::F32, 0..=4, 0.0, evaluate);
}

/// A function, a point, the orders of a derivative, and what it should be.
type Pin = (&'static str, &'static [f64], &'static [usize], f64);

fn assert_pinned(dtypes: &[DType], tolerance: f64, pins: &[Pin]) {
    let mut wrong = Vec::new();
    for (&(name, point, orders, right), &dtype) in pins.iter().flat_map(|pin| dtypes.iter().map(move |t| (pin, t))) {
        let got = evaluate(name, dtype, &[point], orders)[0];
        let tolerance = tolerance.max(16.0 * Format::of(dtype).epsilon());
        if !(got == right || (got.is_nan() && right.is_nan()) || (got / right - 1.0).abs() <= tolerance) {
            wrong.push(format!("{name}{orders:?} at {point:?} in {dtype}: {got:e}, not {right:e}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn poles_infinities_and_the_ends_of_domains() {
    let values = |name, pairs: &'static [[f64; 2]]| pairs.iter().map(move |pair| (name, &pair[..1], &[0][..], pair[1]));
    let slopes = |name, pairs| values(name, pairs).map(|(name, point, _, right)| (name, point, &[1][..], right));
    let pins: Vec<Pin> =
        values("lgamma", &[[0.0, INF], [-0.0, INF], [-3.0, INF], [-1e30, INF], [INF, INF], [-INF, INF]])
            .chain(values("lgamma", &[[1.0, 0.0], [2.0, 0.0]]))
            .chain(values(
                "gamma",
                &[[0.0, INF], [-0.0, -INF], [-1.0, NAN], [INF, INF], [-INF, NAN], [500.0, INF], [-500.5, 0.0]],
            ))
            .chain(values("digamma", &[[0.0, -INF], [-0.0, INF], [-2.0, NAN], [INF, INF], [-INF, NAN]]))
            .chain(slopes("digamma", &[[0.0, INF], [-2.0, INF], [INF, 0.0]]))
            .chain(values("erfinv", &[[0.0, 0.0], [1.0, INF], [-1.0, -INF], [1.5, NAN], [-INF, NAN]]))
            .chain(slopes("erfinv", &[[1.0, INF], [-1.0, INF], [1.5, NAN]]))
            .chain(values("ndtri", &[[0.0, -INF], [0.5, 0.0], [1.0, INF], [-0.1, NAN], [1.1, NAN]]))
            .chain(slopes("ndtri", &[[0.0, INF], [1.0, INF], [1.1, NAN]]))
            .chain(values("erfcx", &[[0.0, 1.0], [INF, 0.0], [-30.0, INF], [-INF, INF]]))
            .chain(slopes("erfcx", &[[INF, 0.0], [-INF, -INF]]))
            .chain(values("ndtr", &[[0.0, 0.5], [INF, 1.0], [-INF, 0.0]]))
            .chain(slopes("ndtr", &[[INF, 0.0], [-INF, 0.0]]))
            .chain(values("log_ndtr", &[[INF, 0.0], [-INF, -INF]]))
            .chain(slopes("log_ndtr", &[[INF, 0.0], [-INF, INF], [-1e30, 1e30]]))
            .chain(values("sinc", &[[0.0, 1.0], [3.0, 0.0], [1e30, 0.0], [INF, 0.0], [-INF, 0.0]]))
            .chain(slopes("sinc", &[[0.0, 0.0], [-1.0, 1.0], [INF, 0.0]]))
            .chain(values("i0", &[[0.0, 1.0], [800.0, INF], [-INF, INF]]))
            .chain(values("i1", &[[0.0, 0.0], [800.0, INF], [-INF, -INF]]))
            .chain(slopes("i1", &[[-INF, INF]]))
            .chain(values("i0e", &[[0.0, 1.0], [INF, 0.0]]))
            .chain(slopes("i0e", &[[0.0, 0.0], [INF, 0.0]]))
            .chain(values("i1e", &[[0.0, 0.0], [-INF, 0.0]]))
            .collect();
    assert_pinned(&[DType::F32, DType::F64], 0.0, &pins);
    assert_pinned(
        &[DType::F32, DType::F64],
        0.0,
        &[
            ("polygamma", &[2.0, 0.0], &[0, 0], -INF),
            ("polygamma", &[2.0, -0.0], &[0, 0], INF),
            ("polygamma", &[2.0, -1.0], &[0, 0], NAN),
            ("polygamma", &[3.0, -1.0], &[0, 0], INF),
            ("polygamma", &[3.0, INF], &[0, 0], 0.0),
            ("polygamma", &[1.5, 1.0], &[0, 0], NAN),
            ("polygamma", &[-1.0, 1.0], &[0, 0], NAN),
            ("polygamma", &[121.0, 1.0], &[0, 0], NAN),
            ("lbeta", &[1.0, 1.0], &[0, 0], 0.0),
            ("lbeta", &[0.0, 3.0], &[0, 0], INF),
            ("lbeta", &[5.5, -2.0], &[0, 0], INF),
            ("lbeta", &[-1.5, 0.5], &[0, 0], -INF),
            ("lbeta", &[INF, 2.0], &[0, 0], -INF),
            ("lbeta", &[0.0, 3.0], &[1, 0], -INF),
            ("xlogy", &[0.0, 0.0], &[0, 0], 0.0),
            ("xlogy", &[0.0, -1.0], &[0, 0], 0.0),
            ("xlogy", &[0.0, INF], &[0, 0], 0.0),
            ("xlogy", &[0.0, NAN], &[0, 0], NAN),
            ("xlogy", &[2.0, 0.0], &[0, 0], -INF),
            ("xlogy", &[0.0, 0.0], &[1, 0], -INF),
            ("xlogy", &[0.0, 0.0], &[0, 1], 0.0),
            ("xlogy", &[0.0, 0.0], &[0, 2], 0.0),
            ("xlogy", &[0.0, 4.0], &[1, 1], 0.25),
            ("gammainc", &[2.0, 0.0], &[0, 0], 0.0),
            ("gammainc", &[2.0, INF], &[0, 0], 1.0),
            ("gammainc", &[0.0, 1.0], &[0, 0], 1.0),
            ("gammainc", &[0.0, 9.0], &[0, 0], 1.0),
            ("gammainc", &[INF, 9.0], &[0, 0], 0.0),
            ("gammainc", &[0.0, 0.0], &[0, 0], NAN),
            ("gammainc", &[-1.0, 1.0], &[0, 0], NAN),
            ("gammainc", &[1.0, -1.0], &[0, 1], NAN),
            ("gammainc", &[1.0, -1.0], &[1, 0], NAN),
            ("gammainc", &[2.0, 0.0], &[1, 0], 0.0),
            ("gammainc", &[2.0, INF], &[1, 0], 0.0),
            ("gammainc", &[2.0, INF], &[0, 1], 0.0),
            ("gammainc", &[0.5, 0.0], &[0, 1], INF),
            ("gammainc", &[0.0, 2.0], &[1, 0], -0.04890051070806112),
            ("gammainc", &[1e30, 1e30], &[0, 0], 0.5),
            ("gammainc", &[3.0, 1e38], &[0, 0], 1.0),
            ("gammainc", &[1e38, 3.0], &[1, 0], 0.0),
            ("gammaincc", &[2.0, 0.0], &[0, 0], 1.0),
            ("gammaincc", &[2.0, INF], &[0, 0], 0.0),
            ("betainc", &[2.0, 3.0, 0.0], &[0, 0, 0], 0.0),
            ("betainc", &[2.0, 3.0, 1.0], &[0, 0, 0], 1.0),
            ("betainc", &[0.0, 3.0, 0.2], &[0, 0, 0], 1.0),
            ("betainc", &[2.0, 0.0, 0.2], &[0, 0, 0], 0.0),
            ("betainc", &[INF, 3.0, 0.2], &[0, 0, 0], 0.0),
            ("betainc", &[2.0, INF, 0.2], &[0, 0, 0], 1.0),
            ("betainc", &[0.0, 0.0, 0.2], &[0, 0, 0], NAN),
            ("betainc", &[2.0, 3.0, 1.5], &[0, 0, 0], NAN),
            ("betainc", &[2.0, -3.0, 0.5], &[0, 1, 0], NAN),
            ("betainc", &[2.0, 3.0, 1.0], &[1, 0, 0], 0.0),
            ("betainc", &[2.0, 1.0, 1.0], &[0, 0, 1], 2.0),
            ("betainc", &[2.0, 0.5, 1.0], &[0, 0, 1], INF),
            ("betainc", &[1e30, 1e30, 0.5], &[0, 0, 0], 0.5),
        ],
    );
}

#[test]
fn a_nan_argument_gives_nan_with_every_slope() {
    for ((name, arity, _), dtype) in FUNCTIONS.into_iter().flat_map(|each| [(each, DType::F32), (each, DType::F64)]) {
        for (at, orders) in (0..arity).flat_map(|at| all_orders(arity, 1).into_iter().map(move |orders| (at, orders))) {
            let mut point = [2.0, 0.75, 0.5][3 - arity..].to_vec();
            point[at] = NAN;
            let is_independent = (name, at, &orders[..]) == ("xlogy", 0, &[1, 0]);
            assert!(
                evaluate(name, dtype, &[&point], &orders)[0].is_nan() || is_independent,
                "{name}{orders:?} at {point:?}"
            );
        }
    }
}

#[test]
fn removable_singularities() {
    const SQUARE: f64 = PI * PI;
    assert_pinned(
        &[DType::F32, DType::F64],
        0.0,
        &[
            ("sinc", &[0.0], &[2], -SQUARE / 3.0),
            ("sinc", &[0.0], &[3], 0.0),
            ("sinc", &[0.0], &[4], SQUARE * SQUARE / 5.0),
            ("sinc", &[0.0], &[8], SQUARE * SQUARE * SQUARE * SQUARE / 9.0),
            ("sinc", &[1e-20], &[3], SQUARE * SQUARE / 5.0 * 1e-20),
            ("i0", &[0.0], &[2], 0.5),
            ("i0", &[0.0], &[3], 0.0),
            ("i0", &[0.0], &[8], 35.0 / 128.0),
            ("i1", &[0.0], &[1], 0.5),
            ("i1", &[1e-20], &[2], 0.375e-20),
            ("i0e", &[0.0], &[2], 1.5),
            ("i1e", &[0.0], &[1], 0.5),
            ("log_ndtr", &[0.0], &[2], -2.0 / PI),
            ("log_ndtr", &[-1e30], &[2], -1.0),
            ("erfinv", &[0.0], &[2], 0.0),
            ("erfinv", &[0.0], &[3], 1.392081999207927),
            ("ndtri", &[0.5], &[3], 15.74960994572242),
            ("gammainc", &[1.0, 0.0], &[0, 1], 1.0),
            ("gammainc", &[2.0, 0.0], &[0, 1], 0.0),
            ("gammainc", &[1.0, 0.0], &[0, 2], -1.0),
            ("gammainc", &[2.0, 0.0], &[0, 3], -2.0),
            ("gammainc", &[2.0, 0.0], &[1, 1], 0.0),
            ("betainc", &[1.0, 3.0, 0.0], &[0, 0, 1], 3.0),
            ("betainc", &[1.0, 3.0, 0.0], &[0, 0, 2], -6.0),
            ("betainc", &[1.0, 3.0, 1.0], &[0, 0, 3], 6.0),
        ],
    );
}

#[test]
fn where_other_libraries_have_failed() {
    assert_pinned(
        &[DType::F64],
        1e-10,
        &[
            ("gammaincc", &[3.0, 60.0], &[0, 0], 1.6295866529e-23),
            ("gammaincc", &[3.0, 60.0], &[1, 0], 5.1959295827e-23),
            ("gammaincc", &[3.0, 60.0], &[0, 1], -1.5761719373e-23),
            ("gammaincc", &[500.0, 450.0], &[0, 0], 0.98928276191),
            ("gammaincc", &[500.0, 450.0], &[1, 0], 0.0012887067346),
            ("gammaincc", &[500.0, 450.0], &[0, 1], -0.0013585917926),
            ("betainc", &[20.0, 3.0, 0.001], &[0, 0, 0], 2.3056021e-58),
            ("betainc", &[20.0, 3.0, 0.001], &[1, 0, 0], -1.5711954873e-57),
            ("betainc", &[20.0, 3.0, 0.001], &[0, 1, 0], 5.0489467797e-58),
            ("betainc", &[20.0, 3.0, 0.001], &[0, 0, 1], 4.61076462e-54),
            ("i0", &[712.0], &[0], 2.4684110578e307),
        ],
    );
    let x = Dual::variable(Dual::variable(1000.0_f64.lift()));
    let log = x.i0e().ln() + x;
    let got = [log.value().value().0, log.value().tangent().0, log.tangent().tangent().0];
    for (got, right) in got.into_iter().zip([995.62730889, 0.99949987487, 5.002503758e-7]) {
        assert!((got / right - 1.0).abs() < 1e-9, "{got}, not {right}");
    }
}

#[test]
fn factorials_are_exact() {
    let mut factorial = 1.0;
    for n in 1..=23 {
        assert_eq!(rules::value(rules::Gamma, [f64::from(n)]), factorial);
        factorial *= f64::from(n);
    }
}

#[test]
fn a_fourth_derivative_by_the_shape_parameters_is_nan() {
    let pins: [Pin; 3] = [
        ("gammainc", &[2.0, 1.0], &[4, 0], NAN),
        ("betainc", &[2.0, 3.0, 0.25], &[2, 2, 0], NAN),
        // Those by `x` do not count: this is the third by `a` of `a xᵃ⁻¹`.
        ("betainc", &[2.0, 1.0, 0.25], &[3, 0, 1], 0.10926043379888635),
    ];
    assert_pinned(&[DType::F64], 1e-12, &pins);
}

#[test]
#[should_panic(expected = "polygamma of order 121: the highest order is 120")]
fn polygamma_refuses_an_order_that_it_lacks() {
    Tape::new().var(1.0).polygamma(121);
}

elementwise! {
    Mixed(a, x) = a.lgamma() + a.polygamma(1) * x.ndtr();
}

#[test]
fn duals_and_users_functions_agree_with_the_tape() {
    let tape = Tape::new();
    let [a, x] = [2.5, 0.3].map(|value: f64| tape.var(vec![value; 40]));
    let mut pair = [a.zip_map(x, Mixed), a.lgamma() + a.polygamma(1) * x.ndtr()];
    for by in [a, x, a] {
        pair = pair.map(|y| y.sum().grad(by));
        let [fused, composed] = pair.map(|y| y.sum().item());
        assert!((fused / composed - 1.0).abs() < 1e-14, "{fused} and {composed}");
    }
    let (value, slope) = derivative(|b| b.lit(2.5).betainc(b, 0.3), 4.0);
    let on_tape = [[0, 0, 0], [0, 1, 0]].map(|orders| evaluate("betainc", DType::F64, &[&[2.5, 4.0, 0.3]], &orders)[0]);
    assert_eq!([value, slope], on_tape);
}
