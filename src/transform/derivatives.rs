//! Derivatives built on the recorded sweep. Each gives variables that can be differentiated again.

use crate::num::{Element, Numeric, RealElement, RealNumeric};
use crate::tape::{Input, Tape, Tensor, Var};

impl<'t> Tensor<'t> {
    /// A variable `u` and `Jᵀu`. That is linear in `u`, so its pullback is `J`, wherever `u` is.
    #[track_caller]
    pub(super) fn transposed_map(self, x: Self) -> (Self, Self) {
        let u = self.core().zeros(self.shape(), self.dtype().compute()).to_var();
        (u, self.recorded_sweep(x, u))
    }

    #[track_caller]
    pub(crate) fn push_forward(self, x: Self, tangent: Self) -> Self {
        let (u, pulled) = self.transposed_map(x);
        pulled.recorded_sweep(u, tangent).converted(self.dtype())
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// The Jacobian-vector product: how this tensor moves when `x` moves by `tangent`.
    ///
    /// # Panics
    /// If `x` is a constant or the tangent has another shape, or on the way through a [`CustomOp`](crate::CustomOp)
    /// that has no `pushforward`.
    #[track_caller]
    pub fn jvp<'a, U: Numeric>(self, x: Var<'t, U>, tangent: impl Input<'a, Element = U>) -> Self {
        self.erased().push_forward(x.erased(), x.erased().alike("jvp", tangent)).typed()
    }

    /// The gradient of `function` at this point, even if it is a constant.
    ///
    /// The function gets a variable of its own, so its other uses of `self` are held fixed. That keeps nested
    /// derivatives apart:
    /// ```
    /// # let tape = wengert::Tape::new();
    /// let x = tape.var(5.0);
    /// let inner = x.grad_of(|y| x + y);
    /// assert_eq!((x * inner).grad(x).item(), 1.0);
    /// ```
    #[track_caller]
    pub fn grad_of<U: Numeric>(self, function: impl FnOnce(Self) -> Var<'t, U>) -> Self {
        let x = self.to_var();
        function(x).grad(x)
    }
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// The Hessian of this number times `vector`, in two sweeps.
    ///
    /// # Panics
    /// As [`grad`](Self::grad) does, or if `vector` does not have the shape of `x`.
    #[track_caller]
    pub fn hvp<'a, U: Numeric>(self, x: Var<'t, U>, vector: impl Input<'a, Element = U>) -> Var<'t, U> {
        self.grad(x).erased().recorded_sweep(x, x.erased().alike("hvp", vector))
    }
}

/// The value and the gradient of `function` at the vector `x`, on a tape of its own: what an outside optimizer asks for.
///
/// ```
/// let (value, gradient) = wengert::value_and_grad(|x| (x * x).sum(), &[1.0, 2.0]);
/// assert_eq!((value, gradient), (5.0, vec![2.0, 4.0]));
/// ```
#[track_caller]
pub fn value_and_grad<T: Element, U: RealElement>(
    function: impl for<'t> FnOnce(Var<'t, T>) -> Var<'t, U>,
    x: &[T],
) -> (U, Vec<T>) {
    value_and_grad_with(|_, x| function(x), x)
}

/// [`value_and_grad`] for a function that is also given the tape, through which it borrows data without a copy.
///
/// ```
/// let data = vec![3.0, 4.0];
/// let (value, gradient) = wengert::value_and_grad_with(|tape, x| tape.constant(&data).dot(x), &[1.0, 2.0]);
/// assert_eq!((value, gradient), (11.0, data));
/// ```
#[track_caller]
pub fn value_and_grad_with<'env, T: Element, U: RealElement>(
    function: impl for<'t> FnOnce(&'t Tape<'env>, Var<'t, T>) -> Var<'t, U>,
    x: &'env [T],
) -> (U, Vec<T>) {
    let tape = Tape::new();
    let x = tape.var(x);
    let y = function(&tape, x);
    let gradient = y.backward().of(x).to_vec();
    (y.item(), gradient)
}
