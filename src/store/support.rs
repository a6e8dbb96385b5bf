//! The stretches of a gradient outside which it is zero, so that a step on a large table costs the rows that it has used.

use std::ops::Range;

#[derive(Clone, Default)]
pub struct Support {
    /// Of real numbers, in order and apart. The list keeps its memory while it says nothing.
    stretches: Vec<Range<usize>>,
    is_known: bool,
}

impl Support {
    #[inline(always)]
    pub fn get(&self) -> Option<&[Range<usize>]> {
        self.is_known.then_some(&self.stretches)
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.is_known = false;
    }

    /// The stretches may come in any order, and overlap.
    pub fn set(&mut self, stretches: impl Iterator<Item = Range<usize>>) {
        self.stretches.clear();
        self.stretches.extend(stretches);
        self.stretches.sort_unstable_by_key(|stretch| stretch.start);
        self.stretches.dedup_by(|next, merged| {
            let touches = next.start <= merged.end;
            merged.end = if touches { merged.end.max(next.end) } else { merged.end };
            touches
        });
        self.is_known = true;
    }

    /// The stretches or, if they are not known, all of `len`.
    #[inline(always)]
    pub fn within(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        self.get().unwrap_or_default().iter().cloned().chain((!self.is_known).then_some(0..len))
    }
}
