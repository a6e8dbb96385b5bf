//! One entry for each row of the rule table, with its reference formulas in `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI, SQRT_2};
use std::path::Path;

use libm::{cos, cosh, erfc, exp, expm1, hypot, log, log1p, pow, sin, sinh, sqrt, tanh};
use wengert::rules::{self, Domain, Dual, Number, PlainNumber, Rule};
use wengert::{Complex64, DType, Dynamic, Element, Var, bf16, f16, slices};

/// Numbers of any element type, widened.
pub type Column = Vec<Complex64>;
/// A function of one or two arguments; one of one ignores the second.
pub type Reference = fn(f64, f64) -> f64;
/// Takes the arguments, and a tangent or cotangent for each, and gives several results.
type Mode = fn(DType, &[Complex64], &[Complex64]) -> Column;
type OnBuffers = fn(&[f32], &[f32], &mut [f32], &mut [f32]);

/// How the usual bounds are adapted for a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Note {
    /// The bound on this result (0 is the value) grows with the condition number.
    Conditioned(usize),
    /// The real slope has an absolute bound.
    AbsoluteSlope,
    /// This result is taken from the value, so is judged only where that is normal.
    FromValue(usize),
    /// The complex value is judged by its modulus.
    ByModulus,
    /// The value involves no rounding, so needs no multiprecision reference.
    Exact,
    /// The sign of a zero value is left open.
    AnyZero,
}
use Note::*;

pub struct Row {
    pub name: &'static str,
    pub domain: Domain,
    pub has_fast_form: bool,
    /// The value, then each partial derivative.
    pub references: Vec<Reference>,
    pub notes: Vec<Note>,
    /// The value and each pullback of 1, from the slice functors.
    pub run: fn(DType, &[Column]) -> Vec<Column>,
    /// The same in `f32` with fast math.
    pub run_fast: fn(&[Column]) -> Vec<Column>,
    /// The same for a row of one argument, on buffers: `x`, ones, the value and the slope.
    pub run_single: OnBuffers,
    /// The value and the pullbacks of one cotangent.
    pub reverse: Mode,
    /// The value and its first two derivatives along a tangent.
    pub forward: Mode,
    /// The rule on tape variables.
    pub record: for<'t> fn([Var<'t, Dynamic>; 2]) -> Var<'t, Dynamic>,
}

impl Row {
    pub fn arity(&self) -> usize {
        self.references.len() - 1
    }

    pub fn has(&self, note: Note) -> bool {
        self.notes.contains(&note)
    }

    pub fn takes(&self, dtype: DType) -> bool {
        self.domain != if dtype.is_complex() { Domain::Real } else { Domain::ToComplex }
    }

    fn new<F: Rule<N> + OnTape<N>, const N: usize>(references: Vec<Reference>, notes: Vec<Note>) -> Self {
        Self {
            name: F::NAME,
            domain: F::DOMAIN,
            has_fast_form: F::HAS_FAST_FORM,
            references,
            notes,
            run: |dtype, args| match dtype {
                DType::F16 => run::<F, f16, N>(args, false),
                DType::BF16 => run::<F, bf16, N>(args, false),
                DType::F32 => run::<F, f32, N>(args, false),
                DType::F64 => run::<F, f64, N>(args, false),
                DType::C32 => run::<F, wengert::Complex32, N>(args, false),
                _ => run::<F, Complex64, N>(args, false),
            },
            run_fast: |args| run::<F, f32, N>(args, true),
            run_single: |x, ones, y, slope| {
                slices::forward(F::default(), [x; N], y);
                slope.fill(0.0);
                slices::backward(F::default(), 0, [x; N], y, ones, slope);
            },
            record: F::record,
            reverse: |dtype, x, g| {
                if dtype.is_complex() { reverse::<F, Complex64, N>(x, g[0]) } else { reverse::<F, f64, N>(x, g[0]) }
            },
            forward: |dtype, x, t| {
                if dtype.is_complex() { forward::<F, Complex64, N>(x, t) } else { forward::<F, f64, N>(x, t) }
            },
        }
    }
}

