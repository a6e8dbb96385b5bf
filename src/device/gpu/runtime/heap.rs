//! Which addresses are free.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A best-fit allocator, in which neighbouring gaps join.
#[derive(Default)]
pub struct Heap {
    /// The length of the gap at each address.
    gaps: BTreeMap<usize, usize>,
    /// The length and the address of each gap.
    by_length: BTreeSet<(usize, usize)>,
}

impl Heap {
    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let &(len, start) = self.by_length.range((bytes, 0)..).next()?;
        self.remove(start, len);
        if len > bytes {
            self.insert(start + bytes, len - bytes);
        }
        Some(start..start + bytes)
    }

    pub fn give(&mut self, range: Range<usize>) {
        let (before, after) = (self.gap_before(range.start), self.gaps.get(&range.end).copied().unwrap_or(0));
        for (start, len) in [(range.start - before, before), (range.end, after)] {
            if len > 0 {
                self.remove(start, len);
            }
        }
        self.insert(range.start - before, before + range.len() + after);
    }

    /// The length of the gap that ends at this address, or 0.
    pub fn gap_before(&self, address: usize) -> usize {
        let last = self.gaps.range(..address).next_back();
        last.filter(|&(start, len)| start + len == address).map_or(0, |(_, &len)| len)
    }

    fn insert(&mut self, start: usize, len: usize) {
        self.gaps.insert(start, len);
        self.by_length.insert((len, start));
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.gaps.remove(&start);
        self.by_length.remove(&(len, start));
    }
}
