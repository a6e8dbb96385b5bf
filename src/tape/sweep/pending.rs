//! The nodes whose pullbacks have yet to run.

use crate::tape::link::Link;

/// A set of nodes that gives the newest first. A bit for each node, and one for each 64 of those, let it pass quickly
/// over the stretches of a tape that a sweep does not reach.
#[derive(Default)]
pub struct Pending {
    nodes: Vec<Option<Link>>,
    words: Vec<u64>,
    /// A bit for each word that is not 0.
    summary: Vec<u64>,
    len: usize,
    /// No later word has a bit set.
    top: usize,
}

impl Pending {
    /// Makes room for the ids below `count`.
    pub fn reserve(&mut self, count: usize) {
        if count > self.nodes.len() {
            self.nodes.resize(count, None);
            self.words.resize(count.div_ceil(64), 0);
            self.summary.resize(count.div_ceil(64 * 64), 0);
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, id: u32, node: Link) {
        let (word, bit) = (id as usize / 64, 1 << (id % 64));
        self.nodes[id as usize] = Some(node);
        self.len += usize::from(self.words[word] & bit == 0);
        self.words[word] |= bit;
        self.summary[word / 64] |= 1 << (word % 64);
        self.top = self.top.max(word);
    }

    /// Takes the newest node, if it is one from `first` on.
    #[inline(always)]
    pub fn pop_from(&mut self, first: u32) -> Option<Link> {
        if self.len == 0 {
            return None;
        }
        if self.words[self.top] == 0 {
            let group = self.summary[..=self.top / 64].iter().rposition(|&words| words != 0)?;
            self.top = 64 * group + self.summary[group].ilog2() as usize;
        }
        let bit = self.words[self.top].ilog2();
        let id = 64 * self.top + bit as usize;
        if id < first as usize {
            return None;
        }
        self.len -= 1;
        self.words[self.top] &= !(1 << bit);
        self.summary[self.top / 64] &= !(u64::from(self.words[self.top] == 0) << (self.top % 64));
        let node = self.nodes[id];
        self.top = if self.len == 0 { 0 } else { self.top };
        node
    }
}
