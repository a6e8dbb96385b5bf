//! `f64` and complex results against the values from mpmath.

use wengert::DType;

use crate::answers::{Fixture, error, fixtures};
use crate::measure::{Report, Worst, bound, on_every_isa};
use crate::rows::{Note, rows};
use crate::sweeps::judge_f64_by_its_entry;

fn sweep(dtype: DType) {
    let (mut report, mut seen) = (Report::default(), Vec::new());
    for Fixture { row, args, answers } in fixtures(dtype) {
        for (result, (got, right)) in on_every_isa(&row, dtype, &args).iter().zip(&answers).enumerate() {
            let mut worst = Worst::default();
            for i in 0..got.len() {
                worst.note(error(&row, dtype, result, got[i], &right[i]), || {
                    let at: Vec<_> = args.iter().map(|arg| format!("{:e}", arg[i])).collect();
                    format!("{}: {:e}, not {:e}", at.join(", "), got[i], right[i].nearest)
                });
            }
            report.judge(&row, dtype, result, &worst, bound(&row, dtype, result));
        }
        seen.push(row.name);
    }

    let one_rounding_when_real = ["mul", "abs", "abs2", "angle", "sign"];
    for row in rows().iter().filter(|row| row.takes(dtype) && !row.has(Note::Exact)) {
        let excused = !dtype.is_complex() && one_rounding_when_real.contains(&row.name);
        if !excused && !seen.contains(&row.name) {
            assert!(dtype == DType::F64, "add {} to tools/make_rule_fixtures.py, for {dtype}", row.name);
            judge_f64_by_its_entry(row, &mut report);
        }
    }
    report.assert_clean();
}

#[test]
fn in_f64() {
    sweep(DType::F64);
}

#[test]
fn in_complex32() {
    sweep(DType::C32);
}

#[test]
fn in_complex64() {
    sweep(DType::C64);
}
