//! The nodes whose pullbacks have yet to run.

use crate::tape::link::Link;

/// A set of nodes that gives the newest first. A bit for each node, and one for each 64 of those, let it pass quickly
/// over the stretches of a tape that a sweep does not reach.
#[derive(Default)]
pub struct Pending {
    /// The newest node, if it is known. It is then not among the others, and most nodes never get there.
    newest: Option<(u32, Link)>,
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
        match self.newest {
            Some((newest, _)) if id == newest => {}
            Some((newest, other)) if id > newest => {
                self.newest = Some((id, node));
                self.mark(newest, other);
            }
            None if self.len == 0 || self.is_above_all(id) => self.newest = Some((id, node)),
            _ => self.mark(id, node),
        }
    }

    #[inline(always)]
    fn is_above_all(&self, id: u32) -> bool {
        let word = id as usize / 64;
        word > self.top || (word == self.top && self.words[word] >> (id % 64) == 0)
    }

    #[inline(always)]
    fn mark(&mut self, id: u32, node: Link) {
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
        if let Some((id, node)) = self.newest {
            self.newest = self.newest.filter(|_| id < first);
            return (id >= first).then_some(node);
        }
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_gives_what_an_ordered_set_does() {
        let (nodes, mut random) = ([0_u8; 20_000], fastrand::Rng::with_seed(0));
        let (mut pending, mut set) = (Pending::default(), BTreeSet::new());
        pending.reserve(nodes.len());
        for round in 0..100_000 {
            let id = random.u32(..[20_000, 200, 5][round / 100 % 3]);
            if random.u8(..5) < 2 {
                pending.insert(id, Link::to(&nodes[id as usize]));
                set.insert(id);
            } else {
                let first = if random.bool() { 0 } else { id };
                let newest = set.last().copied().filter(|&newest| newest >= first && set.remove(&newest));
                assert!(pending.pop_from(first) == newest.map(|id| Link::to(&nodes[id as usize])));
            }
        }
    }
}
