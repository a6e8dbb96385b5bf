//! The values that `--at` gives.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use wengert::DType;
use wengert::prelude::*;

use crate::error::Mistake;
use crate::formula::{Tensor, extent, rounded};
use crate::npy;
use crate::options::Precision;

const MAX_ELEMENTS: usize = 1 << 24;
/// The library's limit.
const MAX_AXES: usize = 32;

/// Numbers of any type, widened.
#[derive(Clone)]
pub struct Values {
    pub array: ArrayD<Complex64>,
    pub dtype: DType,
}

impl Values {
    pub fn of(x: Tensor<'_>) -> Self {
        Self { array: Tape::new().constant(x).cast::<Complex64>().to_array(), dtype: x.dtype() }
    }

    pub fn widening<T: Element>(array: ArrayViewD<'_, T>) -> Self {
        Self { array: array.mapv(T::widen), dtype: T::DTYPE }
    }

    /// The values on a tape, in their type.
    pub fn variable<'t>(&self, tape: &'t Tape<'_>) -> Tensor<'t> {
        rounded(tape, &self.array, self.dtype).to_var()
    }
}

/// What stands after `--at NAME=`.
pub enum Given {
    Values(Values),
    /// Random values of this shape.
    Shape(Vec<usize>),
}

impl Given {
    pub fn read(text: &str) -> Result<Self, String> {
        if Path::new(text).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
            let values = File::open(text).map_err(|error| error.to_string()).and_then(npy::read);
            return values.map(Self::Values).map_err(|why| format!("cannot read {text:?}: {why}"));
        }
        let given = grammar::given(text).map_err(|error| Mistake::syntax(text, &error).shown_in(text))?;
        check_size(given.shape()).map(|()| given)
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Values(values) => values.array.shape(),
            Self::Shape(shape) => shape,
        }
    }

    /// The values, rounded to `precision`. Random ones are uniform in `range`.
    pub fn values(&self, precision: Precision, range: &Range<f64>, mut random: Random) -> Values {
        let draw = || Complex64::from(range.start + (range.end - range.start) * random.uniform());
        let (array, complex) = match self {
            Self::Values(values) => (&values.array, values.dtype.is_complex()),
            Self::Shape(shape) => (&ArrayD::from_shape_simple_fn(&shape[..], draw), false),
        };
        Values::of(Tape::new().constant(array).cast_to(precision.dtype(complex)))
    }
}

pub fn check_size(shape: &[usize]) -> Result<(), String> {
    match shape.len() <= MAX_AXES && extent(shape) <= MAX_ELEMENTS {
        true => Ok(()),
        false => Err(format!("the shape {shape:?} is over the limit of {MAX_ELEMENTS} elements and {MAX_AXES} axes")),
    }
}

/// The array whose rows these are.
pub fn stacked<T: Clone>(rows: &[ArrayD<T>]) -> Result<ArrayD<T>, &'static str> {
    if rows.is_empty() {
        return Ok(Array1::from_vec(Vec::new()).into_dyn());
    }
    let rows: Vec<_> = rows.iter().map(|row| row.view()).collect();
    ndarray::stack(Axis(0), &rows).or(Err("the rows of a list must have one shape"))
}

fn scalar(re: f64, im: Option<f64>) -> Values {
    let dtype = if im.is_some() { DType::C64 } else { DType::F64 };
    Values { array: ndarray::arr0(Complex::new(re, im.unwrap_or(0.0))).into_dyn(), dtype }
}

fn list(rows: Vec<Values>) -> Option<Values> {
    let dtype = rows.iter().fold(DType::F64, |dtype, row| dtype.promote(row.dtype));
    Some(Values { array: stacked(&rows.into_iter().map(|row| row.array).collect::<Vec<_>>()).ok()?, dtype })
}

// A complex number is read part by part: arithmetic would lose the sign of a zero, which chooses a side of a cut.
peg::parser! {
    grammar grammar() for str {
        pub rule given() -> Given
            = _ shape:quiet!{first:size() "x" rest:size() ** "x" { [vec![first], rest].concat() }} _
                { Given::Shape(shape) }
            / _ values:(values(0) / expected!("the like of 3x4 or data.npy")) { Given::Values(values) }

        rule size() -> usize = text:$(digits()) { text.parse().unwrap_or(usize::MAX) }

        rule values(depth: usize) -> Values
            = x:quiet!{number()} _ { x }
            / quiet!{"["} _ shallow(depth) rows:(rows:values(depth + 1) ++ ("," _) ("," _)? { rows })? "]" _
                {? list(rows.unwrap_or_default()).ok_or("rows of one shape in the list before this") }
            / expected!("a number or a list")

        rule shallow(depth: usize) = {? if depth < MAX_AXES { Ok(()) } else { Err("at most 32 axes") } }

        rule number() -> Values
            = sign:sign()? im:imaginary() { scalar(0.0, Some(im.copysign(sign.unwrap_or(1.0)))) }
            / sign:sign()? re:magnitude() im:(_ sign:sign() im:imaginary() { im.copysign(sign) })?
                { scalar(re.copysign(sign.unwrap_or(1.0)), im) }

        rule sign() -> f64 = "+" _ { 1.0 } / "-" _ { -1.0 }

        rule imaginary() -> f64 = im:magnitude()? ['i' | 'j'] !['a'..='z'] { im.unwrap_or(1.0) }

        rule magnitude() -> f64
            = "pi" { std::f64::consts::PI }
            / text:$(
                ['i' | 'I'] "nf" "inity"? / "nan" / "NaN"
                / (digits() ("." digits()?)? / "." digits()) (['e' | 'E'] ['+' | '-']? digits())?
            ) {? text.parse().or(Err("a number")) }

        rule digits() = ['0'..='9']+
        rule _ = quiet!{[c if c.is_whitespace()]*}
    }
}
