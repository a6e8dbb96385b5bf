//! `f32`, `f16` and `bf16` results against references in `f64`.

use fastrand::Rng;
use wengert::{Complex64, DType, Isa, bf16, f16};

use crate::measure::{Format, Report, Worst, bound, on_every_isa, reference_error, same};
use crate::points::{SPECIAL, arguments, columns, point};
use crate::rows::{Column, Row, chosen_rows, rows};

/// The worst case of the value and of each derivative.
fn sweep(row: &Row, dtype: DType, points: &[[f64; 2]]) -> Vec<Worst> {
    worst_cases(row, dtype, points, on_every_isa(row, dtype, &columns(points)))
}

fn worst_cases(row: &Row, dtype: DType, points: &[[f64; 2]], results: Vec<Column>) -> Vec<Worst> {
    let worst_of = |(result, got): (usize, Column)| {
        let mut worst = Worst::default();
        for (&point, got) in points.iter().zip(got) {
            let error = reference_error(row, Format::of(dtype), result, point, got.re, worst.error);
            worst.note(error, || format!("{:?}: {:e}", &point[..row.arity()], got.re));
        }
        worst
    };
    results.into_iter().enumerate().map(worst_of).collect()
}

fn real_rows() -> impl Iterator<Item = Row> {
    chosen_rows().into_iter().filter(|row| row.takes(DType::F32))
}

#[test]
fn f32_over_the_whole_range() {
    let count = std::env::var("WENGERT_POINTS").map_or(50_000, |count| count.parse().unwrap());
    let mut report = Report::default();
    for row in real_rows() {
        for (result, worst) in sweep(&row, DType::F32, &arguments(&row, count)).iter().enumerate() {
            report.judge(&row, DType::F32, result, worst, bound(&row, DType::F32, result));
        }
    }
    report.assert_clean();
}

/// For a row with no multiprecision values. The usual bounds must then hold its reference's error as well as its own.
pub fn judge_f64_by_its_entry(row: &Row, report: &mut Report) {
    let mut rng = Rng::with_seed(9);
    let mut with_every_digit = |x: f64| x * (1.0 + rng.f64() * 1e-7);
    let points: Vec<_> = arguments(row, 50_000).iter().map(|point| point.map(&mut with_every_digit)).collect();
    for (result, worst) in sweep(row, DType::F64, &points).iter().enumerate() {
        report.judge(row, DType::F64, result, worst, bound(row, DType::F64, result));
    }
}

/// The stated error is 2⁻¹¹, relative, and grows with the condition number wherever the usual bound does.
#[test]
fn fast_math_keeps_its_stated_error() {
    let mut report = Report::default();
    for row in real_rows().filter(|row| row.has_fast_form) {
        let mut points = arguments(&row, 50_000);
        points.retain(|[x, _]| x.is_finite());
        for isa in Isa::available() {
            let results = isa.run(|| (row.run_fast)(&columns(&points)));
            for (result, worst) in worst_cases(&row, DType::F32, &points, results).iter().enumerate() {
                assert!(worst.error > 16.0, "{} did not take its fast form", row.name);
                report.judge(&row, DType::F32, result, worst, 4096.0);
            }
        }
    }
    report.assert_clean();
}

/// Each result is that of `f32` rounded once, so it is all but correctly rounded.
fn every_half(dtype: DType, decode: fn(u16) -> f64) {
    let mut report = Report::default();
    for row in real_rows() {
        let mut rng = Rng::with_seed(5);
        let mut second = || if row.name == "elu" { 0.75 } else { decode(rng.u16(..)) };
        let points: Vec<_> = (0..=u16::MAX).map(|bits| [decode(bits), second()]).collect();
        for (result, worst) in sweep(&row, dtype, &points).iter().enumerate() {
            report.judge(&row, dtype, result, worst, 0.501);
        }
    }
    report.assert_clean();
}

#[test]
fn every_f16() {
    every_half(DType::F16, |bits| f16::from_bits(bits).into());
}

#[test]
fn every_bf16() {
    every_half(DType::BF16, |bits| bf16::from_bits(bits).into());
}

/// The multiprecision sweep has no infinity, NaN or zero.
#[test]
fn f64_special_values() {
    let mut report = Report::default();
    for row in real_rows() {
        let mut points = arguments(&row, 0);
        points.retain(|point| point.iter().all(|x| !x.is_normal() || (0.5..=3.0).contains(&x.abs())));
        points.retain(|point| point[..row.arity()].iter().any(|x| !x.is_normal()));
        for (result, worst) in sweep(&row, DType::F64, &points).iter().enumerate() {
            report.judge(&row, DType::F64, result, worst, bound(&row, DType::F64, result));
        }
    }
    report.assert_clean();
}

/// So no result depends on its place in a vector or on its neighbours, which may take a rare path.
#[test]
fn slices_of_any_length_match_the_scalar_rules() {
    for row in rows() {
        for dtype in [DType::F64, DType::C64].into_iter().filter(|&dtype| row.takes(dtype)) {
            let mut rng = Rng::with_seed(7);
            let mut part = || if rng.u8(..8) == 0 { rng.choice(SPECIAL).unwrap() } else { point(&mut rng).powi(5) };
            for len in 0..40 {
                let mut number = || Complex64::new(part(), if dtype.is_complex() { part() } else { 0.0 });
                let args = [(); 2].map(|()| (0..len).map(|_| number()).collect::<Column>());
                let got = on_every_isa(&row, dtype, &args);
                for i in 0..len {
                    let at = [args[0][i], args[1][i]];
                    let scalar = (row.reverse)(dtype, &at, &[1.0.into()]);
                    assert!(same(got[0][i], scalar[0]), "{} at {at:?}", row.name);
                    let zero = Complex64::default(); // adding to it loses the sign of a zero
                    assert!(same(got[1][i] + zero, scalar[1] + zero), "the slope of {} at {at:?}", row.name);
                }
            }
        }
    }
}
