//! Images whose channels lie together in memory.
//!
//! To users an image is always `[.., channels, rows, columns]`. An op whose kernel wants the channels last takes a view
//! with the axes in that order, and gives back a view of its result. The next such op then finds nothing to copy.

use crate::prim::{Alias, Conv, Fused, Part, Pool, Prim, Sliding};
use crate::shape::{Dims, Layout};
use crate::tape::Tensor;

/// The order of axes that takes the one at `from` to `to`.
fn moving(rank: usize, from: usize, to: usize) -> Dims {
    let mut order: Dims = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    order
}

impl<'t> Tensor<'t> {
    /// Whether it would be contiguous with this axis last, and is not as it is.
    pub(crate) fn lies_last(self, axis: usize) -> bool {
        let (layout, mut extent) = (self.layout(), 1);
        !layout.contiguous
            && moving(self.ndim(), axis, self.ndim() - 1).into_iter().rev().all(|axis| {
                let is_next = layout.shape[axis] == 1 || layout.strides[axis] == extent as isize;
                extent *= layout.shape[axis];
                is_next
            })
    }

    /// The view that has this axis last.
    #[track_caller]
    pub(crate) fn moved_last(self, axis: usize) -> Self {
        self.permuted(&moving(self.ndim(), axis, self.ndim() - 1))
    }

    /// The result of an op, from that on an input whose `axis` was [moved last](Self::moved_last).
    #[track_caller]
    pub(crate) fn moved_back(self, axis: usize) -> Self {
        self.permuted(&moving(self.ndim(), self.ndim() - 1, axis)).aliased(Alias::Reordered)
    }

    /// The contiguous layout of `shape` with `axis` moved last.
    #[track_caller]
    pub(crate) fn layout_with_last(self, shape: &[usize], axis: usize) -> &'t Layout<'t> {
        let order = moving(shape.len(), axis, shape.len() - 1);
        self.core().dense("a copy", &order.iter().map(|&axis| shape[axis]).collect::<Dims>())
    }
}

/// `how` as a primitive of the tape of `x`.
pub fn fused<'t>(x: Tensor<'t>, how: Sliding<'t>) -> Fused<'t> {
    Fused::ChannelsLast(x.core().arena().alloc(how))
}

pub fn define<'t>(how: &Sliding<'t>, result: usize, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let (core, arena, shape) = (inputs[0].core(), inputs[0].core().arena(), how.layout().shape);
    // Each image is taken as `[batch, pixels, channels]`, whatever its number of axes.
    let transposed = |x: Tensor<'t>, batch: usize| {
        let channels = x.len_of(-1);
        x.reshaped(&[batch, x.len() / batch / channels, channels]).transpose(1, 2).contiguous()
    };
    let planar = |batch: usize| {
        let channels = shape[shape.len() - 1];
        core.dense("a copy", &[batch, channels, how.layout().len / batch / channels])
    };
    match *how {
        Sliding::Conv(conv, activation) => {
            let (batch, parts) = (conv.geometry.batch, conv.result.others());
            let factors =
                [0, 1].map(|i| if parts[i] == Part::Weight { inputs[i] } else { transposed(inputs[i], batch) });
            if conv.result == Part::Weight {
                return core.apply(Prim::Conv(conv), &factors);
            }
            let y = core.apply(Prim::Conv(arena.alloc(Conv { layout: planar(batch), ..*conv })), &factors);
            let y = y.transpose(1, 2).contiguous().reshaped(shape);
            let y = inputs.get(2).map_or(y, |&bias| y + bias);
            activation.map_or(y, |activation| core.apply(Prim::Map(activation), &[y]))
        }
        Sliding::Pool(pool) => {
            let batch = pool.pooling.planes / inputs[0].len_of(-1);
            let args = [0, inputs.len() - 1].map(|i| transposed(inputs[i], batch));
            let y = core.apply(Prim::Pool(arena.alloc(Pool { layout: planar(batch), ..*pool })), &args[..inputs.len()]);
            y.result(result).transpose(1, 2).contiguous().reshaped(shape)
        }
    }
}
