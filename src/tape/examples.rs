//! Knows which nodes belong to the one example that a `vmap` records its function on.
//!
//! Their values stand for a whole batch. Reading one on the host abandons the trace, and reading one after the trace has
//! ended is an error. Which nodes they are is worked out only when it is asked, so recording pays nothing.

use super::link::Link;
use super::node::{Core, Leaf, Op, Tensor, Traces};

/// The mark of a node whose trace has ended.
const ESCAPED: u32 = 1 << 31;

/// What a function recorded for one example.
pub struct Recording<'t> {
    /// The nodes that depend on the example, oldest first.
    pub nodes: Vec<Tensor<'t>>,
    /// The results of its sweeps, which are right only where they are finite.
    pub gradients: Vec<Tensor<'t>>,
}

impl Traces {
    fn mark(&self, x: Tensor<'_>) -> u32 {
        // These two are not on the list, and their ids mean nothing here.
        let is_unlisted = x.node().is_stand_in || matches!(x.node().op, Op::Leaf(Leaf::Gradient));
        x.node().id.checked_sub(self.first).filter(|_| !is_unlisted).map_or(0, |at| self.marks[at as usize])
    }

    /// Marks the nodes that have been recorded since the last time.
    fn catch_up(&mut self, core: &Core) {
        for y in core.since(self.first + self.marks.len() as u32) {
            let drawn = if matches!(y.node().op, Op::Leaf(Leaf::Seed)) { self.open } else { 0 };
            self.marks.push(y.node().inputs.iter().fold(drawn, |mark, &x| mark | self.mark(x)));
        }
    }
}

impl Core {
    /// The nodes from the one with this id on, oldest first.
    pub fn since(&self, first: u32) -> Vec<Tensor<'_>> {
        let newest = self.last().into_iter().flat_map(Tensor::history);
        let mut nodes: Vec<_> = newest.take((self.count() - first) as usize).collect();
        nodes.reverse();
        nodes
    }

    /// Lends `work` the traces, if this tape has ever had one.
    #[inline]
    fn with_traces<R: Default>(&self, work: impl FnOnce(&mut Traces) -> R) -> R {
        self.extras.borrow_mut().as_mut().and_then(|extras| extras.traces.as_mut()).map(work).unwrap_or_default()
    }

    /// Runs `work`, to which the newest node is the number of an example. Gives `None` if the trace was abandoned.
    pub fn trace(&self, work: impl FnOnce()) -> Option<Recording<'_>> {
        /// Ends the trace, even if `work` panics.
        struct Open<'a> {
            core: &'a Core,
            bit: u32,
            first: u32,
            gradients: usize,
        }
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.core.with_traces(|traces| {
                    traces.catch_up(self.core);
                    let marks = &mut traces.marks[(self.first - traces.first) as usize..];
                    marks.iter_mut().filter(|mark| **mark & self.bit != 0).for_each(|mark| *mark = ESCAPED);
                    (traces.open, traces.abandoned) = (traces.open & !self.bit, traces.abandoned & !self.bit);
                    traces.gradients.truncate(self.gradients);
                });
            }
        }
        let first = self.count() - 1;
        self.extras
            .borrow_mut()
            .get_or_insert_default()
            .traces
            .get_or_insert_with(|| Traces { first, ..Traces::default() });
        let (bit, gradients) = self.with_traces(|traces| {
            traces.catch_up(self);
            let bit = traces.open + 1;
            assert!(bit != ESCAPED, "vmap nests at most 31 deep");
            traces.marks[(first - traces.first) as usize] |= bit;
            traces.open |= bit;
            (bit, traces.gradients.len())
        });
        let _open = Open { core: self, bit, first, gradients };
        work();
        self.with_traces(|traces| {
            traces.catch_up(self);
            (traces.abandoned & bit == 0).then(|| Recording {
                nodes: self.since(first).into_iter().filter(|&y| traces.mark(y) & bit != 0).collect(),
                gradients: traces.gradients[gradients..].iter().map(|&node| self.follow(node)).collect(),
            })
        })
    }

    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.with_traces(|traces| traces.open != 0)
    }

    /// Notes that what is being traced has done something that cannot be batched.
    pub fn abandon_traces(&self) {
        self.with_traces(|traces| traces.abandoned = traces.open);
    }

    /// Notes that what is being traced took an ordinary sweep's result to be finite, for every example.
    pub fn rely_on(&self, gradient: Tensor<'_>) {
        self.with_traces(|traces| traces.gradients.extend((traces.open != 0).then(|| Link::to(gradient.node()))));
    }

    /// Runs `work`, which reads values but records the same whatever they are.
    pub fn unobserved<R>(&self, work: impl FnOnce() -> R) -> R {
        let (before, result) = (self.with_traces(|traces| traces.abandoned), work());
        self.with_traces(|traces| traces.abandoned = before);
        result
    }

    /// Notes that the value of `x` goes where the tape cannot follow it.
    #[inline]
    #[track_caller]
    pub fn observe(&self, x: Tensor<'_>) {
        if self.extras.borrow().is_some() {
            let mark = self.checked_mark(x);
            self.with_traces(|traces| traces.abandoned |= mark);
        }
    }

    /// The traces that `x` depends on.
    ///
    /// # Panics
    /// If one has ended.
    #[track_caller]
    pub fn checked_mark(&self, x: Tensor<'_>) -> u32 {
        let mark = self.with_traces(|traces| {
            traces.catch_up(self);
            traces.mark(x)
        });
        assert!(
            mark & ESCAPED == 0,
            "the `{}` at {} comes from a variable that escaped from the function of a vmap, and holds one example \
             alone: return that variable from the function",
            x.name(),
            x.node().site
        );
        mark
    }
}
