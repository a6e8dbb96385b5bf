//! Pulling a cotangent back through ops that are recorded during the sweep: a definition, or a checkpoint's function.

use smallvec::SmallVec;

use super::state::{Mode, Sweep};
use crate::prim::{Alias, Fused, ViewOp};
use crate::tape::node::Tensor;

impl<'t> Sweep<'t> {
    /// The pullback of a fused primitive that has a [`Fused::Pullback`]. A recorded sweep takes the definition instead.
    pub fn pull_fused(
        &mut self,
        fused: &'t Fused<'t>,
        [y, g]: [Tensor<'t>; 2],
        define: &dyn Fn(&[Tensor<'t>]) -> Tensor<'t>,
    ) {
        match self.mode {
            Mode::InPlace => self.accumulate_each(fused, y, g),
            _ => self.pull_through(y.node().inputs, g, define),
        }
    }

    /// Pulls `g` back to `inputs`, and to the parameters that `define` reads, through the ops that it records.
    /// It is given new variables for the inputs, so to a derivative that it takes they are independent.
    pub fn pull_through(&mut self, inputs: &[Tensor<'t>], g: Tensor<'t>, define: &dyn Fn(&[Tensor<'t>]) -> Tensor<'t>) {
        let (core, first) = (g.core(), g.core().count());
        let enter = |&x: &Tensor<'t>| match self.mode {
            Mode::InPlace if x.original().is_constant() => core.constant_like(x),
            Mode::InPlace => core.variable(x.node().value),
            _ if x.is_constant() => x,
            _ => core.view(&ViewOp::Alias(Alias::Var), &[x]),
        };
        let own: SmallVec<[_; 8]> = inputs.iter().map(enter).collect();
        let y = define(&own);
        if self.mode == Mode::InPlace {
            return self.pull_through_scratch(inputs, &own, y, g);
        }
        self.make_slots();
        if self.has_targets {
            self.mark_needed(y, first);
        }
        if self.needs(y) {
            self.descend(y, g.converted(y.dtype().compute()), first, None);
        }
    }

    /// Sweeps the scratch tape. Its parameters add straight to this sweep's cotangents, however large they are.
    fn pull_through_scratch(&mut self, inputs: &[Tensor<'t>], own: &[Tensor<'t>], y: Tensor<'t>, g: Tensor<'t>) {
        let (core, scratch) = (self.core, self.scratch());
        let params = scratch.trainable().filter_map(|(key, own)| Some((core.known_param(key)?, own)));
        let pairs: SmallVec<[_; 16]> = inputs.iter().copied().zip(own.iter().copied()).chain(params).collect();
        let mut targets = pairs.iter().filter(|(outer, _)| self.needs(*outer)).map(|&(_, own)| own);
        let mut inner = Sweep::to(y, &mut targets, Mode::InPlace, self.rules).gathering();
        let is_lent = |i: usize, sweep: &mut Self| i >= inputs.len() && sweep.slot(pairs[i].0).is_reached;
        let lent: SmallVec<[_; 16]> = (0..pairs.len()).map(|i| is_lent(i, self)).collect();
        for (&(outer, own), _) in pairs.iter().zip(&lent).filter(|(_, lent)| **lent) {
            inner.lend(own, self.out(outer, outer.layout()));
        }
        inner.run(y, scratch.constant(g.node().value), None);
        for (&(outer, own), _) in pairs.iter().zip(&lent).filter(|(_, lent)| !**lent) {
            inner.cotangent(own).inspect(|&part| self.pass(outer, scratch.constant(part)));
        }
    }
}
