//! An owned tensor.

use crate::device::cpu::fused::update::{all_finite, magnitude_bound};
use crate::device::cpu::map::copy;
use crate::device::cpu::{Target, View, with_float};
use crate::memory::Buffer;
use crate::num::{DType, Element, Numeric, Stored, with_stored};
use crate::shape::{Dims, Layout, Strides, dense_strides};

/// A contiguous tensor of numbers whose type is a run-time value.
#[derive(Clone)]
pub struct Dense {
    buffer: Buffer,
    dtype: DType,
    shape: Dims,
    strides: Strides,
    len: usize,
    /// No part's magnitude exceeds it. Any write makes it infinite, until it is measured or set again.
    bound: f64,
}

impl Dense {
    #[track_caller]
    pub fn zeros(shape: &[usize], dtype: DType) -> Self {
        assert!(dtype.is_numeric());
        let strides = dense_strides(shape);
        let len = Layout::made_by("a parameter", shape, &strides).len;
        Self { buffer: Buffer::zeroed(len * dtype.size()), dtype, shape: shape.into(), strides, len, bound: 0.0 }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn layout(&self) -> Layout<'_> {
        Layout { shape: &self.shape, strides: &self.strides, len: self.len, contiguous: true }
    }

    /// The tensor under any contiguous layout of its length, such as its own.
    #[inline]
    pub fn view<'a>(&'a self, layout: &'a Layout<'a>) -> View<'a> {
        assert!(layout.len == self.len);
        self.buffer.view(layout, self.dtype)
    }

    /// Like [`view`](Self::view), to write to.
    #[inline]
    pub fn target<'a>(&'a mut self, layout: &'a Layout<'a>, accumulate: bool) -> Target<'a> {
        assert!(layout.len == self.len);
        self.bound = f64::INFINITY;
        self.buffer.target(layout, self.dtype, accumulate)
    }

    /// Copies or adds `from`, which may have another type and any layout.
    pub fn assign(&mut self, from: View<'_>, accumulate: bool) {
        let (shape, strides) = (self.shape.clone(), self.strides.clone());
        copy(from, self.target(&Layout::new(&shape, &strides), accumulate));
    }

    fn count<T: Stored>(&self) -> usize {
        assert!(T::DTYPE == self.dtype || T::DTYPE == self.dtype.real());
        self.len * self.dtype.size() / size_of::<T>()
    }

    /// The elements, or their real and imaginary parts.
    pub fn slice<T: Numeric + Stored>(&self) -> &[T] {
        self.buffer.slice(self.count::<T>())
    }

    pub fn slice_mut<T: Element>(&mut self) -> &mut [T] {
        self.bound = f64::INFINITY;
        self.buffer.slice_mut(self.count::<T>())
    }

    /// Like [`slice_mut`](Self::slice_mut), for a change after which the [`bound`](Self::bound) still holds.
    pub fn slice_mut_within_bound<T: Element>(&mut self) -> &mut [T] {
        self.buffer.slice_mut(self.count::<T>())
    }

    /// A number that no part's magnitude exceeds. It is not finite if none is known.
    #[inline]
    pub fn bound(&self) -> f64 {
        self.bound
    }

    #[inline]
    pub fn set_bound(&mut self, bound: f64) {
        self.bound = bound;
    }

    /// Renews the [`bound`](Self::bound) from the elements, which are not halves, and says whether all are finite.
    #[inline]
    pub fn measure(&mut self) -> bool {
        with_float!(self.dtype, T => {
            self.bound = magnitude_bound::<T>(self.slice());
            self.bound.is_finite() || all_finite::<T>(self.slice())
        })
    }

    /// The elements, or their real and imaginary parts, whatever their type.
    pub fn parts(&self) -> impl Iterator<Item = f64> + use<> {
        let layout = self.layout();
        let view = self.view(&layout);
        with_stored!(self.dtype.real(), T => view.slice::<T>().iter().map(|x| x.as_f64()).collect::<Vec<_>>())
            .into_iter()
    }

    /// Sets the [`parts`](Self::parts), and takes no more numbers than there are of those.
    pub fn set_parts(&mut self, numbers: impl Iterator<Item = f64>) {
        let (shape, strides, real) = (self.shape.clone(), self.strides.clone(), self.dtype.real());
        let layout = Layout::new(&shape, &strides);
        let out = self.target(&layout, false);
        with_stored!(real, T => out.slice::<T>().iter_mut().zip(numbers).for_each(|(out, x)| *out = T::of(x)));
    }
}
