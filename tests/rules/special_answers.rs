//! Judges the special functions by the table that `tools/make_special_fixtures.py` took from mpmath.

use std::ops::RangeInclusive;

use safetensors::SafeTensors;
use wengert::{DType, Dynamic, NamedFunction, Tape, Var, rules};

use crate::measure::{Format, Worst};

type Tensor<'t> = Var<'t, Dynamic>;

/// Each function with its number of arguments, and the order to which the fixture has its derivatives.
pub const FUNCTIONS: [(&str, usize, usize); 19] = [
    ("lgamma", 1, 4),
    ("gamma", 1, 4),
    ("digamma", 1, 4),
    ("polygamma", 2, 1),
    ("lbeta", 2, 3),
    ("erfinv", 1, 4),
    ("erfcx", 1, 4),
    ("ndtr", 1, 4),
    ("log_ndtr", 1, 4),
    ("ndtri", 1, 4),
    ("xlogy", 2, 2),
    ("sinc", 1, 4),
    ("i0", 1, 4),
    ("i1", 1, 4),
    ("i0e", 1, 4),
    ("i1e", 1, 4),
    ("gammainc", 2, 3),
    ("gammaincc", 2, 1),
    ("betainc", 3, 3),
];

fn apply<'t>(name: &str, args: &[Tensor<'t>]) -> Tensor<'t> {
    match NamedFunction::all().iter().find(|function| function.name == name) {
        Some(function) => function.apply(args),
        None => args[0].zip_map(args[1], rules::Polygamma),
    }
}

/// At each point, the derivative of these orders by the arguments. The last comes from the backward loops.
pub fn evaluate_on(tape: &Tape<'_>, name: &str, dtype: DType, points: &[&[f64]], orders: &[usize]) -> Vec<f64> {
    let column_of = |number: &dyn Fn(&[f64]) -> f64| match dtype {
        DType::F32 => tape.constant(Vec::from_iter(points.iter().map(|point| number(point) as f32))).dynamic(),
        _ => tape.constant(Vec::from_iter(points.iter().map(|point| number(point)))).dynamic(),
    };
    let column = |i: usize| column_of(&|point| point[i]);
    let args: Vec<_> = (0..orders.len()).map(|i| if orders[i] > 0 { column(i).to_var() } else { column(i) }).collect();
    let mut by: Vec<_> = args.iter().zip(orders).flat_map(|(&x, &order)| vec![x; order]).collect();
    let (last, ones) = (by.pop(), column_of(&|_| 1.0));
    let y = by.into_iter().fold(apply(name, &args), |y, x| y.vjp(x, ones));
    let result = last.map_or(y, |x| y.backward_with(ones).of(x));
    match dtype {
        DType::F32 => result.cast::<f32>().to_vec().into_iter().map(f64::from).collect(),
        _ => result.cast::<f64>().to_vec(),
    }
}

/// Every way to differentiate up to this order, as the fixture lists them.
pub fn all_orders(arity: usize, most: usize) -> Vec<Vec<usize>> {
    if arity == 0 {
        return vec![vec![]];
    }
    let after = |first| all_orders(arity - 1, most - first).into_iter().map(move |rest| [vec![first], rest].concat());
    (0..=most).flat_map(after).collect()
}

fn is_incomplete(name: &str) -> bool {
    ["gammainc", "gammaincc", "betainc"].contains(&name)
}

/// The bound in ULP that `docs/reference/special.md` states, before any condition number.
fn bound(name: &str, dtype: DType, order: usize) -> f64 {
    match (is_incomplete(name), dtype) {
        (true, DType::F64) => 1e-12 / f64::EPSILON,
        (true, _) => 4e-5 / f64::from(f32::EPSILON),
        (false, _) => [16.0, 32.0, 256.0][order.min(2)],
    }
}

