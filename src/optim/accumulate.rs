//! The first half of a step: from a loss to gradients.

use crate::device::cpu::runtime::pace;
use crate::inspect::NotFinite;
use crate::num::RealElement;
use crate::store::{Grads, Key, Params};
use crate::tape::{Core, Mode, Sweep, Tape, Tensor, Var, values};

impl Grads {
    /// The first half of a step: records `loss` on a new tape in training mode, and adds its gradients to these.
    ///
    /// If the store is [shared](Params::share), every rank must call it, and gets the gradients of the whole batch.
    ///
    /// # Errors
    /// If the loss or a gradient is not finite. A bad loss adds nothing; a bad gradient stays until these are cleared,
    /// and no optimizer will apply it.
    #[track_caller]
    pub fn accumulate<'env, T: RealElement>(
        &mut self,
        params: &Params,
        loss: impl for<'t> FnOnce(&'t Tape<'env>) -> Var<'t, T>,
    ) -> Result<T, NotFinite> {
        self.accumulate_and(params, loss, &mut |_| ())
    }

    /// The same. On a device, `meanwhile` gets a copy of the gradients before they are known to be finite, so that what it
    /// queues shares their wait. If they were not, and the careful sweep has mended that, it is called again.
    #[track_caller]
    pub(super) fn accumulate_and<'env, T: RealElement>(
        &mut self,
        params: &Params,
        loss: impl for<'t> FnOnce(&'t Tape<'env>) -> Var<'t, T>,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) -> Result<T, NotFinite> {
        let Some(sharing) = params.sharing() else { return self.accumulate_alone(params, loss, meanwhile) };
        let mut loss = Some(loss);
        self.accumulate_together(params, sharing, &mut |tape| loss.take().expect("it is called once")(tape).erased())
            .map(T::of)
    }

    /// The same, on this rank's rows alone.
    #[track_caller]
    pub(super) fn accumulate_alone<'env, T: RealElement>(
        &mut self,
        params: &Params,
        loss: impl for<'t> FnOnce(&'t Tape<'env>) -> Var<'t, T>,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) -> Result<T, NotFinite> {
        self.record(params, |grads, tape| {
            let loss = loss(tape);
            grads.add_gradients(loss.erased(), params, meanwhile).map(|()| loss.item())
        })
    }

    /// Lends `work` the tape of a step.
    #[inline(always)]
    pub(super) fn record<'env, R>(&mut self, params: &Params, work: impl FnOnce(&mut Self, &Tape<'env>) -> R) -> R {
        let _step = pace::Step::begin();
        Tape::lend(params, |tape| {
            tape.set_training(true);
            // Running statistics carry on from the batches before, whose updates still wait here.
            for (key, value) in self.buffers.iter() {
                let dtype = params.entry(key).dtype_on(params.device());
                tape.core().log_update(key, tape.core().fetch(value).converted(dtype));
            }
            work(self, tape)
        })
    }

    /// Gives the buffers the new values that were noted for them.
    pub(super) fn commit_buffers(&self, params: &mut Params) {
        for (key, value) in self.buffers.iter() {
            params.entry_mut(key).value.copy_from(value, false);
        }
    }

    /// Panics if losses were accumulated and left no gradient to apply.
    #[track_caller]
    pub(super) fn expect_gradient(&self) {
        assert!(
            !self.has_loss || self.gradients.iter().next().is_some(),
            "the loss depends on no parameter that this optimizer trains: it was made in a `scope` or from detached \
             values, or its parameters are all frozen or left out by `only`"
        );
    }

    #[track_caller]
    fn add_gradients(
        &mut self,
        loss: Tensor<'_>,
        params: &Params,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) -> Result<(), NotFinite> {
        let (seed, core) = (loss.unit_seed("step"), loss.core());
        core.want(&loss.node().value);
        updates(core, params).for_each(|(_, value)| core.want(&value.node().value));
        if !core.is_on_cpu() && self.add_on_device([loss, seed], params, meanwhile) {
            return Ok(());
        }
        // Straight into the buffers, unless a sweep that has to be repeated would spoil earlier gradients. It comes
        // before the loss is read, so that both passes are planned as one.
        let is_direct = core.is_on_cpu() && self.gradients.iter().next().is_none();
        if is_direct {
            loss.sweep_into(seed, self, None);
        }
        if !loss.typed::<f64>().item().is_finite() {
            if is_direct {
                self.gradients.clear();
            }
            return Err(NotFinite::in_value("the loss".into(), loss));
        }
        self.note_loss(core, params);
        if is_direct {
            if self.first_not_finite().is_none() {
                return Ok(());
            }
            self.gradients.clear();
        }
        let mode = if is_direct || !core.is_on_cpu() { Mode::Careful } else { Mode::InPlace };
        self.add_cotangents(loss.swept(seed, Some(leaves(core)), mode).sweep, core, params);
        let Some(key) = self.first_not_finite() else {
            if !core.is_on_cpu() {
                meanwhile(&mut self.clone());
            }
            return Ok(());
        };
        let (name, value) = (params.name(key), loss.core().param(key));
        Err(match value.is_constant() {
            true => NotFinite::in_value(format!("the new value of {name:?}"), value),
            false => NotFinite::in_gradient(format!("the gradient of {name:?}"), loss, seed, value),
        })
    }

    /// Adds the gradients if they, the loss and the buffers' new values are all finite, which takes one wait to see.
    #[track_caller]
    fn add_on_device(
        &mut self,
        [loss, seed]: [Tensor<'_>; 2],
        params: &Params,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) -> bool {
        let (core, mut sums) = (loss.core(), self.clone());
        let mut sweep = loss.sweep(Some(leaves(core)), Mode::InPlace).gathering();
        sweep.run(loss, seed, None);
        sums.add_cotangents(sweep, core, params);
        sums.note_loss(core, params);
        let all = sums.gradients.iter().chain(sums.buffers.iter()).map(|(_, value)| core.fetch(value));
        let all: Vec<_> = all.chain([loss]).collect();
        let are_finite = core.ask_if_finite(values(&all), &mut || ());
        core.prefetch(loss.node().value);
        meanwhile(&mut sums.clone());
        are_finite().then(|| *self = sums).is_some()
    }

    #[inline]
    pub(super) fn note_loss(&mut self, core: &Core, params: &Params) {
        self.has_loss = true;
        for (key, value) in updates(core, params) {
            core.store(value.node().value, self.buffers.of(params.entry(key)), false);
        }
    }

    pub(super) fn add_cotangents<'t>(&mut self, mut sweep: Sweep<'t>, core: &'t Core, params: &Params) {
        for (key, leaf) in core.trainable() {
            sweep.cotangent(leaf).inspect(|&found| core.store(found, self.gradients.of(params.entry(key)), true));
        }
    }
}

/// The new value of each buffer that steps change.
#[inline]
fn updates<'t>(core: &'t Core, params: &Params) -> impl Iterator<Item = (Key, Tensor<'t>)> {
    core.updates().filter(|&(key, _)| !params.has_frozen_buffer(key))
}

/// The parameters that have gradients.
pub(super) fn leaves(core: &Core) -> &[Tensor<'_>] {
    let mut leaves = core.trainable().map(|(_, leaf)| leaf);
    core.collect((0..leaves.clone().count()).map(|_| leaves.next().expect("they were counted")))
}
