//! What surrounds an update rule: which parameters it meets, at what rate, with what decay and clipping.

use super::ranges::non_negative;
use super::state::State;
use super::{Memory, Schedule};
use crate::inspect::NotFinite;
use crate::num::with_float;
use crate::prim::{Method, Settings, Update};
use crate::store::{Dense, Entry, Grads, Key, Params, Role};

/// Parameters whose settings differ from their optimizer's. See [`with_group`](super::Optimizer::with_group).
#[derive(Clone, Debug)]
#[must_use]
pub struct Group {
    keys: Vec<Key>,
    own: Overrides,
}

impl Group {
    /// These parameters, such as those that [`Params::matching`] finds.
    pub fn new(keys: impl IntoIterator<Item: Into<Key>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), own: Overrides::default() }
    }

    /// With this learning rate, which the optimizer's schedule scales too.
    #[track_caller]
    pub fn with_rate(mut self, rate: f64) -> Self {
        self.own.rate = Some(non_negative("learning rate", rate));
        self
    }

    /// With this weight decay.
    #[track_caller]
    pub fn with_weight_decay(mut self, decay: f64) -> Self {
        self.own.weight_decay = Some(non_negative("weight decay", decay));
        self
    }
}

/// What is set for one parameter.
#[derive(Clone, Copy, Debug, Default)]
struct Overrides {
    rate: Option<f64>,
    weight_decay: Option<f64>,
    /// Whether `only` has named it.
    chosen: bool,
}

/// The parameters that an update is for.
pub enum Weights<'a> {
    Own(&'a mut Params),
    /// A tape still reads them, so their new values wait for [`Stepper::end`].
    Lent(&'a Params),
}

impl Weights<'_> {
    pub(super) fn get(&self) -> &Params {
        match self {
            Self::Own(params) => params,
            Self::Lent(params) => params,
        }
    }
}

/// The part that all first-order optimizers have in common.
#[derive(Clone)]
pub struct Stepper {
    pub(super) memory: Memory,
    pub(super) weight_decay: f64,
    /// Whether decay shrinks the weights directly, and so stays out of the moments.
    pub(super) decoupled: bool,
    /// Whether a row whose gradient is zero is left as it is, and its moments too.
    pub(super) is_lazy: bool,
    pub(super) schedule: Schedule,
    pub(super) clip_norm: Option<f64>,
    pub(super) clip_value: Option<f64>,
    /// By the index of the key.
    settings: Vec<Option<(Key, Overrides)>>,
    /// Whether only the chosen parameters are updated.
    restricted: bool,
    /// The new state and value of each parameter that was [lent](Weights::Lent).
    pub(super) proposed: Vec<(State, Dense)>,
}

