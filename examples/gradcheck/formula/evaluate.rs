//! Runs an expression on a tape.

use std::cell::Cell;

use wengert::prelude::*;
use wengert::{DType, Input};

use super::syntax::{Expr, Kind, Operator, Relation};
use super::{Tensor, at, call, indexing};
use crate::error::{Mistake, Span, suggestion};
use crate::options::{Options, Precision};

/// How many elements all the results within a formula may have together, so that a slip cannot exhaust the memory.
const MAX_ELEMENTS: usize = 1 << 27;
/// A result takes the memory of this many elements, however few it has.
const LEAST_ELEMENTS: usize = 16;
/// About how many times as long the tape gets with each order.
const GROWTH: usize = 4;

/// The number of elements, where an empty axis counts as 1 because a reduction can remove it.
pub fn extent(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| size.max(1).saturating_mul(count))
}

/// The [`extent`] of the shape that these broadcast to, if they do.
pub(super) fn broadcast_extent(shapes: &[&[usize]]) -> usize {
    let size = |from_end| shapes.iter().filter_map(|shape| shape.iter().nth_back(from_end)).max().copied();
    extent(&(0..).map_while(size).collect::<Vec<_>>())
}

fn matmul_extent(left: &[usize], right: &[usize]) -> usize {
    let [(left_batch, left), (right_batch, right)] = [left, right].map(|x| x.split_at(x.len().saturating_sub(2)));
    let kept = |matrix: &[usize], axis: usize| if matrix.len() == 2 { matrix[axis] } else { 1 };
    extent(&[broadcast_extent(&[left_batch, right_batch]), kept(left, 0), kept(right, 1)])
}

/// What one evaluation can read, and what it has used.
pub struct Scope<'a, 't> {
    tape: &'t Tape<'static>,
    names: &'a [&'a str],
    inputs: &'a [Tensor<'t>],
    precision: Precision,
    /// The highest order that will be checked.
    order: u8,
    elements: Cell<usize>,
}

