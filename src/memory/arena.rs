//! A tape's memory: bump allocators that keep their capacity, and a free list on top of them for cotangents.

use std::cell::Cell;
use std::ops::Add;
use std::ptr;

use bumpalo::Bump;

use super::region::Region;
use crate::num::DType;
use crate::shape::Layout;
use crate::store::{GUARDED, LINE};

/// A byte of a NaN in every floating-point type.
const NAN: u8 = u8::MAX;

/// Kernels get their results' memory as slices, so that lies where every byte is already valid for its type.
#[derive(Default)]
pub struct Arena {
    /// Nodes and what they point at, apart from their values.
    bump: Bump,
    numbers: Region,
    /// Only ever zeros and ones.
    masks: Region,
}

/// How many bytes some memory holds, and the most of them that a tape used at once.
#[derive(Clone, Copy)]
pub struct Usage {
    pub held: usize,
    pub used: usize,
}

impl Add for Usage {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { held: self.held + other.held, used: self.used + other.used }
    }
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

    /// Memory for `size` bytes of `dtype`, which holds zeros or what an earlier value left. `None` if there is none.
    #[inline(always)]
    pub fn bytes(&self, size: usize, dtype: DType) -> Option<*mut u8> {
        let bytes = if dtype == DType::Bool { &self.masks } else { &self.numbers }.take(size)?.as_ptr();
        if GUARDED && dtype != DType::Bool {
            // SAFETY: they have just been taken.
            unsafe { bytes.write_bytes(NAN, size) };
        }
        Some(bytes)
    }

    #[inline]
    pub fn keep_layout(&self, layout: &Layout<'_>) -> &Layout<'_> {
        let (shape, strides) = (self.copy(layout.shape), self.copy(layout.strides));
        self.alloc(Layout { shape, strides, len: layout.len, contiguous: layout.contiguous })
    }

    /// The contiguous layout of a shape that the op with this name makes.
    #[inline(always)]
    #[track_caller]
    pub fn dense(&self, op: &str, shape: &[usize]) -> &Layout<'_> {
        if shape.is_empty() {
            return Layout::SCALAR;
        }
        if let [len] = *shape {
            return self.alloc(Layout::made_by(op, self.alloc([len]), &[1]));
        } else if let [rows, columns] = *shape {
            let (shape, strides) = self.alloc(([rows, columns], [columns as isize, 1]));
            return self.alloc(Layout::made_by(op, shape, strides));
        }
        let strides = self.bump.alloc_slice_fill_copy(shape.len(), 1_isize);
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
        }
        self.alloc(Layout::made_by(op, self.copy(shape), strides))
    }

    /// Frees everything, and keeps the memory of values and the largest block of nodes.
    #[inline]
    pub fn clear(&mut self) {
        #[inline(never)]
        fn clear_values(arena: &mut Arena) {
            arena.numbers.clear();
            arena.masks.clear();
        }
        self.bump.reset();
        // Most pullbacks make none.
        if self.numbers.taken() | self.masks.taken() != 0 {
            clear_values(self);
        }
    }

    /// Frees everything, and keeps memory that would have held it all.
    pub fn recycle(&mut self) -> Usage {
        let held = self.bump.allocated_bytes();
        let nodes = Usage { held, used: held - self.bump.chunk_capacity() };
        self.bump.reset();
        if self.bump.allocated_bytes() < held {
            self.bump = Bump::new();
            self.bump = Bump::try_with_capacity(held).unwrap_or_default();
        }
        nodes + self.numbers.recycle() + self.masks.recycle()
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
            let bytes = arena.bytes(if GUARDED { size } else { 1 << Self::class(size) }, DType::F32);
            return bytes.unwrap_or_else(|| panic!("out of memory for a gradient of {size} bytes"));
        }
        // SAFETY: `give` wrote the link.
        list.set(unsafe { *first.cast() });
        first
    }

    /// # Safety
    /// `buffer` must have come from `take` with this size, and not be used again.
    #[inline]
    pub unsafe fn give(&self, buffer: *mut u8, size: usize) {
        // SAFETY: a buffer has that size, and is at least one aligned line unless it is guarded.
        unsafe {
            if GUARDED {
                buffer.write_bytes(NAN, size);
            } else {
                *buffer.cast() = self.free[Self::class(size)].replace(buffer);
            }
        }
    }
}
