//! The end of a product: its bias and activation, and the hook that takes each element.

use crate::device::gpu::map;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::Multiplication;
use crate::num::DType;
use crate::prim::Map;

/// A product whose last launch lacks only `finish(i, value)`.
#[must_use]
pub struct Head {
    pub kernel: Kernel,
    shape: [usize; 3],
}

impl Head {
    pub fn new(queue: &mut Queue, product: &Multiplication, factors: &Kernel) -> Self {
        let mut kernel = product.launch(queue, factors);
        kernel.include(include_str!("results.wgsl"));
        if product.dtype.is_complex() {
            kernel.include("alias Number = vec2f; fn as_number(z: vec2f) -> Number { return z; }");
        }
        Self { kernel, shape: [product.matrices, product.rows, product.columns] }
    }

    /// Adds a contiguous bias, which has an element for each column, or else for each row of each matrix.
    pub fn biased(mut self, bias: Option<&Tensor>, by_column: bool) -> Self {
        let strides = if by_column { [0, 0, 1] } else { [self.shape[1] as isize, 1, 0] };
        let spread = bias.map(|bias| bias.strided(0, &self.shape, &strides).seen_as(DType::C32).split_at(&[1, 2]));
        self.kernel.read_any("bias", spread.as_ref());
        self
    }

    pub fn activated(mut self, activation: Option<Map>) -> Self {
        activation.into_iter().for_each(|activation| map::define(&mut self.kernel, "activate", activation));
        self
    }
}

/// Queues a product that only stores or adds its result.
pub fn store(queue: &mut Queue, mut head: Head, out: &Tensor) {
    queue.push(head.kernel.write("result", out).bind("finish", "set_result").take());
}
