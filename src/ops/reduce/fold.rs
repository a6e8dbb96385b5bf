//! Reductions over any set of axes.

use crate::num::{Numeric, RealNumeric};
use crate::ops::axes::Axes;
use crate::prim::{Fold, Fused, Prim};
use crate::rules::Number;
use crate::rules::helpers::OverLength;
use crate::shape::{Dims, Reduced};
use crate::tape::{Sweep, Tensor, Var};

pub fn pullback<'t>(fold: Fold, axes: Reduced, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let y = if matches!(fold, Fold::Sum | Fold::Mean) { y } else { sweep.operable(y) };
    let ([x], axes) = (y.inputs(), axes.keeping());
    let g = g.spread(axes, x);
    match fold {
        Fold::Sum => sweep.pass(x, g),
        Fold::Mean => sweep.pass(x, g / axes.count(x.shape())),
        Fold::Product if x.is_empty() => {}
        Fold::Product => {
            let (columns, order) = x.computable().columns_for(axes);
            let others = sweep.evaluate(Prim::Fused(Fused::ProductsOfOthers), &[columns]);
            let back: Dims = (0..order.len()).flat_map(|axis| order.iter().position(|&moved| moved == axis)).collect();
            let others = others.reshaped(&order.iter().map(|&axis| x.shape()[axis]).collect::<Dims>()).permuted(&back);
            sweep.pass_product(x, others.conjugated(), g);
        }
        Fold::Max | Fold::Min => {
            let winners = winners(x, y, axes).converted(g.dtype());
            sweep.pass_product(x, winners, g / winners.summed(axes));
        }
    }
}

/// The mask of the elements of `x` that are its extremes `y`.
pub fn winners<'t>(x: Tensor<'t>, y: Tensor<'t>, axes: Reduced) -> Tensor<'t> {
    (x.eq(y.spread(axes, x)) | x.is_nan()).erased()
}

pub fn pull_norm<'t>(axes: Reduced, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let [x] = y.inputs();
    sweep.pass_product(x, Tensor::apply::<OverLength, 2>([x, y.spread(axes, x)]), g.spread(axes, x));
}

