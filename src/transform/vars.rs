//! Arrangements of variables, which transforms take apart and put together again.

use std::marker::PhantomData;

use ndarray::{ArrayD, ArrayViewMut2};

use crate::num::{Element, Kind};
use crate::tape::{Tensor, Var};

/// A [`Var`], or an array, slice, `Vec` or tuple of up to four of them, to any depth. They may be masks or indices.
///
/// What a transform gives back is arranged in the same way, with a `Vec` in place of a slice.
pub trait Vars<'t> {
    #[doc(hidden)]
    type Form: Form;

    /// Shows `each` its variables in order.
    #[doc(hidden)]
    fn take_apart(&self, each: &mut dyn FnMut(Tensor<'t>)) -> Self::Form;
}

/// What a stored closure takes. Arrays do not nest here, so that a `[x]` of unknown type is known to hold a `Var`.
pub trait Arguments<'t>: Vars<'t> {}
impl<'t, T: Kind> Arguments<'t> for Var<'t, T> {}
impl<'t, T: Kind, const N: usize> Arguments<'t> for [Var<'t, T>; N] {}
impl<'t, T: Kind> Arguments<'t> for Vec<Var<'t, T>> {}
impl<'t, A: Vars<'t>, B: Vars<'t>> Arguments<'t> for (A, B) {}
impl<'t, A: Vars<'t>, B: Vars<'t>, C: Vars<'t>> Arguments<'t> for (A, B, C) {}
impl<'t, A: Vars<'t>, B: Vars<'t>, C: Vars<'t>, D: Vars<'t>> Arguments<'t> for (A, B, C, D) {}

/// The variables of `V`, or others that are arranged like them.
pub type Like<'t, V> = <<V as Vars<'t>>::Form as Form>::Vars<'t>;
/// An `R` in place of each variable of `V`.
pub type Each<'t, V, R> = <<V as Vars<'t>>::Form as Form>::Each<R>;
/// An array in place of each variable of `V`.
pub type Arrays<'t, V> = <<V as Vars<'t>>::Form as ArrayForm>::Arrays;

/// How some variables are arranged, and their types.
pub trait Form: 'static {
    type Vars<'t>: Vars<'t>;
    type Each<R>;

    fn vars<'t>(&self, next: &mut dyn FnMut() -> Tensor<'t>) -> Self::Vars<'t>;
    fn each<R>(&self, next: &mut dyn FnMut() -> R) -> Self::Each<R>;

    fn put_together<'t>(&self, tensors: &[Tensor<'t>]) -> Self::Vars<'t> {
        let mut tensors = tensors.iter();
        self.vars(&mut || *tensors.next().expect("there is one for each variable"))
    }
}

/// The form of variables whose types arrays can hold.
pub trait ArrayForm: Form {
    type Arrays;

    fn zeros(&self, next_shape: &mut dyn FnMut() -> Vec<usize>) -> Self::Arrays;
    fn list<'a>(arrays: &'a mut Self::Arrays, all: &mut Vec<&'a mut dyn Matrix>);
}

/// An array of any type, seen as a matrix.
pub trait Matrix {
    /// Sets its rows from `first` on to those of a matrix, or with `transposed` its columns.
    fn set_rows(&mut self, first: usize, rows: Tensor<'_>, transposed: bool);
}

impl<T: Element> Matrix for ArrayD<T> {
    fn set_rows(&mut self, first: usize, rows: Tensor<'_>, transposed: bool) {
        let (&[count, width], len) = (rows.shape(), self.len()) else { unreachable!("the rows are a matrix") };
        if rows.is_empty() {
            return;
        }
        let shape = if transposed { [width, len / width] } else { [len / width, width] };
        let whole: ArrayViewMut2<'_, T> = self.view_mut().into_shape_with_order(shape).expect("it is row-major");
        let mut whole = if transposed { whole.reversed_axes() } else { whole };
        whole.slice_axis_mut(ndarray::Axis(0), (first..first + count).into()).assign(&rows.typed::<T>().value());
    }
}

/// The variables in order, and their form.
pub fn listed<'t, V: Vars<'t>>(vars: &V) -> (Vec<Tensor<'t>>, V::Form) {
    let mut all = Vec::new();
    let form = vars.take_apart(&mut |x| all.push(x));
    (all, form)
}

impl<'t, T: Kind> Vars<'t> for Var<'t, T> {
    type Form = PhantomData<T>;
    fn take_apart(&self, each: &mut dyn FnMut(Tensor<'t>)) -> Self::Form {
        each(self.erased());
        PhantomData
    }
}

impl<T: Kind> Form for PhantomData<T> {
    type Vars<'t> = Var<'t, T>;
    type Each<R> = R;
    fn vars<'t>(&self, next: &mut dyn FnMut() -> Tensor<'t>) -> Var<'t, T> {
        next().typed()
    }
    fn each<R>(&self, next: &mut dyn FnMut() -> R) -> R {
        next()
    }
}

