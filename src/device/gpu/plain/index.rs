//! The primitives that move elements: gathers, and the putting together of parts.

use std::fmt::Write;

use super::sort::merge_sort;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::Lines;
use crate::num::DType;
use crate::prim::{Assemble, Form, Pick, Place};
use crate::shape::Around;

/// The most parts that one lane scatters, one after another.
const FEW: usize = 64;
/// The most tensors that one kernel adds up.
const ADDENDS: usize = 4;

/// A kernel that holds elements of this type, and what it sees them as.
fn moving(dtype: DType) -> (Kernel, DType) {
    let mut kernel = Kernel::new(include_str!("index.wgsl"));
    let is_index = dtype == DType::Index;
    kernel.include(if is_index { "alias Part = u32;" } else { "alias Part = vec2f;" });
    (kernel, if is_index { dtype } else { DType::C32 })
}

/// The whole as `[outer, bound, inner]`, and the indices as `[outer, count, inner]`.
fn picking(pick: Pick, whole: &Tensor, indices: &Tensor, kernel: &mut Kernel) -> [Tensor; 2] {
    let Around { outer, len, inner } = Around::axis(&whole.shape, pick.axis);
    let count = if pick.each { indices.shape[pick.axis] } else { indices.len() };
    let shape = [outer, count, inner];
    kernel.number("bound", len).number("count", count).number("inner", inner);
    let indices = if pick.each { indices.reshaped(&shape) } else { indices.reshaped(&[count, 1]).broadcast(&shape) };
    [whole.split_at(&[pick.axis, pick.axis + 1]), indices]
}

pub fn gather(queue: &mut Queue, pick: Pick, x: &Tensor, indices: &Tensor, out: &Tensor) {
    let (mut kernel, held) = moving(x.dtype);
    let [whole, picks] = picking(pick, x, indices, &mut kernel);
    kernel.read("whole", &whole.seen_as(held)).read("picks", &picks).write("part", &out.seen_as(held));
    queue.push(kernel.bind("each", "gather").over(out.len()).take());
}

/// Adds `part` to the elements of `out` that the indices pick, in an order that depends on nothing else.
fn scatter(queue: &mut Queue, pick: Pick, part: &Tensor, indices: &Tensor, out: &Tensor) {
    if part.len() == 0 {
        return;
    }
    let (mut kernel, held) = moving(out.dtype);
    let [whole, picks] = picking(pick, out, indices, &mut kernel);
    let (part, [outer, count, inner]) = (part.reshaped(&picks.shape), [0, 1, 2].map(|axis| picks.shape[axis]));
    let lines = Lines::along(&part, 0b010);
    kernel.write("whole", &whole.accumulating(true).seen_as(held));
    if count <= FEW || held == DType::Index {
        // Indices are not floats, and so are added a few at a time.
        for first in (0..count).step_by(FEW) {
            let [part, picks] = [&part, &picks].map(|x| x.narrowed(1, first, FEW.min(count - first)));
            let [part, picks] = [part, picks].map(|x| x.permuted(&[0, 2, 1]).split_at(&[2]));
            let mut few = kernel.clone();
            few.read("part", &part.seen_as(held)).read("picks", &picks).number("few", part.shape[2]);
            queue.push(few.bind("each", "scatter_few").over(outer * inner).take());
        }
        return;
    }
    // Lines that share their indices share one sort.
    let (sorted, unsorted) = match pick.each {
        true => ([outer, inner, count], lines.view(&picks)),
        false => ([1, 1, count], indices.split_at(&[0])),
    };
    let positions = queue.temporary(&[sorted[0] * sorted[1], count], DType::Index);
    let picks = merge_sort(queue, &unsorted, count, false, &positions);
    for (name, x) in [("picks", picks), ("positions", positions)] {
        kernel.read(name, &x.reshaped(&sorted).broadcast(&[outer, inner, count]).split_at(&[2]));
    }
    kernel.read("part", &lines.view(&part).seen_as(held));
    lines.scan(queue, kernel.flag("RESETS", true).flag("FACTORS", false).bind("finish_element", "finish_run"));
}

/// Sets `out` to the sum of some tensors that broadcast to it, or adds that. It goes through `out` in the order of memory.
pub fn sum(addends: &[Tensor], out: &Tensor) -> Kernel {
    let ((mut kernel, held), order) = (moving(out.dtype), out.layout().memory_order());
    let mut source = String::from("fn each(i: u32) { set_y(i, ");
    for (i, addend) in addends.iter().enumerate() {
        kernel.read(("x", i), &addend.broadcast(&out.shape).permuted(&order).seen_as(held));
        _ = write!(source, "{}x{i}(i)", if i > 0 { " + " } else { "" });
    }
    kernel.generated(source + if addends.is_empty() { "Part()); }" } else { "); }" });
    kernel.write("y", &out.permuted(&order).seen_as(held)).over(out.len()).take()
}

pub fn assemble(queue: &mut Queue, how: &Assemble<'_>, inputs: &[Tensor], out: &Tensor) {
    if out.accumulates && how.overwrites && how.places.len() > 1 {
        let whole = queue.temporary(how.layout.shape, out.dtype);
        assemble(queue, how, inputs, &whole);
        return queue.push(Kernel::copy(&whole, out));
    }
    let (out, adds) = (out.reshaped(how.layout.shape), out.accumulates || !how.overwrites);
    let wholes = how.places.iter().take_while(|place| matches!(place, Place::Whole)).count();
    let leading = wholes.min(if adds { usize::MAX } else { 1 });
    if leading == 0 && !out.accumulates && !how.covers {
        queue.push(sum(&[], &out));
    }
    for (nth, addends) in inputs[..leading].chunks(ADDENDS).enumerate() {
        queue.push(sum(addends, &out.accumulating(out.accumulates || nth > 0)));
    }
    let (out, mut waiting) = (out.accumulating(adds), Vec::new());
    // Parts that cover it and have no element to spare do not overlap.
    let are_disjoint = how.covers && leading == 0 && inputs.len() == how.places.len() && {
        let len =
            |place: &Place<'_>| if let Place::Window(window) = place { out.window(*window).len() } else { out.len() };
        how.places.iter().map(len).sum::<usize>() == out.len()
    };
    for (place, input) in how.parts().skip(leading) {
        match place {
            Place::Whole => waiting.push(sum(&inputs[input..=input], &out)),
            Place::Window(window) => waiting.push(sum(&inputs[input..=input], &out.window(window))),
            Place::Picked(pick) => scatter(queue, pick, &inputs[input], &inputs[input + 1], &out),
        }
        if !are_disjoint {
            queue.push_together(waiting.drain(..));
        }
    }
    queue.push_together(waiting);
}

pub fn triangle(queue: &mut Queue, diagonals: [isize; 2], x: &Tensor, out: &Tensor) {
    let ((mut kernel, held), [rows, columns]) = (moving(x.dtype), Form::PLAIN.last_two(&x.shape));
    let [lowest, highest] = diagonals.map(|diagonal| diagonal.clamp(i32::MIN as isize, i32::MAX as isize) as u32);
    kernel.number("rows", rows).number("columns", columns).bits("lowest", lowest).bits("highest", highest);
    kernel.read("whole", &x.seen_as(held)).write("part", &out.seen_as(held));
    queue.push(kernel.bind("each", "keep_band").over(out.len()).take());
}
