//! Ops that rearrange a tensor without copying it.

use ndarray::SliceInfoElem;

use crate::num::Kind;
use crate::ops::axes::{Axes, INFER, Size, position};
use crate::prim::{Alias, ViewOp};
use crate::shape::{Cut, Dims, MAX_RANK};
use crate::tape::{Sweep, Tensor, Var};

pub fn pullback<'t>(view: &ViewOp<'t>, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    match *view {
        ViewOp::Window(_, window) => sweep.pass_to_window(y.node().inputs[0], window, g),
        ViewOp::Broadcast(_) | ViewOp::Alias(_) => sweep.pass(y.node().inputs[0], g),
    }
}

impl Tensor<'_> {
    /// Whether its last two axes lie swapped in memory, in runs long enough for a kernel.
    pub(crate) fn lies_transposed(self) -> bool {
        const SHORTEST: usize = 16;
        matches!((self.shape(), self.layout().strides), (&[.., rows, columns], &[.., 1, step])
            if rows >= SHORTEST && columns > 1 && step > 1)
    }

    /// The result of an op, from that of its mirror image on an input which [lies transposed](Self::lies_transposed).
    #[track_caller]
    pub(crate) fn transposed_back(self) -> Self {
        self.transpose(-1, -2).aliased(Alias::Reordered)
    }
}

impl<'t, T: Kind> Var<'t, T> {
    /// The same elements, in row-major order, under another shape. One size may be `-1` or [`INFER`].
    /// It copies only if `self` is not contiguous.
    ///
    /// # Panics
    /// If the number of elements would change.
    #[track_caller]
    pub fn reshape<S: Size>(self, shape: impl AsRef<[S]>) -> Self {
        let asked = shape.as_ref();
        let shape = asked.iter().map(|size| size.size()).collect::<Option<Dims>>().and_then(|mut shape| {
            let known =
                shape.iter().filter(|&&size| size != INFER).try_fold(1_usize, |n, &size| n.checked_mul(size))?;
            match shape.iter_mut().filter(|size| **size == INFER).collect::<smallvec::SmallVec<[_; 2]>>()[..] {
                [] if known == self.len() => {}
                [ref mut free] if known > 0 && self.len().is_multiple_of(known) => **free = self.len() / known,
                _ => return None,
            }
            Some(shape)
        });
        let Some(shape) = shape else {
            panic!("reshape of {:?} to {asked:?}: that is not one shape of {} elements", self.shape(), self.len())
        };
        self.reshaped(&shape)
    }

    /// All elements along one axis.
    #[track_caller]
    pub fn flatten(self) -> Self {
        self.reshaped(&[self.len()])
    }

    /// Merges `axis` and those after it: `flatten_from(1)` makes one row of each sample.
    #[track_caller]
    pub fn flatten_from(self, axis: isize) -> Self {
        let (before, merged) = self.shape().split_at(self.axis("flatten_from", axis));
        self.reshaped(&before.iter().copied().chain([merged.iter().product()]).collect::<Dims>())
    }

