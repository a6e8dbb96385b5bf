//! Working memory for kernels, recycled so that a warm kernel does not allocate.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::take;
use std::ops::{Deref, DerefMut};

use crate::memory::{Buffer, GUARDED, Word};

/// A buffer this small is always kept.
const SMALL: usize = 1 << 20;
/// A larger buffer than this goes straight back to the allocator.
const HUGE: usize = 64 << 20;

#[derive(Default)]
struct Spare {
    buffer: Buffer,
    /// Whether a quarter of it has been used since the last [`free_idle_scratch`].
    needed: bool,
}

thread_local! {
    static SPARES: RefCell<Vec<Spare>> = const { RefCell::new(Vec::new()) };
}

/// Frees this thread's large buffers that it has not needed since the last call, and says whether it has any left.
pub fn free_idle_scratch() -> bool {
    let free = |spares: &mut Vec<Spare>| {
        spares.retain_mut(|spare| spare.buffer.bytes() <= SMALL || take(&mut spare.needed));
        spares.iter().any(|spare| spare.buffer.bytes() > SMALL)
    };
    SPARES.try_with(|spares| free(&mut spares.borrow_mut())).unwrap_or(false)
}

/// An aligned slice that holds zeros, or whatever its last user left.
pub struct Scratch<T> {
    spare: Spare,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Word> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let bytes = len.saturating_mul(size_of::<T>());
        let last = SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten();
        let fitting = last.filter(|spare| spare.buffer.bytes() >= bytes);
        let mut spare = fitting.unwrap_or_else(|| Spare { buffer: Buffer::zeroed(bytes), needed: true });
        spare.needed |= bytes >= spare.buffer.bytes() / 4;
        if GUARDED {
            spare.buffer.poison();
        }
        Self { spare, len, element: PhantomData }
    }
}

impl<T> Scratch<T> {
    pub(super) fn buffer(&self) -> &Buffer {
        &self.spare.buffer
    }

    pub(super) fn buffer_mut(&mut self) -> &mut Buffer {
        &mut self.spare.buffer
    }
}

impl<T: Word> Deref for Scratch<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        self.spare.buffer.slice(self.len)
    }
}

impl<T: Word> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.spare.buffer.slice_mut(self.len)
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if self.spare.buffer.bytes() <= HUGE && !GUARDED {
            // While the thread is ending there is nowhere to keep it.
            _ = SPARES.try_with(|spares| spares.borrow_mut().push(take(&mut self.spare)));
        }
    }
}
