//! The blocks of memory that handles name: where each lies, when queued work uses it, and what the host knows of it.

use std::ops::Range;

use super::heap::Heap;

/// The order of queued work. Uploads have even times and kernels odd ones, and work of one time is independent.
pub type Time = usize;

/// Some bytes of a block.
#[derive(Clone, PartialEq)]
pub struct Span {
    pub block: usize,
    pub bytes: Range<usize>,
}

/// What the host knows of a span, until it is written.
pub enum Fact {
    /// It holds indices that are all below this.
    Below(usize),
    Holds(Vec<u8>),
}

struct Use {
    bytes: Range<usize>,
    time: Time,
    writes: bool,
}

#[derive(Default)]
struct Block {
    addresses: Range<usize>,
    /// By work that has not been submitted.
    uses: Vec<Use>,
    facts: Vec<(Range<usize>, Fact)>,
}

#[derive(Default)]
pub struct Blocks {
    pub heap: Heap,
    all: Vec<Block>,
    vacant: Vec<usize>,
    /// Those with uses.
    used: Vec<usize>,
    /// Freed, with the time of their last use. To use them again would make independent work wait.
    retired: Vec<(Range<usize>, Time)>,
    /// The last use of any retired block that has gone back to the heap since the last submission.
    recycled: Option<Time>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn covers(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.start && b.end <= a.end
}

impl Blocks {
    pub fn allocate(&mut self, bytes: usize) -> Option<usize> {
        let addresses = self.heap.take(bytes)?;
        let block = self.vacant.pop().unwrap_or_else(|| {
            self.all.push(Block::default());
            self.all.len() - 1
        });
        self.all[block].addresses = addresses;
        if let Some(time) = self.recycled {
            self.note_use(&Span { block, bytes: 0..bytes }, true, time);
        }
        Some(block)
    }

    pub fn free(&mut self, block: usize) {
        let Block { addresses, uses, facts } = &mut self.all[block];
        match uses.drain(..).map(|used| used.time).max() {
            Some(time) => self.retired.push((std::mem::take(addresses), time)),
            None => self.heap.give(std::mem::take(addresses)),
        }
        facts.clear();
        self.vacant.push(block);
    }

    pub fn retired_bytes(&self) -> usize {
        self.retired.iter().map(|(addresses, _)| addresses.len()).sum()
    }

    /// Returns the retired blocks to the heap. Work on any block allocated from now on waits for their last use.
    pub fn recycle(&mut self) {
        for (addresses, time) in self.retired.drain(..) {
            self.heap.give(addresses);
            self.recycled = self.recycled.max(Some(time));
        }
    }

    /// Forgets the uses, since later work runs after all that has been submitted.
    pub fn submitted(&mut self) {
        self.used.drain(..).for_each(|block| self.all[block].uses.clear());
        self.recycle();
        self.recycled = None;
    }

    pub fn addresses(&self, span: &Span) -> Range<usize> {
        let whole = &self.all[span.block].addresses;
        assert!(span.bytes.end <= whole.len(), "a tensor lies within its buffer");
        whole.start + span.bytes.start..whole.start + span.bytes.end
    }

    /// The first time at which a span can be read, or written.
    pub fn ready(&self, span: &Span, writes: bool) -> Time {
        let conflicts = |used: &&Use| (writes || used.writes) && overlap(&used.bytes, &span.bytes);
        self.all[span.block].uses.iter().filter(conflicts).map(|used| used.time + 1).max().unwrap_or(0)
    }

    pub fn note_use(&mut self, span: &Span, writes: bool, time: Time) {
        let Block { uses, facts, .. } = &mut self.all[span.block];
        if uses.is_empty() {
            self.used.push(span.block);
        }
        if writes {
            uses.retain(|used| used.time > time || !covers(&span.bytes, &used.bytes));
            facts.retain(|(bytes, _)| !overlap(bytes, &span.bytes));
        }
        // A weight may be read thousands of times in a row.
        let same = uses.pop_if(|last| !writes && !last.writes && last.bytes == span.bytes);
        let time = same.map_or(time, |last| last.time.max(time));
        uses.push(Use { bytes: span.bytes.clone(), time, writes });
    }

    pub fn note_fact(&mut self, span: &Span, fact: Fact) {
        self.all[span.block].facts.push((span.bytes.clone(), fact));
    }

    /// The facts that hold for all of a span, each with the span's place in what it is about.
    fn facts(&self, span: &Span) -> impl Iterator<Item = (&Fact, usize)> {
        let known = self.all[span.block].facts.iter().filter(|(bytes, _)| covers(bytes, &span.bytes));
        known.map(|(bytes, fact)| (fact, span.bytes.start - bytes.start))
    }

    pub fn contents(&self, span: &Span) -> Option<&[u8]> {
        self.facts(span).find_map(|(fact, start)| match fact {
            Fact::Holds(bytes) => Some(&bytes[start..][..span.bytes.len()]),
            Fact::Below(_) => None,
        })
    }

    pub fn bound(&self, span: &Span) -> Option<usize> {
        self.facts(span).filter_map(|(fact, _)| if let Fact::Below(bound) = *fact { Some(bound) } else { None }).min()
    }
}
