//! Bytes that are handed out in order and freed together. They start as zeros.

use std::cell::{Cell, RefCell};
use std::ops::Add;
use std::ptr;

use super::buffer::{Buffer, LINE};

/// How many bytes some memory holds, and the most of them that were used at once.
#[derive(Clone, Copy, Default)]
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

/// The smallest block, and the most by which a new one exceeds those that it replaces, unless one value needs more.
const GROWTH: [usize; 2] = [64 << 10, 256 << 20];

/// A bump allocator that walks its blocks in order, so that the same requests again land where they did before.
/// If it is `GUARDED`, each request gets a block of its own, for a sanitizer to watch.
pub struct Region<const GUARDED: bool> {
    blocks: RefCell<Vec<Buffer>>,
    /// How many blocks have been entered or passed over.
    entered: Cell<usize>,
    /// The start of the current block, and how many bytes from there on are free.
    base: Cell<*mut u8>,
    room: Cell<usize>,
    /// The bytes of the blocks entered since the last `clear`, and the most that were handed out before it.
    offered: Cell<usize>,
    peak: usize,
}

impl<const GUARDED: bool> Default for Region<GUARDED> {
    fn default() -> Self {
        let (blocks, entered, room, offered, peak) = Default::default();
        Self { blocks, entered, base: Cell::new(ptr::without_provenance_mut(LINE)), room, offered, peak }
    }
}

impl<const GUARDED: bool> Region<GUARDED> {
    /// Memory whose alignment is a power of two, up to a cache line. `None` if it is not to be had.
    #[inline(always)]
    pub fn take(&self, size: usize, align: usize) -> Option<*mut u8> {
        if size > self.room.get() || GUARDED {
            self.find_room(size)?;
        }
        self.room.set((self.room.get() - size) & !(align - 1));
        Some(self.base.get().wrapping_add(self.room.get()))
    }

    #[cold]
    fn find_room(&self, size: usize) -> Option<()> {
        let (blocks, entered) = (&mut *self.blocks.borrow_mut(), self.entered.get());
        if let Some(passed) = blocks[entered..].iter().position(|block| block.bytes() >= size) {
            self.enter(blocks, entered + passed);
            return Some(());
        }
        // The blocks that are too small give way to one that holds as much, so that growing shapes leave none behind.
        let ample = || bytes_in(&blocks[entered..]) + (bytes_in(blocks) / 2).clamp(GROWTH[0], GROWTH[1]);
        let wanted = if GUARDED { size } else { size.max(ample()).checked_next_multiple_of(LINE)? };
        blocks.truncate(entered);
        blocks.push(Buffer::try_zeroed(wanted).or_else(|| Buffer::try_zeroed(size.next_multiple_of(8)))?);
        self.enter(blocks, entered);
        Some(())
    }

    #[inline]
    fn enter(&self, blocks: &mut [Buffer], index: usize) {
        self.base.set(blocks[index].data_mut());
        self.offered.set(self.offered.get() - self.room.get() + blocks[index].bytes());
        self.room.set(blocks[index].bytes());
        self.entered.set(index + 1);
    }

    /// Frees all that was taken, and keeps the blocks.
    #[inline(always)]
    pub fn clear(&mut self) {
        let taken = *self.offered.get_mut() - *self.room.get_mut();
        self.peak = self.peak.max(taken);
        if GUARDED {
            *self = Self::default();
        } else if *self.entered.get_mut() == 1 {
            *self.room.get_mut() = *self.offered.get_mut();
        } else if taken > 0 {
            self.rewind();
        }
    }

    #[cold]
    fn rewind(&mut self) {
        (self.offered, self.room) = Default::default();
        self.enter(&mut self.blocks.borrow_mut(), 0);
    }

    /// Clears it, and tells how it was used since the last call.
    pub fn recycle(&mut self) -> Usage {
        self.clear();
        Usage { held: bytes_in(self.blocks.get_mut()), used: std::mem::take(&mut self.peak) }
    }
}

fn bytes_in(blocks: &[Buffer]) -> usize {
    blocks.iter().map(Buffer::bytes).sum()
}
