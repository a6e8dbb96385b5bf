//! How users' data gets on a tape.

use std::ptr;

use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, Data, Dimension};

use super::node::{Core, Tape, Tensor, Var};
use super::record::mixed_tapes;
use crate::device::cpu::{View, with_array};
use crate::num::{Kind, Stored};
use crate::prim::Value;
use crate::shape::Layout;

/// Data that can become a tensor.
///
/// | given | the tape |
/// | --- | --- |
/// | a reference to an ndarray of any layout, a view, `&[T]`, `&Vec<T>`, `&[T; N]`, a [`Var`] of another tape | borrows it |
/// | an owned `Array` or `Vec` | keeps it |
/// | a number, `[T; N]` | copies it |
///
/// Where an op takes an `Input`, such as the labels of a loss, a `Var` is used as it is and anything else is copied.
pub trait Input<'env>: Sized {
    /// The type of the elements.
    type Element: Kind;

    #[doc(hidden)]
    fn with_view<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R;

    /// Its node, if it is a variable of this tape.
    #[doc(hidden)]
    fn node_on<'t>(&self, _core: &'t Core) -> Option<Tensor<'t>> {
        None
    }

    /// The data, for as long as the tape lasts.
    #[doc(hidden)]
    fn enter<'t>(self, tape: &'t Tape<'env>) -> Value<'t> {
        self.with_view(|view| tape.core().upload(view, view.dtype()))
    }

    /// The data as an operand of the op with this name.
    #[doc(hidden)]
    #[track_caller]
    fn operand<'t>(self, core: &'t Core, _op: &str) -> Tensor<'t> {
        core.tape().copy(self).erased()
    }
}

fn with_slice<T: Stored, R>(slice: &[T], read: impl FnOnce(View<'_>) -> R) -> R {
    read(View::of(slice, &Layout::new(&[slice.len()], &[1])))
}

macro_rules! inputs {
    ($([$($generics:tt)*] $type:ty, $view:ident, $how:ident;)*) => {$(
        impl<'env, $($generics)* T: Stored> Input<'env> for $type {
            type Element = T;
            fn with_view<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R {
                $view(&**self, read)
            }
            inputs!(@$how);
        }
    )*};
    (@borrowed) => {
        fn enter<'t>(self, tape: &'t Tape<'env>) -> Value<'t> {
            self.with_view(|view| tape.core().borrow(view))
        }
    };
    (@kept) => {
        fn enter<'t>(self, tape: &'t Tape<'env>) -> Value<'t> {
            tape.core().keep(self).with_view(|view| tape.core().borrow(view))
        }
    };
}
inputs! {
    ['a: 'env, S: Data<Elem = T>, D: Dimension,] &'a ArrayBase<S, D>, with_array, borrowed;
    ['a: 'env, D: Dimension,] &'a ArrayRef<T, D>, with_array, borrowed;
    ['a: 'env, D: Dimension,] ArrayView<'a, T, D>, with_array, borrowed;
    ['a: 'env,] &'a [T], with_slice, borrowed;
    ['a: 'env,] &'a Vec<T>, with_slice, borrowed;
    ['a: 'env, const N: usize,] &'a [T; N], with_slice, borrowed;
    [D: Dimension + 'static,] Array<T, D>, with_array, kept;
    [] Vec<T>, with_slice, kept;
}

impl<T: Stored> Input<'_> for T {
    type Element = T;
    fn with_view<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R {
        read(View::of(std::slice::from_ref(self), Layout::SCALAR))
    }
}

impl<T: Stored, const N: usize> Input<'_> for [T; N] {
    type Element = T;
    fn with_view<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R {
        with_slice(self, read)
    }
}

impl<'env, 'a: 'env, T: Kind> Input<'env> for Var<'a, T> {
    type Element = T;

    fn with_view<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R {
        read(self.observed())
    }

    fn enter<'t>(self, tape: &'t Tape<'env>) -> Value<'t> {
        self.core().observe(self.erased());
        match tape.core() {
            core if ptr::eq(core, self.core()) => self.node().value,
            core if core.device() == self.core().device() => self.core().resolved(self.node().value),
            core => core.import(self.host()),
        }
    }

    #[track_caller]
    fn operand<'t>(self, core: &'t Core, op: &str) -> Tensor<'t> {
        let Some(node) = self.node_on(core) else { mixed_tapes(op) };
        node
    }

    fn node_on<'t>(&self, core: &'t Core) -> Option<Tensor<'t>> {
        ptr::eq(self.core(), core).then(|| core.follow(self.link()))
    }
}
