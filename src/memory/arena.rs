//! A bump allocator for plain data, such as nodes and layouts.

#![expect(unsafe_code)]

use std::slice;

use super::region::{Region, Usage};

/// Nothing in it moves or is dropped. All is freed at once.
#[derive(Default)]
pub struct Arena(Region<false>);

impl Arena {
    #[inline(always)]
    fn room<T>(&self, count: usize) -> *mut T {
        const { assert!(align_of::<T>() <= 8) };
        let room = size_of::<T>().checked_mul(count).and_then(|bytes| self.0.take(bytes, 8));
        room.expect("out of memory for a tape's nodes").cast()
    }

    #[inline(always)]
    pub fn alloc<T: Copy>(&self, value: T) -> &T {
        let room = self.room::<T>(1);
        // SAFETY: the room is new and aligned, and lasts until `clear`, which borrows the arena uniquely.
        unsafe {
            room.write(value);
            &*room
        }
    }

    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the memory is new")]
    pub fn collect<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> &mut [T] {
        let count = items.len();
        let (room, mut written) = (self.room::<T>(count), 0);
        // SAFETY: as for `alloc`, and the slice has only what was written.
        unsafe {
            for item in items.take(count) {
                room.add(written).write(item);
                written += 1;
            }
            slice::from_raw_parts_mut(room, written)
        }
    }

    /// A copy of a list that is usually short, for which `memcpy` is slow.
    #[inline(always)]
    pub fn copy<T: Copy>(&self, items: &[T]) -> &[T] {
        match *items {
            [] => &[],
            [a] => self.alloc([a]),
            [a, b] => self.alloc([a, b]),
            _ => self.collect(items.iter().copied()),
        }
    }

    /// Frees everything, and keeps the memory.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Clears it, and tells how it was used since the last call.
    pub fn recycle(&mut self) -> Usage {
        self.0.recycle()
    }
}
