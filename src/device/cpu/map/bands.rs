//! Runs a functor on transposed inputs a band at a time, so that what has to be transposed stays in cache.

use smallvec::SmallVec;

use crate::device::cpu::map::transpose::{BAND, crossing};
use crate::device::cpu::map::{Loop, copy, dense_copy};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::stream::MAX_INPUTS;
use crate::shape::Strided;

/// About how large a band is.
const BYTES: usize = 128 << 10;
/// Fewer elements than this are not worth arranging.
const FEW: usize = 8192;

/// Does the work if `out` is contiguous and an input crosses it, and says whether it did.
pub fn try_run(functor: Loop, inputs: &[View<'_>], out: &mut Target<'_>) -> bool {
    let (over, accumulate) = (out.layout(), out.accumulate);
    let crosses = |input: &&View<'_>| crossing(input.layout(), over).is_some();
    let Some(first) = inputs.iter().find(crosses).filter(|_| over.contiguous) else { return false };
    if over.len < FEW {
        run_band(functor, inputs, out.reborrow());
        return true;
    }
    // Where the large inputs all lie alike, only the result is transposed.
    let alike = |input: &View<'_>| input.len() < over.len || input.layout().strides == first.layout().strides;
    let turns_output = !accumulate && inputs.iter().all(alike);
    let order = if turns_output { first.layout().memory_order() } else { (0..over.shape.len()).collect() };

    let operands: SmallVec<[(View<'_>, Strided); MAX_INPUTS + 1]> = {
        // SAFETY: each band of the output is written by one thread, and none is read before it is.
        let output = unsafe { View::new(out.data(), over, out.dtype()) };
        [output]
            .iter()
            .chain(inputs)
            .map(|&view| (view, Strided::arranged(view.layout(), over.shape, &order)))
            .collect()
    };
    let axis = order.iter().position(|&axis| over.shape[axis] > 1).expect("a crossing has two long axes");
    let len = over.shape[order[axis]];
    let is_unit = operands.iter().any(|(_, whole)| whole.layout().strides[axis] == 1);
    let height = (BYTES / functor.dtype().size() / (over.len / len)).max(1);
    let height = if is_unit { height.next_multiple_of(BAND) } else { height };

    threads::split(len, height, over.len.saturating_mul(functor.cost() + 2), |range| {
        for top in range.clone().step_by(height) {
            let mut parts = operands.clone();
            parts.iter_mut().for_each(|(_, part)| part.step(axis, top, height.min(range.end - top), 1));
            let layouts: SmallVec<[_; MAX_INPUTS + 1]> = parts.iter().map(|(_, part)| part.layout()).collect();
            // SAFETY: a `Strided` stays within the layout that it started from.
            let view = |i: usize| unsafe { parts[i].0.window(parts[i].1.offset(), &layouts[i]) };
            let inputs: SmallVec<[_; MAX_INPUTS]> = (1..parts.len()).map(view).collect();
            // SAFETY: the ranges are disjoint.
            run_band(functor, &inputs, unsafe { Target::new(view(0), accumulate) });
        }
    });
    true
}

fn run_band(functor: Loop, inputs: &[View<'_>], out: Target<'_>) {
    let dense = Strided::dense(out.layout().shape);
    let dense = dense.layout();
    let mut copies: SmallVec<[Scratch<f64>; MAX_INPUTS]> = SmallVec::new();
    let mut stage = |&input: &View<'_>| {
        copies.push(dense_copy(input));
        // SAFETY: the copy holds these elements, and its memory stays where it is until this function returns.
        unsafe { View::new(copies[copies.len() - 1].as_ptr().cast(), &dense, input.dtype()) }
    };
    let crosses = |input: &View<'_>| crossing(input.layout(), &dense).is_some();
    let inputs: SmallVec<[_; MAX_INPUTS]> = inputs.iter().map(|x| if crosses(x) { stage(x) } else { *x }).collect();
    if out.layout().contiguous {
        return functor.run_by_rows(&inputs, &out);
    }
    let mut result = Scratch::<f64>::new((dense.len * out.dtype().size()).div_ceil(8));
    // SAFETY: the scratch is aligned, and as large as the elements.
    let result = unsafe { View::new(result.as_mut_ptr().cast(), &dense, out.dtype()) };
    // SAFETY: nothing else uses it meanwhile.
    functor.run_by_rows(&inputs, &unsafe { Target::new(result, false) });
    copy(result, out);
}