impl<T: Element> ArrayForm for PhantomData<T> {
    type Arrays = ArrayD<T>;
    fn zeros(&self, next_shape: &mut dyn FnMut() -> Vec<usize>) -> ArrayD<T> {
        ArrayD::from_elem(next_shape(), T::default())
    }
    fn list<'a>(array: &'a mut ArrayD<T>, all: &mut Vec<&'a mut dyn Matrix>) {
        all.push(array);
    }
}

/// Implements the traits for a list, in terms of `$map`, which applies a closure to a reference to each item.
macro_rules! lists {
    ($([$($generics:tt)*] $List:ident, $map:ident;)*) => {$(
        impl<'t, V: Vars<'t>, $($generics)*> Vars<'t> for $List!(V) {
            type Form = $List!(V::Form);
            fn take_apart(&self, each: &mut dyn FnMut(Tensor<'t>)) -> Self::Form {
                $map(self, |vars| vars.take_apart(each))
            }
        }

        impl<F: Form, $($generics)*> Form for $List!(F) {
            type Vars<'t> = $List!(F::Vars<'t>);
            type Each<R> = $List!(F::Each<R>);
            fn vars<'t>(&self, next: &mut dyn FnMut() -> Tensor<'t>) -> Self::Vars<'t> {
                $map(self, |form| form.vars(next))
            }
            fn each<R>(&self, next: &mut dyn FnMut() -> R) -> Self::Each<R> {
                $map(self, |form| form.each(next))
            }
        }

        impl<F: ArrayForm, $($generics)*> ArrayForm for $List!(F) {
            type Arrays = $List!(F::Arrays);
            fn zeros(&self, next_shape: &mut dyn FnMut() -> Vec<usize>) -> Self::Arrays {
                $map(self, |form| form.zeros(next_shape))
            }
            fn list<'a>(arrays: &'a mut Self::Arrays, all: &mut Vec<&'a mut dyn Matrix>) {
                arrays.iter_mut().for_each(|arrays| F::list(arrays, all));
            }
        }
    )*};
}
macro_rules! array_of {
    ($Item:ty) => {
        [$Item; N]
    };
}
macro_rules! vec_of {
    ($Item:ty) => { Vec<$Item> };
}
lists! {
    [const N: usize] array_of, map_array;
    [] vec_of, map_slice;
}

fn map_array<A, B, const N: usize>(items: &[A; N], map: impl FnMut(&A) -> B) -> [B; N] {
    items.each_ref().map(map)
}

fn map_slice<A, B>(items: &[A], map: impl FnMut(&A) -> B) -> Vec<B> {
    items.iter().map(map).collect()
}

impl<'t, V: Vars<'t>> Vars<'t> for &[V] {
    type Form = Vec<V::Form>;
    fn take_apart(&self, each: &mut dyn FnMut(Tensor<'t>)) -> Self::Form {
        map_slice(self, |vars| vars.take_apart(each))
    }
}

macro_rules! tuples {
    ($($($Item:ident $at:tt),*;)*) => {$(
        impl<'t, $($Item: Vars<'t>),*> Vars<'t> for ($($Item,)*) {
            type Form = ($($Item::Form,)*);
            fn take_apart(&self, each: &mut dyn FnMut(Tensor<'t>)) -> Self::Form {
                ($(self.$at.take_apart(each),)*)
            }
        }

        impl<$($Item: Form),*> Form for ($($Item,)*) {
            type Vars<'t> = ($($Item::Vars<'t>,)*);
            type Each<R> = ($($Item::Each<R>,)*);
            fn vars<'t>(&self, next: &mut dyn FnMut() -> Tensor<'t>) -> Self::Vars<'t> {
                ($(self.$at.vars(next),)*)
            }
            fn each<R>(&self, next: &mut dyn FnMut() -> R) -> Self::Each<R> {
                ($(self.$at.each(next),)*)
            }
        }

        impl<$($Item: ArrayForm),*> ArrayForm for ($($Item,)*) {
            type Arrays = ($($Item::Arrays,)*);
            fn zeros(&self, next_shape: &mut dyn FnMut() -> Vec<usize>) -> Self::Arrays {
                ($(self.$at.zeros(next_shape),)*)
            }
            fn list<'a>(arrays: &'a mut Self::Arrays, all: &mut Vec<&'a mut dyn Matrix>) {
                $($Item::list(&mut arrays.$at, all);)*
            }
        }
    )*};
}
tuples! {
    A 0, B 1;
    A 0, B 1, C 2;
    A 0, B 1, C 2, D 3;
}
