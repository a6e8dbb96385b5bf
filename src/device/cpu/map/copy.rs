//! Chooses how to copy a tensor to another layout or type.

use super::functor::{Loop, copy_contiguous};
use super::strided::{in_scratch, overwrite};
use super::transpose;
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::{DType, Float, HostLanes, Plain, with_stored};

/// Copies or adds `from` to `out`, broadcasting it and converting its type. A real type takes the real part.
#[inline(never)]
pub fn copy(from: View<'_>, out: Target<'_>) {
    copy_inlined(from, out);
}

/// [`copy`] for the ops of small models, which cannot spare a call.
#[inline(always)]
pub fn copy_inlined(from: View<'_>, out: Target<'_>) {
    #[inline(always)]
    fn one<T: Float>(from: View<'_>, out: Target<'_>) {
        let accumulate = out.accumulate;
        Plain::<T>(from.slice()[0]).put(out.slice(), accumulate);
    }
    match (out.layout().len, from.dtype(), out.dtype()) {
        (0, ..) => {}
        (1, DType::F32, DType::F32) => one::<f32>(from, out),
        (1, DType::F64, DType::F64) => one::<f64>(from, out),
        _ if !out.layout().contiguous => copy_in_order_of_target(from, out),
        (len, from_type, to_type) if from_type != to_type || threads::is_large(len) => copy_many(from, out),
        (len, ..) if from.len() == len && from.layout().contiguous => copy_contiguous(from, out),
        _ if from.len() == 1 && !out.accumulate => fill(from, out),
        _ => copy_many(from, out),
    }
}

fn fill(one: View<'_>, out: Target<'_>) {
    with_stored!(out.dtype(), T => out.slice::<T>().fill(one.slice()[0]));
}

/// Walks the axes in the order in which the target lies in memory.
fn copy_in_order_of_target(from: View<'_>, mut out: Target<'_>) {
    let (shape, order) = (out.layout().shape, out.layout().memory_order());
    if order.is_sorted() || from.layout().broadcast(shape).is_none() {
        return copy_many(from, out);
    }
    from.with_order(shape, &order, |from| out.with_order(&order, |out| copy_many(from, out)));
}

fn copy_many(from: View<'_>, mut out: Target<'_>) {
    let is_run = from.layout().contiguous && from.len() == out.layout().len;
    if is_run && out.layout().contiguous && !out.accumulate {
        overwrite(from, out);
    } else if transpose::try_copy(from, &mut out) {
    } else if !(out.accumulate || out.layout().contiguous || is_run) && from.dtype().is_half() {
        // The functor below would widen each element only to narrow it again.
        Temporary::new(out.layout().shape, from.dtype(), |to| copy(from, to)).with_view(|from| overwrite(from, out));
    } else if out.accumulate
        || !(out.layout().contiguous || is_run)
        || transpose::crossing(from, out.layout()).is_some()
    {
        Loop::identity(from.dtype().promote(out.dtype())).run(&[from], out);
    } else {
        overwrite(from, out);
    }
}

/// The elements in row-major order, in the memory of as many floats as they fill.
pub fn dense_copy<T: Float>(from: View<'_>) -> Scratch<T> {
    in_scratch(from.shape(), from.dtype(), |to| copy(from, to))
}

/// Lends `work` the elements as a contiguous tensor of `dtype`, with the axes in this order. It copies only if it must.
pub fn with_dense(x: View<'_>, order: &[usize], dtype: DType, work: impl FnOnce(View<'_>)) {
    x.with_order(x.shape(), order, |x| match x.layout().contiguous && x.dtype() == dtype {
        true => work(x),
        false => Temporary::new(x.shape(), dtype, |to| copy(x, to)).with_view(work),
    });
}
