//! The op that every row of the rule table becomes.

use std::{fmt, ptr};

use crate::num::{Arithmetic, DType, OrConstant};
use crate::prim::{Fused, Map, MapPullback, Prim};
use crate::rules::operators::{self, Equal, Less, LessOrEqual, Where};
use crate::rules::{self, Domain, Functors, Number, Rule};
use crate::tape::{Leaf, Mask, Op, Sweep, Tensor};

/// A function of one argument as a value, for a layer to hold: `Activation::from(Relu)`.
#[derive(Clone, Copy)]
pub struct Activation(pub(crate) &'static Functors);

impl<F: Rule<1>> From<F> for Activation {
    fn from(_: F) -> Self {
        Self(F::functors())
    }
}

impl fmt::Debug for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name)
    }
}

/// The type that holds all of `args`. A literal makes it complex, but never wider.
#[inline(always)]
pub fn common_dtype(args: &[Tensor<'_>]) -> DType {
    let first = args[0].dtype();
    if args.iter().all(|arg| arg.dtype() == first) { first } else { promoted(args) }
}

fn promoted(args: &[Tensor<'_>]) -> DType {
    let all = args.iter().fold(DType::Bool, |dtype, arg| dtype.promote(arg.dtype()));
    let typed = args
        .iter()
        .filter(|arg| !matches!(arg.node().op, Op::Leaf(Leaf::Number)))
        .map(|arg| arg.dtype())
        .reduce(DType::promote);
    match typed.filter(|dtype| dtype.is_numeric()) {
        Some(dtype) if !all.is_complex() => dtype,
        Some(dtype) => dtype.complex(),
        None => all,
    }
}

/// The primitive that applies a row to `args`.
#[inline(always)]
#[track_caller]
pub fn map_of(row: &'static Functors, args: &[Tensor<'_>], is_test: bool) -> Map {
    let (dtype, fast) = (common_dtype(args), args[0].core().context().fast_math);
    let dtype = if row.domain == Domain::ToComplex { dtype.complex() } else { dtype };
    assert!(row.forward.kernel(dtype.compute(), fast).is_some(), "{} is not defined for {dtype}", row.name);
    Map { row, dtype, fast, is_test }
}

/// The value of a row.
#[track_caller]
pub fn map<'t>(row: &'static Functors, args: &[Tensor<'t>]) -> Tensor<'t> {
    #[inline(never)]
    #[track_caller]
    fn of<'t, const N: usize>(row: &'static Functors, args: [Tensor<'t>; N]) -> Tensor<'t> {
        args[0].core().apply_with_results::<1>(Prim::Map(map_of(row, &args, false)), &args)
    }
    let (core, is_real) = (args[0].core(), row.domain != Domain::ToComplex);
    match *args {
        [a] if is_real && core.takes_numbers([a]) => core.apply_to_numbers(row, [a]),
        [a, b] if is_real && core.takes_numbers([a, b]) => core.apply_to_numbers(row, [a, b]),
        [a] => of(row, [a]),
        [a, b] => of(row, [a, b]),
        [a, b, c] => of(row, [a, b, c]),
        _ => args[0].core().apply(Prim::Map(map_of(row, args, false)), args),
    }
}

/// Where the value of a row is not 0.
#[track_caller]
pub fn test<'t>(row: &'static Functors, args: &[Tensor<'t>]) -> Mask<'t> {
    args[0].core().apply(Prim::Map(map_of(row, args, true)), args).typed()
}

/// Like [`map`], but `+ - * /` do not promote a real operand of a complex one, which would lose signed zeros and infinities.
#[inline]
#[track_caller]
pub fn arithmetic<'t>(row: &'static Functors, [a, b]: [Tensor<'t>; 2]) -> Tensor<'t> {
    #[track_caller]
    fn mixed<'t>(row: &'static Functors, [a, b]: [Tensor<'t>; 2]) -> Tensor<'t> {
        let (is, complex_first) =
            (|other: &Functors| ptr::eq(row, other), if a.is_complex() { [a, b] } else { [b, a] });
        match a.is_complex() {
            _ if is(rules::Add::functors()) => map(operators::AddReal::functors(), &complex_first),
            _ if is(rules::Mul::functors()) => map(operators::MulReal::functors(), &complex_first),
            true if is(rules::Sub::functors()) => map(operators::SubReal::functors(), &[a, b]),
            false if is(rules::Sub::functors()) => map(operators::RealSub::functors(), &[a, b]),
            true if is(rules::Div::functors()) => map(operators::DivReal::functors(), &[a, b]),
            _ => map(row, &[a, b]),
        }
    }
    if a.is_complex() == b.is_complex() { map(row, &[a, b]) } else { mixed(row, [a, b]) }
}

/// The primitive that gives the cotangent of one argument of `map`.
#[inline(always)]
pub fn pullback_of(Map { row, dtype, fast, .. }: Map, which: u8, input: Tensor<'_>) -> Prim<'static> {
    Prim::Fused(Fused::MapPullback(MapPullback {
        row,
        dtype: dtype.compute(),
        fast,
        which,
        is_real: !input.is_complex(),
    }))
}

pub fn pullback<'t>(how: Map, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let inputs = y.node().inputs;
    let mut args = [g; 5];
    inputs.iter().chain([&y]).zip(&mut args).for_each(|(&x, arg)| *arg = x);
    let passes = |which: u8| how.row.passes >> which & 1 == 1;
    // A slope is taken in single precision, from a result that has not been rounded.
    if y.dtype().is_half() && how.row.reads_output {
        args[inputs.len()] =
            g.core().apply(Prim::Map(Map { dtype: DType::F32, ..how }), sweep.operable(y).node().inputs);
    }
    for (which, &input) in (0..).zip(inputs) {
        if passes(which) {
            sweep.pass(input, g);
        } else {
            let fits = input.dtype() == how.dtype && input.layout().has_shape(g.shape());
            sweep.accumulate_fitting(input, fits, pullback_of(how, which, input), &args[..inputs.len() + 2]);
        }
    }
}

impl<'t> Sweep<'t> {
    /// Like `pass(input, a * b)`, in one pass over memory.
    pub(crate) fn pass_product(&mut self, input: Tensor<'t>, a: Tensor<'t>, b: Tensor<'t>) {
        if self.needs(input) {
            let product = map_of(rules::Mul::functors(), &[a, b], false);
            self.accumulate(input, Prim::Map(Map { dtype: product.dtype.compute(), ..product }), &[a, b]);
        }
    }
}

impl<'t> Arithmetic for Tensor<'t> {
    type Mask = Mask<'t>;

    fn lit(self, value: f64) -> Self {
        self.core().literal(value.into(), self.dtype().compute())
    }

    fn is_single(self) -> bool {
        self.dtype().compute().real() == DType::F32
    }

    #[track_caller]
    fn lt(self, other: impl OrConstant<Self>) -> Mask<'t> {
        test(Less::functors(), &[self.real_part(), other.like(self).real_part()])
    }

    #[track_caller]
    fn le(self, other: impl OrConstant<Self>) -> Mask<'t> {
        test(LessOrEqual::functors(), &[self.real_part(), other.like(self).real_part()])
    }

    #[track_caller]
    fn equals(self, other: impl OrConstant<Self>) -> Mask<'t> {
        test(Equal::functors(), &[self, other.like(self)])
    }

    #[track_caller]
    fn select(mask: Mask<'t>, yes: Self, no: Self) -> Self {
        Self::apply::<Where, 3>([mask.erased(), yes, no])
    }
}

impl Tensor<'_> {
    #[track_caller]
    fn real_part(self) -> Self {
        self.converted(self.dtype().real())
    }

    /// The conjugate, without a node for a real tensor.
    #[track_caller]
    pub(crate) fn conjugated(self) -> Self {
        if self.is_complex() { Self::apply::<rules::Conj, 1>([self]) } else { self }
    }

    #[track_caller]
    pub(crate) fn expect_real(self, op: &str) -> Self {
        assert!(!self.is_complex(), "{op} is not defined for {}", self.dtype());
        self
    }
}

impl Number for Tensor<'_> {
    #[inline]
    fn is_complex(self) -> bool {
        self.dtype().is_complex()
    }

    #[inline]
    #[track_caller]
    fn apply<F: Rule<N>, const N: usize>(x: [Self; N]) -> Self {
        map(F::functors(), &x)
    }
}
