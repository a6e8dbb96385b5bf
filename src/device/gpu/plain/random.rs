//! Random numbers and dropout, which are the CPU's for the same seed.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::device::gpu::map;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::num::DType;
use crate::prim::Distribution;

const SOURCE: &str = include_str!("random.wgsl");

fn writing(kernel: &mut Kernel, each: &'static str, out: &Tensor) -> Kernel {
    kernel.flag("COMPLEX", out.dtype.is_complex()).write("y", &out.seen_as(DType::C32));
    kernel.bind("each", each).over(out.len()).take()
}

pub fn draw(queue: &mut Queue, distribution: Distribution, seed: &Tensor, out: &Tensor) {
    let (mut kernel, is_complex) = (Kernel::new(SOURCE), out.dtype.is_complex());
    kernel.read("seed", seed);
    match distribution {
        Distribution::Uniform { digits } => {
            let digits = digits.min(f32::MANTISSA_DIGITS);
            kernel.bits("digits", digits).real("unit", 0.5_f64.powi(digits as i32)).bind("random_part", "uniform_part");
        }
        Distribution::Normal => {
            kernel.bits("parts", (out.len() << u8::from(is_complex)) as u32).bind("random_part", "normal_part");
            map::elementary(kernel.real("unit", if is_complex { FRAC_1_SQRT_2 } else { 1.0 }));
        }
    }
    queue.push(writing(&mut kernel, "draw", out));
}

/// Defines `dropout_key`, `is_kept`, and the `gain` of what is kept.
pub fn mask(kernel: &mut Kernel, p: f64, seed: &Tensor) {
    kernel.include(SOURCE).read("seed", seed).bits("threshold", (p * 2_f64.powi(32)) as u32);
    kernel.real("gain", if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 });
}

pub fn dropout(queue: &mut Queue, p: f64, x: &Tensor, seed: &Tensor, out: &Tensor) {
    let mut kernel = Kernel::default();
    mask(kernel.read("x", &x.seen_as(DType::C32)), p, seed);
    queue.push(writing(&mut kernel, "drop_out", out));
}
