//! A tape's memory: a bump allocator that keeps its capacity, and a free list on top of it for cotangents.

use std::alloc;
use std::cell::Cell;
use std::ptr;

use bumpalo::Bump;

use crate::kernel::Layout;

const LINE: usize = 64;
/// An arena this small is always kept.
const SMALL: usize = 16 << 20;
/// An arena this large is never kept.
const HUGE: usize = u32::MAX as usize;
/// How many times in a row an arena may be mostly unused before it shrinks.
const PATIENCE: u32 = 64;

#[derive(Default)]
pub struct Arena {
    bump: Bump,
    underused: u32,
}

impl Arena {
    #[inline]
    pub fn alloc<T: Copy>(&self, value: T) -> &T {
        self.bump.alloc(value)
    }

    #[inline]
    pub fn collect<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> &[T] {
        self.bump.alloc_slice_fill_iter(items)
    }

    /// A copy of a list that is usually short, for which `memcpy` is slow.
    #[inline(always)]
    pub fn copy<T: Copy>(&self, items: &[T]) -> &[T] {
        match *items {
            [] => &[],
            [a] => self.alloc([a]),
            [a, b] => self.alloc([a, b]),
            _ => self.bump.alloc_slice_copy(items),
        }
    }

    /// Uninitialised memory for any element type, on a cache line if it is as large as one.
    #[inline]
    pub fn bytes(&self, size: usize) -> *mut u8 {
        let layout = alloc::Layout::from_size_align(size, if size < LINE { 8 } else { LINE });
        self.bump.alloc_layout(layout.expect("a shape's size is checked")).as_ptr()
    }

    #[inline]
    pub fn keep_layout(&self, layout: &Layout<'_>) -> &Layout<'_> {
        let (shape, strides) = (self.copy(layout.shape), self.copy(layout.strides));
        self.alloc(Layout { shape, strides, len: layout.len, contiguous: layout.contiguous })
    }

    /// The contiguous layout of a shape.
    #[inline]
    #[track_caller]
    pub fn dense(&self, shape: &[usize]) -> &Layout<'_> {
        if shape.is_empty() {
            return Layout::SCALAR;
        }
        let strides = self.bump.alloc_slice_fill_copy(shape.len(), 1_isize);
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
        }
        self.alloc(Layout::new(self.copy(shape), strides))
    }

    /// Frees everything and keeps the largest block.
    #[inline]
    pub fn clear(&mut self) {
        self.bump.reset();
    }

    /// Frees everything and keeps one block that would have held it all, unless that has long been too much.
    pub fn recycle(&mut self) {
        let capacity = self.bump.allocated_bytes();
        let used = capacity - self.bump.chunk_capacity();
        self.underused = if capacity > SMALL && used < capacity / 4 { self.underused + 1 } else { 0 };
        self.bump.reset();
        if capacity > HUGE || self.underused > PATIENCE {
            *self = Self::default();
        } else if self.bump.allocated_bytes() < capacity {
            self.bump = Bump::new();
            self.bump = Bump::with_capacity(capacity);
        }
    }
}

/// Buffers whose sizes are powers of two. The one freed last, and so still in cache, is handed out first.
pub struct Pool {
    /// For each size, a list that is linked through the buffers' first words.
    free: [Cell<*mut u8>; usize::BITS as usize],
}

impl Default for Pool {
    fn default() -> Self {
        Self { free: [const { Cell::new(ptr::null_mut()) }; usize::BITS as usize] }
    }
}

impl Pool {
    #[inline]
    fn class(size: usize) -> usize {
        (size.max(LINE) - 1).ilog2() as usize + 1
    }

    #[inline(always)]
    pub fn take(&self, size: usize, arena: &Arena) -> *mut u8 {
        let list = &self.free[Self::class(size)];
        let first = list.get();
        if first.is_null() {
            return arena.bytes(1 << Self::class(size));
        }
        // SAFETY: `give` wrote the link.
        list.set(unsafe { *first.cast() });
        first
    }

    /// # Safety
    /// `buffer` must have come from `take` with this size, and not be used again.
    #[inline]
    pub unsafe fn give(&self, buffer: *mut u8, size: usize) {
        // SAFETY: a buffer is at least one aligned line.
        unsafe { *buffer.cast() = self.free[Self::class(size)].replace(buffer) };
    }
}