impl Stepper {
    pub(super) fn new(kind: &'static str, moment_names: &'static [&'static str]) -> Self {
        Self {
            memory: Memory::new(kind, moment_names),
            weight_decay: 0.0,
            decoupled: false,
            is_lazy: false,
            schedule: Schedule::constant(),
            clip_norm: None,
            clip_value: None,
            settings: Vec::new(),
            restricted: false,
            proposed: Vec::new(),
        }
    }

    #[track_caller]
    fn settings_mut(&mut self, key: Key) -> &mut Overrides {
        self.settings.resize(self.settings.len().max(key.index + 1), None);
        let (owner, settings) = self.settings[key.index].get_or_insert((key, Overrides::default()));
        assert!(*owner == key, "this optimizer's groups are of different stores");
        settings
    }

    #[inline]
    fn settings(&self, key: Key) -> Overrides {
        self.settings.get(key.index).copied().flatten().map(|(_, settings)| settings).unwrap_or_default()
    }

    #[track_caller]
    pub(super) fn add_group(&mut self, group: &Group) {
        for &key in &group.keys {
            let settings = self.settings_mut(key);
            settings.rate = group.own.rate.or(settings.rate);
            settings.weight_decay = group.own.weight_decay.or(settings.weight_decay);
        }
    }

    #[track_caller]
    pub(super) fn restrict(&mut self, keys: Vec<Key>) {
        self.restricted = true;
        for key in keys {
            self.settings_mut(key).chosen = true;
        }
    }

    /// One step on the CPU of a method that changes `N` tensors, all or nothing. `settings` is given a parameter's rate
    /// and the number of this update of it, from 1.
    #[inline(always)]
    #[track_caller]
    pub(super) fn run_in_place<const N: usize>(
        &mut self,
        (method, rate): (Method, f64),
        params: &mut Params,
        grads: &mut Grads,
        mut settings: impl FnMut(f64, u64) -> Settings,
    ) -> Result<(), NotFinite> {
        let rates = self.begin(rate, params, grads);
        if self.is_lazy {
            grads.gradients.iter_mut().for_each(|(_, gradient)| gradient.find_used_rows());
        }
        // Every parameter is checked before the first one changes.
        for commits in [false, true] {
            for (key, gradient) in grads.gradients.iter() {
                let own = self.settings_for(key, rates);
                let (state, entry) = (self.memory.of(key), params.entry_mut(key));
                let update = Update { method, decays: own.decays() };
                let own = settings(own.rate, state.steps + 1).with_decay_of(own);
                with_float!(gradient.dtype(), T => if commits {
                    let skips_zeros = self.is_lazy || (matches!(method, Method::Sgd) && !update.decays);
                    state.update::<T, N>((update, skips_zeros), &own.to_array(), entry, gradient);
                } else if let Some(position) = state.first_overflow::<T, N>(update, &own.to_array(), entry, gradient) {
                    return Err(NotFinite::new(self.describe(position, entry), None, false));
                });
            }
        }
        Ok(())
    }

    /// The rate and the weight decay of a parameter, from what [`begin`](Self::begin) returned.
    #[inline]
    pub(super) fn settings_for(&self, key: Key, (rate, factor): (f64, f64)) -> Settings {
        let own = self.settings(key);
        let (rate, decay) = (own.rate.unwrap_or(rate) * factor, own.weight_decay.unwrap_or(self.weight_decay));
        let (penalty, shrink) = if self.decoupled { (0.0, rate * decay) } else { (decay, 0.0) };
        Settings { rate, penalty, shrink, ..Settings::default() }
    }

    /// What an error calls the new weight, at position 0, or a new moment.
    #[cold]
    pub(super) fn describe(&self, position: usize, entry: &Entry) -> String {
        let tensor = position.checked_sub(1).map_or("value", |moment| self.memory.moment_names[moment]);
        format!("the new {tensor} of {:?}", entry.name)
    }

    /// Ends a step whose update has succeeded.
    pub(super) fn end(&mut self, params: &mut Params, grads: &Grads) {
        for (state, value) in self.proposed.drain(..) {
            let key = state.key;
            (*self.memory.of(key), params.entry_mut(key).value) = (state, value);
        }
        grads.commit_buffers(params);
        self.memory.steps += 1;
    }

    /// Leaves in `grads` just what is to be applied. Returns the rate and the schedule's factor.
    #[track_caller]
    pub(super) fn begin(&mut self, rate: f64, params: &Params, grads: &mut Grads) -> (f64, f64) {
        self.proposed.clear();
        let rates = (non_negative("learning rate", rate), self.schedule.factor(self.memory.steps));
        // A group of another store would otherwise lend its settings to whatever has the same index.
        self.settings.iter().flatten().for_each(|&(key, _)| _ = params.entry(key));
        grads
            .gradients
            .retain(|key| params.role(key) == Role::Trainable && (!self.restricted || self.settings(key).chosen));
        if let Some(limit) = self.clip_value {
            grads.clip_value(limit);
        }
        if let Some(limit) = self.clip_norm {
            grads.limit_norm(limit, false);
        }
        grads.expect_gradient();
        rates
    }
}
