//! Maps a function over examples: as one batch if that gives what a loop would, and otherwise in a loop.

use std::ops::Range;
use std::panic::Location;

use super::trace::{Function, Trace};
use super::vars::{Form, Like, Vars, listed};
use crate::ops::{concat, stack};
use crate::shape::Dims;
use crate::tape::{Core, Tensor, mixed_tapes};

/// The memory that the examples of one chunk may take together.
const CHUNK_BYTES: usize = 16 << 20;
/// Fewer examples do not repay the cost of tracing one.
const FEW: usize = 4;

/// Runs the first few of some examples as a batch. Gives the end of those, and their results unless they need a loop.
#[track_caller]
pub fn batch_first_chunk<'t>(
    core: &'t Core,
    examples: Range<usize>,
    function: Function<'_, 't>,
) -> (usize, Option<Vec<Tensor<'t>>>) {
    let trace = if examples.len() < FEW { None } else { Trace::record(core, examples.start, function) };
    let Some(trace) = trace.filter(|trace| trace.bytes() <= CHUNK_BYTES / FEW) else { return (examples.end, None) };
    let size = examples.len().div_ceil(examples.len().div_ceil(CHUNK_BYTES / trace.bytes().max(1)));
    (examples.start + size, trace.run(size))
}

/// The results for some examples, stacked, from one call for each.
#[track_caller]
pub fn in_a_loop<'t>(core: &'t Core, examples: Range<usize>, function: Function<'_, 't>) -> Vec<Tensor<'t>> {
    let mut each: Vec<Vec<_>> = Vec::new();
    for example in examples {
        let results = function(core.tape().copy(example));
        if let Some(first) = each.first().filter(|first| shapes(first).ne(shapes(&results))) {
            let [first, own] = [first, &results].map(|tensors| shapes(tensors).collect::<Vec<_>>());
            panic!("vmap of a function that gives {first:?} for one example and {own:?} for another");
        }
        each.push(results);
    }
    core.at_caller(|| joined(&each, stack))
}

fn shapes<'t>(tensors: &[Tensor<'t>]) -> impl Iterator<Item = &'t [usize]> {
    tensors.iter().map(|x| x.shape())
}

/// Joins the first of all the lists, then the second, and so on.
pub fn joined<'t>(lists: &[Vec<Tensor<'t>>], join: fn(&[Tensor<'t>], isize) -> Tensor<'t>) -> Vec<Tensor<'t>> {
    (0..lists[0].len()).map(|i| join(&lists.iter().map(|list| list[i]).collect::<Vec<_>>(), 0)).collect()
}

/// Maps `function` over the first axis of the inputs that are marked, which has `size` positions.
#[track_caller]
pub fn map_over<'t>(
    size: usize,
    inputs: &[(Tensor<'t>, bool)],
    function: &mut dyn FnMut(&[Tensor<'t>]) -> Vec<Tensor<'t>>,
) -> Vec<Tensor<'t>> {
    let (core, site) = (inputs[0].0.core(), Location::caller());
    // A function that took the stream itself would seem to have changed it.
    core.stream();
    let ready = |x: Tensor<'t>| {
        // No examples still give results of some shape, so one of zeros stands in for them.
        let one: Dims = [1].iter().chain(&x.shape()[1..]).copied().collect();
        if size == 0 { concat(&[x, core.zeros(&one, x.dtype())], 0) } else { x.contiguous() }
    };
    let inputs = inputs.iter().map(|&(x, is_mapped)| (if is_mapped { ready(x) } else { x }, is_mapped));
    let inputs: Vec<_> = core.at_site(site, || inputs.collect());
    let mut function = |i| {
        let own = inputs.iter().map(|&(x, is_mapped)| if is_mapped { x.take(i, 0) } else { x });
        let results = function(&core.at_site(site, || own.collect::<Vec<_>>()));
        if !results.iter().all(|y| std::ptr::eq(y.core(), core)) {
            mixed_tapes("vmap");
        }
        results
    };
    if size == 0 {
        let results = core.as_at(core.moment(), || in_a_loop(core, 0..1, &mut function));
        return core.at_site(site, || results.iter().map(|y| y.narrow(0, 0, 0)).collect());
    }
    if size > 1
        && let Some(trace) = Trace::record(core, 0, &mut function)
        && let Some(results) = trace.run(size)
    {
        return results;
    }
    in_a_loop(core, 0..size, &mut function)
}

/// Applies `function` to each example along the first axis of `inputs`, and stacks its results.
///
/// It gives what a loop would, up to rounding, and each example draws the random numbers that it would there. But
/// the function is called on one example, and each op that it records then runs once on them all. So the examples share
/// whatever it captures, and it must keep no state of its own. It nests with itself and with every derivative.
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let (w, x) = (tape.var([1.0, 2.0]), tape.constant(array![[1.0, 0.0], [1.0, 1.0]]));
/// let gradients = vmap(x, |x| w.dot(x).square().grad(w));
/// assert_eq!(gradients.to_vec(), [2.0, 0.0, 6.0, 6.0]);
/// ```
///
/// # When it loops
/// The function is called again, on each example in turn, if it:
/// - reads on the host a value that differs between examples, as `item`, `count` and printing do, or takes one to
///   another tape;
/// - calls `backward` on such a value, or [`scope`](crate::Tape::scope), or differentiates a [`CustomOp`](crate::CustomOp);
/// - takes a gradient that is not finite for some example;
/// - updates a buffer, as `BatchNorm` does in training, changes the tape's mode or seed, or draws random numbers in a
///   `checkpoint` or a pullback.
///
/// If there are no examples, it is called on one of zeros, to find the shapes of its results.
///
/// # Panics
/// Unless there is an input, and all have a first axis of one length. If the examples' results differ in shape. Later,
/// if a variable that left the function other than as its result is read or differentiated.
#[track_caller]
pub fn vmap<'t, V: Vars<'t>, R: Vars<'t>>(inputs: V, function: impl Fn(Like<'t, V>) -> R) -> Like<'t, R> {
    let ((inputs, form), mut result_form) = (listed(&inputs), None);
    let results = map_over(examples_in(&inputs), &inputs.iter().map(|&x| (x, true)).collect::<Vec<_>>(), &mut |own| {
        let (results, form) = listed(&function(form.put_together(own)));
        result_form = Some(form);
        results
    });
    result_form.expect("the function has been called").put_together(&results)
}

#[track_caller]
fn examples_in(inputs: &[Tensor<'_>]) -> usize {
    assert!(!inputs.is_empty(), "vmap of no inputs: it needs one, to know the number of examples");
    if !inputs.iter().all(|x| std::ptr::eq(x.core(), inputs[0].core())) {
        mixed_tapes("vmap");
    }
    let size = inputs[0].shape().first().filter(|&size| inputs.iter().all(|x| x.shape().first() == Some(size)));
    let Some(&size) = size else {
        let shapes: Vec<_> = inputs.iter().map(|x| format!("{:?}", x.shape())).collect();
        panic!("vmap of {}: each input needs a first axis, of the same length", shapes.join(" and "))
    };
    size
}
