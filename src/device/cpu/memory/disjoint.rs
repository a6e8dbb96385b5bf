//! An output that threads write in parts which are not runs of whole rows.

use std::marker::PhantomData;
use std::slice;

/// A slice that hands out parts of itself through a shared reference.
#[derive(Clone, Copy)]
pub struct Disjoint<'a, T> {
    data: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: whoever takes a part vouches that no other thread has it.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(elements: &'a mut [T]) -> Self {
        Self { data: elements.as_mut_ptr(), len: elements.len(), borrow: PhantomData }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `len` elements from `start` on.
    ///
    /// # Safety
    /// No other part that is in use may overlap it.
    #[inline(always)]
    pub unsafe fn part(self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: it is within the slice, and the caller has it alone.
        unsafe { slice::from_raw_parts_mut(self.data.add(start), len) }
    }
}