/// The squares are taken in units of the largest element. The root of a zero has the norm's slopes, 0 and then none.
pub fn define_norm(x: Tensor<'_>, axes: Reduced) -> Tensor<'_> {
    let x = x.computable();
    if x.is_empty() {
        return x.abs().summed(axes);
    }
    let largest = x.detach().abs().reduced(Fold::Max, axes.keeping());
    let scale = (largest.gt(0.0) & largest.lt(f64::INFINITY)).select(largest, 1.0);
    let squares = (x / scale).abs2().summed(axes);
    let is_zero = squares.eq(0.0);
    let at_zero = x.hypot(0.0).summed(axes);
    is_zero.select(at_zero, is_zero.select(1.0, squares).sqrt() * scale.reshaped(squares.shape()))
}

pub fn define_products_of_others(columns: Tensor<'_>) -> Tensor<'_> {
    fn before(x: Tensor<'_>) -> Tensor<'_> {
        x.narrow(0, 0, x.shape()[0] - 1).cumprod(0).pad_with([[1, 0], [0, 0]], 1.0)
    }
    before(columns).mul0(before(columns.flip(0)).flip(0))
}

impl<'t> Tensor<'t> {
    /// A contiguous matrix with a row for each result of reducing these axes.
    #[track_caller]
    pub(crate) fn rows_for(self, axes: Reduced) -> Self {
        let rows = Reduced { kept: false, ..axes }.shape(self.shape()).iter().product();
        self.permuted(&axes.last(self.ndim())).for_kernel().reshaped(&[rows, axes.count(self.shape())])
    }

    /// The result of reducing these axes of `input`, in a shape that broadcasts to it.
    pub(crate) fn spread(self, axes: Reduced, input: Self) -> Self {
        if self.ndim() == 0 { self } else { self.reshaped(&axes.keeping().shape(input.shape())) }
    }

    #[track_caller]
    pub(crate) fn summed(self, axes: Reduced) -> Self {
        self.reduced(Fold::Sum, axes)
    }

    /// A contiguous matrix with a column for each result of reducing these axes, and the order that its axes are in.
    #[track_caller]
    fn columns_for(self, axes: Reduced) -> (Self, Dims) {
        let order = Reduced { bits: !axes.bits, ..axes }.last(self.ndim());
        let shape = [axes.count(self.shape()), axes.shape(self.shape()).iter().product()];
        (self.permuted(&order).contiguous().reshaped(&shape), order)
    }

    #[track_caller]
    fn reduced(self, fold: Fold, axes: Reduced) -> Self {
        let prim = Prim::Reduce(fold, axes);
        if matches!(fold, Fold::Max | Fold::Min) {
            let (op, shape) = (prim.name(0), self.shape());
            assert!(axes.count(shape) > 0, "{op} of {shape:?}: there are no elements to choose from");
            self.expect_real(op);
        }
        self.core().apply(prim, &[self]).rounded_like(self)
    }

    #[track_caller]
    fn length(self, axes: Reduced) -> Self {
        self.core().fuse(Fused::Norm(axes), &[self]).rounded_like(self)
    }

    #[track_caller]
    fn rounded_like(self, input: Self) -> Self {
        if input.dtype().is_half() { self.converted(input.dtype()) } else { self }
    }

    #[track_caller]
    fn centred(self, axes: Reduced) -> Self {
        let x = self.computable();
        x - x.reduced(Fold::Mean, axes.keeping())
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $all:ident, $over:ident: $Bound:ident -> $Output:ty, |$x:ident, $axes:ident| $body:expr;)*) => {$(
        impl<'t, T: $Bound> Var<'t, T> {
            $(#[$doc])*
            #[track_caller]
            pub fn $all(self) -> Var<'t, $Output> {
                self.$over(..)
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over some [`Axes`].")]
            #[track_caller]
            pub fn $over(self, axes: impl Axes) -> Var<'t, $Output> {
                #[track_caller]
                fn erased($x: Tensor<'_>, $axes: Reduced) -> Tensor<'_> {
                    $body
                }
                erased(self.erased(), self.axes(stringify!($all), &axes)).typed()
            }
        }
    )*};
}
pub(super) use reductions;

reductions! {
    /// The sum of the elements. Its rounding error grows only with the logarithm of their number.
    sum, sum_over: Numeric -> T, |x, axes| x.reduced(Fold::Sum, axes);
    /// The mean of the elements, which is NaN if there are none.
    mean, mean_over: Numeric -> T, |x, axes| x.reduced(Fold::Mean, axes);
    /// The product of the elements. It overflows or underflows only if the result does, and its derivatives are exact at zeros.
    prod, prod_over: Numeric -> T, |x, axes| x.reduced(Fold::Product, axes);
    /// The greatest element, or NaN if there is one. Ties share the gradient evenly.
    ///
    /// # Panics
    /// If there are no elements.
    max, max_over: RealNumeric -> T, |x, axes| x.reduced(Fold::Max, axes);
    /// The least element, or NaN if there is one. Ties share the gradient evenly.
    ///
    /// # Panics
    /// If there are no elements.
    min, min_over: RealNumeric -> T, |x, axes| x.reduced(Fold::Min, axes);
    /// The Euclidean norm, `√Σ|x|²`. It overflows only if the result does.
    ///
    /// At 0 its gradient is 0 and its second derivatives are NaN. For a smooth squared length, write `x.abs2().sum()`.
    norm, norm_over: Numeric -> T::Real, |x, axes| x.length(axes);
    /// The variance, `Σ|x - mean|² / n`. It divides by `n`, as NumPy does and PyTorch does not.
    var, var_over: Numeric -> T::Real, |x, axes| {
        x.centred(axes).abs2().reduced(Fold::Mean, axes).converted(x.dtype().real())
    };
    /// The square root of [`var`](Self::var). Where all elements are equal, its gradient is 0 and its second
    /// derivatives are NaN.
    std, std_over: Numeric -> T::Real, |x, axes| {
        let count = axes.count(x.shape()) as f64;
        (x.centred(axes).length(axes) / count.sqrt()).converted(x.dtype().real())
    };
}
