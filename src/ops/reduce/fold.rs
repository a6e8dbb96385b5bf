//! Reductions over any set of axes.

use super::axes::{Axes, Reduced};
use super::elementwise::Elementwise;
use crate::device::cpu::reduce::scan::{column_products, products_of_others};
use crate::device::cpu::reduce::{Fold, reduce, reduce_mapped};
use crate::device::cpu::with_float;
use crate::num::{Float, Numeric, RealNumeric};
use crate::rules::{Abs2, Number};
use crate::shape::Dims;
use crate::tape::{Nature, Op, Sweep, Tensor, Var};

#[derive(Clone, Copy, PartialEq)]
enum Statistic {
    Sum,
    Mean,
    Product,
    Max,
    Min,
    Norm,
}

#[derive(Clone, Copy)]
struct Reduce {
    statistic: Statistic,
    axes: Reduced,
}

impl Op for Reduce {
    fn name(&self) -> &'static str {
        ["sum", "mean", "prod", "max", "min", "norm"][self.statistic as usize]
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let ([x], axes) = (y.inputs(), self.axes.keeping());
        let g = g.spread(axes, x);
        match self.statistic {
            Statistic::Sum => sweep.pass(x, g),
            Statistic::Mean => sweep.pass(x, g / axes.count(x.shape())),
            Statistic::Product => {
                let others = x.computable().products_of_others(axes, sweep.is_recording());
                sweep.pass_product(x, others.conjugated(), g);
            }
            Statistic::Max | Statistic::Min => {
                let winners = (x.eq(y.spread(axes, x)) | x.is_nan()).erased().converted(g.dtype());
                sweep.pass_product(x, winners, g / winners.summed(axes));
            }
            Statistic::Norm => {
                let y = y.spread(axes, x);
                sweep.pass_product(x, x / y.eq(0.0).select(y.lit(f64::INFINITY), y), g);
            }
        }
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        if matches!(self.statistic, Statistic::Max | Statistic::Min) { Nature::Exact } else { Nature::Rounded }
    }
}

impl<'t> Tensor<'t> {
    #[track_caller]
    pub(crate) fn expect_real(self, op: &str) -> Self {
        assert!(!self.is_complex(), "{op} is not defined for {}", self.dtype());
        self
    }

    /// A contiguous matrix with a row for each result of reducing these axes.
    #[track_caller]
    pub(super) fn rows_for(self, axes: Reduced) -> Self {
        let rows = Reduced { kept: false, ..axes }.shape(self.shape()).iter().product();
        self.permuted(&axes.last(self.ndim())).reshaped(&[rows, axes.count(self.shape())]).contiguous()
    }

    /// The result of reducing these axes of `input`, in a shape that broadcasts to it.
    pub(super) fn spread(self, axes: Reduced, input: Self) -> Self {
        if self.ndim() == 0 { self } else { self.reshaped(&axes.keeping().shape(input.shape())) }
    }

    #[track_caller]
    pub(super) fn summed(self, axes: Reduced) -> Self {
        self.reduced(Statistic::Sum, axes)
    }

    /// A contiguous matrix with a column for each result of reducing these axes, and the order that its axes are in.
    #[track_caller]
    fn columns_for(self, axes: Reduced) -> (Self, Dims) {
        let order = Reduced { bits: !axes.bits, ..axes }.last(self.ndim());
        let shape = [axes.count(self.shape()), axes.shape(self.shape()).iter().product()];
        (self.permuted(&order).reshaped(&shape).contiguous(), order)
    }

    /// For each element, the product of the others that it is reduced with. Nothing is divided, so zeros are safe.
    fn products_of_others(self, axes: Reduced, differentiable: bool) -> Self {
        if self.is_empty() {
            return self;
        }
        let ((columns, order), core) = (self.columns_for(axes), self.core());
        let others = if differentiable {
            let before = |x: Self| x.narrow(0, 0, x.shape()[0] - 1).cumprod(0).pad_with([[1, 0], [0, 0]], 1.0);
            before(columns).mul0(before(columns.flip(0)).flip(0))
        } else {
            core.constant(
                core.value(columns.dense_layout(), self.dtype(), |out| products_of_others(columns.data(), out)),
            )
        };
        let back: Dims = (0..order.len()).flat_map(|axis| order.iter().position(|&moved| moved == axis)).collect();
        others.reshaped(&order.iter().map(|&axis| self.shape()[axis]).collect::<Dims>()).permuted(&back)
    }

