//! Owned memory, aligned for the widest vectors.

use std::slice;

use crate::num::{Element, Numeric, Stored};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Bytes that can be seen as any number type. The length is rounded up to whole cache lines.
#[derive(Clone, Default)]
pub struct Buffer(Vec<Line>);

impl Buffer {
    pub fn zeroed(bytes: usize) -> Self {
        Self(vec![Line([0; 64]); bytes.div_ceil(64)])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }

    pub fn slice<T: Numeric + Stored>(&self) -> &[T] {
        // SAFETY: the lines are aligned for any element, and every bit pattern is a number.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.bytes() / size_of::<T>()) }
    }

    pub fn slice_mut<T: Element>(&mut self) -> &mut [T] {
        // SAFETY: as for `slice`.
        unsafe { slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.bytes() / size_of::<T>()) }
    }
}
