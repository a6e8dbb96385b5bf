//! How a pullback adds to its inputs' cotangents. Each method does nothing for an input that the sweep does not need.

use super::state::{Mode, Sweep};
use super::workspace::State;
use crate::prim::{Assemble, Fold, Fused, Pick, Place, Prim, Value};
use crate::shape::{Layout, Reduced, Window};
use crate::tape::memory::{convert, values};
use crate::tape::node::Tensor;

/// A cotangent with fewer elements is swept whole sooner than its stretches are listed. So is one that gets a part of over
/// this share of it.
const SPARSE_FROM: usize = 1 << 14;
const SPARSE_SHARE: usize = 4;

impl<'t> Sweep<'t> {
    /// Adds `g` to the cotangent of `input`: summed if it is larger, broadcast if smaller, projected if complex.
    /// One of the same length is taken in row-major order, whatever its shape.
    #[inline(always)]
    pub fn pass(&mut self, input: Tensor<'t>, g: Tensor<'t>) {
        if self.needs(input) && !input.is_empty() {
            self.add(input, g);
        }
    }

    fn add(&mut self, input: Tensor<'t>, g: Tensor<'t>) {
        if g.len() > input.len() || g.is_empty() {
            let sum = Prim::Reduce(Fold::Sum, broadcast_axes(g.shape(), input.shape()));
            self.accumulate_fitting(input, g.dtype() == input.dtype(), sum, &[g]);
        } else if self.mode != Mode::InPlace {
            self.add_part(input, Place::Whole, [if g.len() == input.len() { g.reshaped(input.shape()) } else { g }; 2]);
        } else {
            let own = self.layout_for(input);
            match self.layout_as(own, g.layout()) {
                Some(layout) if self.donate(input, g, || g.layout().matches(layout)) => {}
                Some(layout) => self.copy_to(input, &g.node().value, layout),
                None if g.len() == own.len => self.copy_to(input, &g.reshaped(own.shape).node().value, own),
                None => self.copy_to(input, &g.node().value, own),
            }
        }
    }

