//! Reductions, scans, and the test that tensors are finite.

use crate::device::gpu::map;
use crate::device::gpu::runtime::{Kernel, LANES, Queue, Tensor};
use crate::device::gpu::skeleton::{Lines, Monoid};
use crate::num::DType;
use crate::prim::{Fold, Scan};

const SOURCE: &str = include_str!("reduce.wgsl");

/// The lines of one or two inputs along the axes with these bits, and a kernel that reads them.
fn reading(inputs: &[Tensor], bits: u32) -> (Lines, Kernel) {
    let (lines, mut kernel) = (Lines::along(&inputs[0], bits), Kernel::new(SOURCE));
    kernel.flag("COMPLEX", inputs[0].dtype.is_complex());
    for (name, input) in ["x", "other"].into_iter().zip(inputs) {
        kernel.read(name, &lines.view(input).seen_as(DType::C32));
    }
    (lines, kernel)
}

fn finish(queue: &mut Queue, mut last: Kernel, how: &'static str, out: &Tensor) {
    queue.push(last.write("y", &out.seen_as(DType::C32)).bind("finish_line", how).take());
}

/// Folds the axes with these bits. A sum of two inputs is that of their products.
pub fn fold(queue: &mut Queue, fold: Fold, bits: u32, inputs: &[Tensor], out: &Tensor) {
    let (monoid, term, how) = match fold {
        Fold::Sum => (Monoid::Sum, if inputs.len() == 2 { "dot_term" } else { "sum_term" }, "finish_sum"),
        Fold::Mean => (Monoid::Sum, "sum_term", "finish_mean"),
        Fold::Product => (Monoid::Product, "product_term", "finish_product"),
        Fold::Max => (Monoid::Peaks, "range_term", "finish_max"),
        Fold::Min => (Monoid::Peaks, "range_term", "finish_min"),
    };
    let (lines, mut kernel) = reading(inputs, bits);
    let last = lines.fold(queue, kernel.bind("first_term", term), &[monoid]);
    finish(queue, last, how, out);
}

pub fn norm(queue: &mut Queue, bits: u32, inputs: &[Tensor], out: &Tensor) {
    let (lines, mut kernel) = reading(inputs, bits);
    map::elementary(kernel.bind("first_term", "size_term").bind("second_term", "square_term"));
    let last = lines.fold(queue, &kernel, &[Monoid::Peaks, Monoid::Sum]);
    finish(queue, last, "finish_norm", out);
}

pub fn scan(queue: &mut Queue, how: Scan, inputs: &[Tensor], out: &Tensor) {
    let (lines, mut kernel) = reading(&[inputs[0].clone(), inputs[inputs.len() - 1].clone()], 1 << how.axis);
    kernel.flag("TERMS", how.has_terms).flag("FACTORS", how.has_factors).number("reverse", how.reverse.into());
    kernel.write("y", &lines.view(&out.reshaped(&inputs[0].shape)).seen_as(DType::C32));
    lines.scan(queue, kernel.bind("finish_element", "finish_scanned"));
}

/// The flag is set first, so that every input can be tested at once.
pub fn all_finite(queue: &mut Queue, inputs: &[Tensor], flag: &Tensor) {
    const TESTED: usize = 8;
    queue.upload(&[1], flag);
    queue.push_together(inputs.iter().filter(|x| x.dtype.is_numeric()).map(|x| {
        let mut kernel = Kernel::new(SOURCE);
        kernel.read("x", &x.permuted(&x.layout().memory_order()).seen_as(DType::C32)).write("flag", flag);
        kernel.constant("TESTED", TESTED).number("len", x.len()).groups(x.len().div_ceil(LANES * TESTED));
        kernel.bind("main", "clear_unless_finite").take()
    }));
}
