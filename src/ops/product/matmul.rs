//! Matrix products.

use super::elementwise::common_dtype;
use super::operators::Promote;
use crate::device::cpu::Target;
use crate::device::cpu::gemm::matmul::{Factor, Form, batched, matmul};
use crate::num::{Kind, Numeric};
use crate::shape::{Dims, Layout, broadcast_shape};
use crate::tape::{Compute, Op, Sweep, Tensor, Var};

/// The product of two inputs of one type, each read in a form that costs no copy.
#[derive(Clone, Copy)]
pub struct Matmul {
    forms: [Form; 2],
    /// Whether axes before the last two are batches. If not, each input, and the result, is one matrix of all its rows.
    is_batched: bool,
}

impl Op for Matmul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        self.pull(y.inputs(), g, sweep);
    }
}

impl Compute for Matmul {
    fn run(&self, inputs: &[Tensor<'_>], out: Target<'_>) {
        if self.is_batched {
            batched([0, 1].map(|i| (inputs[i].data(), self.forms[i])), out);
        } else {
            let factor = |i: usize| Factor::rows(inputs[i].data(), self.forms[i]);
            matmul(factor(0), factor(1), None, out);
        }
    }
}

impl Matmul {
    /// Rows times the transpose of a weight.
    pub const LINEAR: Self = Self { forms: [Form::PLAIN, Form::TRANSPOSE], is_batched: false };

    /// The factors, as they are read, get `g bᴴ` and `aᴴ g`. Undoing a form transposes or conjugates that product.
    #[inline(always)]
    pub fn pull<'t>(self, [a, b]: [Tensor<'t>; 2], g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (g, [a_form, b_form]) = (if self.is_batched { g } else { g.in_rows() }, self.forms);
        self.share((a, a_form), [(g, Form::PLAIN), (b, b_form.then(Form::ADJOINT))], g, sweep);
        self.share((b, b_form), [(a, a_form.then(Form::ADJOINT)), (g, Form::PLAIN)], g, sweep);
    }

    #[inline(always)]
    fn share<'t>(self, (input, form): Read<'t>, [left, right]: [Read<'t>; 2], g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        if !sweep.needs(input) {
            return;
        }
        let (left, right) = if form.transpose { (right, left) } else { (left, right) };
        let op = Self { forms: [left.1.then(form), right.1.then(form)], ..self };
        let is_outer = !self.is_batched && op.forms[0].transpose && !op.forms[1].transpose;
        if !(is_outer && sweep.defer_product(input, left.0, right.0)) {
            let layout = if self.is_batched { batch_of(g, input) } else { input.dense_layout() };
            sweep.accumulate(input, op, &[left.0, right.0], layout, g.dtype());
        }
    }
}

/// A factor, and how it is read.
type Read<'t> = (Tensor<'t>, Form);

/// The layout of matrices like those of `input`, with the leading axes of `g`.
fn batch_of<'t>(g: Tensor<'t>, input: Tensor<'t>) -> &'t Layout<'t> {
    let size = Form::PLAIN.last_two(input.shape());
    g.core().dense(&g.shape()[..g.ndim() - 2].iter().copied().chain(size).collect::<Dims>())
}

impl<'t> Tensor<'t> {
    /// Laid out so that all its rows make one matrix.
    #[inline]
    #[track_caller]
    pub(super) fn in_rows(self) -> Self {
        if self.ndim() > 2 { self.contiguous() } else { self }
    }

    /// The layout of as many rows with another length.
    #[inline]
    #[track_caller]
    pub(super) fn rows_of(self, op: &str, len: usize) -> &'t Layout<'t> {
        match *self.shape() {
            [_] => self.core().dense_for(op, &[len]),
            [rows, _] => self.core().dense_for(op, &[rows, len]),
            _ => self
                .core()
                .dense_for(op, &self.shape()[..self.ndim() - 1].iter().copied().chain([len]).collect::<Dims>()),
        }
    }

    #[track_caller]
    fn product(self, other: Self) -> Self {
        let (left, right) = (self.shape(), other.shape());
        let (columns, rows) = match (left, right) {
            ([.., columns], [rows] | [.., rows, _]) => (*columns, *rows),
            _ => panic!("matmul of {left:?} by {right:?}: each side needs an axis"),
        };
        assert!(columns == rows, "matmul of {left:?} by {right:?}: {columns} columns meet {rows} rows");
        let leading = |shape: &'t [usize]| &shape[..shape.len().saturating_sub(2)];
        let Some(mut shape) = broadcast_shape(leading(left), leading(right)) else {
            panic!("matmul of {left:?} by {right:?}: the leading axes do not broadcast")
        };
        let dtype = common_dtype(&[self, other]);
        let (a, b) = (self.converted(dtype.compute()), other.converted(dtype.compute()));
        let b = if b.ndim() == 1 { b.unsqueeze(1) } else { b };
        // Against one matrix, a batch is one tall matrix, and the gradient needs no sum over it.
        let is_batched = b.ndim() > 2;
        let (a, layout) = if is_batched {
            let a = if a.ndim() == 1 { a.unsqueeze(0) } else { a };
            (
                a,
                a.core()
                    .dense_for("matmul", &shape.iter().copied().chain([a.len_of(-2), b.len_of(-1)]).collect::<Dims>()),
            )
        } else {
            (a.in_rows(), a.rows_of("matmul", b.len_of(-1)))
        };
        shape.extend(left.iter().rev().nth(1).into_iter().chain(right.last().filter(|_| right.len() > 1)).copied());
        let y = a.core().compute(Matmul { forms: [Form::PLAIN; 2], is_batched }, &[a, b], layout, a.dtype());
        y.reshaped(&shape).converted(dtype)
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// The matrix product, by NumPy's rules: a vector is a row on the left and a column on the right, and axes before
    /// the last two are batches that broadcast. A transposed view costs no copy.
    ///
    /// # Panics
    /// If the shapes do not fit.
    #[track_caller]
    pub fn matmul<U: Kind>(self, other: Var<'t, U>) -> Var<'t, T::Output>
    where
        T: Promote<U>,
    {
        self.erased().product(other.erased()).typed()
    }

    /// `Σ aᵢ bᵢ` of two vectors. Neither is conjugated.
    ///
    /// # Panics
    /// Unless both have one axis, of one length.
    #[track_caller]
    pub fn dot<U: Kind>(self, other: Var<'t, U>) -> Var<'t, T::Output>
    where
        T: Promote<U>,
    {
        let (left, right) = (self.shape(), other.shape());
        assert!(left.len() == 1 && left == right, "dot of {left:?} and {right:?}: it needs two vectors of one length");
        let (a, b) = (self.erased(), other.erased());
        a.dot_over(b, a.axes("dot", &0)).converted(common_dtype(&[a, b])).typed()
    }

    /// The matrix of all products `aᵢ bⱼ`. Both are flattened first.
    #[track_caller]
    pub fn outer<U: Kind>(self, other: Var<'t, U>) -> Var<'t, T::Output>
    where
        T: Promote<U>,
    {
        self.erased().reshaped(&[self.len(), 1]).product(other.erased().reshaped(&[1, other.len()])).typed()
    }
}
