//! How a pullback adds to its inputs' cotangents. Each method does nothing for an input that the sweep does not need.

use super::state::{Mode, Sweep};
use crate::prim::{Assemble, Fold, Fused, Pick, Place, Prim, Value};
use crate::shape::{Layout, Reduced, Window};
use crate::tape::memory::convert;
use crate::tape::node::Tensor;
use crate::tape::record::values;
use crate::tape::workspace::State;

impl<'t> Sweep<'t> {
    /// Adds `g` to the cotangent of `input`: summed if it is larger, broadcast if smaller, projected if complex.
    /// One of the same length is taken in row-major order, whatever its shape.
    pub fn pass(&mut self, input: Tensor<'t>, g: Tensor<'t>) {
        if !self.needs(input) {
        } else if g.len() > input.len() || (g.is_empty() && !input.is_empty()) {
            self.accumulate(input, Prim::Reduce(Fold::Sum, broadcast_axes(g.shape(), input.shape())), &[g]);
        } else if input.is_empty() {
        } else if self.mode != Mode::InPlace {
            self.add_part(input, Place::Whole, [if g.len() == input.len() { g.reshaped(input.shape()) } else { g }; 2]);
        } else {
            let own = self.layout_for(input);
            match self.layout_as(own, g.layout()) {
                Some(layout) if self.donate(input, g, g.layout().matches(layout), 0) => {}
                Some(layout) => self.copy_to(input, g, layout),
                None => self.copy_to(input, if g.len() == own.len { g.reshaped(own.shape) } else { g }, own),
            }
        }
    }

    /// A layout in the shape of `like` for the buffer of a cotangent that has the layout `own`, if there is one.
    #[inline(always)]
    fn layout_as(&self, own: &'t Layout<'t>, like: &'t Layout<'t>) -> Option<&'t Layout<'t>> {
        match own.contiguous {
            true if own.len == like.len => Some(self.scratch().arena().row_major(like)),
            _ => own.has_shape(like.shape).then_some(own),
        }
    }

    fn copy_to(&mut self, input: Tensor<'t>, g: Tensor<'t>, layout: &'t Layout<'t>) {
        let out = self.out(input, layout);
        self.core.run(&convert(out.value().dtype()), values(&[g]), &mut [Some(out)]);
    }

    /// Lets `input` take over the buffer of the cotangent being pulled back, if `g` is all of that and lies as its own
    /// cotangent would, from `offset` on.
    #[inline(always)]
    fn donate(&mut self, input: Tensor<'t>, g: Tensor<'t>, lies_alike: bool, offset: isize) -> bool {
        let value = g.node().value;
        let is_whole = self.donated == Some((value.buffer(), input.len())) && g.len() == input.len();
        let fits = lies_alike && value.offset() == 0 && offset == 0 && g.dtype() == input.dtype().compute();
        let takes = is_whole && fits && self.donee.is_none() && self.slot(input).state == State::Empty;
        if takes {
            self.donee = Some(input.original());
        }
        takes
    }

    /// Adds `g` to a window of the cotangent of `input`, at a cost that does not depend on the rest of it.
    pub fn pass_to_window(&mut self, input: Tensor<'t>, window: Window<'t>, g: Tensor<'t>) {
        if !self.needs(input) {
        } else if matches!(window, Window::Run { .. }) && g.len() == input.len() {
            self.pass(input, g);
        } else if self.mode != Mode::InPlace {
            self.add_part(input, Place::Window(window), [g; 2]);
        } else {
            let own = self.layout_for(input);
            if !window.place(own, |offset, part| self.donate(input, g, g.layout().matches(part), offset)) {
                self.place(input, own, Place::Window(window), &[g]);
            }
        }
    }

    /// Adds `g` to the elements of the cotangent of `input` that `indices` pick.
    pub fn pass_to_picked(&mut self, input: Tensor<'t>, pick: Pick, indices: Tensor<'t>, g: Tensor<'t>) {
        if !self.needs(input) {
        } else if self.mode != Mode::InPlace {
            self.add_part(input, Place::Picked(pick), [g.contiguous(), indices]);
        } else {
            self.place(input, input.layout(), Place::Picked(pick), &[g.contiguous(), indices]);
        }
    }

