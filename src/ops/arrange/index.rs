//! Picking elements by index, and adding to them.

use super::elementwise::common_dtype;
use crate::device::cpu::Target;
use crate::device::cpu::map::index::{Picks, all_below, gather, scatter_add};
use crate::num::{Kind, Numeric};
use crate::shape::{Around, Dims};
use crate::tape::{Compute, Input, Nature, Op, Sweep, Tensor, Var};

/// Picks from its first input at the indices in its second.
#[derive(Clone, Copy)]
struct Gather {
    axis: usize,
    /// See [`Picks::each`].
    each: bool,
}

/// The adjoint of a gather.
#[derive(Clone, Copy)]
struct Scatter(Gather);

impl Gather {
    fn picks<'a>(self, source: &[usize], indices: Tensor<'a>) -> Picks<'a> {
        Picks { source: Around::axis(source, self.axis), indices: indices.data().slice(), each: self.each }
    }

    /// The indices, checked and contiguous, and the shape of what they pick from `x`.
    #[track_caller]
    fn check<'t>(self, op: &str, x: Tensor<'t>, indices: Tensor<'t>) -> (Tensor<'t>, Dims) {
        let (shape, given) = (x.shape(), indices.shape());
        let mut picked = Dims::from_slice(&shape[..self.axis]);
        let along = if self.each && given.len() == shape.len() { &given[self.axis..=self.axis] } else { given };
        picked.extend_from_slice(along);
        picked.extend_from_slice(&shape[self.axis + 1..]);
        let indices =
            if self.each { indices.stretched(&picked).filter(|_| given.len() == shape.len()) } else { Some(indices) };
        let Some(indices) = indices else {
            panic!("{op} of {shape:?} at {given:?}: the indices may differ from it only along axis {}", self.axis)
        };
        (indices.checked_indices(op, shape, shape[self.axis]), picked)
    }

    #[track_caller]
    fn apply<'t>(self, x: Tensor<'t>, indices: Tensor<'t>, shape: &[usize]) -> Tensor<'t> {
        let (x, core) = (x.contiguous(), x.core());
        let picked = core.value(core.dense_for(self.name(), shape), x.dtype(), |out| {
            gather(x.data(), self.picks(x.shape(), indices), out)
        });
        core.record(self, &[x, indices], picked)
    }

    #[track_caller]
    fn pick<'t>(self, x: Tensor<'t>, indices: Tensor<'t>) -> Tensor<'t> {
        let (indices, shape) = self.check(self.name(), x, indices);
        self.apply(x, indices, &shape)
    }

    #[track_caller]
    fn add<'t>(self, x: Tensor<'t>, indices: Tensor<'t>, values: Tensor<'t>) -> Tensor<'t> {
        let (op, dtype) = (Scatter(self).name(), common_dtype(&[x, values]));
        let (indices, shape) = self.check(op, x, indices);
        let Some(values) = values.computable().stretched(&shape) else {
            panic!("{op} of {:?} to {:?}: the indices pick {shape:?}", values.shape(), x.shape())
        };
        let added = x.core().compute(Scatter(self), &[values.contiguous(), indices], x.dense_layout(), values.dtype());
        (x + added).converted(dtype)
    }
}

impl Op for Gather {
    fn name(&self) -> &'static str {
        if self.each { "gather" } else { "take" }
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [x, indices] = y.inputs();
        sweep.accumulate(x, Scatter(*self), &[g.contiguous(), indices], x.dense_layout(), g.dtype());
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::Exact
    }
}

impl Op for Scatter {
    fn name(&self) -> &'static str {
        if self.0.each { "scatter_add" } else { "index_add" }
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [values, indices] = y.inputs();
        sweep.pass(values, self.0.apply(g, indices, values.shape()));
    }
}

impl Compute for Scatter {
    fn run(&self, inputs: &[Tensor<'_>], out: Target<'_>) {
        scatter_add(inputs[0].data(), self.0.picks(out.layout().shape, inputs[1]), out);
    }
}

impl Tensor<'_> {
    /// These indices, contiguous, once each is known to be below `bound`.
    #[track_caller]
    pub(crate) fn checked_indices(self, op: &str, shape: &[usize], bound: usize) -> Self {
        let indices = self.contiguous();
        let all = indices.data().slice::<usize>();
        if !all_below(all, bound) {
            let index = all.iter().find(|&&index| index >= bound).expect("one is not below");
            panic!("{op} of {shape:?}: index {index} is not below {bound}");
        }
        indices
    }
}

impl<'t, T: Kind> Var<'t, T> {
    /// The slices at these positions along `axis`, which the shape of `indices` replaces. Along axis 0 it is an
    /// embedding look-up.
    ///
    /// # Panics
    /// Like the other indexing ops, if an index is out of range.
    #[track_caller]
    pub fn take<'a>(self, indices: impl Input<'a, Element = usize>, axis: isize) -> Self {
        let op = Gather { axis: self.axis("take", axis), each: false };
        op.pick(self.erased(), indices.operand(self.core(), "take")).typed()
    }

    /// One element for each index, as NumPy's `take_along_axis`: along axis 1, `y[i, j] = x[i, indices[i, j]]`.
    ///
    /// # Panics
    /// Unless the indices have the same rank, and broadcast to `self` along the other axes.
    #[track_caller]
    pub fn gather<'a>(self, indices: impl Input<'a, Element = usize>, axis: isize) -> Self {
        let op = Gather { axis: self.axis("gather", axis), each: true };
        op.pick(self.erased(), indices.operand(self.core(), "gather")).typed()
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// `self`, with `values` added to the slices that [`take`](Self::take) would pick. Repeated indices add up.
    ///
    /// # Panics
    /// If an index is out of range, or `values` does not broadcast to what `take` would give.
    #[track_caller]
    pub fn index_add<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        let op = Gather { axis: self.axis("index_add", axis), each: false };
        op.add(self.erased(), indices.operand(self.core(), "index_add"), values.erased()).typed()
    }

    /// `self`, with `values` added to the elements that [`gather`](Self::gather) would pick. Repeated indices add up.
    ///
    /// # Panics
    /// If an index is out of range, or `values` does not broadcast to what `gather` would give.
    #[track_caller]
    pub fn scatter_add<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        let op = Gather { axis: self.axis("scatter_add", axis), each: true };
        op.add(self.erased(), indices.operand(self.core(), "scatter_add"), values.erased()).typed()
    }
}
