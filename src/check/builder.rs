//! The options of a check, and the forms that a function can take.

use super::subject::{Claim, Formula, Program, Subject, Variable};
use super::survey::Options;
use super::{Report, findings};
use crate::device::Device;
use crate::num::{DType, Dynamic, Element, Numeric, RealElement};
use crate::store::{Dense, Params, Role};
use crate::tape::{Input, Tape, Tensor, Var};

/// A gradient check with several inputs, a higher order, another seed or a claimed gradient.
///
/// ```
/// use wengert::prelude::*;
///
/// let check = Check::new().input("a", &array![[1.0, 2.0]]).input("b", &array![0.5, -1.0]).order(2);
/// check.run(|[a, b]: [Var<f64>; 2]| a.matmul(b).sin()).assert_passed();
/// ```
pub struct Check<'a> {
    inputs: Vec<(String, Dense)>,
    claims: Vec<(String, Claimed<'a>)>,
    order: usize,
    seed: u64,
    forward_mode: bool,
    curves: bool,
    device: Option<Device>,
}

enum Claimed<'a> {
    Array(Box<Dense>),
    Formula(Box<Formula<'a>>),
}

impl Default for Check<'_> {
    fn default() -> Self {
        Self::new()
    }
}

fn owned<'i>(value: impl Input<'i>, dtype: DType) -> Dense {
    value.with_view(|view| {
        let mut dense = Dense::zeros(view.shape(), dtype);
        dense.assign(view, false);
        dense
    })
}

impl<'a> Check<'a> {
    /// A check of first derivatives in both modes, with seed 0 and no inputs yet.
    pub fn new() -> Self {
        let (inputs, claims, device) = Default::default();
        Self { inputs, claims, order: 1, seed: 0, forward_mode: true, curves: false, device }
    }

