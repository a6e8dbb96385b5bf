//! A layout with its axes in another order.

use super::layout::{Dims, Layout, Strides};

/// A tensor's elements, arranged as another tensor.
pub struct Strided {
    shape: Dims,
    strides: Strides,
}

impl Strided {
    /// A layout once it is broadcast to `shape` and axis `order[i]` is made the `i`th.
    pub fn arranged(layout: &Layout<'_>, shape: &[usize], order: &[usize]) -> Self {
        assert!(order.len() == shape.len() && (0..order.len()).all(|axis| order.contains(&axis)));
        let strides = layout.broadcast(shape).expect("the op has checked its shapes");
        let (shape, strides) = order.iter().map(|&axis| (shape[axis], strides[axis])).unzip();
        Self { shape, strides }
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout::new(&self.shape, &self.strides)
    }
}
