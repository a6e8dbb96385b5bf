//! Elementwise kernels.

use super::runtime::{Kernel, Queue, Tensor};
use crate::device::Link;
use crate::prim::{Fused, Map, Prim};

/// Whether [`run`] takes this fused primitive.
pub fn supports(_: &Fused<'_>) -> bool {
    false
}

/// Queues a `Map`, a `Convert`, or a fused primitive that [`supports`] accepts.
pub fn run(queue: &mut Queue, prim: &Prim<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    match (prim, outs) {
        (Prim::Convert(_), [Some(out)]) => queue.push(Kernel::copy(&inputs[0], out)),
        _ => todo!("{}", prim.name(0)),
    }
}

/// Queues a chain of elementwise links.
pub fn run_chain(_queue: &mut Queue, _links: &[Link<'_>]) {
    todo!("a chain")
}

/// Defines `finish(i: u32, value)` for a product, which calls it once for each row-major position `i` of its result.
///
/// The product is `links[0]`. `finish` stores or adds `value`, an `f32` or a `vec2f`, unless that result is local, and
/// runs the other links. Its names must differ from the product's, none of which ends in a digit.
pub fn epilogue(_queue: &mut Queue, _kernel: &mut Kernel, _links: &[Link<'_>]) {
    todo!("an epilogue")
}

/// Defines the WGSL function `name`, which applies a row of one argument to an `f32` or a `vec2f`.
pub fn define(_kernel: &mut Kernel, name: &'static str, map: Map) {
    todo!("{name} as {}", map.row.name)
}

/// Defines `real_exp`, `real_ln`, `real_ln_1p`, `real_sqrt`, `real_tanh`, `real_sigmoid`, `real_sin` and `real_cos`.
pub fn elementary(kernel: &mut Kernel) {
    kernel.include(
        "fn real_exp(x: f32) -> f32 { return exp(x); }
        fn real_ln(x: f32) -> f32 { return log(x); }
        fn real_ln_1p(x: f32) -> f32 { return log(1.0 + x); }
        fn real_sqrt(x: f32) -> f32 { return sqrt(x); }
        fn real_tanh(x: f32) -> f32 { return tanh(x); }
        fn real_sigmoid(x: f32) -> f32 { return 1.0 / (1.0 + exp(-x)); }
        fn real_sin(x: f32) -> f32 { return sin(x); }
        fn real_cos(x: f32) -> f32 { return cos(x); }",
    );
}