    /// Like `pass(input, g.through(window))`.
    #[inline(always)]
    pub fn pass_window_of(&mut self, input: Tensor<'t>, g: Tensor<'t>, window: Window<'t>) {
        if self.mode == Mode::InPlace
            && self.needs(input)
            && input.layout().has_shape(window.shape())
            && input.len() < g.len()
        {
            self.copy_to(input, &g.node().value.part(window, self.scratch().arena()), self.layout_for(input));
        } else if self.needs(input) {
            self.pass(input, g.through("slice", window));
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

    #[inline(always)]
    fn copy_to(&mut self, input: Tensor<'t>, g: &Value<'t>, layout: &'t Layout<'t>) {
        let out = self.out(input, layout);
        self.scratch().run(&convert(out.value().dtype()), &[g], out);
    }

    /// Lets `input` take over the buffer of the cotangent being pulled back, if `g` is all of that and lies as its own
    /// cotangent would.
    #[inline(always)]
    fn donate(&mut self, input: Tensor<'t>, g: Tensor<'t>, lies_alike: impl FnOnce() -> bool) -> bool {
        let value = &g.node().value;
        let is_whole = g.len() == input.len() && self.donated == Some((value.buffer(), g.len())) && value.offset() == 0;
        let is_free = is_whole && self.donee.is_none() && self.slot(input).state == State::Empty;
        let takes = is_free && g.dtype() == input.dtype().compute() && lies_alike();
        if takes {
            self.donee = Some(input.original());
        }
        takes
    }

    /// Adds `g` to a window of the cotangent of `input`, at a cost that does not depend on the rest of it.
    pub fn pass_to_window(&mut self, input: Tensor<'t>, window: Window<'t>, g: Tensor<'t>) {
        if !self.needs(input) {
        } else if let (true, Window::Run { start, .. }) = (self.stays_sparse(input, g), window) {
            self.place(input, input.layout(), Place::Window(window), &[g]);
            self.list_stretches(input, [start].into_iter(), g.len());
        } else if matches!(window, Window::Run { .. }) && g.len() == input.len() {
            self.pass(input, g);
        } else if self.mode != Mode::InPlace {
            self.add_part(input, Place::Window(window), [g; 2]);
        } else if matches!(self.slot(input).state, State::Owned | State::Lent | State::Sparse) {
            let out = self.out(input, self.layout_for(input)).part(window, self.scratch().arena());
            self.scratch().run(&convert(out.value().dtype()), values(&[g]), out);
        } else {
            let own = self.layout_for(input);
            if !self.donate(input, g, || window.place(own, |offset, part| offset == 0 && g.layout().matches(part))) {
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
            let stays_sparse = pick == Pick { axis: 0, each: false } && self.stays_sparse(input, g);
            self.place(input, input.layout(), Place::Picked(pick), &[g.contiguous(), indices]);
            if stays_sparse {
                let width = input.len() / input.shape()[0];
                self.list_stretches(input, indices.host().slice::<usize>().iter().map(|row| row * width), width);
            }
        }
    }

    /// Whether the cotangent of `input` is zero but for the stretches listed so far, and `g` is worth listing too.
    #[inline(always)]
    fn stays_sparse(&mut self, input: Tensor<'t>, g: Tensor<'t>) -> bool {
        input.len() >= SPARSE_FROM.max(SPARSE_SHARE * g.len())
            && matches!(self.slot(input).state, State::Reserved | State::Sparse)
    }

    fn list_stretches(&mut self, input: Tensor<'t>, starts: impl Iterator<Item = usize>, len: usize) {
        self.slot(input).state = State::Sparse;
        self.stretches().extend(starts.map(|start| (input.node().id, start..start + len)));
    }

    fn place(&mut self, input: Tensor<'t>, layout: &'t Layout<'t>, place: Place<'t>, args: &[Tensor<'t>]) {
        let (out, arena) = (self.out(input, layout), self.scratch().arena());
        let covers = matches!(place, Place::Window(_)) && args[0].len() == layout.len;
        let (dtype, places) = (out.value().dtype(), arena.alloc([place]));
        let whole = arena.alloc(Assemble { name: "add", layout, dtype, places, overwrites: covers, covers });
        self.scratch().run(&Prim::Assemble(whole), values(args), out);
    }

    /// Whether this sweep runs `prim` as it is, which need have no pullback.
    #[inline(always)]
    fn runs(&self, prim: &Prim<'t>) -> bool {
        self.mode == Mode::InPlace && if let Prim::Fused(fused) = prim { self.core.supports(fused) } else { true }
    }

    /// The result of a primitive of a pullback, which has one. The arguments need not be [operable](Self::operable).
    #[inline(always)]
    pub fn evaluate(&self, prim: Prim<'t>, args: &[Tensor<'t>]) -> Tensor<'t> {
        let scratch = self.scratch();
        if !self.runs(&prim) {
            return self.expand(prim, args);
        }
        scratch.unlisted(scratch.compute(&prim, values(args), [prim.result(0, values(args), scratch.arena())])[0])
    }

    fn expand(&self, prim: Prim<'t>, args: &[Tensor<'t>]) -> Tensor<'t> {
        let scratch = self.scratch();
        let operable = || scratch.collect(args.iter().map(|arg| scratch.unlisted(arg.node().value)));
        (self.rules.expand)(prim, if self.mode == Mode::InPlace { operable() } else { args })
    }

    /// Like [`accumulate`](Self::accumulate) and quicker, if the result `fits`: if it is known to have the length of
    /// `input` and the type that this computes in, and the primitive not to broadcast to it.
    #[inline(always)]
    pub fn accumulate_fitting(&mut self, input: Tensor<'t>, fits: bool, prim: Prim<'t>, args: &[Tensor<'t>]) {
        if !self.needs(input) {
        } else if fits && self.runs(&prim) && input.layout().contiguous {
            self.scratch().run(&prim, values(args), self.out(input, input.layout()));
        } else {
            self.accumulate(input, prim, args);
        }
    }

    /// [Passes](Self::pass) on the result of a primitive. In place, that adds straight to the cotangent.
    #[inline(never)]
    pub fn accumulate(&mut self, input: Tensor<'t>, prim: Prim<'t>, args: &[Tensor<'t>]) {
        if !self.needs(input) || input.is_empty() {
            return;
        }
        if self.runs(&prim) {
            let (layout, dtype) = prim.result(0, values(args), self.scratch().arena());
            let layout = self.layout_as(self.layout_for(input), layout);
            if let Some(layout) = layout.filter(|_| dtype == input.dtype().compute()) {
                return self.scratch().run(&prim, values(args), self.out(input, layout));
            }
        }
        self.add(input, self.evaluate(prim, args));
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
            self.scratch().run_for_each(&Prim::Fused(Fused::Pullback(fused)), values(&args), &mut outs[..inputs.len()]);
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
