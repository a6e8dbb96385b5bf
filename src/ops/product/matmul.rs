//! Matrix products.

use crate::num::{DType, Kind, Numeric};
use crate::ops::elementwise::map::common_dtype;
use crate::ops::elementwise::operators::Promote;
use crate::prim::{Form, Matmul, Prim};
use crate::shape::broadcast_shape;
use crate::tape::{Sweep, Tensor, Var};

/// Matrices with no longer side are converted sooner as a whole batch than one by one.
const TINY: usize = 16;

/// A factor, and how it is read.
type Read<'t> = (Tensor<'t>, Form);

/// The factors, as they are read, get `g bᴴ` and `aᴴ g`. Undoing a form transposes or conjugates that product.
#[inline(always)]
pub fn pullback<'t>(how: Matmul, [a, b]: [Tensor<'t>; 2], g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let (g, [a_form, b_form]) = (if how.is_batched { g } else { g.in_rows() }, how.forms);
    contribute(how, sweep, (a, a_form), [(g, Form::PLAIN), (b, b_form.then(Form::ADJOINT))]);
    contribute(how, sweep, (b, b_form), [(a, a_form.then(Form::ADJOINT)), (g, Form::PLAIN)]);
}

#[inline(always)]
fn contribute<'t>(how: Matmul, sweep: &mut Sweep<'t>, (input, form): Read<'t>, [left, right]: [Read<'t>; 2]) {
    if !sweep.needs(input) {
        return;
    }
    let (left, right) = if form.transpose { (right, left) } else { (left, right) };
    let back = Matmul { forms: [left.1.then(form), right.1.then(form)], ..how };
    let is_outer = !how.is_batched && !how.rounds && back.forms[0].transpose && !back.forms[1].transpose;
    if !(is_outer && sweep.defer_product(input, left.0, right.0)) {
        sweep.accumulate_fitting(input, !how.is_batched, Prim::Matmul(back), &[left.0, right.0]);
    }
}

impl Tensor<'_> {
    /// Laid out so that all its rows make one matrix.
    #[inline]
    #[track_caller]
    pub(crate) fn in_rows(self) -> Self {
        if self.ndim() > 2 { self.contiguous() } else { self }
    }

    /// As a factor of a product in `dtype`. The CPU reads half types as they are.
    #[inline]
    #[track_caller]
    pub(super) fn as_factor(self, dtype: DType) -> Self {
        let is_read = self.dtype().is_half() && dtype.compute() == DType::F32 && self.core().is_on_cpu();
        if is_read { self } else { self.converted(dtype.compute()) }
    }

    /// Whether a product with this factor is to round its factors to `bf16`.
    #[inline]
    pub(super) fn is_in_mixed_precision(self) -> bool {
        self.core().context().mixed_precision && self.dtype().compute() == DType::F32 && self.core().is_on_cpu()
    }

    /// [`matmul`](Var::matmul) as a step of another op, which mixed precision must leave as it is.
    #[track_caller]
    pub(crate) fn unrounded_matmul(self, other: Self) -> Self {
        self.product(other, false).converted(common_dtype(&[self, other]))
    }

    /// In the type that they compute in.
    #[track_caller]
    pub(super) fn product(self, other: Self, may_round: bool) -> Self {
        let (left, right) = (self.shape(), other.shape());
        let (columns, rows) = match (left, right) {
            ([.., columns], [rows] | [.., rows, _]) => (*columns, *rows),
            _ => panic!("matmul of {left:?} by {right:?}: each side needs an axis"),
        };
        assert!(columns == rows, "matmul of {left:?} by {right:?}: {columns} columns meet {rows} rows");
        let [own, others] = [left, right].map(|shape| &shape[..shape.len().saturating_sub(2)]);
        let Some(mut shape) = broadcast_shape(own, others) else {
            panic!("matmul of {left:?} by {right:?}: the leading axes do not broadcast")
        };
        let dtype = common_dtype(&[self, other]);
        let are_tiny =
            !others.is_empty() && [left, right].iter().all(|shape| shape.iter().rev().take(2).all(|&len| len <= TINY));
        let (a, b) = match are_tiny {
            true => (self.converted(dtype.compute()), other.converted(dtype.compute())),
            false => (self.as_factor(dtype), other.as_factor(dtype)),
        };
        let b = if b.ndim() == 1 { b.unsqueeze(1) } else { b };
        // Against one matrix, a batch is one tall matrix, and the gradient needs no sum over it.
        let is_batched = b.ndim() > 2;
        let a = match a.ndim() {
            1 if is_batched => a.unsqueeze(0),
            _ if is_batched => a,
            _ => a.in_rows(),
        };
        shape.extend(left.iter().rev().nth(1).into_iter().chain(right.last().filter(|_| right.len() > 1)).copied());
        let how = Matmul { forms: [Form::PLAIN; 2], is_batched, rounds: may_round && a.is_in_mixed_precision() };
        let y = a.core().apply(Prim::Matmul(how), &[a, b]);
        y.reshaped(&shape)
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
        let (a, b) = (self.erased(), other.erased());
        a.product(b, true).converted(common_dtype(&[a, b])).typed()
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
        self.erased().reshaped(&[self.len(), 1]).unrounded_matmul(other.erased().reshaped(&[1, other.len()])).typed()
    }
}
