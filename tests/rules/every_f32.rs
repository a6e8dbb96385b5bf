//! Every `f32`, through every row of one argument. It takes most of an hour:
//!
//! ```text
//! cargo test --release --test rules every_f32 -- --ignored --nocapture
//! ```
//!
//! `WENGERT_ROWS=exp,log` names the rows to run, and `WENGERT_ISA` the instruction set.

use wengert::DType;

use crate::measure::{Format, Report, Worst, bound, reference_error};
use crate::rows::{Note, Row, chosen_rows};

/// Consecutive numbers, which never span two exponents.
const BLOCK: usize = 2048;

/// Whether a block is surely within `limit` ULP, judged without calling the reference for each number.
///
/// Over so short a stretch the reference is nearly always a cubic to a hundredth of an ULP, which two more points check.
fn is_clear(row: &Row, result: usize, x: &[f32], got: &[f32], limit: f64) -> bool {
    let format = Format::of(DType::F32);
    let at = |i: usize| row.references[result](x[i].into(), 0.0);
    let [first, last] = [at(0), at(BLOCK - 1)];
    let all = |test: &dyn Fn(f32) -> bool| {
        got.iter().fold(true, |all, y| all & (y.to_bits() == got[0].to_bits())) && test(got[0])
    };
    if x[0].is_infinite()
        || (result > 0 && [0, BLOCK - 1].iter().all(|&i| row.references[0](x[i].into(), 0.0).is_nan()))
    {
        return x[0].is_finite() || x[0].is_nan();
    }
    if first.is_nan() && last.is_nan() {
        return got.iter().fold(true, |all, y| all & y.is_nan());
    }
    if first as f32 == last as f32 && (first as f32).is_infinite() {
        return all(&|y| y == first as f32);
    }

    const STEP: usize = BLOCK / 3;
    let [a, b, c, d] = [first, at(STEP), at(2 * STEP), at(3 * STEP)];
    let (linear, quadratic, cubic) = (b - a, (c - 2.0 * b + a) / 2.0, (d - 3.0 * (c - b) - a) / 6.0);
    let fitted = |i: i32| {
        let t = f64::from(i) * (1.0 / STEP as f64);
        a + t * (linear + (t - 1.0) * (quadratic + (t - 2.0) * cubic))
    };
    let least = if first * last > 0.0 { first.abs().min(last.abs()) } else { 0.0 };
    let unit = if result > 0 && row.has(Note::AbsoluteSlope) { format.epsilon() } else { format.ulp(least) };
    let fits = [STEP / 3, BLOCK - STEP / 3].iter().all(|&i| (fitted(i as i32) - at(i)).abs() < 0.005 * unit);
    if fits && first.abs().max(last.abs()) < format.min_normal() && all(&|y| y == 0.0) {
        return true;
    }
    let condition = ((last / first - 1.0) / (f64::from(x[BLOCK - 1]) / f64::from(x[0]) - 1.0)).abs();
    let widened = if row.has(Note::Conditioned(result)) && condition < 1e3 { 1.0 + 0.99 * condition } else { 1.0 };
    let reach = limit * widened * unit;
    fits && (0..).zip(got).fold(true, |all, (i, &y)| all & ((f64::from(y) - fitted(i)).abs() <= reach))
}

#[test]
#[ignore = "takes most of an hour"]
fn is_within_the_bounds() {
    let mut report = Report::default();
    for row in chosen_rows().iter().filter(|row| row.arity() == 1) {
        let mut worst = [Worst::default(), Worst::default()];
        let (mut x, ones, mut y, mut slope) = ([0.0; BLOCK], [1.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
        let blocks = (u32::MAX / BLOCK as u32) + 1;
        for turn in 0..blocks {
            // An odd stride visits every block, and meets a large error early.
            let start = turn.wrapping_mul(0x9e37_79b9).wrapping_mul(BLOCK as u32);
            x.iter_mut().zip(0..).for_each(|(x, i)| *x = f32::from_bits(start + i));
            (row.run_single)(&x, &ones, &mut y, &mut slope);
            for (result, (got, worst)) in [&y, &slope].into_iter().zip(&mut worst).enumerate() {
                if is_clear(row, result, &x, got, worst.error + 0.01) {
                    continue;
                }
                for (&x, &got) in x.iter().zip(got) {
                    let error =
                        reference_error(row, Format::of(DType::F32), result, [x.into(), 0.0], got.into(), worst.error);
                    worst.note(error, || format!("{x:e}: {got:e}"));
                }
            }
        }
        for (result, worst) in worst.iter().enumerate() {
            // A block that was clear may hide this much more.
            report.judge(row, DType::F32, result, worst, bound(row, DType::F32, result) - 0.02);
        }
    }
    report.assert_clean();
}