impl<'a, 't> Scope<'a, 't> {
    pub fn new(tape: &'t Tape<'static>, names: &'a [&'a str], inputs: &'a [Tensor<'t>], options: &Options) -> Self {
        let order = if options.no_check { 1 } else { options.order };
        Self { tape, names, inputs, precision: options.dtype, order, elements: Cell::new(0) }
    }

    pub(super) fn tensor(&self, expr: &Expr) -> Result<Tensor<'t>, Mistake> {
        let span = &expr.span;
        match &expr.kind {
            Kind::Real(number) => Ok(self.number(*number)),
            Kind::Imaginary(im) => Ok(rounded(self.tape, Complex64::new(0.0, *im), self.precision.dtype(true))),
            Kind::None => Err(Mistake::new(span, "`None` is not a number")),
            Kind::Name(name) => self.input(name, span),
            Kind::List(items) if items.is_empty() => Ok(self.number(0.0).broadcast([0])),
            Kind::List(items) => self.joined(items, span, |items| stack(items, 0)),
            Kind::Negation(x) => self.tensor(x).and_then(|x| self.elementwise(span, &[x], || -x)),
            Kind::Power(base, exponent) => self.power(self.tensor(base)?, exponent, span),
            Kind::Arithmetic(first, rest) => rest.iter().try_fold(self.tensor(first)?, |left, (operator, right)| {
                self.arithmetic(left, *operator, self.tensor(right)?, &(first.span.start..right.span.end))
            }),
            Kind::Comparison(..) => Ok(self.mask(expr)?.cast_to(self.precision.dtype(false))),
            Kind::Indexed(x, subscripts) => subscripts.iter().try_fold(self.tensor(x)?, |x, subscript| {
                // A view is free, but its cotangent is not.
                let part = indexing::subscripted(x, subscript)?;
                self.spend(&subscript.span, extent(part.shape())).map(|()| part)
            }),
            Kind::Call(name, arguments) => call::evaluate(self, name, arguments, span),
        }
    }

    /// Where the expression is not zero. As in Python, `a < b < c` means that both comparisons hold.
    pub(super) fn mask(&self, expr: &Expr) -> Result<Mask<'t>, Mistake> {
        let Kind::Comparison(first, rest) = &expr.kind else { return Ok(self.tensor(expr)?.ne(0.0)) };
        let (mut left, mut all) = (self.tensor(first)?, None::<Mask<'t>>);
        for (relation, right) in rest {
            let (span, right) = (first.span.start..right.span.end, self.tensor(right)?);
            let is_order = !matches!(relation, Relation::Equal | Relation::Unequal);
            if is_order && (left.dtype().is_complex() || right.dtype().is_complex()) {
                return Err(Mistake::new(&span, "complex numbers have no order: compare `real` or `abs` of them"));
            }
            self.spend(&span, broadcast_extent(&[left.shape(), right.shape(), all.map_or(&[], Var::shape)]))?;
            all = Some(at(&span, || {
                let holds = match relation {
                    Relation::Less => left.lt(right),
                    Relation::AtMost => left.le(right),
                    Relation::Greater => left.gt(right),
                    Relation::AtLeast => left.ge(right),
                    Relation::Equal => left.eq(right),
                    Relation::Unequal => left.ne(right),
                };
                all.map_or(holds, |all| all & holds)
            })?);
            left = right;
        }
        Ok(all.expect("a comparison has a relation"))
    }

    /// It is rounded to the inputs' precision, except when the checker runs the formula again in `f64`.
    pub(super) fn number(&self, number: f64) -> Tensor<'t> {
        rounded(self.tape, number, self.precision.dtype(false))
    }

    fn input(&self, name: &str, span: &Span) -> Result<Tensor<'t>, Mistake> {
        let found = self.names.iter().position(|&known| known == name).map(|position| self.inputs[position]);
        let known = self.names.iter().copied().chain(["pi", "inf"]);
        found.ok_or_else(|| Mistake::new(span, format!("there is no input `{name}`{}", suggestion(name, known))))
    }

    fn power(&self, base: Tensor<'t>, exponent: &Expr, span: &Span) -> Result<Tensor<'t>, Mistake> {
        match exponent.as_whole() {
            Some(whole) => self.elementwise(span, &[base], || base.powi(whole)),
            None => self.tensor(exponent).and_then(|p| self.elementwise(span, &[base, p], || base.pow(p))),
        }
    }

    fn arithmetic(&self, a: Tensor<'t>, operator: Operator, b: Tensor<'t>, span: &Span) -> Result<Tensor<'t>, Mistake> {
        match operator {
            Operator::Add => self.elementwise(span, &[a, b], || a + b),
            Operator::Subtract => self.elementwise(span, &[a, b], || a - b),
            Operator::Multiply => self.elementwise(span, &[a, b], || a * b),
            Operator::Divide => self.elementwise(span, &[a, b], || a / b),
            Operator::Matmul => {
                self.spend(span, matmul_extent(a.shape(), b.shape()))?;
                at(span, || a.matmul(b))
            }
        }
    }

    fn elementwise(
        &self,
        span: &Span,
        x: &[Tensor<'t>],
        op: impl FnOnce() -> Tensor<'t>,
    ) -> Result<Tensor<'t>, Mistake> {
        self.spend_broadcast(span, x)?;
        at(span, op)
    }

    /// Evaluates `items`, and makes one tensor that holds them all.
    pub(super) fn joined(
        &self,
        items: &[Expr],
        span: &Span,
        join: impl FnOnce(&[Tensor<'t>]) -> Tensor<'t>,
    ) -> Result<Tensor<'t>, Mistake> {
        let items = items.iter().map(|item| self.tensor(item)).collect::<Result<Vec<_>, _>>()?;
        items.iter().try_for_each(|item| self.spend(span, extent(item.shape())))?;
        at(span, || join(&items))
    }

    pub(super) fn spend_broadcast(&self, span: &Span, operands: &[Tensor<'t>]) -> Result<(), Mistake> {
        self.spend(span, broadcast_extent(&operands.iter().map(|x| x.shape()).collect::<Vec<_>>()))
    }

    /// Counts a result that is about to be made.
    pub(super) fn spend(&self, span: &Span, elements: usize) -> Result<(), Mistake> {
        self.elements.set(self.elements.get().saturating_add(elements.max(LEAST_ELEMENTS)));
        let (order, limit) = (self.order, MAX_ELEMENTS / GROWTH.pow(u32::from(self.order) - 1));
        if self.elements.get() <= limit {
            return Ok(());
        }
        Err(Mistake::new(
            span,
            format!("the results up to here are over the limit of {limit} elements at order {order}"),
        ))
    }
}

/// A constant in `dtype`. For a GPU it is rounded on the CPU, which alone has double precision.
pub fn rounded<'t, 'a>(tape: &'t Tape<'_>, numbers: impl Input<'a>, dtype: DType) -> Tensor<'t> {
    match tape.device().is_cpu() {
        true => tape.copy(numbers).cast_to(dtype),
        false => tape.copy(Tape::new().copy(numbers).cast_to(dtype)),
    }
}