    /// The value of the Euclidean norm: from the squares, unless they leave the range of the type.
    #[track_caller]
    fn norm_value(self, axes: Reduced) -> Self {
        fn in_range<T: Float>(sums: &[T]) -> bool {
            sums.iter().all(|&sum| sum >= T::min_positive_value() / (T::epsilon() * T::epsilon()) && sum.is_finite())
        }
        let (core, dtype) = (self.core(), self.dtype().compute());
        let (fold, square) = match self.is_complex() {
            true => (Fold::Sum, Some(Elementwise::of::<Abs2, 1>().forward(dtype))),
            false => (Fold::Squares, None),
        };
        let squares = core.constant(core.value(core.dense(&axes.shape(self.shape())), dtype.real(), |out| {
            reduce_mapped(fold, square, &[self.data()], axes.bits, 1.0, out);
        }));
        if self.is_empty() || with_float!(squares.dtype(), T => in_range::<T>(squares.data().slice())) {
            return squares.sqrt();
        }
        let largest = self.computable().abs().reduced(Statistic::Max, axes.keeping());
        let scale = (largest.gt(0.0) & largest.lt(f64::INFINITY)).select(largest, 1.0);
        (self / scale).abs2().reduced(Statistic::Sum, axes).sqrt() * scale.reshaped(squares.shape())
    }

    #[track_caller]
    fn reduced(self, statistic: Statistic, axes: Reduced) -> Self {
        let (op, x, core) = (Reduce { statistic, axes }, self, self.core());
        let (layout, count) = (core.dense(&axes.shape(x.shape())), axes.count(x.shape()));
        let dtype = x.dtype().compute();
        let fold = |fold, divisor| core.value(layout, dtype, |out| reduce(fold, x.data(), axes.bits, divisor, out));
        let value = match statistic {
            Statistic::Sum => fold(Fold::Sum, 1.0),
            Statistic::Mean => fold(Fold::Sum, count as f64),
            Statistic::Product => {
                let quick = (!x.is_complex()).then(|| fold(Fold::Product, 1.0));
                quick.filter(|y| with_float!(dtype, T => y.slice::<T>().iter().all(|y| y.is_finite()))).unwrap_or_else(
                    || {
                        let columns = x.detach().computable().columns_for(axes).0;
                        core.value(layout, dtype, |out| column_products(columns.data(), out))
                    },
                )
            }
            Statistic::Max | Statistic::Min => {
                assert!(count > 0, "{} of {:?}: there are no elements to choose from", op.name(), x.shape());
                x.expect_real(op.name());
                fold(if statistic == Statistic::Max { Fold::Max } else { Fold::Min }, 1.0)
            }
            Statistic::Norm => x.detach().norm_value(axes).data(),
        };
        let y = core.record(op, &[x], value);
        if self.dtype().is_half() { y.converted(self.dtype()) } else { y }
    }

    #[track_caller]
    fn centred(self, axes: Reduced) -> Self {
        let x = self.computable();
        x - x.reduced(Statistic::Mean, axes.keeping())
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
    sum, sum_over: Numeric -> T, |x, axes| x.reduced(Statistic::Sum, axes);
    /// The mean of the elements, which is NaN if there are none.
    mean, mean_over: Numeric -> T, |x, axes| x.reduced(Statistic::Mean, axes);
    /// The product of the elements. It overflows or underflows only if the result does, and its derivatives are exact at zeros.
    prod, prod_over: Numeric -> T, |x, axes| x.reduced(Statistic::Product, axes);
    /// The greatest element, or NaN if there is one. Ties share the gradient evenly.
    ///
    /// # Panics
    /// If there are no elements.
    max, max_over: RealNumeric -> T, |x, axes| x.reduced(Statistic::Max, axes);
    /// The least element, or NaN if there is one. Ties share the gradient evenly.
    ///
    /// # Panics
    /// If there are no elements.
    min, min_over: RealNumeric -> T, |x, axes| x.reduced(Statistic::Min, axes);
    /// The Euclidean norm, `√Σ|x|²`. It overflows only if the result does, and has gradient 0 at 0.
    norm, norm_over: Numeric -> T::Real, |x, axes| x.reduced(Statistic::Norm, axes);
    /// The variance, `Σ|x - mean|² / n`. It divides by `n`, as NumPy does and PyTorch does not.
    var, var_over: Numeric -> T::Real, |x, axes| {
        x.centred(axes).abs2().reduced(Statistic::Mean, axes).converted(x.dtype().real())
    };
    /// The square root of [`var`](Self::var). Its gradient is 0 where all elements are equal.
    std, std_over: Numeric -> T::Real, |x, axes| {
        let count = axes.count(x.shape()) as f64;
        (x.centred(axes).reduced(Statistic::Norm, axes) / count.sqrt()).converted(x.dtype().real())
    };
}
