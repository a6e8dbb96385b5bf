//! The primitives that move elements or take indices: gathers, the putting together of parts, and comparisons.

use super::sort::merge_sort;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::Lines;
use crate::num::DType;
use crate::prim::{Assemble, Form, Map, Pick, Place};
use crate::rules::operators::{Equal, Less, LessOrEqual, Where};
use crate::shape::Around;

/// The most parts that one lane scatters, one after another.
const FEW: usize = 64;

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

pub fn assemble(queue: &mut Queue, how: &Assemble<'_>, inputs: &[Tensor], out: &Tensor) {
    if out.accumulates && how.overwrites && how.places.len() > 1 {
        let whole = queue.temporary(how.layout.shape, out.dtype);
        assemble(queue, how, inputs, &whole);
        return queue.push(Kernel::copy(&whole, out));
    }
    let (out, starts_whole) = (out.reshaped(how.layout.shape), matches!(how.places, [Place::Whole, ..]));
    if starts_whole {
        queue.push(Kernel::copy(&inputs[0], &out));
    } else if !out.accumulates && !how.covers {
        queue.push(Kernel::zero(&out));
    }
    let (out, mut copies) = (out.accumulating(out.accumulates || !how.overwrites), Vec::new());
    // Windows that cover it and have no element to spare do not overlap.
    let len = |place: &Place<'_>| match place {
        Place::Window(window) => Some(window.shape().iter().product::<usize>()),
        _ => None,
    };
    let are_disjoint = how.covers && how.places.iter().map(len).sum::<Option<usize>>() == Some(out.len());
    for (place, input) in how.parts().skip(starts_whole.into()) {
        match place {
            Place::Whole => copies.push(Kernel::copy(&inputs[input], &out)),
            Place::Window(window) => copies.push(Kernel::copy(&inputs[input], &out.window(window))),
            Place::Picked(pick) => scatter(queue, pick, &inputs[input], &inputs[input + 1], &out),
        }
        if !are_disjoint {
            queue.push_together(copies.drain(..));
        }
    }
    queue.push_together(copies);
}

pub fn triangle(queue: &mut Queue, diagonals: [isize; 2], x: &Tensor, out: &Tensor) {
    let ((mut kernel, held), [rows, columns]) = (moving(x.dtype), Form::PLAIN.last_two(&x.shape));
    let [lowest, highest] = diagonals.map(|diagonal| diagonal.clamp(i32::MIN as isize, i32::MAX as isize) as u32);
    kernel.number("rows", rows).number("columns", columns).bits("lowest", lowest).bits("highest", highest);
    kernel.read("whole", &x.seen_as(held)).write("part", &out.seen_as(held));
    queue.push(kernel.bind("each", "keep_band").over(out.len()).take());
}

/// Compares indices, or chooses between them. The rule table's floats would round them.
pub fn map(queue: &mut Queue, how: Map, inputs: &[Tensor], out: &Tensor) {
    let [.., a, b] = inputs else { unreachable!("{} takes no indices", how.row.name) };
    let mut kernel = Kernel::new(match () {
        () if how.is::<Equal, 2>() => "fn each(i: u32) { set_y(i, f32(a(i) == b(i))); }",
        () if how.is::<Less, 2>() => "fn each(i: u32) { set_y(i, f32(a(i) < b(i))); }",
        () if how.is::<LessOrEqual, 2>() => "fn each(i: u32) { set_y(i, f32(a(i) <= b(i))); }",
        () if how.is::<Where, 3>() => "fn each(i: u32) { set_y(i, select(b(i), a(i), mask(i) != 0.0)); }",
        () => panic!("{} of indices is not defined on the GPU: cast them first", how.row.name),
    });
    // A number beside an index is a float only if it is no index.
    let (order, held) = (out.layout().memory_order(), if a.dtype == b.dtype { a.dtype } else { DType::F32 });
    let along = |x: &Tensor| x.broadcast(&out.shape).permuted(&order);
    if let [mask, _, _] = inputs {
        kernel.read("mask", &along(mask));
    }
    kernel.read("a", &along(a).seen_as(held)).read("b", &along(b).seen_as(held));
    queue.push(kernel.write("y", &out.permuted(&order)).over(out.len()).take());
}
