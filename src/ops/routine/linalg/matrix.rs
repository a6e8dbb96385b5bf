//! What the ops of linear algebra share: their checks, and the steps of their formulas.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::num::DType;
use crate::ops::elementwise::map::common_dtype;
use crate::ops::routine::call::apply;
use crate::prim::{Form, Function, Matmul, Prim, Routine, Task};
use crate::shape::broadcast_shape;
use crate::tape::{Indices, Sweep, Tensor};

/// Records a task for the op of this name.
#[track_caller]
pub fn run<'t>(name: &'static str, task: Task, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    apply(Routine { name, task }, inputs)
}

/// `value`, with the derivatives of this function of `inputs`.
#[track_caller]
pub fn given<'t>(name: &'static str, function: Function, inputs: &[Tensor<'t>], value: Tensor<'t>) -> Tensor<'t> {
    run(name, Task::Given(function), &inputs.iter().copied().chain([value]).collect::<SmallVec<[_; 6]>>())
}

/// A routine's status, as users get it.
#[track_caller]
pub fn status(status: Tensor<'_>) -> Indices<'_> {
    status.as_numbers().converted(status.dtype().real()).converted(DType::Index).typed()
}

/// By id, `root` and the nodes with a gradient that it depends on, as far as those at which the search `stops`.
pub fn ancestors<'t>(root: Tensor<'t>, stops: &dyn Fn(Tensor<'t>) -> bool) -> BTreeMap<u32, Tensor<'t>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root]);
    while let Some(x) = pending.pop() {
        if !x.is_constant() && found.insert(x.node().id, x).is_none() && !stops(x) {
            pending.extend(x.node().inputs);
        }
    }
    found
}

/// The matrices and the right sides of a system of equations, as a kernel takes them.
pub struct System<'t> {
    pub a: Tensor<'t>,
    pub b: Tensor<'t>,
    is_vector: bool,
    dtype: DType,
}

impl<'t> System<'t> {
    #[track_caller]
    pub fn new(op: &str, a: Tensor<'t>, b: Tensor<'t>) -> Self {
        let (left, right, dtype) = (a.shape(), b.shape(), common_dtype(&[a, b]));
        let (&[.., rows, _], &([others] | [.., others, _])) = (left, right) else {
            panic!("{op} of {left:?} and {right:?}: it needs a matrix, and a vector or a matrix")
        };
        assert!(rows == others, "{op} of {left:?} and {right:?}: {rows} equations meet {others} right sides");
        let fits = broadcast_shape(&left[..left.len() - 2], &right[..right.len().saturating_sub(2)]).is_some();
        assert!(fits, "{op} of {left:?} and {right:?}: the leading axes do not broadcast");
        let (is_vector, [a, b]) = (right.len() == 1, [a, b].map(|x| x.converted(dtype.compute())));
        Self { a, b: if is_vector { b.reshaped(&[rows, 1]) } else { b }, is_vector, dtype }
    }

    /// The solution in the shape and the type that the user expects.
    #[track_caller]
    pub fn answer(&self, x: Tensor<'t>) -> Tensor<'t> {
        if self.is_vector { x.reshaped(&x.shape()[..x.ndim() - 1]) } else { x }.converted(self.dtype)
    }
}

impl<'t> Tensor<'t> {
    /// The rows and the columns.
    pub(super) fn sides(self) -> [usize; 2] {
        Form::PLAIN.last_two(self.shape())
    }

    /// Checks that it is of matrices, and gives them in the type that they compute in.
    #[track_caller]
    pub(super) fn matrices(self, op: &str) -> Self {
        assert!(self.ndim() >= 2, "{op} of {:?}: it needs two axes", self.shape());
        self.computable()
    }

    /// The same for square ones.
    #[track_caller]
    pub(super) fn squares(self, op: &str) -> Self {
        assert!(matches!(self.shape(), [.., m, n] if m == n), "{op} of {:?}: it needs square matrices", self.shape());
        self.computable()
    }

    /// A result in the precision of the op's input.
    pub(super) fn rounded_as(self, input: Self) -> Self {
        if input.dtype().is_half() { self.converted(input.dtype()) } else { self }
    }

    /// Matrices of 1 by 1 without those axes.
    pub(super) fn as_numbers(self) -> Self {
        self.reshaped(&self.shape()[..self.ndim() - 2])
    }

    /// Numbers as matrices of 1 by 1.
    pub(super) fn as_matrices(self) -> Self {
        self.reshaped(&self.shape().iter().copied().chain([1, 1]).collect::<crate::shape::Dims>())
    }

    /// The conjugate transposes.
    pub(super) fn adjoint(self) -> Self {
        self.transpose(-1, -2).conjugated()
    }

    /// The Hermitian matrices that have its lower triangle, and the real part of its diagonal.
    pub(super) fn mirrored(self) -> Self {
        let half = self.tril(-1) + self.diagonal().diag() * 0.5;
        half + half.adjoint()
    }

    /// The first `count` rows, and the others.
    pub(super) fn split_rows(self, count: usize) -> [Self; 2] {
        [self.narrow(-2, 0, count), self.narrow(-2, count, self.sides()[0] - count)]
    }

    /// The first `count` columns, and the others.
    pub(super) fn split_columns(self, count: usize) -> [Self; 2] {
        [self.narrow(-1, 0, count), self.narrow(-1, count, self.sides()[1] - count)]
    }

    /// One matrix of `rows` by `columns` in its type, with this on the diagonal.
    pub(super) fn diagonal_like(self, [rows, columns]: [usize; 2], diagonal: f64) -> Self {
        let side = rows.min(columns);
        let square = self.core().full(&[side], diagonal.into(), self.dtype()).diag();
        if rows == columns { square } else { square.pad([[0, rows - side], [0, columns - side]]) }
    }
}

impl<'t> Sweep<'t> {
    /// A product of factors of the chain rule, each read in a form.
    pub(super) fn product(&self, factors: [Tensor<'t>; 2], forms: [Form; 2]) -> Tensor<'t> {
        self.evaluate(Prim::Matmul(Matmul { forms, ..Matmul::BATCHED }), &factors)
    }

    /// `a b`
    pub(super) fn times(&self, a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
        self.product([a, b], [Form::PLAIN; 2])
    }

    /// `aᴴ b`
    pub(super) fn adjoint_times(&self, a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
        self.product([a, b], [Form::ADJOINT, Form::PLAIN])
    }

    /// `a bᴴ`
    pub(super) fn times_adjoint(&self, a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
        self.product([a, b], [Form::PLAIN, Form::ADJOINT])
    }
}
