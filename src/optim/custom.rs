//! Optimizers whose rule is a user's tensor ops.

use super::stepper::{Stepper, Weights};
use super::{Memory, Optimizer, Resumable};
use crate::inspect::NotFinite;
use crate::num::{RealElement, with_float};
use crate::store::Grads;
use crate::tape::{Tape, Var};

/// The update of an optimizer of your own, which keeps `N` moments: tensors shaped like each parameter.
///
/// A [`CustomOptimizer`] runs it, and adds all that an [`Optimizer`] has.
/// ```
/// # use wengert::prelude::*;
/// struct Lion;
///
/// impl UpdateRule<1> for Lion {
///     const NAME: &str = "Lion";
///     const MOMENTS: &[&str; 1] = &["exp_avg"];
///     const DECOUPLES_WEIGHT_DECAY: bool = true;
///
///     fn update<T: RealElement>(&self, step: &mut Update<'_, T, 1>) {
///         let ([mean], g) = (step.moments, step.gradient);
///         step.weight -= (mean * 0.9 + g * 0.1).sign() * step.rate;
///         step.moments = [mean * 0.99 + g * 0.01];
///     }
/// }
///
/// let mut params = Params::new(0);
/// let w = params.add("w", &array![1.0, -1.0]);
/// let mut lion = CustomOptimizer::new(Lion, 0.25).with_clip_norm(1.0);
/// lion.step(&mut params, |tape| tape.param(w).square().sum())?;
/// assert_eq!(params.get(w), array![0.75, -0.75].into_dyn());
/// # Ok::<(), NotFinite>(())
/// ```
pub trait UpdateRule<const N: usize> {
    /// What a checkpoint calls the optimizer. Only one of the same name can resume from it.
    const NAME: &'static str;
    /// What checkpoints and errors call the moments.
    const MOMENTS: &'static [&'static str; N];
    /// Whether weight decay shrinks the weight, as in [`AdamW`](super::AdamW). If not, it joins the gradient.
    const DECOUPLES_WEIGHT_DECAY: bool = false;

    /// Sets the new weight and moments of one parameter. `T` is `f32` or `f64`.
    fn update<T: RealElement>(&self, step: &mut Update<'_, T, N>);
}

/// One parameter's update, as an [`UpdateRule`] sees it. Clipping and weight decay have been applied.
///
/// The tensors have the parameter's shape. A half-precision one comes in `f32`, and a complex one as real numbers, with
/// a last axis of 2. Random numbers that their tape draws depend on the store's seed, the parameter and the step alone.
#[non_exhaustive]
pub struct Update<'t, T: RealElement, const N: usize> {
    /// The value of the parameter, to replace.
    pub weight: Var<'t, T>,
    /// The moments, to replace. They start as zeros.
    pub moments: [Var<'t, T>; N],
    /// The gradient of the loss.
    pub gradient: Var<'t, T>,
    /// The learning rate of the parameter's group, times the schedule's factor.
    pub rate: f64,
    /// The number of this update of the parameter, from 1.
    pub number: u64,
}

/// The optimizer that an [`UpdateRule`] describes.
///
/// A step records the rule for every parameter on one tape, and stores the results once all are known to be finite. It
/// panics, and changes nothing, if the rule changes the shape of a tensor.
#[derive(Clone)]
#[must_use]
pub struct CustomOptimizer<R, const N: usize> {
    /// The rule, with any settings of its own.
    pub rule: R,
    /// The learning rate, before any schedule.
    pub rate: f64,
    stepper: Stepper,
}

impl<R: UpdateRule<N>, const N: usize> CustomOptimizer<R, N> {
    /// With this rule and this learning rate.
    ///
    /// # Panics
    /// If two moments have one name, or a name has a dot or is `step`, `master` or `vector`, which checkpoints use.
    #[track_caller]
    pub fn new(rule: R, rate: f64) -> Self {
        for (i, name) in R::MOMENTS.iter().enumerate() {
            let is_taken = R::MOMENTS[..i].contains(name) || ["step", "master", "vector"].contains(name);
            assert!(!is_taken && !name.contains('.'), "a moment cannot be named {name:?}: it is taken or has a dot");
        }
        let mut stepper = Stepper::new(R::NAME, R::MOMENTS);
        stepper.decoupled = R::DECOUPLES_WEIGHT_DECAY;
        Self { rule, rate, stepper }
    }
}

impl<R: UpdateRule<N>, const N: usize> Optimizer for CustomOptimizer<R, N> {
    fn stepper(&mut self) -> &mut Stepper {
        &mut self.stepper
    }

    fn update(&mut self, params: Weights<'_>, grads: &mut Grads) -> Result<(), NotFinite> {
        let tape = Tape::on(params.get().device());
        self.stepper.run_on_tape((tape.core(), self.rate), params, grads, N, &mut |tensors, mut gradient, own, number| {
            if own.penalty != 0.0 {
                gradient += tensors[0] * own.penalty;
            }
            if own.shrink != 0.0 {
                tensors[0] -= tensors[0] * own.shrink;
            }
            with_float!(gradient.dtype(), T => {
                let moments = std::array::from_fn(|i| tensors[1 + i].typed());
                let mut step = Update { weight: tensors[0].typed::<T>(), moments, gradient: gradient.typed(), rate: own.rate, number };
                self.rule.update(&mut step);
                tensors[0] = step.weight.erased();
                tensors[1..].copy_from_slice(&step.moments.map(Var::erased));
            });
        })
    }
}

impl<R, const N: usize> Resumable for CustomOptimizer<R, N> {
    fn memory(&self) -> &Memory {
        &self.stepper.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.stepper.memory
    }
}
