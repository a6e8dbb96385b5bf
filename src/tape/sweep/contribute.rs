//! How a pullback hands over its inputs' shares of a cotangent.

use super::{Slot, State, Sweep};
use crate::device::cpu::map::copy;
use crate::device::cpu::{Target, View};
use crate::num::DType;
use crate::shape::Layout;
use crate::tape::linear::Unbroadcast;
use crate::tape::{Compute, Tape, Tensor, Window};

/// Each method does nothing for an input that this sweep does not need.
impl<'t> Sweep<'t> {
    /// Whether the pullback's ops go on the tape. If not, it may use kernels that have no derivative themselves.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.recording
    }

    #[inline]
    pub fn needs(&self, input: Tensor<'t>) -> bool {
        let slot = self.slots.get(input.node().id.wrapping_sub(self.first) as usize);
        input.node().tracked && slot.is_some_and(|slot| slot.state != State::Unneeded)
    }

    /// Adds `g` to the cotangent of `input`: summed if it is larger, broadcast if smaller, projected if complex.
    #[inline]
    pub fn pass(&mut self, input: Tensor<'t>, g: Tensor<'t>) {
        if !self.needs(input) {
            return;
        }
        let is_vacating =
            !self.recording && self.vacating == (g.data().data(), g.len()) && g.data().layout().contiguous;
        let fits = g.len() == input.len() && g.dtype() == input.dtype().compute();
        if is_vacating && fits && self.heir.is_none() && self.slot(input).state == State::Empty {
            self.heir = Some(input);
        } else {
            self.add(input, g);
        }
    }

    fn add(&mut self, input: Tensor<'t>, g: Tensor<'t>) {
        if input.is_empty() {
        } else if g.len() > input.len() || g.is_empty() {
            self.accumulate(input, Unbroadcast, &[g], input.dense_layout(), g.dtype());
        } else if self.recording {
            self.add_part(input, if g.len() == input.len() { g.reshaped(input.shape()) } else { g }, None);
        } else {
            let layout = if g.len() == input.len() { g.dense_layout() } else { input.dense_layout() };
            copy(g.data(), self.target(input, layout));
        }
    }

    /// Adds `g` to part of the cotangent of `input`, at a cost that does not depend on the rest of it.
    pub fn pass_to_window(&mut self, input: Tensor<'t>, window: Window<'t>, g: Tensor<'t>) {
        if !self.needs(input) {
        } else if window.is_all() {
            self.pass(input, g);
        } else if self.recording {
            self.add_part(input, g, Some(window));
        } else {
            let whole = self.target(input, input.dense_layout());
            window.put(g.data(), &mut if window.is_onto() { whole } else { whole.zeroed() });
        }
    }

    /// Passes on the result of `op`, which has this layout and type. In place, the op adds straight to the cotangent.
    #[inline]
    pub fn accumulate(
        &mut self,
        input: Tensor<'t>,
        op: impl Compute + 't,
        args: &[Tensor<'t>],
        layout: &'t Layout<'t>,
        dtype: DType,
    ) {
        if !self.recording {
            self.fill(input, layout, dtype, |out| op.run(args, out));
        } else if self.needs(input) {
            self.pass(input, self.core.compute(op, args, layout, dtype));
        }
    }

    /// Like [`accumulate`](Self::accumulate) for a bare kernel, and so only for a sweep in place.
    #[inline(always)]
    pub fn fill(&mut self, input: Tensor<'t>, layout: &'t Layout<'t>, dtype: DType, kernel: impl FnOnce(Target<'_>)) {
        if !self.needs(input) {
            return;
        }
        let fits = layout.len == input.len() && dtype == input.dtype().compute();
        let apart = (!fits).then(|| self.core.unfilled(layout, dtype));
        kernel(match apart {
            // SAFETY: the memory is new, and is read only below.
            Some(share) => unsafe { Target::new(share, false) },
            None => self.target(input, layout),
        });
        if let Some(share) = apart {
            assert!(!self.recording);
            self.add(input, self.core.constant(share));
        }
    }

    /// In a recorded sweep, pulls `g` back through the ops that `define` records: a fused op's route to higher orders.
    pub fn pull_through(&mut self, g: Tensor<'t>, define: impl FnOnce() -> Tensor<'t>) {
        assert!(self.recording);
        let start = self.core.count();
        let y = define();
        self.slots.resize((self.core.count() - self.first) as usize, Slot::EMPTY);
        self.mark_unneeded(y, start);
        if self.needs(y) {
            self.descend(y, g.converted(y.dtype().compute()), start, &mut |_, _| {});
        }
    }

    /// In a sweep in place, runs a user's code on a tape of its own, so that it cannot keep what the sweep will free.
    /// `work` hands back cotangents, each of its input's shape, through its second argument.
    pub fn aside(&mut self, work: impl FnOnce(&Tape<'t>, &mut dyn FnMut(Tensor<'t>, View<'_>))) {
        let temporary = self.core.temporary.take();
        work(&Tape::within(self.core), &mut |input, g| {
            if self.needs(input) {
                copy(g, self.target(input, input.dense_layout()));
            }
        });
        self.core.temporary.set(temporary);
    }
}
