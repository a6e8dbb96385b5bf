//! Picking elements by index, and adding to them.

use super::join::concat;
use crate::num::{Kind, Numeric, RealNumeric};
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

/// The values, broadcast to the shape that is picked from `x`.
#[track_caller]
fn spread<'t>(op: &str, values: Tensor<'t>, x: Tensor<'t>, picked: &[usize]) -> Tensor<'t> {
    let Some(spread) = values.stretched(picked) else {
        panic!("{op} of {:?} to {:?}: the indices pick {picked:?}", values.shape(), x.shape())
    };
    spread
}

#[track_caller]
fn add_at<'t>(name: &'static str, pick: Pick, x: Tensor<'t>, indices: Tensor<'t>, values: Tensor<'t>) -> Tensor<'t> {
    let (core, dtype, (indices, shape)) = (x.core(), common_dtype(&[x, values]), fit(name, pick, x, indices));
    let values = spread(name, values, x, &shape);
    let (layout, places) = (x.dense_layout(), core.arena().alloc([Place::Whole, Place::Picked(pick)]));
    let sum = Assemble { name, layout, dtype: dtype.compute(), places, overwrites: false, covers: false };
    core.apply(Prim::Assemble(core.arena().alloc(sum)), &[x, values.contiguous_in(sum.dtype), indices]).converted(dtype)
}

/// Values on their way to the elements of a tensor that a gather would pick.
struct Scatter<'t> {
    name: &'static str,
    pick: Pick,
    /// Of the tensor's shape, in the type that the values are in.
    zeros: Tensor<'t>,
    /// Of the shape of the values.
    indices: Tensor<'t>,
    values: Tensor<'t>,
}

impl<'t> Scatter<'t> {
    #[track_caller]
    fn new(name: &'static str, x: Tensor<'t>, indices: Tensor<'t>, values: Tensor<'t>, axis: isize) -> Self {
        let (pick, dtype) = (Pick { axis: x.axis(name, axis), each: true }, common_dtype(&[x, values]).compute());
        let (indices, shape) = fit(name, pick, x, indices);
        let values = spread(name, values, x, &shape).converted(dtype);
        Self { name, pick, zeros: x.core().zeros(&[], dtype).broadcast(x.shape()), indices, values }
    }

    #[track_caller]
    fn sum(&self, terms: Tensor<'t>) -> Tensor<'t> {
        add_at(self.name, self.pick, self.zeros, self.indices, terms)
    }

    /// How many values each element gets.
    #[track_caller]
    fn counts(&self) -> Tensor<'t> {
        self.sum(self.zeros.core().full(&[], 1.0.into(), self.zeros.dtype())).real()
    }

    /// The greatest value that each element gets, as a constant. Sorted by value and then by index, the values lie in
    /// runs that end with those.
    #[track_caller]
    fn greatest(&self) -> Tensor<'t> {
        let (axis, (dtype, bound)) = (self.pick.axis as isize, self.values.counting_type());
        let (len, positions) = (self.values.len_of(axis), self.zeros.len_of(axis));
        assert!(positions as f64 <= bound, "{} along {positions} positions: this device takes {bound}", self.name);
        if len == 0 {
            return self.zeros;
        }
        let (by_value, keys) = (self.values.ordering(self.name, axis, None, false), self.indices.converted(dtype));
        let order = by_value.gather(keys.gather(by_value, axis).ordering(self.name, axis, None, false), axis);
        let keys = keys.gather(order, axis);
        let next = concat(&[keys.narrow(axis, 1, len - 1), keys.narrow(axis, len - 1, 1) + 1.0], axis);
        let ends = keys.ne(next).select(self.values.detach().gather(order, axis), 0.0);
        add_at(self.name, self.pick, self.zeros, self.indices.gather(order, axis), ends)
    }
}

#[track_caller]
fn scatter_mean<'t>(x: Tensor<'t>, indices: Tensor<'t>, values: Tensor<'t>, axis: isize) -> Tensor<'t> {
    let scatter = Scatter::new("scatter_mean", x, indices, values, axis);
    let counts = scatter.counts();
    counts.gt(0.0).select(scatter.sum(scatter.values) / counts.maximum(1.0), x).converted(common_dtype(&[x, values]))
}

/// The maximum of the values times `sign`, times `sign` again.
#[track_caller]
fn scatter_extreme<'t>(
    name: &'static str,
    sign: f64,
    [x, indices, values]: [Tensor<'t>; 3],
    axis: isize,
) -> Tensor<'t> {
    let scatter = Scatter::new(name, x.expect_real(name), indices, values.expect_real(name) * sign, axis);
    let (is_picked, greatest, signed) = (scatter.counts().gt(0.0), scatter.greatest(), scatter.values);
    let wins = signed.eq(gather(scatter.pick, greatest, scatter.indices)) | signed.is_nan();
    let winners = scatter.sum(wins.erased().converted(signed.dtype())).maximum(1.0);
    let shared = scatter.sum(wins.select(signed, 0.0)) / winners;
    is_picked.select(shared.straight_through(greatest) * sign, x).converted(common_dtype(&[x, values]))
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

    /// `self`, with each element that [`gather`](Self::gather) would pick replaced by the mean of the `values` that
    /// go there. Its own value is not among them: this is PyTorch's `scatter_reduce` with `include_self=False`.
    ///
    /// To send whole rows of `[edges, features]`, give indices of `[edges, 1]`.
    ///
    /// # Panics
    /// As [`scatter_add`](Self::scatter_add).
    #[track_caller]
    pub fn scatter_mean<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        scatter_mean(self.erased(), indices.operand(self.core(), "scatter_mean"), values.erased(), axis).typed()
    }
}

impl<T: RealNumeric> Var<'_, T> {
    /// Like [`scatter_mean`](Self::scatter_mean), with the greatest of the values. NaN wins, and ties share the
    /// gradient evenly. It sorts the values along `axis`.
    #[track_caller]
    pub fn scatter_max<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        let inputs = [self.erased(), indices.operand(self.core(), "scatter_max"), values.erased()];
        scatter_extreme("scatter_max", 1.0, inputs, axis).typed()
    }

    /// Like [`scatter_max`](Self::scatter_max), with the least of the values.
    #[track_caller]
    pub fn scatter_min<'a>(self, indices: impl Input<'a, Element = usize>, values: Self, axis: isize) -> Self {
        let inputs = [self.erased(), indices.operand(self.core(), "scatter_min"), values.erased()];
        scatter_extreme("scatter_min", -1.0, inputs, axis).typed()
    }
}
