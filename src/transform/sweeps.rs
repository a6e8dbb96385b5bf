//! Runs a sweep, and runs it again with care if a gradient is not finite.
//!
//! An ordinary sweep multiplies as IEEE does, so a zero that meets an infinity gives NaN. If its results are finite
//! they are therefore right, and only if not does it matter which zeros were strong.

use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::ops::RULES;
use crate::prim::{Prim, Value, ViewOp};
use crate::store::Grads;
use crate::tape::{Mode, Sweep, Tensor, Watch};

/// A sweep that has run.
pub struct Swept<'t> {
    pub sweep: Sweep<'t>,
    /// The variables and targets that it reached, oldest first, with their cotangents.
    pub results: &'t [(Tensor<'t>, Value<'t>)],
}

/// The cotangent of a node among the [results](Swept::results) of a sweep.
pub fn found_in<'t>(results: &[(Tensor<'t>, Value<'t>)], node: Tensor<'t>) -> Option<Value<'t>> {
    let position = results.binary_search_by_key(&node.node().id, |(own, _)| own.node().id).ok()?;
    Some(results[position].1)
}

impl<'t> Tensor<'t> {
    /// A sweep from this node that has yet to run: to `targets`, or else to every variable.
    pub(crate) fn sweep(self, targets: Option<&[Self]>, mode: Mode) -> Sweep<'t> {
        match targets {
            Some(targets) => Sweep::to(self, &mut targets.iter().copied(), mode, &RULES),
            None => Sweep::to_all(self, mode, &RULES),
        }
    }

    /// Pulls `seed` back, in `mode` if that gives finite results and otherwise with care.
    #[track_caller]
    pub(crate) fn swept(self, seed: Self, targets: Option<&[Self]>, mode: Mode) -> Swept<'t> {
        self.swept_rounding(seed, targets, mode, false)
    }

    /// Like [`swept`](Self::swept). If it `may_round`, a cotangent of a half type may come back in that type.
    #[track_caller]
    pub(crate) fn swept_rounding(self, seed: Self, targets: Option<&[Self]>, mode: Mode, may_round: bool) -> Swept<'t> {
        if mode == Mode::InPlace {
            self.core().plan_large_gradients();
        }
        let (core, mut sweep) = (self.core(), self.sweep(targets, mode).gathering());
        // Only a recorded sweep does the same whatever the values are.
        if mode != Mode::Recorded {
            core.observe(self);
            core.observe(seed);
        }
        sweep.run(self, seed, None);
        let results = core.at_caller(|| sweep.results());
        let cotangents = core.collect(core.collect(results.iter().map(|&(_, cotangent)| cotangent)).iter());
        let mut round = || {
            if may_round {
                sweep.round(results);
            }
        };
        if mode == Mode::Careful || core.are_finite_along_with(cotangents, &mut round) {
            if mode == Mode::Recorded && core.is_tracing() {
                results.iter().flat_map(|&(x, _)| sweep.result(x)).for_each(|gradient| core.rely_on(gradient));
            }
            return Swept { sweep, results };
        }
        drop(sweep);
        // Only a gradient that can be differentiated again depends on how its seed varies.
        self.swept(if mode == Mode::InPlace { seed.detach() } else { seed }, targets, Mode::Careful)
    }

    /// Has an ordinary sweep write the gradient by each parameter straight into `grads`, which must hold none and lie
    /// on the CPU. The caller must see whether they are finite. To `watch`, the gradient of a parameter is whole once the
    /// sweep has passed its node.
    pub(crate) fn sweep_into(self, seed: Self, grads: &mut Grads, watch: Option<Watch<'_, 't>>) {
        let core = self.core();
        let Some(store) = core.params() else { return };
        let sweep = match core.has_variables() {
            true => Sweep::to(self, &mut core.trainable().map(|(_, leaf)| leaf), Mode::InPlace, &RULES),
            false => Sweep::to_all(self, Mode::InPlace, &RULES),
        };
        if watch.is_some() { sweep } else { sweep.gathering() }.run_into(self, seed, store, grads, watch);
    }

    /// Panics if one of `targets`, which this node does not depend on, is a view of elements that it does depend on.
    /// The zero gradient by such a view is never what was meant.
    #[track_caller]
    pub(crate) fn check_unreached(self, seed: Self, targets: impl Iterator<Item = Self>) {
        let is_view = |x: &Self| {
            matches!(x.prim(), Some(Prim::Convert(_) | Prim::View(ViewOp::Window(..) | ViewOp::Broadcast(_))))
        };
        let steps = |target: Self| std::iter::successors(Some(target), |x| is_view(x).then(|| x.node().inputs[0]));
        let views: Vec<_> = targets.filter(is_view).collect();
        let bases: Vec<_> = views.iter().flat_map(|&view| steps(view).last()).collect();
        if bases.is_empty() {
            return;
        }
        let mut swept = self.swept(seed, Some(&bases), Mode::InPlace);
        for (view, base) in views.into_iter().zip(bases) {
            let Some(whole) = swept.sweep.result(base) else { continue };
            let cuts: Vec<_> = steps(view)
                .filter_map(|x| x.prim().filter(|prim| matches!(prim, Prim::View(_)) && is_view(&x)))
                .collect();
            let part = cuts.into_iter().rev().fold(whole, |x, &prim| self.core().apply(prim, &[x.contiguous()]));
            assert!(
                part.ne(0.0).count() == 0,
                "gradient by the `{}` at {}: the result was not computed from this view, but from the tensor that it \
                 shows. Take the gradient by that tensor, and the view of the gradient",
                view.name(),
                view.node().site
            );
        }
    }

    /// A variable that this node depends on other than through `inputs`, if there is one.
    pub(crate) fn variable_beside(self, inputs: &[Self]) -> Option<Self> {
        let mut ids: SmallVec<[_; 8]> = inputs.iter().map(|x| x.node().id).collect();
        ids.sort_unstable();
        let (mut pending, mut nodes) = (BinaryHeap::from([(self.node().id, 0)]), vec![self]);
        let mut last = None;
        while let Some((id, position)) = pending.pop() {
            let y = nodes[position];
            if last.replace(id) == Some(id) || ids.binary_search(&id).is_ok() || y.is_constant() {
                continue;
            } else if y.is_variable() || id < ids[0] {
                return Some(y);
            }
            let reached = match y.prim() {
                Some(Prim::View(_)) => &y.node().inputs[..1],
                _ => y.node().inputs,
            };
            pending.extend(reached.iter().enumerate().map(|(i, input)| (input.node().id, nodes.len() + i)));
            nodes.extend(reached);
        }
        None
    }
}
