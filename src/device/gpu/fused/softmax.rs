//! Softmax and its relatives, along the last axis.

use crate::device::gpu::map;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::{Lines, Monoid, NUMBERS};
use crate::num::DType;
use crate::prim::{Fused, LEADING, Map};
use crate::rules::{ExpM1, Rule};

fn kernel(scale: f64) -> Kernel {
    let mut kernel = Kernel::new(NUMBERS);
    map::elementary(&mut kernel);
    map::define(
        &mut kernel,
        "less_one",
        Map { row: ExpM1::functors(), dtype: DType::F32, fast: false, is_test: false },
    );
    kernel.include(include_str!("softmax.wgsl")).real("scale", scale).real("leading", LEADING).take()
}

/// Runs any but the pullback of cross entropy.
pub fn run(queue: &mut Queue, fused: &Fused<'_>, inputs: &[Tensor], out: &Tensor, second: Option<&Tensor>) {
    let (x, scale) =
        (&inputs[0], if let Fused::Softmax(scale) | Fused::SoftmaxPullback(scale) = *fused { scale } else { 1.0 });
    let (lines, mut kernel) = (Lines::along(x, 1 << (x.shape.len() - 1)), kernel(scale));
    kernel.read("x", &lines.view(x));
    let (term, finish, elements) = match fused {
        Fused::Softmax(_) => ("peak_term", "finish_probability", Some(out)),
        Fused::LogSoftmax => ("peak_term", "finish_logarithm", Some(out)),
        Fused::SoftmaxPullback(_) => ("weighted_term", "pull_probability", Some(out)),
        Fused::LogSoftmaxPullback => ("cotangent_term", "pull_logarithm", Some(out)),
        _ => ("peak_term", "finish_probability", second),
    };
    let monoids: &[_] = if term == "peak_term" {
        kernel.bind("second_term", "power_term");
        &[Monoid::Peaks, Monoid::Sum]
    } else {
        kernel.read("g", &lines.view(&inputs[1].reshaped(&x.shape)));
        &[Monoid::Sum]
    };
    let mut last = lines.fold_and_map(queue, kernel.bind("first_term", term), monoids, elements.is_some());
    if let Some(elements) = elements {
        last.write("y", &lines.view(&elements.reshaped(&x.shape))).bind("finish_element", finish);
    }
    match fused {
        Fused::LogSumExp => last.write("each_line", out).bind("finish_line", "finish_log_sum_exp"),
        Fused::CrossEntropy => {
            last.write("each_line", out).read("labels", &inputs[1]).bind("finish_line", "finish_cross_entropy")
        }
        _ => &mut last,
    };
    queue.push(last);
}

pub fn cross_entropy_pullback(queue: &mut Queue, inputs: &[Tensor], out: &Tensor) {
    let mut kernel = kernel(1.0);
    kernel.read("labels", &inputs[1]).read("losses", &inputs[2]).read("x", &inputs[3]).read("g", &inputs[4]);
    kernel.write("y", out).number("classes", inputs[0].shape[inputs[0].shape.len() - 1]);
    queue.push(kernel.bind("each", "pull_cross_entropy").over(out.len()).take());
}
