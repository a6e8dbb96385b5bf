//! Working memory for kernels, recycled so that a warm kernel does not allocate.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::num::Element;
use crate::store::Buffer;

/// A larger buffer goes back to the allocator, so that one huge call does not pin its memory.
const KEPT_BYTES: usize = 64 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// An aligned slice that holds whatever its last user left.
pub struct Scratch<T> {
    buffer: Buffer,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let bytes = len.checked_mul(size_of::<T>()).expect("scratch size overflows");
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let buffer = spare.filter(|buffer| buffer.bytes() >= bytes).unwrap_or_else(|| Buffer::zeroed(bytes));
        Self { buffer, len, element: PhantomData }
    }
}

impl<T: Element> Deref for Scratch<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.buffer.slice()[..self.len]
    }
}

impl<T: Element> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer.slice_mut()[..self.len]
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if self.buffer.bytes() <= KEPT_BYTES {
            // While the thread is ending there is nowhere to keep it.
            _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.buffer)));
        }
    }
}
