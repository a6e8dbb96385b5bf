//! Chooses the kernel for each primitive.

use super::map;
use super::runtime::{Queue, Tensor};
use crate::device::Link;
use crate::prim::{Fused, Prim};

pub fn supports(fused: &Fused<'_>) -> bool {
    map::supports(fused)
}

pub fn run(queue: &mut Queue, prim: &Prim<'_>, inputs: &[Tensor], outs: &[Option<Tensor>]) {
    map::run(queue, prim, inputs, outs);
}

pub fn run_chain(queue: &mut Queue, links: &[Link<'_>]) {
    map::run_chain(queue, links);
}
