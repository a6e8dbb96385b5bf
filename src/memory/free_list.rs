//! Buffers that wait to be used again.

use super::buffer::{GUARDED, LINE};

/// Buffers whose sizes are powers of two. The one freed last, and so still in cache, is handed out first.
pub struct FreeList<H>(Vec<Vec<H>>);

impl<H> Default for FreeList<H> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<H> FreeList<H> {
    /// The logarithm of the size of the buffers that serve for this many bytes.
    #[inline(always)]
    fn class(bytes: usize) -> usize {
        (bytes.max(LINE) - 1).ilog2() as usize + 1
    }

    /// A free buffer, or else the size to allocate.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Result<H, usize> {
        let class = Self::class(bytes);
        self.0.get_mut(class).and_then(Vec::pop).ok_or(if GUARDED { bytes } else { 1 << class })
    }

    #[inline(always)]
    pub fn give(&mut self, buffer: H, bytes: usize) {
        let class = Self::class(bytes);
        if self.0.len() <= class {
            self.0.resize_with(class + 1, Vec::new);
        }
        if !GUARDED {
            self.0[class].push(buffer);
        }
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }
}
