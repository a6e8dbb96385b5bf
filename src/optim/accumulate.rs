//! The first half of a step: from a loss to gradients.

use crate::device::cpu::runtime::pace;
use crate::inspect::NotFinite;
use crate::num::RealElement;
use crate::store::{Grads, Params};
use crate::tape::{Mode, Tape, Tensor, Var};

impl Grads {
    /// The first half of a step: records `loss` on a new tape in training mode, and adds its gradients to these.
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
        let _step = pace::Step::begin();
        Tape::lend(params, |tape| {
            tape.set_training(true);
            // Running statistics carry on from the batches before, whose updates still wait here.
            for (key, value) in self.buffers.iter() {
                tape.core().log_update(key, tape.core().fetch(value, params.entry(key).value.dtype()));
            }
            let loss = loss(tape);
            self.add_gradients(loss.erased(), params).map(|()| loss.item())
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
    fn add_gradients(&mut self, loss: Tensor<'_>, params: &Params) -> Result<(), NotFinite> {
        let seed = loss.unit_seed("step");
        let (core, mut mode) = (loss.core(), Mode::InPlace);
        let updates = core.updates().filter(|&(key, _)| !params.has_frozen_buffer(key));
        core.want(&loss.node().value);
        updates.clone().for_each(|(_, value)| core.want(&value.node().value));
        // Straight into the buffers, unless a sweep that has to be repeated would spoil earlier gradients. It comes
        // before the loss is read, so that both passes are planned as one.
        let is_direct = core.is_on_cpu() && self.gradients.iter().next().is_none();
        if is_direct {
            loss.sweep_into(seed, self);
        }
        if !loss.typed::<f64>().item().is_finite() {
            if is_direct {
                self.gradients.clear();
            }
            return Err(NotFinite::in_value("the loss".into(), loss));
        }
        self.has_loss = true;
        for (key, value) in updates {
            core.store(value.node().value, self.buffers.of(params.entry(key)), false);
        }
        if is_direct {
            if self.first_not_finite().is_none() {
                return Ok(());
            }
            self.gradients.clear();
            mode = Mode::Careful;
        }
        let mut leaves = core.trainable().map(|(_, leaf)| leaf);
        let leaves = core.collect((0..leaves.clone().count()).map(|_| leaves.next().expect("they were counted")));
        let mut sweep = loss.swept(seed, Some(leaves), mode).sweep;
        for (key, leaf) in core.trainable() {
            sweep.cotangent(leaf).inspect(|&found| core.store(found, self.gradients.of(params.entry(key)), true));
        }
        drop(sweep);
        let Some(key) = self.first_not_finite() else { return Ok(()) };
        let (name, value) = (params.name(key), loss.core().param(key));
        Err(match value.is_constant() {
            true => NotFinite::in_value(format!("the new value of {name:?}"), value),
            false => NotFinite::in_gradient(format!("the gradient of {name:?}"), loss, seed, value),
        })
    }
}
