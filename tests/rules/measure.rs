//! Errors in units in the last place, and the bounds that they are held to.

use wengert::{Complex64, DType, Isa};

use crate::rows::{Column, Note, Row};

/// A floating-point format.
#[derive(Clone, Copy)]
pub struct Format {
    pub digits: i32,
    pub max_exponent: i32,
}

impl Format {
    pub fn of(dtype: DType) -> Self {
        let (digits, max_exponent) = match dtype.real() {
            DType::F16 => (11, 16),
            DType::BF16 => (8, 128),
            DType::F32 => (24, 128),
            _ => (53, 1024),
        };
        Self { digits, max_exponent }
    }

    pub fn epsilon(self) -> f64 {
        2_f64.powi(1 - self.digits)
    }

    pub fn min_normal(self) -> f64 {
        2_f64.powi(2 - self.max_exponent)
    }

    pub fn max(self) -> f64 {
        2_f64.powi(self.max_exponent - 1) * (2.0 - self.epsilon())
    }

    pub fn is_normal(self, x: f64) -> bool {
        (self.min_normal()..=self.max()).contains(&x.abs())
    }

    pub fn ulp(self, x: f64) -> f64 {
        let size = x.abs().clamp(self.min_normal(), self.max());
        f64::from_bits(size.to_bits() & f64::INFINITY.to_bits()) * self.epsilon()
    }

    /// How many `unit`s lie between a result and `right + lacking * unit`. Infinity counts as the greatest number.
    pub fn error(self, got: f64, right: f64, lacking: f64, unit: f64) -> f64 {
        if got.is_nan() || right.is_nan() {
            return if got.is_nan() == right.is_nan() { 0.0 } else { f64::INFINITY };
        }
        if got == 0.0 && right.abs() < self.min_normal() {
            return 0.0;
        }
        let [got, right] = [got, right].map(|x| x.clamp(-self.max(), self.max()));
        ((got - right) / unit - lacking).abs()
    }
}

/// The bound in ULP on a row's value (`result` 0) or derivative, before any condition number.
pub fn bound(row: &Row, dtype: DType, result: usize) -> f64 {
    match (dtype.is_complex(), result) {
        (false, 0) => 4.0,
        (false, _) if row.has(Note::AbsoluteSlope) => 4.0,
        (false, _) => 8.0,
        (true, 0) => 16.0,
        (true, _) => 32.0,
    }
}

/// The error of a real result against the row's reference, over one plus the condition number where that applies.
/// It is exact only above `floor`, which saves working out most condition numbers.
pub fn reference_error(row: &Row, format: Format, result: usize, [x, b]: [f64; 2], got: f64, floor: f64) -> f64 {
    let right = row.references[result](x, b);
    let unit = if result > 0 && row.has(Note::AbsoluteSlope) { format.epsilon() } else { format.ulp(right) };
    let error = format.error(got, right, 0.0, unit);
    if result == 0 && got == 0.0 && right == 0.0 && !row.has(Note::AnyZero) && got.to_bits() != right.to_bits() {
        return f64::INFINITY;
    }
    if error <= floor {
        return error;
    }
    if result > 0 {
        // Outside the domain, and where the reference has no limit, the table of edges decides.
        let y = row.references[0](x, b);
        if y.is_nan() || right.is_nan() || (row.has(Note::FromValue(result)) && !format.is_normal(y)) {
            return 0.0;
        }
    }
    let moved = [[x * (1.0 + 1e-9), b], [x, b * (1.0 + 1e-9)]];
    let condition: f64 = moved.iter().map(|&[x, b]| (row.references[result](x, b) / right - 1.0).abs() / 1e-9).sum();
    if row.has(Note::Conditioned(result)) && condition.is_finite() { error / (1.0 + condition) } else { error }
}

/// The worst case of a sweep.
#[derive(Default)]
pub struct Worst {
    pub error: f64,
    pub case: String,
}

impl Worst {
    pub fn note(&mut self, error: f64, case: impl FnOnce() -> String) {
        if error > self.error || error.is_nan() {
            *self = Self { error: if error.is_nan() { f64::INFINITY } else { error }, case: case() };
        }
    }
}

/// The sweeps that broke their bounds.
#[derive(Default)]
pub struct Report(Vec<String>);

impl Report {
    pub fn judge(&mut self, row: &Row, dtype: DType, result: usize, worst: &Worst, bound: f64) {
        let part = ["value", "slope", "slope2"][result];
        let line = format!("{} {dtype} {part}: {:.2} of {bound:.2} ULP at {}", row.name, worst.error, worst.case);
        println!("{line}");
        if worst.error > bound {
            self.0.push(line);
        }
    }

    #[track_caller]
    pub fn assert_clean(self) {
        assert!(self.0.is_empty(), "beyond the bounds:\n{}", self.0.join("\n"));
    }
}

/// Equal bits, or both NaN.
pub fn same(a: Complex64, b: Complex64) -> bool {
    [(a.re, b.re), (a.im, b.im)].iter().all(|(a, b)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()))
}

/// A row's results, having checked that every instruction set gives the same bits.
pub fn on_every_isa(row: &Row, dtype: DType, args: &[Column]) -> Vec<Column> {
    let isas = Isa::available();
    let first = isas[0].run(|| (row.run)(dtype, args));
    for isa in &isas[1..] {
        for (ours, theirs) in first.iter().zip(isa.run(|| (row.run)(dtype, args))) {
            if let Some(i) = (0..ours.len()).find(|&i| !same(ours[i], theirs[i])) {
                let at: Column = args.iter().map(|arg| arg[i]).collect();
                panic!("{} in {dtype} at {at:?}: {} on {:?}, {} on {isa:?}", row.name, ours[i], isas[0], theirs[i]);
            }
        }
    }
    first
}
