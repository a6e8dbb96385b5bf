//! Records a routine on inputs of any layout.

use smallvec::SmallVec;

use crate::prim::{Alias, Prim, Routine};
use crate::shape::Dims;
use crate::tape::Tensor;

/// Returns its first result.
#[track_caller]
pub fn apply<'t>(routine: Routine, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let mut inputs = SmallVec::<[_; 6]>::from_slice(inputs);
    if routine.is_solve()
        && inputs[1].ndim() > 2
        && let Some(x) = side_by_side(routine, &mut inputs)
    {
        return x;
    }
    let (core, unread) = (inputs[0].core(), routine.unread(inputs.len()));
    for x in &mut inputs[unread..] {
        *x = x.contiguous();
    }
    core.apply(Prim::Routine(core.arena().alloc(routine)), &inputs)
}

/// A solve in which the right sides that share a matrix become more columns, if any do. The gradient by that matrix is
/// then one product, and no sum of many.
#[track_caller]
fn side_by_side<'t>(routine: Routine, inputs: &mut [Tensor<'t>]) -> Option<Tensor<'t>> {
    let rank = inputs[0].ndim().max(inputs[1].ndim());
    let padded = |x: Tensor<'t>| -> Dims { (x.ndim()..rank).map(|_| 1).chain(x.shape().iter().copied()).collect() };
    let (a, b) = (padded(inputs[0]), padded(inputs[1]));
    let (shared, own): (Dims, Dims) = (0..rank - 2).partition(|&axis| a[axis] == 1 && b[axis] > 1);
    if shared.is_empty() {
        return None;
    }
    let order: Dims = own.iter().chain(&[rank - 2]).chain(&shared).chain(&[rank - 1]).copied().collect();
    let mut merged = b.clone();
    shared.iter().for_each(|&axis| (merged[axis], merged[rank - 1]) = (1, merged[rank - 1] * b[axis]));
    let whole = inputs[1].stretched(&b).expect("it has only gained axes of length 1");
    inputs[1] = whole.permuted(&order).reshaped(&merged);
    let x = apply(routine, inputs);
    let apart: Dims = order.iter().map(|&axis| if own.contains(&axis) { x.shape()[axis] } else { b[axis] }).collect();
    let back: Dims = (0..rank).flat_map(|axis| order.iter().position(|&moved| moved == axis)).collect();
    Some(x.reshaped(&apart).permuted(&back).aliased(Alias::Reordered))
}
