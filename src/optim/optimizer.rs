//! The training step, and the settings that every first-order optimizer takes.

use super::ranges::non_negative;
use super::stepper::{Group, Stepper, Weights};
use super::{Resumable, Schedule};
use crate::device::cpu::runtime::pace;
use crate::inspect::NotFinite;
use crate::num::RealElement;
use crate::store::{Grads, Key, Params};
use crate::tape::{Tape, Var};

/// A rule that turns gradients into new parameters.
///
/// To make one of your own, write an [`UpdateRule`](super::UpdateRule).
///
/// It treats a complex parameter as two real ones, and updates an `f16` or `bf16` parameter through an `f32` copy.
/// ```
/// # use wengert::prelude::*;
/// # let params = Params::new(0);
/// let optimizer = AdamW::new(1e-3)
///     .with_weight_decay(0.1)
///     .with_group(Group::new(params.matching(|_, shape| shape.len() < 2)).with_weight_decay(0.0))
///     .with_schedule(Schedule::cosine(2000, 0.1).with_warm_up(100))
///     .with_clip_norm(1.0);
/// ```
/// A setting that is out of range, such as a negative or NaN rate, panics before it changes anything.
pub trait Optimizer: Resumable {
    #[doc(hidden)]
    fn stepper(&mut self) -> &mut Stepper;

    /// Updates each parameter that has a gradient, or else changes nothing. The stepper must then be told to end.
    #[doc(hidden)]
    #[track_caller]
    fn update(&mut self, params: Weights<'_>, grads: &mut Grads) -> Result<(), NotFinite>;

    /// One training step: records `loss` on a new tape in training mode, sweeps it and updates the parameters that it
    /// reached. Returns the loss before the update.
    ///
    /// # Errors
    /// If the loss or a gradient is not finite, or if a weight, a buffer or a moment would overflow. Then nothing
    /// changes: no parameter or buffer, nothing in the optimizer, and not the store's random state.
    ///
    /// # Panics
    /// Unless the loss is one number that depends on a parameter which this optimizer trains.
    #[track_caller]
    fn step<'env, T: RealElement>(
        &mut self,
        params: &mut Params,
        loss: impl for<'t> FnOnce(&'t Tape<'env>) -> Var<'t, T>,
    ) -> Result<T, NotFinite>
    where
        Self: Sized,
    {
        let _step = pace::Step::begin();
        let (mut grads, streams) = (std::mem::take(&mut params.spare), *params.streams.get_mut());
        grads.clear();
        let mut early = None;
        let loss =
            grads.accumulate_and(params, loss, &mut |grads| early = Some(self.update(Weights::Lent(params), grads)));
        let outcome = match (loss, early) {
            (Ok(loss), Some(early)) => early.map(|()| loss),
            (Ok(loss), None) => self.update(Weights::Own(params), &mut grads).map(|()| loss),
            (error, _) => error,
        };
        match outcome {
            Ok(_) => self.stepper().end(params, &grads),
            Err(_) => *params.streams.get_mut() = streams,
        }
        params.spare = grads;
        outcome
    }

    /// The second half of a step: updates the parameters from gradients that were [accumulated](Grads::accumulate),
    /// and clears those.
    ///
    /// # Errors
    /// If a gradient is not finite, or a weight or a moment would overflow. Then neither the parameters nor the
    /// optimizer change.
    ///
    /// # Panics
    /// If losses were accumulated, and none depends on a parameter that this optimizer trains.
    #[track_caller]
    fn apply(&mut self, params: &mut Params, grads: &mut Grads) -> Result<(), NotFinite> {
        let outcome = match grads.first_not_finite() {
            Some(key) => Err(NotFinite::new(format!("the gradient of {:?}", params.name(key)), None, true)),
            None => self.update(Weights::Own(params), grads),
        };
        if outcome.is_ok() {
            self.stepper().end(params, grads);
        }
        grads.clear();
        outcome
    }

    /// Adds `decay * w` to the gradient of each weight `w`. [`AdamW`](super::AdamW) shrinks the weight instead.
    #[must_use]
    #[track_caller]
    fn with_weight_decay(mut self, decay: f64) -> Self
    where
        Self: Sized,
    {
        self.stepper().weight_decay = non_negative("weight decay", decay);
        self
    }

    /// Multiplies every learning rate by the schedule's factor for the step.
    #[must_use]
    fn with_schedule(mut self, schedule: Schedule) -> Self
    where
        Self: Sized,
    {
        self.stepper().schedule = schedule;
        self
    }

    /// Gives some parameters a rate or a weight decay of their own. Where groups overlap, the later setting stands.
    #[must_use]
    #[track_caller]
    fn with_group(mut self, group: Group) -> Self
    where
        Self: Sized,
    {
        self.stepper().add_group(&group);
        self
    }

    /// Updates these parameters and no others, such as one half of a GAN. Clipping then looks at them alone.
    #[must_use]
    #[track_caller]
    fn only(mut self, keys: impl IntoIterator<Item: Into<Key>>) -> Self
    where
        Self: Sized,
    {
        self.stepper().restrict(keys.into_iter().map(Into::into).collect());
        self
    }

    /// Applies [`Grads::clip_norm`] before each update.
    #[must_use]
    #[track_caller]
    fn with_clip_norm(mut self, limit: f64) -> Self
    where
        Self: Sized,
    {
        self.stepper().clip_norm = Some(non_negative("clipping limit", limit));
        self
    }

    /// Applies [`Grads::clip_value`] before each update, and before any clipping by norm.
    #[must_use]
    #[track_caller]
    fn with_clip_value(mut self, limit: f64) -> Self
    where
        Self: Sized,
    {
        self.stepper().clip_value = Some(non_negative("clipping limit", limit));
        self
    }
}