    /// Reverses the order of the axes: the transpose of a matrix.
    #[track_caller]
    pub fn t(self) -> Self {
        self.permuted(&(0..self.ndim()).rev().collect::<Dims>())
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(self, a: isize, b: isize) -> Self {
        let mut order: Dims = (0..self.ndim()).collect();
        order.swap(self.axis("transpose", a), self.axis("transpose", b));
        self.permuted(&order)
    }

    /// Makes axis `order[i]` the `i`th.
    ///
    /// # Panics
    /// Unless `order` names each axis once.
    #[track_caller]
    pub fn permute(self, order: impl AsRef<[isize]>) -> Self {
        let (asked, mut order) = (order.as_ref(), Dims::new());
        for &axis in asked {
            order.push(self.axis("permute", axis));
        }
        let each_once = order.len() == self.ndim() && (0..self.ndim()).all(|axis| order.contains(&axis));
        assert!(each_once, "permute of {:?} by {asked:?}: it must name each axis once", self.shape());
        self.permuted(&order)
    }

    #[track_caller]
    pub(crate) fn permuted(self, order: &[usize]) -> Self {
        if order.is_sorted() { self } else { self.windowed("permute", &|view| view.permute(order)) }
    }

    /// Drops an axis of length 1.
    ///
    /// # Panics
    /// If it has another length.
    #[track_caller]
    pub fn squeeze(self, axis: isize) -> Self {
        let at = self.axis("squeeze", axis);
        assert!(self.shape()[at] == 1, "squeeze of {:?}: axis {axis} does not have length 1", self.shape());
        self.windowed("squeeze", &|view| view.select(at, 0))
    }

    /// Adds an axis of length 1, which is `axis` in the result.
    #[track_caller]
    pub fn unsqueeze(self, axis: isize) -> Self {
        let at = position("unsqueeze", self.shape(), axis, self.ndim() + 1);
        assert!(self.ndim() < MAX_RANK, "unsqueeze of {:?}: a tensor has at most {MAX_RANK} axes", self.shape());
        self.windowed("unsqueeze", &|view| view.insert(at))
    }

    /// Repeats the tensor to fill `shape`, by NumPy's rules.
    ///
    /// # Panics
    /// If it does not broadcast to that shape.
    #[track_caller]
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Self {
        let (from, to) = (self.shape(), shape.as_ref());
        let Some(wide) = self.stretched(to) else { panic!("broadcast of {from:?} to {to:?}: the shapes do not fit") };
        wide
    }

    /// Reverses the elements along these axes.
    #[track_caller]
    pub fn flip(self, axes: impl Axes) -> Self {
        let axes = self.axes("flip", &axes);
        self.windowed("flip", &|view| {
            for (axis, &len) in self.shape().iter().enumerate().filter(|(axis, _)| axes.contains(*axis)) {
                view.step(axis, len.saturating_sub(1), len, -1);
            }
        })
    }

    /// Part of the tensor, in ndarray's notation: `x.slice(s![0, 1..;2])`. Axes that are not named stay whole.
    ///
    /// As in ndarray, a negative step reverses the range before it: `s![1..4;-1]` gives positions 3, 2 and 1.
    ///
    /// # Panics
    /// If a position is out of range, or there are too few axes.
    #[track_caller]
    pub fn slice(self, cuts: impl AsRef<[SliceInfoElem]>) -> Self {
        let (cuts, shape) = (cuts.as_ref(), self.shape());
        let mut part = Cut::of(shape);
        if cut(&mut part, cuts).is_none() {
            let cuts: Vec<_> = cuts.iter().map(ToString::to_string).collect();
            panic!("slice of {shape:?} by [{}]: that is out of range", cuts.join(", "));
        }
        assert!(part.shape().len() <= MAX_RANK, "slice of {shape:?}: a tensor has at most {MAX_RANK} axes");
        self.windowed("slice", &|view| _ = cut(view, cuts))
    }

    /// `len` positions along `axis`, from `start` on.
    ///
    /// # Panics
    /// If they are out of range.
    #[track_caller]
    pub fn narrow(self, axis: isize, start: usize, len: usize) -> Self {
        let (at, shape) = (self.axis("narrow", axis), self.shape());
        let fits = start.checked_add(len).is_some_and(|end| end <= shape[at]);
        assert!(fits, "narrow of {shape:?}: axis {axis} does not have {len} positions from {start} on");
        self.windowed("narrow", &|view| view.step(at, start, len, 1))
    }

    /// One position along `axis`, which is dropped. The index is any integer, and a negative one counts from the end.
    ///
    /// # Panics
    /// If it is out of range.
    #[track_caller]
    pub fn index_axis(self, axis: isize, index: impl TryInto<isize> + Copy + std::fmt::Display) -> Self {
        let (at, shape) = (self.axis("index_axis", axis), self.shape());
        let from_start = |index: isize| if index < 0 { shape[at] } else { 0 }.checked_add_signed(index);
        let Some(index) = index.try_into().ok().and_then(from_start).filter(|&index| index < shape[at]) else {
            panic!("index_axis of {shape:?}: axis {axis} has no position {index}")
        };
        if at == 0 && self.layout().contiguous && !self.is_empty() {
            return self.row("index", index);
        }
        self.windowed("index", &|view| view.select(at, index))
    }

    /// The views at each position along `axis` in turn, which is dropped: `for row in x.axis_iter(0)`.
    #[doc(alias = "unbind")]
    #[track_caller]
    pub fn axis_iter(self, axis: isize) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        let (len, site) = (self.shape()[self.axis("axis_iter", axis)], self.core().caller());
        (0..len).map(move |index| self.core().at_site(site, || self.index_axis(axis, index)))
    }

    /// The main diagonal of the last two axes.
    ///
    /// # Panics
    /// If there are fewer than two.
    #[track_caller]
    pub fn diagonal(self) -> Self {
        assert!(self.ndim() >= 2, "diagonal of {:?}: it needs two axes", self.shape());
        self.windowed("diagonal", &|view| view.diagonal(self.ndim() - 2, self.ndim() - 1))
    }
}

/// Applies `cuts`, or stops at the first that does not fit.
fn cut(view: &mut Cut<'_>, cuts: &[SliceInfoElem]) -> Option<()> {
    let mut axis = 0;
    for &cut in cuts {
        let len = view.shape().get(axis).copied();
        let place = |index: isize| if index < 0 { len?.checked_add_signed(index) } else { Some(index as usize) };
        match cut {
            SliceInfoElem::NewAxis => view.insert(axis),
            SliceInfoElem::Index(index) => {
                view.select(axis, place(index).filter(|&index| Some(index) < len)?);
                continue;
            }
            SliceInfoElem::Slice { start, end, step } => {
                let (start, end) = (place(start)?, end.map_or(len, place)?);
                (start.max(end) <= len? && step != 0).then_some(())?;
                let count = end.saturating_sub(start).div_ceil(step.unsigned_abs());
                view.step(axis, if step > 0 { start } else { end.saturating_sub(1) }, count, step);
            }
        }
        axis += 1;
    }
    Some(())
}
