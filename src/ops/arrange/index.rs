//! Picking elements by index, and adding to them.

use crate::num::{Kind, Numeric};
use crate::ops::elementwise::map::common_dtype;
use crate::prim::{Assemble, Pick, Place, Prim};
use crate::shape::Dims;
use crate::tape::{Input, Tensor, Var};

/// The indices, contiguous and as many as the primitive takes, and the shape of what they pick from `x`.
#[track_caller]
fn fit<'t>(op: &str, pick: Pick, x: Tensor<'t>, indices: Tensor<'t>) -> (Tensor<'t>, Dims) {
    let (shape, given) = (x.shape(), indices.shape());
    let mut picked = Dims::from_slice(&shape[..pick.axis]);
    let along = if pick.each && given.len() == shape.len() { &given[pick.axis..=pick.axis] } else { given };
    picked.extend_from_slice(along);
    picked.extend_from_slice(&shape[pick.axis + 1..]);
    let indices =
        if pick.each { indices.stretched(&picked).filter(|_| given.len() == shape.len()) } else { Some(indices) };
    let Some(indices) = indices else {
        panic!("{op} of {shape:?} at {given:?}: the indices may differ from it only along axis {}", pick.axis)
    };
    (indices.contiguous(), picked)
}

#[track_caller]
fn gather<'t>(pick: Pick, x: Tensor<'t>, indices: Tensor<'t>) -> Tensor<'t> {
    let indices = if pick.each { fit("gather", pick, x, indices).0 } else { indices.contiguous() };
    x.core().apply(Prim::Gather(pick), &[x.contiguous(), indices])
}

#[track_caller]
fn add_at<'t>(name: &'static str, pick: Pick, x: Tensor<'t>, indices: Tensor<'t>, values: Tensor<'t>) -> Tensor<'t> {
    let (core, dtype, (indices, shape)) = (x.core(), common_dtype(&[x, values]), fit(name, pick, x, indices));
    let Some(values) = values.stretched(&shape) else {
        panic!("{name} of {:?} to {:?}: the indices pick {shape:?}", values.shape(), x.shape())
    };
    let (layout, places) = (x.dense_layout(), core.arena().alloc([Place::Whole, Place::Picked(pick)]));
    let sum = Assemble { name, layout, dtype: dtype.compute(), places, overwrites: false, covers: false };
    core.apply(Prim::Assemble(core.arena().alloc(sum)), &[x, values.contiguous_in(sum.dtype), indices]).converted(dtype)
}

impl<'t, T: Kind> Var<'t, T> {
    /// The slices at these positions along `axis`, which the shape of `indices` replaces. Along axis 0 it is an
    /// embedding look-up.
    ///
    /// # Panics
    /// Like the other indexing ops, if an index is out of range.
    #[track_caller]
    pub fn take<'a>(self, indices: impl Input<'a, Element = usize>, axis: isize) -> Self {
        let pick = Pick { axis: self.axis("take", axis), each: false };
        gather(pick, self.erased(), indices.operand(self.core(), "take")).typed()
    }

    /// One element for each index, as NumPy's `take_along_axis`: along axis 1, `y[i, j] = x[i, indices[i, j]]`.
    ///
    /// # Panics
    /// Unless the indices have the same rank, and broadcast to `self` along the other axes.
    #[track_caller]
    pub fn gather<'a>(self, indices: impl Input<'a, Element = usize>, axis: isize) -> Self {
        let pick = Pick { axis: self.axis("gather", axis), each: true };
        gather(pick, self.erased(), indices.operand(self.core(), "gather")).typed()
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// `self`, with `values` added to the slices that [`take`](Self::take) would pick. Repeated indices add up.
    ///
    /// # Panics
    /// If an index is out of range, or `values` does not broadcast to what `take` would give.
    #[track_caller]
    pub fn index_add<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        let pick = Pick { axis: self.axis("index_add", axis), each: false };
        add_at("index_add", pick, self.erased(), indices.operand(self.core(), "index_add"), values.erased()).typed()
    }

    /// `self`, with `values` added to the elements that [`gather`](Self::gather) would pick. Repeated indices add up.
    ///
    /// # Panics
    /// If an index is out of range, or `values` does not broadcast to what `gather` would give.
    #[track_caller]
    pub fn scatter_add<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        let pick = Pick { axis: self.axis("scatter_add", axis), each: true };
        add_at("scatter_add", pick, self.erased(), indices.operand(self.core(), "scatter_add"), values.erased()).typed()
    }
}
