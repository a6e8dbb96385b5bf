//! An update as ops on a tape: a user's rule anywhere, and any rule on a device.
//!
//! The new tensors are computed beside the old ones, so nothing changes before all are known to be sound.

use super::state::overflow_threshold;
use super::stepper::{Stepper, Weights};
use crate::inspect::NotFinite;
use crate::num::{Arithmetic, Random};
use crate::ops::Keep;
use crate::prim::{Method, Settings, Update, is_sound};
use crate::store::{Grads, Key, Params};
use crate::tape::{Core, Tape, Tensor, values};

/// Replaces a weight and its moments, given the gradient, the parameter's rate and decay, and the number of the update.
type Rule<'a, 't> = dyn FnMut(&mut [Tensor<'t>], Tensor<'t>, Settings, u64) + 'a;

/// One parameter's weight and moments, as [`State::fetch`](super::state::State::fetch) gives them.
struct Change<'t> {
    key: Key,
    old: Vec<Tensor<'t>>,
    new: Vec<Tensor<'t>>,
    /// The new weight, in the parameter's own precision.
    rounded: Tensor<'t>,
}

impl Stepper {
    /// [`run_in_place`](Self::run_in_place) on any device.
    #[track_caller]
    pub(super) fn run<const N: usize>(
        &mut self,
        method: Method,
        rate: f64,
        params: Weights<'_>,
        grads: &mut Grads,
        mut settings: impl FnMut(f64, u64) -> Settings,
    ) -> Result<(), NotFinite> {
        match params {
            Weights::Own(params) if params.device().is_cpu() => {
                self.run_in_place::<N>((method, rate), params, grads, settings)
            }
            _ => {
                let tape = Tape::on(params.get().device());
                let mut sent = Vec::<(Settings, Tensor<'_>)>::new();
                self.run_on_tape((tape.core(), rate), params, grads, N - 1, &mut |tensors, gradient, own, number| {
                    let own = settings(own.rate, number).with_decay_of(own);
                    // Most parameters have the same settings, which then cross to the device once.
                    let is_alike =
                        |(other, vector): &&(Settings, Tensor<'_>)| *other == own && vector.dtype() == gradient.dtype();
                    let vector = sent.iter().find(is_alike).map(|&(_, vector)| vector).unwrap_or_else(|| {
                        sent.push((own, gradient.settings(own)));
                        sent[sent.len() - 1].1
                    });
                    gradient.descend(Update { method, decays: own.decays() }, vector, tensors);
                })
            }
        }
    }

    /// One step of a rule that keeps this many moments, all or nothing.
    #[track_caller]
    pub(super) fn run_on_tape<'t>(
        &mut self,
        (core, rate): (&'t Core, f64),
        mut params: Weights<'_>,
        grads: &mut Grads,
        moments: usize,
        rule: &mut Rule<'_, 't>,
    ) -> Result<(), NotFinite> {
        let store = params.get();
        let (rates, mut changes) = (self.begin(rate, store, grads), Vec::new());
        let seeds = Random::new(store.seed).branch(u64::MAX - 2).branch(self.memory.steps);
        for (key, gradient) in grads.gradients.iter() {
            let (own, state, entry) = (self.settings_for(key, rates), self.memory.of(key), store.entry(key));
            let old = state.fetch(core, moments, &entry.value);
            let mut new = old.clone();
            core.tape().set_seed(seeds.branch(key.index as u64).bits());
            let (is_table, gradient) = (gradient.layout().shape.len() > 1, core.fetch_reals(gradient));
            rule(&mut new, gradient, own, state.steps + 1);
            if self.is_lazy && is_table && !gradient.is_empty() {
                let is_used = gradient.abs().max_over(Keep(&Vec::from_iter(1..gradient.ndim() as isize)[..])).gt(0.0);
                new.iter_mut().zip(&old).for_each(|(new, &old)| *new = Tensor::select(is_used, *new, old));
            }
            if let Some(position) = (0..=moments).find(|&i| new[i].shape() != old[i].shape()) {
                let (what, shape) = (self.describe(position, entry), new[position].shape());
                panic!("{what} has the shape {shape:?}, not {:?}", old[position].shape());
            }
            changes.push(Change { key, rounded: new[0].converted(entry.value.dtype().real()), old, new });
        }
        self.check(core, &changes, store)?;
        for Change { key, new, rounded, .. } in changes {
            let state = self.memory.of(key);
            match &mut params {
                Weights::Own(params) => state.store(&new, rounded, &mut params.entry_mut(key).value),
                Weights::Lent(params) => {
                    let (mut state, mut value) = (state.clone(), params.entry(key).value.clone());
                    state.store(&new, rounded, &mut value);
                    self.proposed.push((state, value));
                }
            }
        }
        Ok(())
    }

    #[track_caller]
    fn check(&self, core: &Core, changes: &[Change<'_>], params: &Params) -> Result<(), NotFinite> {
        changes.iter().for_each(|change| core.want(&change.new[0].node().value));
        let stored = changes.iter().flat_map(|change| change.new[1..].iter().copied().chain([change.rounded]));
        if core.are_finite(values(&stored.collect::<Vec<_>>())) {
            return Ok(());
        }
        for (Change { old, new, .. }, entry) in changes.iter().map(|change| (change, params.entry(change.key))) {
            for (position, (&old, &new)) in old.iter().zip(new).enumerate() {
                let limit = if position == 0 { overflow_threshold(entry.value.dtype()) } else { f64::INFINITY };
                if is_sound(old, new, old.lit(limit)).count() < old.len() {
                    return Err(NotFinite::in_value(self.describe(position, entry), new));
                }
            }
        }
        Ok(())
    }
}
