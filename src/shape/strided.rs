//! Layouts derived from others by steps that keep them within the original and never repeat an element.

use super::layout::{Dims, Layout, Strides, dense_strides};

/// Some of a tensor's elements, arranged as another tensor.
#[derive(Clone)]
pub struct Strided {
    offset: isize,
    shape: Dims,
    strides: Strides,
}

impl Strided {
    /// All of a contiguous tensor.
    pub fn dense(shape: &[usize]) -> Self {
        Self { offset: 0, shape: Dims::from_slice(shape), strides: dense_strides(shape) }
    }

    /// A layout once it is broadcast to `shape` and its axes are put in this order. Only this may repeat elements.
    pub fn arranged(layout: &Layout<'_>, shape: &[usize], order: &[usize]) -> Self {
        let strides = layout.broadcast(shape).expect("the op has checked its shapes");
        let mut arranged = Self { offset: 0, shape: Dims::from_slice(shape), strides };
        arranged.permute(order);
        arranged
    }

    pub fn offset(&self) -> isize {
        self.offset
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout::new(&self.shape, &self.strides)
    }

    /// Keeps `len` positions along `axis`, `step` apart from `start` on.
    pub fn step(&mut self, axis: usize, start: usize, len: usize, step: isize) {
        if len > 0 {
            let last = start as i128 + (len as i128 - 1) * step as i128;
            assert!(step != 0 && start < self.shape[axis] && (0..self.shape[axis] as i128).contains(&last));
            self.offset += start as isize * self.strides[axis];
        }
        self.shape[axis] = len;
        self.strides[axis] *= if len > 1 { step } else { 1 };
    }

    /// Makes axis `order[i]` the `i`th.
    pub fn permute(&mut self, order: &[usize]) {
        assert!(order.len() == self.shape.len() && (0..order.len()).all(|axis| order.contains(&axis)));
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        self.strides = order.iter().map(|&axis| self.strides[axis]).collect();
    }
}
