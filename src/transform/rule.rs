//! An op whose pullback is a user's code. Custom gradients, ops on plain arrays and implicit derivatives all record it.

use std::rc::Rc;

use smallvec::SmallVec;

use super::vmap::map_over;
use crate::ops::{Callback, Mapped, in_turn};
use crate::prim::Value;
use crate::tape::{Moment, Nature, Sweep, Tensor};

/// What a pullback is given.
#[derive(Clone, Copy)]
pub struct Pull<'a, 't> {
    pub inputs: &'a [Tensor<'t>],
    /// For each input, whether the sweep needs its cotangent.
    pub is_needed: &'a [bool],
    pub result: Tensor<'t>,
    pub cotangent: Tensor<'t>,
}

impl Pull<'_, '_> {
    /// Of one item for each input, those of the inputs that are needed.
    pub fn needed<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().zip(self.is_needed).filter_map(|(item, &is_needed)| is_needed.then_some(item))
    }
}

/// Gives the cotangents of the inputs that are needed.
type Pullback = dyn for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>>;
type Forward = dyn for<'s> Fn(&[Tensor<'s>]) -> Value<'s>;

#[derive(Clone)]
enum Source {
    /// The value is the node's last input, which gets no cotangent. The pullback runs as at this moment.
    Given(Moment),
    /// The value is computed off the tape.
    Computed(Rc<Forward>, Nature),
}

#[derive(Clone)]
pub struct Rule {
    name: &'static str,
    source: Source,
    pullback: Rc<Pullback>,
}

impl Rule {
    /// Records `value` as a function of `inputs` alone. The pullback gets new variables, and is written in tape ops.
    #[track_caller]
    pub fn given<'t>(
        name: &'static str,
        (inputs, value): (&[Tensor<'t>], Tensor<'t>),
        pullback: impl for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>> + 'static,
    ) -> Tensor<'t> {
        let source = Source::Given(value.core().moment_for_pullback());
        Self { name, source, pullback: Rc::new(pullback) }.record(&[inputs, &[value]].concat())
    }

    /// Records the value that `forward` computes. The pullback may only read what it is given, and record another rule.
    #[track_caller]
    pub fn computed<'t>(
        (name, nature): (&'static str, Nature),
        inputs: &[Tensor<'t>],
        forward: impl for<'s> Fn(&[Tensor<'s>]) -> Value<'s> + 'static,
        pullback: impl for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>> + 'static,
    ) -> Tensor<'t> {
        Self { name, source: Source::Computed(Rc::new(forward), nature), pullback: Rc::new(pullback) }.record(inputs)
    }

    #[track_caller]
    fn record<'t>(self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let (nature, unreached, value) = match &self.source {
            Source::Given(_) => (Nature::Foreign, 1, inputs[inputs.len() - 1].node().value),
            Source::Computed(forward, nature) => (*nature, 0, forward(inputs)),
        };
        inputs[0].core().record_callback((self.name, nature), self, (inputs, unreached), value)
    }
}

impl Callback for Rule {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (all, is_given) = (y.node().inputs, matches!(self.source, Source::Given(_)));
        let inputs = &all[..all.len() - usize::from(is_given)];
        let is_needed: SmallVec<[_; 8]> = inputs.iter().map(|&x| sweep.needs(x)).collect();
        let pull = Pull { inputs, is_needed: &is_needed, result: y, cotangent: g };
        let parts = match self.source {
            Source::Computed(..) => (self.pullback)(pull),
            Source::Given(moment) => {
                // They are new variables, or a derivative that the pullback takes would run through `g` as well.
                let own = |&x: &Tensor<'t>| if x.dtype().is_numeric() { x.to_var() } else { x.detach() };
                let inputs: SmallVec<[_; 8]> = inputs.iter().map(own).collect();
                let (result, cotangent) = (y.to_var(), if g.is_constant() { g.detach() } else { g });
                g.core().as_at(moment, || (self.pullback)(Pull { inputs: &inputs, result, cotangent, ..pull }))
            }
        };
        for (&x, part) in pull.needed(inputs).zip(parts) {
            let (wanted, given, site) = (x.shape(), part.shape(), y.node().site);
            assert!(
                wanted == given,
                "a custom gradient for {wanted:?} has the shape {given:?}: it is recorded at {site}"
            );
            sweep.pass(x, part);
        }
    }

    #[track_caller]
    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let (core, mut rule) = (inputs[0].core(), self.clone());
        if let Source::Given(moment) = &mut rule.source {
            let (&value, arguments) = inputs.split_last().expect("it has a value");
            check_depends_only_on(self.name, value, arguments);
            *moment = core.in_mode_of(*moment, || core.moment_for_pullback());
        }
        rule.record(inputs)
    }

    fn batched<'t>(&self, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
        if matches!(self.source, Source::Computed(..)) {
            return in_turn(inputs, &|own| self.again(own));
        }
        let (one, size) = (Rc::clone(&self.pullback), inputs[0].size);
        let pullback: Rc<Pullback> = Rc::new(move |pull| {
            let all = [pull.result, pull.cotangent].into_iter().chain(pull.inputs.iter().copied());
            map_over(size, &all.map(|x| (x, true)).collect::<Vec<_>>(), &mut |own| {
                one(Pull { inputs: &own[2..], result: own[0], cotangent: own[1], ..pull })
            })
        });
        Self { pullback, ..self.clone() }.record(&inputs.iter().map(|x| x.all()).collect::<Vec<_>>())
    }
}

#[track_caller]
pub fn check_depends_only_on<'t>(op: &str, value: Tensor<'t>, inputs: &[Tensor<'t>]) {
    if let Some(other) = value.variable_beside(inputs) {
        panic!(
            "{op} of a value that also depends on the `{}` at {}, which would get no gradient through it: \
             detach that, or make it an input of `custom_rule`",
            other.name(),
            other.node().site
        );
    }
}
