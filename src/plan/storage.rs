//! Gives each buffer a place, which it hands on after its last use.

use std::ops::Range;

use super::order::Order;
use super::outline::{Need, Outline, Work};
use crate::memory::LINE;

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// Memory of its own.
    Own,
    /// This many bytes into the pool of numbers, or that of masks.
    Pool(usize),
    /// It never leaves its chain, so only a block of it exists at a time: at this offset, in bytes for each element.
    Block(usize),
}

/// How a step runs.
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// Whether it has several ops, or one that overwrites its input.
    pub is_chain: bool,
    /// The bytes that its blocks take for each element.
    pub width: usize,
}

#[derive(Default)]
pub struct Storage {
    pub homes: Vec<Home>,
    pub runs: Vec<Run>,
    /// The last op that uses each buffer.
    pub last_ops: Vec<u32>,
    /// The bytes of the pool of numbers, and of that of masks.
    pub pools: [usize; 2],
}

/// The free stretches of a pool, the one freed last at the end.
#[derive(Default)]
struct Gaps {
    free: Vec<Range<usize>>,
    top: usize,
}

impl Gaps {
    /// Older gaps are forgotten, so that planning takes linear time.
    const MOST: usize = 256;

    /// The best fit and, among equals, the one most likely to be in cache.
    fn take(&mut self, bytes: usize) -> usize {
        let fitting = (0..self.free.len()).rev().filter(|&i| self.free[i].len() >= bytes);
        let at_top = || self.free.iter().position(|gap| gap.end == self.top);
        let found = fitting.min_by_key(|&i| self.free[i].len()).or_else(at_top);
        let gap = found.map_or(self.top..self.top, |i| self.free.remove(i));
        let end = gap.start + bytes;
        self.free.extend((end < gap.end).then_some(end..gap.end));
        self.top = self.top.max(end);
        gap.start
    }

    fn give(&mut self, mut gap: Range<usize>) {
        while let Some(i) = self.free.iter().position(|other| other.end == gap.start || other.start == gap.end) {
            let other = self.free.remove(i);
            gap = gap.start.min(other.start)..gap.end.max(other.end);
        }
        if self.free.len() >= Self::MOST {
            self.free.remove(0);
        }
        self.free.push(gap);
    }
}

/// When a buffer is used.
#[derive(Clone, Copy, Default)]
struct Span {
    /// The steps of its first use, its last, and its last that is not aligned. They count from 1.
    first: usize,
    last: usize,
    unaligned: usize,
    last_op: u32,
}

fn spans(outline: &Outline, order: &Order) -> Vec<Span> {
    let mut spans = vec![Span::default(); outline.buffers.len()];
    for (step, ops) in (1..).zip(order.steps()) {
        for (&op, used) in ops.iter().flat_map(|op| outline.uses_of(*op).iter().map(move |used| (op, used))) {
            let span = &mut spans[used.buffer as usize];
            let first = if span.first == 0 { step } else { span.first };
            *span =
                Span { first, last: step, unaligned: if used.is_aligned { span.unaligned } else { step }, last_op: op };
        }
    }
    spans
}

/// The state of [`Storage::of`].
struct Placing<'a> {
    outline: &'a Outline,
    spans: Vec<Span>,
    homes: Vec<Home>,
    gaps: [Gaps; 2],
    step: usize,
    run: Run,
    /// The blocks that this step no longer needs, by the logarithm of their elements' size.
    blocks: [Vec<usize>; 5],
    /// The places in the pools that it no longer needs, each with whether the step itself may use it again.
    vacated: Vec<(usize, Need, bool)>,
}

impl Placing<'_> {
    fn place(&mut self, buffer: usize, work: Work) {
        let (need, span) = (self.outline.buffers[buffer], self.spans[buffer]);
        if need.is_lasting || self.homes[buffer] != Home::Own {
            return;
        }
        let is_aligned = span.unaligned != self.step;
        self.homes[buffer] = match work.extent() {
            Some((len, _)) if is_aligned && span.last == self.step => {
                let size = need.bytes / len;
                Home::Block(self.blocks[size.ilog2() as usize].pop().unwrap_or_else(|| {
                    self.run.width += size;
                    self.run.width - size
                }))
            }
            _ => match self.vacated.iter().rposition(|&(_, old, is_free)| is_aligned && is_free && old == need) {
                Some(at) => {
                    self.run.is_chain = true;
                    Home::Pool(self.vacated.swap_remove(at).0)
                }
                None => Home::Pool(self.gaps[usize::from(need.is_mask)].take(need.bytes.next_multiple_of(LINE))),
            },
        };
    }

    /// Frees those of an op's buffers that it is the last to use.
    fn vacate(&mut self, op: u32, written_too: bool) {
        for used in self.outline.uses_of(op).iter().filter(|used| written_too || !used.writes) {
            let buffer = used.buffer as usize;
            let (need, span) = (self.outline.buffers[buffer], &mut self.spans[buffer]);
            if span.last_op != op {
                continue;
            }
            span.last_op = u32::MAX;
            match (self.homes[buffer], self.outline.work(op).extent()) {
                (Home::Block(offset), Some((len, _))) => {
                    self.blocks[(need.bytes / len).ilog2() as usize].push(offset);
                }
                (Home::Pool(offset), _) => self.vacated.push((offset, need, span.unaligned != self.step)),
                _ => {}
            }
        }
    }

    fn place_step(&mut self, ops: &[u32]) -> Run {
        (self.step, self.run) = (self.step + 1, Run { is_chain: ops.len() > 1, width: 0 });
        for &op in ops {
            let work = self.outline.work(op);
            if let Work::Elementwise { in_place: true, .. } = work {
                self.vacate(op, false);
            }
            self.outline.uses_of(op).iter().for_each(|used| self.place(used.buffer as usize, work));
            self.vacate(op, true);
        }
        self.blocks.iter_mut().for_each(Vec::clear);
        for (offset, need, _) in self.vacated.drain(..) {
            self.gaps[usize::from(need.is_mask)].give(offset..offset + need.bytes.next_multiple_of(LINE));
        }
        Run { is_chain: self.run.is_chain || self.run.width > 0, ..self.run }
    }
}

impl Storage {
    /// Where a buffer that never leaves its chain lies among the blocks.
    #[inline]
    pub fn block_of(&self, buffer: usize) -> usize {
        let Home::Block(offset) = self.homes[buffer] else { unreachable!("any other has memory") };
        offset
    }

    pub fn of(outline: &Outline, order: &Order) -> Self {
        let (gaps, step, run, blocks, vacated) = Default::default();
        let (spans, homes) = (spans(outline, order), vec![Home::Own; outline.buffers.len()]);
        let last_ops = spans.iter().map(|span| span.last_op).collect();
        let mut placing = Placing { outline, spans, homes, gaps, step, run, blocks, vacated };
        let runs = order.steps().map(|ops| placing.place_step(ops)).collect();
        Self { runs, last_ops, homes: placing.homes, pools: placing.gaps.map(|gaps| gaps.top) }
    }
}