trait OnTape<const N: usize>: Default {
    fn record(x: [Var<'_, Dynamic>; 2]) -> Var<'_, Dynamic>;
}

impl<F: Rule<1> + Default> OnTape<1> for F {
    fn record([x, _]: [Var<'_, Dynamic>; 2]) -> Var<'_, Dynamic> {
        x.map(F::default())
    }
}

impl<F: Rule<2> + Default> OnTape<2> for F {
    fn record([a, b]: [Var<'_, Dynamic>; 2]) -> Var<'_, Dynamic> {
        a.zip_map(b, F::default())
    }
}

fn run<F: Rule<N> + Default, T: Element, const N: usize>(args: &[Column], fast: bool) -> Vec<Column> {
    let args: [Vec<T>; N] = std::array::from_fn(|i| args[i].iter().map(|&z| T::narrow(z)).collect());
    let (x, len) = (args.each_ref().map(Vec::as_slice), args[0].len());
    let mut results = vec![vec![T::default(); len]; N + 1];
    let (y, gradients) = results.split_first_mut().unwrap();
    let forward = if fast { slices::fast_forward } else { slices::forward };
    let backward = if fast { slices::fast_backward } else { slices::backward };
    forward(F::default(), x, y);
    for (which, gradient) in gradients.iter_mut().enumerate() {
        backward(F::default(), which, x, y, &vec![T::of(1.0); len], gradient);
    }
    results.iter().map(|column| column.iter().map(|x| x.widen()).collect()).collect()
}

fn reverse<F: Rule<N> + Default, T: PlainNumber, const N: usize>(x: &[Complex64], g: Complex64) -> Column {
    let (y, pullback) = rules::rrule(F::default(), std::array::from_fn(|i| T::narrow(x[i])));
    std::iter::once(y).chain(pullback(T::narrow(g))).map(T::widen).collect()
}

fn forward<F: Rule<N> + Default, T: PlainNumber, const N: usize>(x: &[Complex64], t: &[Complex64]) -> Column {
    let y = Number::apply::<F, N>(std::array::from_fn(|i| {
        let (x, t) = (T::narrow(x[i]).lift(), T::narrow(t[i]).lift());
        Dual::new(Dual::new(x, t), Dual::constant(t))
    }));
    [y.value().value(), y.value().tangent(), y.tangent().tangent()].map(|part| T::lower(part).widen()).to_vec()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

fn softplus(x: f64) -> f64 {
    if x > 700.0 { x } else { log1p(exp(x)) }
}

fn cdf(x: f64) -> f64 {
    erfc(-x / SQRT_2) / 2.0
}

fn gate(x: f64, cubic: f64) -> f64 {
    sqrt(8.0 / PI) * (x + cubic * 0.044715 * x * x * x)
}

/// `x * share`, with its limit where an infinite `x` meets a share of 0.
fn gated(x: f64, share: f64) -> f64 {
    if share == 0.0 { 0.0 } else { x * share }
}

fn truth(holds: bool) -> f64 {
    holds.into()
}

fn sign(x: f64) -> f64 {
    if x == 0.0 { x } else { x.signum() }
}

fn unless_it_jumps(a: f64, b: f64, slope: f64) -> f64 {
    if libm::fmod(a, b) == 0.0 && a != 0.0 { f64::NAN } else { slope }
}

macro_rules! rows {
    (|$x:ident, $b:ident| $($Rule:ident $([$($note:expr),+])? : $($reference:expr),+;)+) => {
        pub fn rows() -> Vec<Row> {
            #[allow(unused_variables)]
            let rows = vec![$(Row::new::<rules::$Rule, _>(vec![$(|$x, $b| $reference),+], vec![$($($note),+)?])),+];
            rows
        }
    };
}
rows! { |x, b|
    Neg [Exact]: -x, -1.0;
    Add [Exact]: x + b, 1.0, 1.0;
    Sub [Exact]: x - b, 1.0, -1.0;
    Mul [ByModulus]: x * b, b, x;
    Div [ByModulus, FromValue(2)]: x / b, 1.0 / b, -x / b / b;

    Square: x * x, 2.0 * x;
    Recip: 1.0 / x, -1.0 / (x * x);
    Sqrt: sqrt(x), 0.5 / sqrt(x.abs());
    Rsqrt: 1.0 / sqrt(x), -0.5 * pow(x, -1.5);
    Cbrt: libm::cbrt(x), 1.0 / (3.0 * libm::cbrt(x * x));
    Exp: exp(x), exp(x);
    Exp2 [ByModulus, FromValue(1)]: libm::exp2(x), libm::exp2(x) * LN_2;
    Exp10 [ByModulus]: exp(x * LN_10), exp(x * LN_10) * LN_10;
    ExpM1 [ByModulus]: expm1(x), exp(x);
    Ln: log(x), 1.0 / x;
    Log2: libm::log2(x), 1.0 / (x * LN_2);
    Log10: libm::log10(x), 1.0 / (x * LN_10);
    Ln1p [ByModulus]: log1p(x), 1.0 / (1.0 + x);
    Erf [Conditioned(1)]: libm::erf(x), FRAC_2_SQRT_PI * exp(-x * x);
    Erfc [Conditioned(0), Conditioned(1)]: erfc(x), -FRAC_2_SQRT_PI * exp(-x * x);

    Sin: sin(x), cos(x);
    Cos: cos(x), -sin(x);
    Tan: libm::tan(x), cos(x).powi(-2);
    Asin: libm::asin(x), 1.0 / sqrt((1.0 - x) * (1.0 + x));
    Acos: libm::acos(x), -1.0 / sqrt((1.0 - x) * (1.0 + x));
    Atan: libm::atan(x), 1.0 / (1.0 + x * x);
    Sinh: sinh(x), cosh(x);
    Cosh: cosh(x), sinh(x);
    Tanh [AbsoluteSlope]: tanh(x), cosh(x).powi(-2);
    Asinh: libm::asinh(x), 1.0 / sqrt(x * x + 1.0);
    Acosh: if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 1.0 / sqrt((x - 1.0) * (x + 1.0));
    Atanh: libm::atanh(x), 1.0 / ((1.0 - x) * (1.0 + x));

    Abs: x.abs(), sign(x);
    Abs2: x * x, 2.0 * x;
    Angle: if x.is_nan() { x } else { PI * truth(x < 0.0) }, 0.0;
    Sign: sign(x), 0.0;
    Conj [Exact]: x, 1.0;
    Re [Exact]: x, 1.0;
    Im [Exact]: 0.0, 0.0;
    Proj [Exact]: if x.is_infinite() { x.abs() } else { x }, 1.0;
    Floor [Exact]: libm::floor(x), 0.0;
    Ceil [Exact]: libm::ceil(x), 0.0;
    Round [Exact]: libm::rint(x), 0.0;
    Trunc [Exact]: libm::trunc(x), 0.0;

    Sigmoid [Conditioned(0), AbsoluteSlope]: sigmoid(x), sigmoid(x) * sigmoid(-x);
    LogSigmoid [Conditioned(0), Conditioned(1), AnyZero]: -softplus(-x), sigmoid(-x);
    Softplus [Conditioned(0), Conditioned(1)]: softplus(x), sigmoid(x);
    Relu [Exact, AnyZero]: if x < 0.0 { 0.0 } else { x }, truth(x > 0.0);
    LeakyRelu [Exact]: if x > 0.0 { x } else { b * x }, if x > 0.0 { 1.0 } else { b }, x.min(0.0);
    Elu: if x > 0.0 { x } else { b * expm1(x) }, if x > 0.0 { 1.0 } else { b * exp(x) }, expm1(x.min(0.0));
    Gelu [Conditioned(0), Conditioned(1), AnyZero]:
        gated(x, cdf(x)), cdf(x) + gated(x, exp(-x * x / 2.0)) / sqrt(2.0 * PI);
    GeluTanh [Conditioned(0), Conditioned(1), AnyZero]: gated(x, sigmoid(gate(x, 1.0))),
        sigmoid(gate(x, 1.0)) + gated(gate(x, 3.0), sigmoid(gate(x, 1.0)) * sigmoid(-gate(x, 1.0)));
    Silu [Conditioned(0), Conditioned(1), AnyZero]:
        gated(x, sigmoid(x)), sigmoid(x) + gated(x, sigmoid(x) * sigmoid(-x));
    Mish [Conditioned(0), Conditioned(1), AnyZero]:
        gated(x, tanh(softplus(x))), tanh(softplus(x)) + gated(x, sigmoid(x) * cosh(softplus(x)).powi(-2));
    HardSigmoid: (x / 6.0 + 0.5).clamp(0.0, 1.0), truth(x.abs() < 3.0) / 6.0;
    HardSwish [AnyZero]:
        gated(x, (x / 6.0 + 0.5).clamp(0.0, 1.0)), if x.abs() < 3.0 { x / 3.0 + 0.5 } else { truth(x > 0.0) };

    Mul0 [Exact, AnyZero]: if x == 0.0 { 0.0 } else { gated(x, b) }, b, x;
    Pow [ByModulus, FromValue(2)]: pow(x, b),
        if x == 0.0 || (x < 0.0 && b.is_infinite()) { f64::NAN } else { b * pow(x, b) / x },
        if x == 0.0 { f64::NAN } else { pow(x, b) * log(x.abs()) };
    Atan2: libm::atan2(x, b), b / (x * x + b * b), -x / (x * x + b * b);
    Hypot: hypot(x, b), x / hypot(x, b), b / hypot(x, b);
    Rem: libm::fmod(x, b), unless_it_jumps(x, b, 1.0), unless_it_jumps(x, b, -libm::trunc(x / b));
    Maximum [Exact, AnyZero]: if x.is_nan() || b.is_nan() { f64::NAN } else { x.max(b) }, truth(x > b), truth(x <= b);
    Minimum [Exact, AnyZero]: if x.is_nan() || b.is_nan() { f64::NAN } else { x.min(b) }, truth(x <= b), truth(x > b);
    // These two have no real form; the references are their real parts.
    Rectangular [Exact]: x, 1.0, 0.0;
    Polar [Exact]: x * cos(b), cos(b), -x * sin(b);
}

pub fn row(name: &str) -> Row {
    rows().into_iter().find(|row| row.name == name).unwrap_or_else(|| panic!("no row is called {name}"))
}

/// Rows that are not public are reached through those that are, and through the tensor ops.
#[test]
fn every_public_row_has_an_entry() {
    let mut found = 0;
    for file in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/rules/table")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let makes_methods = source.contains("_rows]");
        for heading in source.lines().filter(|line| makes_methods && line.contains("\", ") && line.ends_with('{')) {
            row(heading.split('"').nth(1).unwrap());
            found += 1;
        }
    }
    let operators = 5;
    assert_eq!(found + operators, rows().len());
}
