//! Convolution, as a product whose factor is unfolded as it is read, and pooling, as a fold over taps.

use super::results::Head;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::{Lines, Monoid, Multiplication};
use crate::num::DType;
use crate::prim::{Conv, Geometry, Part, Pool, PoolKind, Slide};

fn sliding(slides: [Slide; 2], adjoint: bool) -> Kernel {
    let mut kernel = Kernel::new(include_str!("sliding.wgsl"));
    kernel.flag("ADJOINT", adjoint);
    for (axis, Slide { input, output, taps, stride, padding, dilation }) in slides.into_iter().enumerate() {
        kernel.number(("input", axis), input).number(("output", axis), output).number(("taps", axis), taps);
        // These may be of any size where nothing is multiplied by them.
        kernel.number(("stride", axis), if output > 1 { stride } else { stride.min(1 << 30) });
        kernel.number(("padding", axis), padding).number(("dilation", axis), if taps > 1 { dilation } else { 1 });
    }
    kernel
}

pub fn convolution(queue: &mut Queue, conv: &Conv<'_>, [a, b]: [&Tensor; 2]) -> Head {
    let Geometry { batch, groups, inputs, outputs, rows, columns } = conv.geometry;
    let taps = rows.taps * columns.taps;
    let x = [batch, groups, inputs, rows.input * columns.input];
    let (w, y) = ([groups, outputs, inputs, taps], [batch, groups, outputs, rows.output * columns.output]);
    // The left factor is a group, a row and two axes of terms.
    let (left, source, width) = match conv.result {
        Part::Output => (b.reshaped(&w), a.reshaped(&x), batch * y[3]),
        Part::Input => (b.reshaped(&w).permuted(&[0, 2, 1, 3]), a.reshaped(&y), batch * x[3]),
        Part::Weight => (b.reshaped(&y).permuted(&[1, 2, 0, 3]), a.reshaped(&x), inputs * taps),
    };
    let (is_adjoint, of_weight) = (conv.result == Part::Input, conv.result == Part::Weight);
    let overhangs =
        |slide: Slide| slide.padding > 0 || (slide.output - 1) * slide.stride + slide.reach() >= slide.input;
    let product = Multiplication {
        matrices: groups,
        rows: left.shape[1],
        terms: left.shape[2] * left.shape[3],
        columns: width,
        dtype: DType::F32,
        along_k: [true, of_weight],
        conjugates: [false; 2],
        has_holes: is_adjoint || overhangs(rows) || overhangs(columns),
    };
    let mut kernel = sliding([rows, columns], is_adjoint);
    kernel
        .flag("OF_WEIGHT", of_weight)
        .number("groups", groups)
        .bind("right", "unfolded")
        .bind("is_hole", "is_padding");
    kernel.read("left", &left.seen_as(DType::C32).split_at(&[1, 2])).read("source", &source.split_at(&[1, 2, 3]));
    let mut head = Head::new(queue, &product, &kernel);
    if !of_weight {
        head.kernel.bind("result_position", "image_position");
    }
    head
}

pub fn pool(queue: &mut Queue, how: &Pool<'_>, inputs: &[Tensor], out: &Tensor, winners: Option<&Tensor>) {
    let slides = [how.pooling.rows, how.pooling.columns];
    let mut kernel = sliding(slides, how.adjoint);
    let (monoid, term, finish) = match how.kind {
        PoolKind::Max => (Monoid::Best, "max_term", "finish_max"),
        PoolKind::Chosen => (Monoid::Sum, "chosen_term", "finish_sum"),
        PoolKind::Average { count_padding } => {
            kernel.number("counts_padding", count_padding.into());
            (Monoid::Sum, "average_term", "finish_sum")
        }
    };
    kernel.read("source", &inputs[0]).read_any("winner", inputs.get(1));
    kernel.bind("first_term", term).bind("finish_line", finish);
    let mut last = Lines::new(out.len(), slides[0].taps * slides[1].taps, true).fold(queue, &kernel, &[monoid]);
    queue.push(last.write("result", out).write_any("winner", winners).take());
}
