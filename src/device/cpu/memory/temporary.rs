//! A tensor in scratch memory.

use super::scratch::Scratch;
use super::view::{Target, View};
use crate::num::DType;
use crate::shape::{Dims, Layout, Strides, dense_strides};

/// A contiguous tensor of numbers that lasts no longer than a kernel.
pub struct Temporary {
    words: Scratch<f64>,
    shape: Dims,
    strides: Strides,
    dtype: DType,
}

impl Temporary {
    /// `write` must fill it.
    pub fn new(shape: &[usize], dtype: DType, write: impl FnOnce(Target<'_>)) -> Self {
        let strides = dense_strides(shape);
        let layout = Layout::new(shape, &strides);
        let mut words = Scratch::new((layout.len * dtype.size()).div_ceil(8));
        write(words.buffer_mut().target(&layout, dtype, false));
        Self { words, shape: Dims::from_slice(shape), strides, dtype }
    }

    pub fn with_view<R>(&self, read: impl FnOnce(View<'_>) -> R) -> R {
        read(self.words.buffer().view(&Layout::new(&self.shape, &self.strides), self.dtype))
    }
}
