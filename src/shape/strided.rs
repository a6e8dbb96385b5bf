//! Layouts derived from others by steps that keep them within the original and never repeat an element.

use crate::shape::{Dims, Layout, Strides, dense_strides};

/// Some of a tensor's elements, arranged as another tensor.
#[derive(Clone)]
pub struct Strided {
    offset: isize,
    shape: Dims,
    strides: Strides,
}

impl Strided {
    /// All of a layout.
    pub fn of(layout: &Layout<'_>) -> Self {
        Self { offset: 0, shape: Dims::from_slice(layout.shape), strides: Strides::from_slice(layout.strides) }
    }

    /// All of a contiguous tensor.
    pub fn dense(shape: &[usize]) -> Self {
        Self { offset: 0, shape: Dims::from_slice(shape), strides: dense_strides(shape) }
    }

    pub fn offset(&self) -> isize {
        self.offset
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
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

    /// Keeps one position along `axis`, and drops the axis.
    pub fn select(&mut self, axis: usize, position: usize) {
        self.step(axis, position, 1, 1);
        self.shape.remove(axis);
        self.strides.remove(axis);
    }

    /// Adds an axis of length 1.
    pub fn insert(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
    }

    /// Makes axis `order[i]` the `i`th.
    pub fn permute(&mut self, order: &[usize]) {
        assert!(order.len() == self.shape.len() && (0..order.len()).all(|axis| order.contains(&axis)));
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        self.strides = order.iter().map(|&axis| self.strides[axis]).collect();
    }

    /// Replaces axis `first` with its diagonal with axis `second`, which is dropped.
    pub fn diagonal(&mut self, first: usize, second: usize) {
        assert!(first != second);
        self.shape[first] = self.shape[first].min(self.shape[second]);
        // An axis of length 1 may have any stride.
        self.strides[first] = self.strides[first].wrapping_add(self.strides[second]);
        self.shape.remove(second);
        self.strides.remove(second);
    }
}
