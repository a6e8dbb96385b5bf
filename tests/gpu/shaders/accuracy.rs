//! Every row against the references that judge the CPU.

use wengert::{Complex32, Complex64, DType, Device, Dynamic, Stored, Tape, Var};

use crate::answers::{Fixture, error, fixtures};
use crate::measure::{Format, Report, Worst, reference_error};
use crate::points::{arguments, columns};
use crate::rows::{Column, Note, Row, chosen_rows};
use crate::{gpu, read};

/// The error that flushing subnormal terms to 0 may add to a result.
const FLUSHED: f64 = 2.0 * f32::MIN_POSITIVE as f64;

/// The bound in ULP on a row's value (`result` 0) or derivative, before any condition number.
fn bound(row: &Row, dtype: DType, result: usize) -> f64 {
    match (dtype.is_complex(), result) {
        (false, 1..) if row.has(Note::AbsoluteSlope) => 4.0,
        (_, 0) => 16.0,
        _ => 32.0,
    }
}

fn variable<'t>(tape: &'t Tape<'_>, dtype: DType, column: &Column) -> Var<'t, Dynamic> {
    match dtype {
        DType::C32 => tape.var(Vec::from_iter(column.iter().map(|&z| Complex32::narrow(z)))).dynamic(),
        _ => tape.var(Vec::from_iter(column.iter().map(|&z| f32::narrow(z)))).dynamic(),
    }
}

/// The value and each pullback of 1.
pub fn run(device: &Device, row: &Row, dtype: DType, args: &[Column], fast: bool) -> Vec<Column> {
    let tape = Tape::on(device);
    tape.set_fast_math(fast);
    let x = Vec::from_iter(args[..row.arity()].iter().map(|column| variable(&tape, dtype, column)));
    let y = (row.record)([x[0], x[x.len() - 1]]);
    let gradients = y.backward_with(variable(&tape, y.dtype(), &vec![1.0.into(); y.len()]));
    [y].into_iter().chain(x.iter().map(|&x| gradients.of(x))).map(read).collect()
}

fn flushed(x: f64) -> f64 {
    if x.abs() < f32::MIN_POSITIVE.into() { 0_f64.copysign(x) } else { x }
}

/// `got`, moved towards the right answer by as much as flushing may have cost it.
fn forgiven(got: f64, right: f64) -> f64 {
    match (right - got).abs() {
        0.0 => got,
        ..FLUSHED => right,
        ..f64::INFINITY => got + FLUSHED.copysign(right - got),
        _ => got,
    }
}

/// Whether a derivative is taken from a value that may have been flushed.
fn is_from_flushed(row: &Row, result: usize, value: Complex64) -> bool {
    let is_from_value = row.has(Note::FromValue(result)) || (result > 0 && ["exp10", "rem"].contains(&row.name));
    is_from_value && [value.re, value.im].iter().any(|&part| flushed(part) != part)
}

fn sweep(row: &Row, points: &[[f64; 2]], fast: bool) -> Vec<Worst> {
    let worst_of = |(result, got): (usize, Column)| {
        let mut worst = Worst::default();
        for (&[x, b], got) in points.iter().zip(got) {
            if is_from_flushed(row, result, row.references[0](x, b).into()) {
                continue;
            }
            let error_at = |[x, b]: [f64; 2]| {
                let got = forgiven(got.re, row.references[result](x, b));
                reference_error(row, Format::of(DType::F32), result, [x, b], got, worst.error)
            };
            // A subnormal argument may count as 0.
            let readings = [[x, b], [flushed(x), b], [x, flushed(b)], [flushed(x), flushed(b)]];
            let count = if readings[3] == [x, b] { 1 } else { 4 };
            let error = readings[..count].iter().copied().map(error_at).fold(f64::INFINITY, f64::min);
            worst.note(error, || format!("{:?}: {:e}", &[x, b][..row.arity()], got.re));
        }
        worst
    };
    run(&gpu(), row, DType::F32, &columns(points), fast).into_iter().enumerate().map(worst_of).collect()
}

#[test]
fn f32_over_the_whole_range() {
    let count = std::env::var("WENGERT_POINTS").map_or(20_000, |count| count.parse().unwrap());
    let mut report = Report::default();
    for row in chosen_rows().iter().filter(|row| row.takes(DType::F32)) {
        for (result, worst) in sweep(row, &arguments(row, count), false).iter().enumerate() {
            report.judge(row, DType::F32, result, worst, bound(row, DType::F32, result));
        }
    }
    report.assert_clean();
}

#[test]
fn fast_math_keeps_its_stated_error() {
    let mut report = Report::default();
    for row in chosen_rows().iter().filter(|row| row.has_fast_form) {
        let mut points = arguments(row, 20_000);
        points.retain(|[x, _]| x.is_finite());
        for (result, worst) in sweep(row, &points, true).iter().enumerate() {
            assert!(worst.error > 16.0, "{} did not take its fast form", row.name);
            report.judge(row, DType::F32, result, worst, 4096.0);
        }
    }
    report.assert_clean();
}

#[test]
fn complex32_against_mpmath() {
    let (mut report, chosen) = (Report::default(), chosen_rows());
    let is_chosen = |fixture: &Fixture| chosen.iter().any(|row| row.name == fixture.row.name);
    for Fixture { row, args, answers } in fixtures(DType::C32).into_iter().filter(is_chosen) {
        let is_normal = |i: &usize| args.iter().flat_map(|arg| [arg[*i].re, arg[*i].im]).all(|x| flushed(x) == x);
        for (result, (got, right)) in run(&gpu(), &row, DType::C32, &args, false).iter().zip(&answers).enumerate() {
            let mut worst = Worst::default();
            for i in (0..got.len()).filter(is_normal).filter(|&i| !is_from_flushed(&row, result, answers[0][i].nearest))
            {
                let (got, nearest) = (got[i], right[i].nearest);
                let judged = Complex64::new(forgiven(got.re, nearest.re), forgiven(got.im, nearest.im));
                worst.note(error(&row, DType::C32, result, judged, &right[i]), || {
                    let at = Vec::from_iter(args.iter().map(|arg| format!("{:e}", arg[i])));
                    format!("{}: {got:e}, not {nearest:e}", at.join(", "))
                });
            }
            report.judge(&row, DType::C32, result, &worst, bound(&row, DType::C32, result));
        }
    }
    report.assert_clean();
}
