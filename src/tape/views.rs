//! The linear maps that the sweep itself is made of: copies, windows, sums of windows, and undoing a broadcast.
//!
//! The set is closed under taking adjoints. Every view, cast, join and addition in `ops` is one of them by another name.

use super::{Compute, Core, Nature, Op, Sweep, Tensor, Var};
use crate::device::cpu::map::{Loop, copy};
use crate::device::cpu::reduce::{Fold, reduce};
use crate::device::cpu::{Target, View};
use crate::num::{DType, Kind};
use crate::rules::{Add, Rule};
use crate::shape::{Layout, Strided};

/// Hands its cotangent to every input, which the sweep fits to the input's shape and type.
#[derive(Clone, Copy)]
pub struct Pass(pub &'static str);

impl Op for Pass {
    fn name(&self) -> &'static str {
        self.0
    }

    #[inline]
    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        y.node().inputs.iter().for_each(|&input| sweep.pass(input, g));
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn nature(&self, y: Tensor<'_>) -> Nature {
        if y.node().inputs.len() == 1 { Nature::Exact } else { Nature::Rounded }
    }
}

/// Sums its input over the axes along which the result would be broadcast to it.
#[derive(Clone, Copy)]
pub(super) struct Unbroadcast;

impl Op for Unbroadcast {
    fn name(&self) -> &'static str {
        "sum"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        sweep.pass(y.node().inputs[0], g);
    }
}

impl Compute for Unbroadcast {
    fn run(&self, inputs: &[Tensor<'_>], out: Target<'_>) {
        let mut sizes = out.layout().shape.iter().rev();
        let axes = (0..inputs[0].ndim()).rev().filter(|_| sizes.next().is_none_or(|&size| size == 1));
        reduce(Fold::Sum, inputs[0].data(), axes.fold(0, |bits, axis| bits | 1 << axis), 1.0, out);
    }
}

/// Distinct elements of a contiguous tensor.
#[derive(Clone, Copy)]
pub struct Window<'t> {
    offset: isize,
    layout: &'t Layout<'t>,
    /// The number of elements in that tensor.
    within: usize,
}

impl<'t> Window<'t> {
    /// What `cut` leaves of a tensor with this contiguous layout.
    pub fn new(core: &'t Core, whole: &Layout<'_>, cut: impl FnOnce(&mut Strided)) -> Self {
        assert!(whole.contiguous);
        let mut part = Strided::of(whole);
        cut(&mut part);
        Self { offset: part.offset(), layout: core.memory().keep_layout(&part.layout()), within: whole.len }
    }

    /// Every element, in order, under this contiguous layout.
    pub fn all(layout: &'t Layout<'t>) -> Self {
        Self::run(0, layout, layout.len)
    }

    /// The elements from `start` on, of `within` in all, under this contiguous layout.
    #[inline]
    pub fn run(start: usize, layout: &'t Layout<'t>, within: usize) -> Self {
        assert!(layout.contiguous && start <= within && layout.len <= within - start);
        Self { offset: start as isize, layout, within }
    }

    /// Whether it is every element, in any order.
    pub(super) fn is_onto(self) -> bool {
        self.layout.len == self.within
    }

    pub(super) fn is_all(self) -> bool {
        self.is_onto() && self.layout.contiguous
    }

    fn of(self, whole: View<'t>) -> View<'t> {
        assert!(whole.layout().contiguous && whole.len() == self.within);
        // SAFETY: a `Strided` stays within the layout that it started from.
        unsafe { whole.window(self.offset, self.layout) }
    }

    /// Copies or adds `part` to these elements of `whole`.
    #[inline]
    pub(super) fn put(self, part: View<'_>, whole: &mut Target<'_>) {
        assert!(whole.layout().contiguous && whole.layout().len == self.within);
        // SAFETY: as for `of`, and a `Strided` never repeats an element.
        copy(part, unsafe { whole.window(self.offset, self.layout) });
    }
}

/// A view. Its window says which elements it would be if the input were contiguous, as cotangents are.
#[derive(Clone, Copy)]
struct Windowed<'t>(&'static str, Window<'t>);

impl Op for Windowed<'_> {
    fn name(&self) -> &'static str {
        self.0
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        sweep.pass_to_window(y.node().inputs[0], self.1, g);
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::Exact
    }
}

/// Adds each input to its window of a tensor of zeros, or to all of it if it has no window.
#[derive(Clone, Copy)]
pub struct Assemble<'t> {
    pub name: &'static str,
    pub windows: &'t [Option<Window<'t>>],
    /// Whether each element is in exactly one window, so that nothing needs zeroing.
    pub tiles: bool,
}

