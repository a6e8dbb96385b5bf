//! Each row of the rule table, with the reference formulas of its entry and the ways to run it.

use wengert::rules::{self, Domain, Dual, Number, PlainNumber, Rule};
use wengert::{Complex64, DType, Dynamic, Element, NamedFunction, Var, bf16, f16, slices};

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

macro_rules! rows {
    (|$x:ident, $b:ident, $z:ident, $w:ident| $(
        $Rule:ident = $method:ident $arguments:tt $(in $domain:tt)? $([$($note:expr),+])?:
        $($reference:expr),+ $(=> $complex:expr)?;
    )+) => {
        pub fn rows() -> Vec<Row> {
            use crate::scalars::*;
            #[allow(unused_variables)]
            let rows = vec![$(Row::new::<rules::$Rule, _>(vec![$(|$x, $b| $reference),+], vec![$($($note),+)?])),+];
            rows
        }
    };
}
crate::scalars::each_scalar!(rows);

/// The rows named in `WENGERT_ROWS`, as in `exp,tanh`, or else all.
pub fn chosen_rows() -> Vec<Row> {
    std::env::var("WENGERT_ROWS").map_or_else(|_| rows(), |names| names.split(',').map(row).collect())
}

pub fn row(name: &str) -> Row {
    rows()
        .into_iter()
        .find(|row| row.name == name)
        .unwrap_or_else(|| panic!("add an entry to tests/ops/table/scalars.rs for {name}"))
}

/// Rows that are not public are reached through those that are, and through the tensor ops.
#[test]
fn every_public_row_has_an_entry() {
    let (mut methods, operators) = (NamedFunction::all(), 5);
    methods.retain(|method| crate::special_answers::FUNCTIONS.iter().all(|special| special.0 != method.name));
    methods.iter().for_each(|method| _ = row(method.name));
    assert_eq!(methods.len() + operators, rows().len());
}
