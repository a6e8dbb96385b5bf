//! The values that `tools/make_rule_fixtures.py` took from mpmath, and the error of a result beside one.

use std::path::PathBuf;

use wengert::{Complex64, DType, f16};

use crate::measure::Format;
use crate::rows::{Column, Note, Row, row};

/// A right answer.
pub struct Answer {
    pub nearest: Complex64,
    /// What each part of `nearest` lacks, in ULP.
    lacking: Complex64,
    /// Multiplies the bound; NaN where the result is not judged.
    allowance: f64,
}

struct Reader {
    bytes: std::vec::IntoIter<u8>,
    dtype: DType,
}

impl Reader {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.bytes.next().expect("the fixture ends early"))
    }

    fn parts(&mut self, part: fn(&mut Self) -> f64) -> Complex64 {
        Complex64::new(part(self), if self.dtype.is_complex() { part(self) } else { 0.0 })
    }

    fn number(&mut self) -> Complex64 {
        self.parts(|reader| match reader.dtype.real() {
            DType::F32 => f32::from_le_bytes(reader.take()).into(),
            _ => f64::from_le_bytes(reader.take()),
        })
    }

    fn answer(&mut self) -> Answer {
        let nearest = self.number();
        let lacking = self.parts(|reader| f64::from(i8::from_le_bytes(reader.take())) / 128.0);
        Answer { nearest, lacking, allowance: f16::from_le_bytes(self.take()).into() }
    }
}

pub fn error(row: &Row, dtype: DType, result: usize, got: Complex64, right: &Answer) -> f64 {
    let (format, Answer { nearest, lacking, allowance }) = (Format::of(dtype), right);
    let part =
        |got, nearest, lacking: f64, unit| format.error(got, nearest, lacking * (format.ulp(nearest) / unit), unit);
    let parts = |re_unit, im_unit| {
        [part(got.re, nearest.re, lacking.re, re_unit), part(got.im, nearest.im, lacking.im, im_unit)]
    };
    let error = if !dtype.is_complex() && result > 0 && row.has(Note::AbsoluteSlope) {
        parts(format.epsilon(), 1.0)[0]
    } else if !dtype.is_complex() || (result == 0 && !row.has(Note::ByModulus)) {
        let [re, im] = parts(format.ulp(nearest.re), format.ulp(nearest.im));
        re.max(im)
    } else if nearest.norm() > format.max() {
        // Annex G counts a number as infinite if either part is.
        if got.re.hypot(got.im) > format.max() * 0.999 { 0.0 } else { f64::INFINITY }
    } else {
        let [re, im] = parts(format.ulp(nearest.norm()), format.ulp(nearest.norm()));
        re.hypot(im)
    };
    if allowance.is_nan() { 0.0 } else { error / allowance }
}

/// A row's arguments, and the answers for its value and for each derivative.
pub struct Fixture {
    pub row: Row,
    pub args: Vec<Column>,
    pub answers: Vec<Vec<Answer>>,
}

pub fn fixtures(dtype: DType) -> Vec<Fixture> {
    let folder = std::env::var_os("WENGERT_FIXTURES")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules/fixtures").into());
    let path = PathBuf::from(folder).join(format!("{}.bin", dtype.to_string().to_lowercase()));
    let mut reader = Reader { bytes: std::fs::read(path).unwrap().into_iter(), dtype };
    let mut fixtures = Vec::new();
    while reader.bytes.len() > 0 {
        let row = row(std::str::from_utf8(&reader.take::<16>()).unwrap().trim_end_matches('\0'));
        let mut args = vec![Column::new(); row.arity()];
        let mut answers: Vec<Vec<Answer>> = row.references.iter().map(|_| Vec::new()).collect();
        for _ in 0..u32::from_le_bytes(reader.take()) {
            args.iter_mut().for_each(|column| column.push(reader.number()));
            answers.iter_mut().for_each(|column| column.push(reader.answer()));
        }
        fixtures.push(Fixture { row, args, answers });
    }
    fixtures
}