/// Whether that bound is multiplied by one plus the condition number, because there are zeros nearby.
fn is_conditioned(name: &str, order: usize, point: &[f64]) -> bool {
    let is_negative = point.iter().any(|&x| x < 0.0);
    match (name, order) {
        (_, 2..) | ("polygamma", _) | ("lbeta", 0) | ("sinc" | "i1e", 1) => true,
        ("lgamma" | "lbeta", _) | ("digamma", 0) | ("gamma", 1) => is_negative,
        _ => false,
    }
}

/// Where the reference says that higher derivatives lose digits.
fn is_excepted(name: &str, orders: &[usize], point: &[f64]) -> bool {
    match (name, orders) {
        _ if orders.iter().sum::<usize>() < 2 => false,
        ("lbeta", _) => point[0].min(point[1]) < 0.0,
        ("log_ndtr", [(3..)]) => point[0] < -3.0,
        ("gammainc" | "betainc", [shapes @ .., (1..)]) => shapes.iter().zip(point).any(|(&n, &p)| n > 1 && p < 0.01),
        _ => false,
    }
}

/// Holds the table's derivatives of some orders to their bounds, at arguments no smaller than `least`. `evaluate` is like
/// [`evaluate_on`].
pub fn sweep(
    dtype: DType,
    wanted: RangeInclusive<usize>,
    least: f64,
    evaluate: impl Fn(&str, DType, &[&[f64]], &[usize]) -> Vec<f64>,
) {
    let path = std::env::var("WENGERT_SPECIAL")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules/fixtures/special.safetensors").into());
    let (bytes, format, mut wrong) = (std::fs::read(path).unwrap(), Format::of(dtype), Vec::new());
    let file = SafeTensors::deserialize(&bytes).unwrap();
    for (name, arity, most) in FUNCTIONS {
        let table = file.tensor(name).unwrap();
        let numbers: Vec<_> = table.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
        let mut worst: [Worst; 3] = Default::default();
        for (i, orders) in all_orders(arity, most).iter().enumerate() {
            let (order, column) = (orders.iter().sum::<usize>(), arity + 2 * i);
            if !wanted.contains(&order) {
                continue;
            }
            let is_held =
                |&x: &f64| (dtype == DType::F64 || f64::from(x as f32) == x) && (x == 0.0 || x.abs() >= least);
            // A higher derivative is a multiple of a lower one, which may have left the range.
            let is_clear = |y: f64| y == 0.0 || (format.is_normal(y * 1e8) && format.is_normal(y / 1e8));
            let mut rows: Vec<_> = numbers.chunks(table.shape()[1]).collect();
            rows.retain(|row| row[..arity].iter().all(is_held) && !is_excepted(name, orders, &row[..arity]));
            rows.retain(|row| order < 2 || (is_clear(row[column])));
            assert!(rows.len() > 10, "{name}{orders:?} has too few points");

            for (row, got) in rows.iter().zip(evaluate(name, dtype, &rows, orders)) {
                let (point, right) = (&row[..arity], row[column]);
                let condition = if is_conditioned(name, order, point) { row[column + 1].max(0.0) } else { 0.0 };
                let unit = if is_incomplete(name) {
                    format.ulp(right).max(right.abs().min(format.max()) * format.epsilon())
                } else {
                    format.ulp(right)
                };
                let error = format.error(got, right, 0.0, unit) / (1.0 + condition.min(1e30));
                worst[order.min(2)].note(error, || format!("{orders:?} at {point:?}: {got:e}, not {right:e}"));
            }
        }
        for (order, worst) in worst.iter().enumerate().filter(|(_, worst)| worst.error > 0.0) {
            let (part, bound) = (["value", "slopes", "higher"][order], bound(name, dtype, order));
            let line = format!("{name} {dtype} {part}: {:.1} of {bound:.0} ULP, {}", worst.error, worst.case);
            println!("{line}");
            wrong.extend((worst.error > bound).then_some(line));
        }
    }
    assert!(wrong.is_empty(), "beyond the bounds:\n{}", wrong.join("\n"));
}
