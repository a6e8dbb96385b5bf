//! The training step, whole and in its two halves.

use crate::inspect::NotFinite;
use crate::num::RealElement;
use crate::store::{Grads, Params};
use crate::tape::{Tape, Tensor, Var};

/// A rule that turns gradients into new parameters.
pub trait Optimizer {
    /// Updates each parameter that has a gradient, which the caller has found finite.
    #[doc(hidden)]
    fn update(&mut self, params: &mut Params, grads: &Grads);

    /// One training step: records `loss` on a new tape in training mode, sweeps it and updates the parameters that it
    /// reached. Returns the loss before the update.
    ///
    /// # Errors
    /// If the loss or a gradient is not finite. Then neither the parameters nor the optimizer change.
    ///
    /// # Panics
    /// Unless the loss is one number.
    #[track_caller]
    fn step<'env, T: RealElement>(
        &mut self,
        params: &mut Params,
        loss: impl for<'t> FnOnce(&'t Tape<'env>) -> Var<'t, T>,
    ) -> Result<T, NotFinite>
    where
        Self: Sized,
    {
        let mut grads = std::mem::take(&mut params.spare);
        grads.clear();
        let outcome = grads.accumulate(params, loss);
        if outcome.is_ok() {
            commit(self, params, &grads);
        }
        params.spare = grads;
        outcome
    }

    /// The second half of a step: updates the parameters from gradients that were [accumulated](Grads::accumulate),
    /// and clears those.
    ///
    /// # Errors
    /// If a gradient is not finite. Then neither the parameters nor the optimizer change.
    fn apply(&mut self, params: &mut Params, grads: &mut Grads) -> Result<(), NotFinite> {
        let bad = grads.first_not_finite();
        if bad.is_none() {
            commit(self, params, grads);
        }
        grads.clear();
        bad.map_or(Ok(()), |key| Err(NotFinite::new(format!("the gradient of {:?}", params.name(key)), None, true)))
    }
}

fn commit(optimizer: &mut (impl Optimizer + ?Sized), params: &mut Params, grads: &Grads) {
    optimizer.update(params, grads);
    for (key, value) in grads.buffers.iter() {
        params.entry_mut(key).value.assign(value.view(&value.layout()), false);
    }
}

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
        Tape::lend(params, |tape| {
            tape.set_training(true);
            let loss = loss(tape);
            self.add_gradients(loss.erased(), params).map(|()| loss.item())
        })
    }

    #[track_caller]
    fn add_gradients(&mut self, loss: Tensor<'_>, params: &Params) -> Result<(), NotFinite> {
        let seed = loss.unit_seed("step");
        if !loss.typed::<f64>().item().is_finite() {
            return Err(NotFinite::in_value("the loss".into(), loss));
        }
        loss.sweep_into(seed, self);
        let Some(key) = self.first_not_finite() else { return Ok(()) };
        let (name, value) = (params.name(key), loss.core().param(key));
        Err(match value.is_constant() {
            true => NotFinite::in_value(format!("the new value of {name:?}"), value),
            false => NotFinite::in_gradient(format!("the gradient of {name:?}"), loss, seed, value),
        })
    }
}
