//! Matrix products.

use super::elementwise::common_dtype;
use super::operators::Promote;
use crate::kernel::matmul::{Factor, Form, matmul};
use crate::kernel::{Dims, Layout, Target, broadcast_shape};
use crate::num::{Kind, Numeric};
use crate::tape::{Compute, Op, Sweep, Tensor, Var};

/// The product of two inputs of one type and at least two axes, each read in a form that costs no copy.
#[derive(Clone, Copy)]
pub struct Matmul(pub [Form; 2]);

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
        let factor = |i: usize| Factor { view: inputs[i].data(), form: self.0[i] };
        matmul(factor(0), factor(1), None, out);
    }
}

impl Matmul {
    /// The factors, as they are read, get `g bᴴ` and `aᴴ g`. Undoing a form transposes or conjugates that product.
    pub fn pull<'t>(self, [a, b]: [Tensor<'t>; 2], g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let ([a_form, b_form], g_plain) = (self.0, (g, Form::PLAIN));
        let products = [[g_plain, (b, b_form.then(Form::ADJOINT))], [(a, a_form.then(Form::ADJOINT)), g_plain]];
        for ((input, form), [left, right]) in [(a, a_form), (b, b_form)].into_iter().zip(products) {
            if sweep.needs(input) {
                let (left, right) = if form.transpose { (right, left) } else { (left, right) };
                let op = Self([left.1.then(form), right.1.then(form)]);
                if op.0[0].transpose && !op.0[1].transpose && sweep.defer_product(input, left.0, right.0) {
                    continue;
                }
                let layout = batch_of(g, Form::PLAIN.last_two(input.shape()), input);
                sweep.accumulate(input, op, &[left.0, right.0], layout, g.dtype());
            }
        }
    }
}

/// The layout of matrices of this size with the leading axes of `g`, which is often that of `usual`.
fn batch_of<'t>(g: Tensor<'t>, size: [usize; 2], usual: Tensor<'t>) -> &'t Layout<'t> {
    if g.ndim() == 2 {
        return usual.dense_layout();
    }
    g.core().dense(&g.shape()[..g.ndim() - 2].iter().copied().chain(size).collect::<Dims>())
}

impl<'t> Tensor<'t> {
    /// All axes but the last as one.
    #[track_caller]
    pub(super) fn matrix(self) -> Self {
        if self.ndim() == 2 { self } else { self.reshaped(&[self.row_count(), self.shape()[self.ndim() - 1]]) }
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
        let a = if b.ndim() == 2 || a.ndim() == 1 { a.matrix() } else { a };
        let mut computed = if b.ndim() == 2 { Dims::new() } else { shape.clone() };
        computed.extend([a.len_of(-2), b.len_of(-1)]);
        shape.extend(left.iter().rev().nth(1).into_iter().chain(right.last().filter(|_| right.len() > 1)).copied());
        let y = a.core().compute(Matmul([Form::PLAIN; 2]), &[a, b], a.core().dense_for("matmul", &computed), a.dtype());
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
        (a.computable() * b).sum().converted(common_dtype(&[a, b])).typed()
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