    fn place(&mut self, input: Tensor<'t>, layout: &'t Layout<'t>, place: Place<'t>, args: &[Tensor<'t>]) {
        let (out, arena) = (self.out(input, layout), self.scratch().arena());
        let covers = matches!(place, Place::Window(_)) && args[0].len() == layout.len;
        let (dtype, places) = (out.value().dtype(), arena.alloc([place]));
        let whole = arena.alloc(Assemble { name: "add", layout, dtype, places, overwrites: covers, covers });
        self.core.run(&Prim::Assemble(whole), values(args), &mut [Some(out)]);
    }

    /// Whether this sweep runs `prim` as it is, which need have no pullback.
    #[inline(always)]
    fn runs(&self, prim: &Prim<'t>) -> bool {
        self.mode == Mode::InPlace && if let Prim::Fused(fused) = prim { self.core.supports(fused) } else { true }
    }

    /// The result of a primitive of a pullback.
    #[inline]
    pub fn evaluate(&self, prim: Prim<'t>, args: &[Tensor<'t>]) -> Tensor<'t> {
        if self.runs(&prim) { args[0].core().apply(prim, args) } else { (self.rules.expand)(prim, args) }
    }

    /// [Passes](Self::pass) on the result of a primitive. In place, that adds straight to the cotangent.
    pub fn accumulate(&mut self, input: Tensor<'t>, prim: Prim<'t>, args: &[Tensor<'t>]) {
        if !self.needs(input) || input.is_empty() {
            return;
        }
        if self.runs(&prim) {
            let (layout, dtype) = prim.result(0, values(args), self.scratch().arena());
            let layout = self.layout_as(self.layout_for(input), layout);
            if let Some(layout) = layout.filter(|_| dtype == input.dtype().compute()) {
                return self.core.run(&prim, values(args), &mut [Some(self.out(input, layout))]);
            }
        }
        self.pass(input, self.evaluate(prim, args));
    }

    /// Runs the [`Fused::Pullback`] of the primitive that made `y`, in a sweep in place.
    pub(super) fn accumulate_each(&mut self, fused: &'t Fused<'t>, y: Tensor<'t>, g: Tensor<'t>) {
        let (inputs, scratch) = (y.node().inputs, self.scratch());
        let results = (0..Prim::Fused(*fused).results()).map(|result| y.result(result));
        let args: smallvec::SmallVec<[_; 9]> = inputs.iter().copied().chain(results).chain([g.contiguous()]).collect();
        // An input that stands twice cannot get both parts at once.
        let (mut outs, mut repeated): ([_; 6], [Option<Value<'t>>; 6]) = Default::default();
        for (i, &input) in inputs.iter().enumerate().filter(|(_, input)| !input.is_empty()) {
            if !self.needs(input) {
            } else if inputs[..i].iter().any(|other| other.node().id == input.node().id) {
                let (value, out) = scratch.unfilled(input.layout(), input.dtype());
                (repeated[i], outs[i]) = (Some(value), Some(out));
            } else {
                outs[i] = Some(self.out(input, input.layout()));
            }
        }
        if outs.iter().any(Option::is_some) {
            self.core.run(&Prim::Fused(Fused::Pullback(fused)), values(&args), &mut outs[..inputs.len()]);
        }
        for (&input, part) in inputs.iter().zip(repeated) {
            part.inspect(|&part| self.pass(input, scratch.constant(part)));
        }
    }
}

/// The axes of `wide` along which `narrow` is broadcast to it.
fn broadcast_axes(wide: &[usize], narrow: &[usize]) -> Reduced {
    let extra = wide.len().saturating_sub(narrow.len());
    let mut sizes = narrow.iter().rev();
    let axes = (0..wide.len()).rev().filter(|_| sizes.next().is_none_or(|&size| size == 1));
    let bits: u32 = axes.fold(0, |bits, axis| bits | 1 << axis);
    Reduced { bits, kept: bits.count_ones() as usize > extra }
}