    /// Adds an input. The function gets the inputs in the order of these calls.
    ///
    /// # Panics
    /// If the name is taken.
    #[track_caller]
    pub fn input<'i, T: Element>(self, name: &str, value: impl Input<'i, Element = T>) -> Self {
        self.input_as(name, value, T::DTYPE)
    }

    /// Adds an input that is rounded to a type chosen at run time. A real type takes the real part.
    ///
    /// # Panics
    /// If the name is taken, or `dtype` is not a number type.
    #[track_caller]
    pub fn input_as<'i>(mut self, name: &str, value: impl Input<'i>, dtype: DType) -> Self {
        assert!(dtype.is_numeric(), "the input {name:?} is in {dtype}, which has no gradient");
        assert!(self.inputs.iter().all(|(known, _)| known != name), "there is already an input named {name:?}");
        self.inputs.push((name.to_owned(), owned(value, dtype)));
        self
    }

    /// Checks the derivatives of every order up to this one.
    ///
    /// # Panics
    /// If it is 0.
    #[track_caller]
    pub fn order(self, order: usize) -> Self {
        assert!(order > 0, "a gradient check of order 0: the first derivative has order 1");
        Self { order, ..self }
    }

    /// Seeds the directions, the cotangents and whatever the function draws from its tape.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Whether to check forward mode too. That is the default, unless a [`CustomOp`](crate::CustomOp) has no
    /// `pushforward`.
    pub fn forward_mode(self, forward_mode: bool) -> Self {
        Self { forward_mode, ..self }
    }

    /// Whether to fill [`Finding::curve`](super::Finding::curve), which takes more evaluations.
    pub fn curves(self, curves: bool) -> Self {
        Self { curves, ..self }
    }

    /// Runs the function in its own types on this device, and compares that gradient with the one in `f64`, which is
    /// checked on the CPU. The default is the CPU, or for a model the device of its parameters.
    pub fn on(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Checks this array, in place of the engine's gradient of `Re(sum(f))` by the input or parameter `name`.
    ///
    /// It is broadcast to the input's shape, and allowed the rounding of its own type. Higher orders are the engine's.
    pub fn claim<'i, T: Element>(self, name: &str, gradient: impl Input<'i, Element = T>) -> Self {
        self.claiming(name, Claimed::Array(owned(gradient, T::DTYPE).into()))
    }

    /// Like [`claim`](Self::claim) for a formula in the inputs, which is evaluated in `f64`.
    pub fn claim_with(
        self,
        name: &str,
        gradient: impl for<'t> Fn(&'t Tape<'static>, &[Var<'t, Dynamic>]) -> Var<'t, Dynamic> + 'a,
    ) -> Self {
        self.claiming(name, Claimed::Formula(Box::new(gradient)))
    }

    fn claiming(mut self, name: &str, claim: Claimed<'a>) -> Self {
        self.claims.retain(|(known, _)| known != name);
        self.claims.push((name.to_owned(), claim));
        self
    }

    /// Checks a closure of `N` inputs of one type. Its result may have any shape and type.
    ///
    /// # Panics
    /// Unless there are `N` inputs of type `T`. Like every `run`, if the function panics, or if a claim names no input,
    /// does not broadcast to it, or is complex where the input is real.
    #[track_caller]
    pub fn run<T: Element, U: Numeric, const N: usize>(
        &self,
        function: impl for<'t> Fn([Var<'t, T>; N]) -> Var<'t, U>,
    ) -> Report {
        self.expect_inputs(N, T::DTYPE);
        self.run_dynamic(|_, x| function(std::array::from_fn(|i| x[i].typed())).erased())
    }

    /// Checks a closure of any number of inputs, whose types may differ.
    #[track_caller]
    pub fn run_dynamic<'env>(
        &self,
        function: impl for<'t> Fn(&'t Tape<'env>, &[Var<'t, Dynamic>]) -> Var<'t, Dynamic>,
    ) -> Report {
        findings::check(self.subject(&Params::new(self.seed), &function), self.options())
    }

    /// Checks the gradient of `loss` by every trainable parameter, and reports each by name.
    ///
    /// The tape is in training mode, as in an optimizer's step, and draws the same random numbers each time.
    /// The store, its buffers and its random streams stay as they are.
    ///
    /// # Panics
    /// If the check has inputs: a model reads its data as constants.
    #[track_caller]
    pub fn run_model<'env, U: Numeric>(
        &self,
        params: &Params,
        loss: impl for<'t> Fn(&'t Tape<'env>) -> Var<'t, U>,
    ) -> Report {
        assert!(self.inputs.is_empty(), "a check of a model takes no inputs: its parameters are the inputs");
        let program: &Program<'_, 'env> = &|tape, _| {
            tape.set_training(true);
            loss(tape).erased()
        };
        findings::check(self.subject(params, program), self.options())
    }

    /// Checks a hand-written gradient of a plain function of the only input, whose elements it gets in row-major order.
    ///
    /// Such code cannot be run again in `f64`, so in a narrower type the verdict is weaker, and the report says so.
    ///
    /// # Panics
    /// Unless there is one input, of type `T`, the order is 1, and the gradient has the input's length.
    #[track_caller]
    pub fn run_plain<T: Element, U: RealElement>(
        &self,
        function: impl Fn(&[T]) -> U,
        gradient: impl Fn(&[T]) -> Vec<T>,
    ) -> Report {
        self.expect_inputs(1, T::DTYPE);
        assert!(self.order == 1, "a plain function has only the first derivative that comes with it");
        let program: &Program<'_, 'static> = &|tape, x| tape.copy(function(&x[0].typed::<T>().to_vec())).erased();
        let formula: &Formula<'_> = &|tape, x: &[Tensor<'_>]| {
            let (gradient, len) = (gradient(&x[0].typed::<T>().to_vec()), x[0].len());
            assert!(gradient.len() == len, "a gradient of {} elements for an input of {len}", gradient.len());
            tape.copy(gradient).erased().reshaped(x[0].shape())
        };
        let mut subject = self.subject(&Params::new(self.seed), program);
        subject.variables[0].claim = Some(Claim::Formula(formula));
        subject.limit_precision(T::DTYPE);
        subject.limit_precision(U::DTYPE);
        findings::check(subject, self.options())
    }

    fn options(&self) -> Options {
        Options { order: self.order, forward_mode: self.forward_mode, curves: self.curves }
    }

    #[track_caller]
    fn expect_inputs(&self, count: usize, dtype: DType) {
        assert!(self.inputs.len() == count, "a function of {count} inputs is checked with {}", self.inputs.len());
        for (name, value) in &self.inputs {
            assert!(
                value.dtype() == dtype,
                "the input {name:?} is in {}, but the function takes {dtype}",
                value.dtype()
            );
        }
    }

    /// Inputs join a copy of the store, so that they and parameters are moved in one way.
    #[track_caller]
    fn subject<'s, 'env>(&'s self, params: &Params, program: &'s Program<'s, 'env>) -> Subject<'s, 'env> {
        let mut store = params.clone();
        for (name, value) in &self.inputs {
            let key = store.zeros::<f32>(name, &[]).into();
            store.entry_mut(key).value = value.clone();
        }
        store.move_to(self.device.as_ref().unwrap_or(params.device()));
        let trainable = store.keys().filter(|&key| store.role(key) == Role::Trainable);
        let mut variables: Vec<_> = trainable.map(|key| Variable::new(store.entry(key))).collect();
        for (name, claim) in &self.claims {
            let Some(variable) = variables.iter_mut().find(|variable| variable.name == *name) else {
                panic!("a gradient is claimed for {name:?}, which is not an input")
            };
            variable.claim = Some(match claim {
                Claimed::Array(array) => Claim::Array(array),
                Claimed::Formula(formula) => Claim::Formula(&**formula),
            });
        }
        Subject::new(program, store, variables, self.seed)
    }
}
