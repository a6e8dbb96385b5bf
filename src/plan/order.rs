//! Puts ops in an order in which elementwise ones stand together, as chains.
//!
//! A product starts a chain if that is where its result goes next. One chain is open at a time. Any other op moves
//! before it if it can, and otherwise waits behind it.

use super::outline::{Outline, Use, Work};

/// How many large ops may move before one chain, and how many may wait behind it. Their results, or their inputs, then
/// need memory at the same time.
const HOISTED: usize = 3;
const POSTPONED: usize = 8;

/// The ops, in steps. A step is one op or one chain.
#[derive(Default)]
pub struct Order {
    ops: Vec<u32>,
    ends: Vec<u32>,
}

/// How the ops of a group have used a buffer.
#[derive(Clone, Copy, Default)]
struct Touch {
    group: u32,
    is_written: bool,
    is_unaligned: bool,
}

/// Ops that have yet to get their place.
struct Group {
    /// Touches with another number are those of earlier groups.
    number: u32,
    ops: Vec<u32>,
    touches: Vec<Touch>,
}

impl Group {
    fn new(buffers: usize) -> Self {
        Self { number: 1, ops: Vec::new(), touches: vec![Touch::default(); buffers] }
    }

    fn push(&mut self, op: u32, uses: &[Use]) {
        self.ops.push(op);
        for used in uses {
            let touch = &mut self.touches[used.buffer as usize];
            if touch.group != self.number {
                *touch = Touch { group: self.number, ..Touch::default() };
            }
            touch.is_written |= used.writes;
            touch.is_unaligned |= !used.is_aligned;
        }
    }

    /// For each use that must come after the group's, whether it is enough that it does so element by element.
    fn dependencies(&self, uses: &[Use]) -> impl Iterator<Item = bool> {
        uses.iter().filter_map(|used| {
            let touch = self.touches[used.buffer as usize];
            (touch.group == self.number && (used.writes || touch.is_written))
                .then_some(used.is_aligned && !touch.is_unaligned)
        })
    }

    fn precedes(&self, uses: &[Use]) -> bool {
        self.dependencies(uses).next().is_some()
    }

    fn take(&mut self) -> impl Iterator<Item = u32> {
        self.number += 1;
        self.ops.drain(..)
    }
}

/// For each op, whether it is a product whose result is next used by an op that can follow it.
fn heads(outline: &Outline) -> Vec<bool> {
    let (mut heads, mut next) = (vec![false; outline.ops.len()], vec![None::<Work>; outline.buffers.len()]);
    for op in (0..outline.ops.len() as u32).rev() {
        let (work, uses) = (outline.work(op), outline.uses_of(op));
        if let (Work::Product { .. }, Some(result)) = (work, uses.last()) {
            heads[op as usize] = next[result.buffer as usize].is_some_and(|next| next.follows(work));
        }
        uses.iter().for_each(|used| next[used.buffer as usize] = used.is_aligned.then_some(work));
    }
    heads
}

impl Order {
    pub fn of(outline: &Outline) -> Self {
        let [mut chain, mut behind] = [(); 2].map(|()| Group::new(outline.buffers.len()));
        let (mut order, mut hoisted, mut postponed) = (Self::default(), 0, 0);
        for (op, is_head) in (0..).zip(heads(outline)) {
            let (work, uses) = (outline.work(op), outline.uses_of(op));
            let fits = chain.ops.first().is_some_and(|&first| work.follows(outline.work(first)));
            let is_ready = || chain.dependencies(uses).all(|by_element| by_element) && !behind.precedes(uses);
            let joins = fits && postponed < POSTPONED && is_ready();
            if joins || is_head || matches!(work, Work::Elementwise { .. }) {
                if !joins {
                    order.close(&mut chain, &mut behind);
                    (hoisted, postponed) = (0, 0);
                }
                chain.push(op, uses);
                continue;
            }
            let weight = usize::from(work != Work::Small);
            if chain.ops.is_empty() || !(hoisted + weight > HOISTED || chain.precedes(uses) || behind.precedes(uses)) {
                order.push([op]);
                hoisted += weight;
            } else {
                behind.push(op, uses);
                postponed += weight;
            }
        }
        order.close(&mut chain, &mut behind);
        order
    }

    fn close(&mut self, chain: &mut Group, behind: &mut Group) {
        if !chain.ops.is_empty() {
            self.push(chain.take());
        }
        behind.take().for_each(|op| self.push([op]));
    }

    fn push(&mut self, step: impl IntoIterator<Item = u32>) {
        self.ops.extend(step);
        self.ends.push(self.ops.len() as u32);
    }

    pub fn steps(&self) -> impl Iterator<Item = &[u32]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.ops[start as usize..end as usize])
    }
}
