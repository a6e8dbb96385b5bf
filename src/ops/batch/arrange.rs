//! Batches the primitives that move elements: views, gathers and their adjoint.

use super::operand::Mapped;
use crate::prim::{Assemble, Pick, Place, Prim, ViewOp};
use crate::shape::{Cut, Dims, Window};
use crate::tape::Tensor;

pub fn view<'t>(view: &'t ViewOp<'t>, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
    let (x, core) = (inputs[0], inputs[0].example.core());
    match *view {
        ViewOp::Window(_, Window::Run { layout, .. }) if layout.len == x.example.len() => {
            x.dense().reshaped(&x.shape_for(layout.shape))
        }
        ViewOp::Window(_, Window::Run { start, layout }) => {
            x.rows().narrow(1, start, layout.len).reshaped(&x.shape_for(layout.shape))
        }
        ViewOp::Window(name, Window::Steps(steps)) => x.all().through(name, steps.batched(x.size, core.arena())),
        ViewOp::Broadcast(shape) => x.stretched(shape),
        ViewOp::Alias(_) => core.view(view, &inputs.iter().map(|x| x.all()).collect::<Vec<_>>()),
    }
}

/// How a batch of tensors of this shape is picked from: the pick, its indices, and the shape of what it picks.
fn picking<'t>(pick: Pick, whole: &[usize], indices: &Mapped<'t>) -> (Pick, Tensor<'t>, Dims) {
    let (axis, given) = (pick.axis + 1, indices.example.shape());
    if pick.each {
        return (Pick { axis, each: true }, indices.dense(), indices.shape_for(given));
    }
    let (before, after) = (&whole[..pick.axis], &whole[axis..]);
    if indices.is_shared() {
        return (Pick { axis, each: false }, indices.example, indices.shape_for(&[before, given, after].concat()));
    }
    // Only a pick of single elements can differ from one example to the next.
    let (mut picked, mut along) = (indices.shape_for(whole), indices.shape_for(&vec![1; whole.len()]));
    (picked[axis], along[axis]) = (indices.example.len(), indices.example.len());
    (Pick { axis, each: true }, indices.dense().reshaped(&along).broadcast(&picked).contiguous(), picked)
}

#[track_caller]
pub fn gather<'t>(pick: Pick, y: Tensor<'t>, x: &Mapped<'t>, indices: &Mapped<'t>) -> Tensor<'t> {
    if x.is_shared() && !pick.each {
        let picked = y.core().apply(Prim::Gather(pick), &[x.example, indices.dense()]);
        let others = (0..picked.ndim()).filter(|&axis| axis != pick.axis);
        return picked.permuted(&[pick.axis].into_iter().chain(others).collect::<Dims>());
    }
    let (pick, indices, _) = picking(pick, x.example.shape(), indices);
    y.core().apply(Prim::Gather(pick), &[x.dense(), indices]).reshaped(&x.shape_for(y.shape()))
}

#[track_caller]
pub fn assemble<'t>(whole: &Assemble<'t>, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
    let (core, example) = (inputs[0].example.core(), whole.layout.shape);
    let shape = inputs[0].shape_for(example);
    // A run is a window only of a matrix with a row for each example, so the runs are assembled apart.
    let matrix = core.dense(whole.name, &[inputs[0].size, whole.layout.len]).shape;
    let (mut runs, mut run_parts, mut places, mut parts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (place, at) in whole.parts() {
        let part = inputs[at];
        match place {
            Place::Whole => {
                places.push(place);
                parts.push(part.aligned(example.len()));
            }
            Place::Window(Window::Steps(steps)) => {
                places.push(Place::Window(steps.batched(part.size, core.arena())));
                parts.push(part.stretched(steps.shape));
            }
            Place::Window(Window::Run { start, layout }) => {
                let mut columns = Cut::of(matrix);
                columns.step(1, start, layout.len, 1);
                runs.push(Place::Window(columns.finish(core.arena())));
                run_parts.push(part.rows());
            }
            Place::Picked(pick) => {
                let (pick, indices, picked) = picking(pick, example, inputs[at + 1]);
                places.push(Place::Picked(pick));
                parts.extend([part.dense().reshaped(&picked), indices]);
            }
        }
    }
    let prim = |shape: &[usize], places: &[Place<'t>]| {
        let (layout, places) = (core.dense(whole.name, shape), core.arena().copy(places));
        Prim::Assemble(core.arena().alloc(Assemble { layout, places, ..*whole }))
    };
    if !runs.is_empty() {
        let joined = core.apply(prim(matrix, &runs), &run_parts).reshaped(&shape);
        if places.is_empty() {
            return joined;
        }
        assert!(!whole.overwrites, "only a sum has runs among other places");
        places.push(Place::Whole);
        parts.push(joined);
    }
    core.apply(prim(&shape, &places), &parts)
}
