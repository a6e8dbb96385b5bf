//! The views and copies that the sweep itself is made of.

use super::node::{Tensor, Var};
use crate::num::{DType, Kind};
use crate::prim::{Alias, Convert, Prim, ViewOp};
use crate::shape::{Cut, Layout, Window};

impl<'t, T: Kind> Var<'t, T> {
    /// The same values in row-major order in memory: a copy, unless they already are.
    #[inline]
    #[track_caller]
    pub fn contiguous(self) -> Self {
        self.contiguous_in(self.dtype())
    }

    /// The same values in row-major order and in this type, by one copy at most.
    #[inline]
    #[track_caller]
    pub(crate) fn contiguous_in(self, dtype: DType) -> Self {
        if self.layout().contiguous { self.converted(dtype) } else { self.copied(Convert { dtype, row_major: true }) }
    }

    /// The same values in another type.
    #[inline]
    #[track_caller]
    pub(crate) fn converted(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.copied(Convert { dtype, row_major: false }) }
    }

    /// The same values in the type that they compute in.
    #[inline]
    #[track_caller]
    pub(crate) fn computable(self) -> Self {
        self.converted(self.dtype().compute())
    }

    /// The same values as a kernel takes them: in row-major order, and in the type that they compute in.
    #[inline]
    #[track_caller]
    pub(crate) fn for_kernel(self) -> Self {
        self.contiguous_in(self.dtype().compute())
    }

    #[track_caller]
    fn copied(self, how: Convert) -> Self {
        self.core().apply(Prim::Convert(how), &[self.erased()]).typed()
    }

    #[track_caller]
    pub(crate) fn aliased(self, alias: Alias) -> Self {
        self.viewed(ViewOp::Alias(alias))
    }

    /// The view of a window.
    #[inline]
    #[track_caller]
    pub(crate) fn through(self, name: &'static str, window: Window<'t>) -> Self {
        self.viewed(ViewOp::Window(name, window))
    }

    #[inline]
    #[track_caller]
    fn viewed(self, view: ViewOp<'t>) -> Self {
        #[track_caller]
        fn erased<'t>(x: Tensor<'t>, view: &'t ViewOp<'t>) -> Tensor<'t> {
            x.core().view(view, &[x])
        }
        erased(self.erased(), self.core().arena().alloc(view)).typed()
    }

    /// The same elements in order, under another shape of the same length.
    #[track_caller]
    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        if self.layout().has_shape(shape) {
            return self;
        }
        self.contiguous().through("reshape", Window::Run { start: 0, layout: self.core().dense("reshape", shape) })
    }

    /// One position along the first axis of a contiguous tensor.
    #[track_caller]
    pub(crate) fn row(self, name: &'static str, index: usize) -> Self {
        #[track_caller]
        fn erased<'t>(x: Tensor<'t>, name: &'static str, index: usize) -> Tensor<'t> {
            let (whole, arena) = (x.layout(), x.core().arena());
            let layout = arena.alloc(Layout::new(&whole.shape[1..], &whole.strides[1..]));
            x.core().view(arena.alloc(ViewOp::Window(name, Window::Run { start: index * layout.len, layout })), &[x])
        }
        erased(self.erased(), name, index).typed()
    }

    /// The view that `cut` makes.
    #[track_caller]
    pub(crate) fn windowed(self, name: &'static str, cut: &dyn Fn(&mut Cut<'_>)) -> Self {
        let mut window = Cut::of(self.shape());
        cut(&mut window);
        self.through(name, window.finish(self.core().arena()))
    }

    /// The view that repeats it to fill `shape`, if there is one.
    #[track_caller]
    pub(crate) fn stretched(self, shape: &[usize]) -> Option<Self> {
        if self.layout().has_shape(shape) {
            return Some(self);
        }
        self.layout().broadcast(shape)?;
        Some(self.viewed(ViewOp::Broadcast(self.core().arena().copy(shape))))
    }
}
