//! The Euclidean norm.

use super::fold::reduce_mapped;
use super::monoid::Fold;
use crate::device::cpu::map::Loop;
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::{Target, View};
use crate::num::{Float, with_float};
use crate::rules::operators::DivReal;
use crate::rules::{Abs, Abs2, Div, Functors, Rule, Sqrt};
use crate::shape::Reduced;

/// From the squares, unless they leave the range of the type: then from those of `x` over its largest element.
pub fn norm(x: View<'_>, axes: Reduced, mut out: Target<'_>) {
    fn in_range<T: Float>(sums: &[T]) -> bool {
        sums.iter().all(|&sum| sum >= T::min_positive_value() / (T::epsilon() * T::epsilon()) && sum.is_finite())
    }
    let (dtype, real) = (x.dtype().compute(), out.dtype());
    let functor = |row: &Functors, dtype| Loop::new(&row.forward, dtype, false).expect("it exists in this type");
    let sum_squares = |x: View<'_>, out: Target<'_>| match dtype.is_complex() {
        true => reduce_mapped(Fold::Sum, Some(functor(Abs2::functors(), dtype)), &[x], axes.bits, 1.0, out),
        false => reduce_mapped(Fold::Squares, None, &[x], axes.bits, 1.0, out),
    };
    sum_squares(x, out.reborrow());
    if x.len() == 0 || with_float!(real, T => in_range::<T>(out.reborrow().slice())) {
        return functor(Sqrt::functors(), real).run_in_place(out, None);
    }
    let scales = Temporary::new(&axes.keeping().shape(x.shape()), real, |mut scales| {
        reduce_mapped(Fold::Max, Some(functor(Abs::functors(), dtype)), &[x], axes.bits, 1.0, scales.reborrow());
        with_float!(real, T => for scale in scales.slice::<T>() {
            *scale = if *scale > 0.0 && scale.is_finite() { *scale } else { 1.0 };
        });
    });
    scales.with_view(|scales| {
        let divide = functor(if dtype.is_complex() { DivReal::functors() } else { Div::functors() }, dtype);
        Temporary::new(x.shape(), dtype, |to| divide.run(&[x, scales], to))
            .with_view(|x| sum_squares(x, out.reborrow()));
        with_float!(real, T => for (out, scale) in out.slice::<T>().iter_mut().zip(scales.slice::<T>()) {
            *out = out.sqrt() * scale;
        });
    });
}
