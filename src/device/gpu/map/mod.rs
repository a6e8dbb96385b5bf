//! Elementwise kernels, written from the rule table: single primitives, chains of them, and the epilogues of products.

mod function;
mod program;
mod stage;

use function::{Elementary, Function, Named};
use program::{Program, Stream};

use super::runtime::{Kernel, Queue, Tensor};
use crate::device::Link;
use crate::prim::{Fused, Map, Prim, StepOp};

/// Whether [`run`] takes this fused primitive.
pub fn supports(fused: &Fused<'_>) -> bool {
    matches!(fused, Fused::MapPullback(_) | Fused::SinCos | Fused::Step(StepOp::Update(_)))
}

/// Queues a `Map`, a `Convert`, an `Assemble` that adds whole parts, or a fused primitive that [`supports`] accepts.
pub fn run(queue: &mut Queue, prim: &Prim<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    if let (Prim::Convert(_), [Some(out)]) = (prim, outs) {
        return queue.push(Kernel::copy(&inputs[0], out));
    }
    let inputs = Vec::from_iter(inputs.iter().cloned().map(Stream::from));
    let outs = Vec::from_iter(outs.iter().map(|out| out.clone().map(Stream::from)));
    let mut program = Program::default();
    program.push(prim, &inputs, &outs);
    run_program(queue, &program);
}

/// Queues a chain of elementwise links.
pub fn run_chain(queue: &mut Queue, links: &[Link<'_>]) {
    run_program(queue, &continued(Program::default(), links));
}

/// Defines `finish(i: u32, value)` for a product, which calls it once for each row-major position `i` of its result.
///
/// The product is `links[0]`, and the kernel already has its operands. `finish` stores or adds `value`, an `f32` or a
/// `vec2f`, unless that result is local, and runs the other links. Its other names end in a digit.
pub fn epilogue(queue: &mut Queue, kernel: &mut Kernel, links: &[Link<'_>]) {
    stage::attach(queue, kernel, &continued(Program::after_product(&result(&links[0])), &links[1..]));
}

/// Defines the WGSL function `name`, which applies a row to an `f32` or a `vec2f` for each of its arguments.
pub fn define(kernel: &mut Kernel, name: &'static str, map: Map) {
    kernel.generated(Named(name, Function::of_map(map)));
}

/// Defines `real_exp`, `real_ln`, `real_ln_1p`, `real_sqrt`, `real_tanh`, `real_sigmoid`, `real_sin` and `real_cos`.
/// They are the functions of `num::real`.
pub fn elementary(kernel: &mut Kernel) {
    kernel.generated(Elementary);
}

fn result(link: &Link<'_>) -> Stream {
    Stream::of(link.out.value(), link.out.accumulates())
}

fn continued(mut program: Program, links: &[Link<'_>]) -> Program {
    for link in links {
        let inputs = Vec::from_iter(link.inputs.iter().map(|input| Stream::of(input, false)));
        program.push(&link.prim, &inputs, &[Some(result(link))]);
    }
    program
}

fn run_program(queue: &mut Queue, program: &Program) {
    if program.len > 0 {
        let mut kernel = Kernel::default();
        stage::attach(queue, kernel.over(program.len), program);
        queue.push(kernel);
    }
}
