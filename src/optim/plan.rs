//! What surrounds an update rule: which parameters it meets, at what rate, with what decay and clipping.

use super::state::State;
use super::{Memory, Schedule};
use crate::device::cpu::fused::update::{Bounded, Update};
use crate::inspect::NotFinite;
use crate::num::{Float, Lane};
use crate::store::{Dense, Entry, Grads, Key, Params, Role};

/// Parameters whose settings differ from their optimizer's. See [`with_group`](super::Optimizer::with_group).
#[derive(Clone, Debug)]
#[must_use]
pub struct Group {
    keys: Vec<Key>,
    own: Settings,
}

impl Group {
    /// These parameters, such as those that [`Params::matching`] finds.
    pub fn new(keys: impl IntoIterator<Item: Into<Key>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), own: Settings::default() }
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
struct Settings {
    rate: Option<f64>,
    weight_decay: Option<f64>,
    /// Whether `only` has named it.
    chosen: bool,
}

/// The part that all first-order optimizers have in common.
#[derive(Clone)]
pub struct Plan {
    pub(super) memory: Memory,
    pub(super) weight_decay: f64,
    /// Whether decay shrinks the weights directly, and so stays out of the moments.
    pub(super) decoupled: bool,
    pub(super) schedule: Schedule,
    pub(super) clip_norm: Option<f64>,
    pub(super) clip_value: Option<f64>,
    /// By the index of the key.
    settings: Vec<Option<(Key, Settings)>>,
    /// Whether only the chosen parameters are updated.
    restricted: bool,
}

impl Plan {
    pub(super) fn new(kind: &'static str, moment_names: &'static [&'static str]) -> Self {
        Self {
            memory: Memory::new(kind, moment_names),
            weight_decay: 0.0,
            decoupled: false,
            schedule: Schedule::constant(),
            clip_norm: None,
            clip_value: None,
            settings: Vec::new(),
            restricted: false,
        }
    }

    #[track_caller]
    fn settings_mut(&mut self, key: Key) -> &mut Settings {
        self.settings.resize(self.settings.len().max(key.index + 1), None);
        let (owner, settings) = self.settings[key.index].get_or_insert((key, Settings::default()));
        assert!(*owner == key, "this optimizer's groups are of different stores");
        settings
    }

    fn settings(&self, key: Key) -> Settings {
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

    /// One step, all or nothing. `rule` is given a parameter's rate and the number of this update of it, from 1.
    #[track_caller]
    pub(super) fn run<U: Bounded<N>, const N: usize>(
        &mut self,
        rate: f64,
        params: &mut Params,
        grads: &mut Grads,
        mut rule: impl FnMut(f64, u64) -> U,
    ) -> Result<(), NotFinite> {
        let (rate, factor) = (non_negative("learning rate", rate), self.schedule.factor(self.memory.steps));
        self.prepare(params, grads);
        grads.expect_gradient();
        for pass in [Pass::Check, Pass::Commit] {
            for (key, gradient) in grads.gradients.iter() {
                let own = self.settings(key);
                let (rate, decay) = (own.rate.unwrap_or(rate) * factor, own.weight_decay.unwrap_or(self.weight_decay));
                let (state, entry) = (self.memory.of(key), params.entry_mut(key));
                let rule = rule(rate, state.steps + 1);
                let overflow = if decay == 0.0 {
                    pass.run(rule, state, entry, gradient)
                } else {
                    let (penalty, shrink) = if self.decoupled { (0.0, rate * decay) } else { (decay, 0.0) };
                    pass.run(Decayed { rule, penalty, shrink }, state, entry, gradient)
                };
                if let Some(position) = overflow {
                    let tensor = position.checked_sub(1).map_or("value", |moment| self.memory.moment_names[moment]);
                    return Err(NotFinite::new(format!("the new {tensor} of {:?}", entry.name), None, false));
                }
            }
        }
        grads.commit_buffers(params);
        self.memory.steps += 1;
        Ok(())
    }

    /// Leaves in `grads` just what is to be applied.
    fn prepare(&self, params: &Params, grads: &mut Grads) {
        // A group of another store would otherwise lend its settings to whatever has the same index.
        self.settings.iter().flatten().for_each(|&(key, _)| _ = params.entry(key));
        grads
            .gradients
            .retain(|key| params.role(key) == Role::Trainable && (!self.restricted || self.settings(key).chosen));
        if let Some(limit) = self.clip_value {
            grads.clip_value(limit);
        }
        if let Some(limit) = self.clip_norm {
            grads.clip_norm(limit);
        }
    }
}

/// Every parameter is checked before the first one changes.
#[derive(Clone, Copy)]
enum Pass {
    Check,
    Commit,
}

impl Pass {
    /// As [`State::first_overflow`].
    #[inline(always)]
    fn run<const N: usize>(
        self,
        rule: impl Bounded<N>,
        state: &mut State,
        entry: &mut Entry,
        gradient: &Dense,
    ) -> Option<usize> {
        match self {
            Self::Check => state.first_overflow(rule, entry, gradient),
            Self::Commit => {
                state.update(rule, entry, gradient);
                None
            }
        }
    }
}

/// A rule with weight decay, in the same pass.
#[derive(Clone, Copy)]
struct Decayed<U> {
    rule: U,
    /// The multiple of the weight that joins the gradient.
    penalty: f64,
    /// The multiple of the weight that leaves the weight.
    shrink: f64,
}

impl<U: Update<N>, const N: usize> Update<N> for Decayed<U> {
    const COST: usize = U::COST;

    #[inline(always)]
    fn update<L: Lane>(self, mut values: [L; N], gradient: L) -> [L; N] {
        let weight = values[0];
        values[0] = weight.quick_mul_add(weight.lit(-self.shrink), weight);
        self.rule.update(values, weight.quick_mul_add(weight.lit(self.penalty), gradient))
    }
}

impl<U: Bounded<N>, const N: usize> Bounded<N> for Decayed<U> {
    #[inline]
    fn bounds<T: Float>(self, mut values: [T; N], gradient: T) -> [T; N] {
        let weight = values[0];
        values[0] = (weight * T::of(self.shrink) - weight).abs();
        self.rule.bounds(values, weight * T::of(self.penalty) + gradient)
    }
}

#[track_caller]
pub(super) fn non_negative(setting: &str, value: f64) -> f64 {
    assert!((0.0..f64::INFINITY).contains(&value), "the {setting} is {value}: it must be finite, and 0 or more");
    value
}

#[track_caller]
pub(super) fn below_one(setting: &str, value: f64) -> f64 {
    assert!((0.0..1.0).contains(&value), "the {setting} is {value}: it must be 0 or more, and below 1");
    value
}

#[track_caller]
pub(super) fn positive(setting: &str, value: f64) -> f64 {
    assert!(value > 0.0 && value.is_finite(), "the {setting} is {value}: it must be finite, and above 0");
    value
}