impl Op for Assemble<'_> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let g = g.contiguous();
        for (&input, window) in y.node().inputs.iter().zip(self.windows) {
            match *window {
                _ if !sweep.needs(input) => {}
                Some(window) if !sweep.is_recording() && window.layout.has_shape(input.shape()) => {
                    copy(window.of(g.data()), sweep.target(input, input.dense_layout()));
                }
                Some(window) => sweep.pass(input, g.through("slice", window)),
                None => sweep.pass(input, g),
            }
        }
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        if self.tiles { Nature::Exact } else { Nature::Rounded }
    }
}

impl Compute for Assemble<'_> {
    fn run(&self, inputs: &[Tensor<'_>], mut out: Target<'_>) {
        let mut done = 0;
        if let ([None, None, ..], [a, b, ..]) = (self.windows, inputs) {
            let add = Loop::new(&Add::functors().forward, out.dtype(), false).expect("every type adds");
            add.run(&[a.data(), b.data()], out.reborrow());
            (done, out.accumulate) = (2, true);
        } else if !self.tiles {
            out = out.zeroed();
        }
        for (input, window) in inputs.iter().zip(self.windows).skip(done) {
            window.unwrap_or_else(|| Window::all(out.layout())).put(input.data(), &mut out);
        }
    }
}

impl<'t, T: Kind> Var<'t, T> {
    /// The same values in row-major order in memory: a copy, unless they already are.
    #[inline]
    #[track_caller]
    pub fn contiguous(self) -> Self {
        if self.data().layout().contiguous { self } else { self.copied("contiguous", self.dtype()) }
    }

    /// The same values in another type.
    #[inline]
    #[track_caller]
    pub(crate) fn converted(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.copied("cast", dtype) }
    }

    /// The same values in the type that they compute in.
    #[inline]
    #[track_caller]
    pub(crate) fn computable(self) -> Self {
        self.converted(self.dtype().compute())
    }

    #[track_caller]
    fn copied(self, name: &'static str, dtype: DType) -> Self {
        self.core().record(Pass(name), &[self.erased()], self.core().copy_of(self.data(), dtype)).typed()
    }

    /// A window of a contiguous tensor.
    #[inline]
    #[track_caller]
    pub(crate) fn through(self, name: &'static str, window: Window<'t>) -> Self {
        self.core().record(Windowed(name, window), &[self.erased()], window.of(self.data())).typed()
    }

    /// The same elements in order, under another shape of the same length.
    #[track_caller]
    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        if self.data().layout().has_shape(shape) {
            return self;
        }
        self.contiguous().through("reshape", Window::all(self.core().dense_for("reshape", shape)))
    }

    /// One position along the first axis of a contiguous tensor.
    #[track_caller]
    pub(crate) fn row(self, name: &'static str, index: usize) -> Self {
        let Layout { shape, strides, len, .. } = *self.data().layout();
        let layout = self.core().memory().alloc(Layout::new(&shape[1..], &strides[1..]));
        self.through(name, Window::run(index * layout.len, layout, len))
    }

    /// The view that `cut` makes.
    #[track_caller]
    pub(crate) fn restrided(self, name: &'static str, cut: &dyn Fn(&mut Strided)) -> Self {
        let window = Window::new(self.core(), self.dense_layout(), cut);
        if self.data().layout().contiguous {
            return self.through(name, window);
        }
        let mut part = Strided::of(self.data().layout());
        cut(&mut part);
        // SAFETY: a `Strided` stays within the layout that it started from.
        let value = unsafe { self.data().window(part.offset(), self.core().memory().keep_layout(&part.layout())) };
        self.core().record(Windowed(name, window), &[self.erased()], value).typed()
    }

    /// The view that repeats it to fill `shape`, if there is one.
    #[track_caller]
    pub(crate) fn stretched(self, shape: &[usize]) -> Option<Self> {
        if self.data().layout().has_shape(shape) {
            return Some(self);
        }
        let strides = self.data().layout().broadcast(shape)?;
        let layout = Layout::made_by("broadcast", shape, &strides);
        // SAFETY: each stride is the tensor's own, or zero.
        let value = unsafe { self.data().window(0, self.core().memory().keep_layout(&layout)) };
        Some(self.core().record(Pass("broadcast"), &[self.erased()], value).typed())
    }
}
