//! The tape as users hold it.

use super::context::{Context, Substitute};
use super::input::Input;
use super::link::Link;
use super::node::{Core, Leaf, Tape, Var};
use super::record::mixed_tapes;
use crate::device::Device;
use crate::num::{Element, Numeric};
use crate::prim::Alias;
use crate::store::{Param, Params};

impl Default for Tape<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'env> Tape<'env> {
    /// An empty tape on the CPU, in evaluation mode.
    pub fn new() -> Self {
        Self::on(&Device::cpu())
    }

    /// An empty tape whose tensors lie on `device`, in evaluation mode. Inputs are copied there, and values back when
    /// they are read.
    pub fn on(device: &Device) -> Self {
        Self::begin(Context::default(), device)
    }

    /// An empty tape that reads these parameters, on their device and in evaluation mode.
    pub fn with_params(params: &'env Params) -> Self {
        Self::begin(Context { params: Some(Link::to(params)), ..Context::default() }, params.device())
    }

    /// Lends `work` a tape that reads `params`, although they do not live for `'env`.
    ///
    /// That is sound because the tape ends here, and hands out only borrows of itself.
    pub(crate) fn lend<R>(params: &Params, work: impl FnOnce(&Self) -> R) -> R {
        work(&Self::begin(Context { params: Some(Link::to(params)), ..Context::default() }, params.device()))
    }

    /// An empty tape that carries on where `outer` stands.
    pub(crate) fn within(outer: &'env Core) -> Self {
        let tape = Self::begin(Context::default(), outer.device());
        tape.core().context.set(tape.core().context_at(outer.moment()));
        tape
    }

    /// Where its tensors lie.
    pub fn device(&self) -> &Device {
        self.core().device()
    }

    /// A variable: a tensor that has a gradient. See [`Input`] for what it can be made from.
    #[track_caller]
    pub fn var<I: Input<'env, Element: Numeric>>(&self, value: I) -> Var<'_, I::Element> {
        match value.node_on(self.core()) {
            Some(own) => own.aliased(Alias::Detach).aliased(Alias::Var).typed(),
            None => self.core().variable(value.enter(self)).typed(),
        }
    }

    /// A tensor that has no gradient, which spares the work of computing one.
    #[track_caller]
    pub fn constant<I: Input<'env>>(&self, value: I) -> Var<'_, I::Element> {
        match value.node_on(self.core()) {
            Some(own) => own.aliased(Alias::Detach).typed(),
            None => self.core().leaf(Leaf::Constant, value.enter(self), false).typed(),
        }
    }

    /// A constant that is a copy, for data that will not outlive the tape.
    #[track_caller]
    pub fn copy<'a, I: Input<'a>>(&self, value: I) -> Var<'_, I::Element> {
        let core = self.core();
        if let Some(own) = value.node_on(core) {
            return own.aliased(Alias::Detach).contiguous().typed();
        }
        core.leaf(Leaf::Constant, value.with_view(|view| core.upload(view, view.dtype())), false).typed()
    }

    /// A parameter of the store. It is a variable if it is trainable, and otherwise a constant.
    ///
    /// # Panics
    /// If the tape has no store, or the key is from an unrelated one.
    #[track_caller]
    pub fn param<T: Element>(&self, param: Param<T>) -> Var<'_, T> {
        self.core().param(param.into()).typed()
    }

    /// Runs `work` with parameters read from `other`, as constants: a target network, or the other half of a GAN.
    pub fn reading<R>(&self, other: &'env Params, work: impl FnOnce() -> R) -> R {
        self.reading_from(Some(Link::to(other)), None, work)
    }

    /// Runs `work` with each value read in place of its parameter, by any layer. Gradients flow to what the values were
    /// computed from. That gives an existing model an adapter, normalised weights, or the inner step of meta-learning.
    ///
    /// # Panics
    /// If a value is of another tape or shape, or its parameter is read in a checkpoint, scope or pullback within `work`.
    #[track_caller]
    pub fn substituting<'t, T: Element, R>(
        &'t self,
        values: impl IntoIterator<Item = (Param<T>, Var<'t, T>)>,
        work: impl FnOnce() -> R,
    ) -> R {
        let (core, mut outer) = (self.core(), self.core().context().substitute);
        for (param, value) in values {
            let (own, given) = (self.param(param).shape(), value.shape());
            assert!(own == given, "substituting a value of {given:?} for a parameter of {own:?}");
            if !std::ptr::eq(value.core(), core) {
                mixed_tapes("substituting");
            }
            outer = Some(Link::to(core.arena().alloc(Substitute { key: param.into(), node: value.link(), outer })));
        }
        self.reading_from(core.context().other, outer, work)
    }

    fn reading_from<R>(&self, other: Option<Link>, substitute: Option<Link>, work: impl FnOnce() -> R) -> R {
        let (core, before) = (self.core(), self.core().context());
        let (result, after) = core.in_context(Context { other, substitute, ..before }, || (work(), core.context()));
        core.change_context(|context| {
            *context = Context { other: before.other, substitute: before.substitute, ..after }
        });
        result
    }

    /// Gives a buffer, such as a running mean, a new value. The store gets it when the optimizer's step succeeds.
    ///
    /// # Panics
    /// If the shapes differ.
    #[track_caller]
    pub fn update<T: Element>(&self, buffer: Param<T>, value: Var<'_, T>) {
        value.core().observe(value.erased());
        self.core().log_update(buffer.into(), value.erased());
    }

    /// Whether layers behave as in training. An optimizer's step turns this on; otherwise it is off.
    pub fn is_training(&self) -> bool {
        self.core().context().training
    }

    /// Chooses between training and evaluation for the ops that follow.
    pub fn set_training(&self, training: bool) {
        self.core().change_context(|context| context.training = training);
    }

    /// Lets the `f32` functions that follow, and their derivatives, use cheaper kernels that assume finite inputs.
    pub fn set_fast_math(&self, fast_math: bool) {
        self.core().change_context(|context| context.fast_math = fast_math);
    }

    /// Makes the `f32` products that follow round their factors to `bf16`, which is up to twice as fast on a processor
    /// with dot products of that type. Sums, results, weights and gradients stay `f32`.
    ///
    /// It holds for `matmul`, `linear` and `einsum` on the CPU, and for their derivatives of every order.
    pub fn set_mixed_precision(&self, mixed_precision: bool) {
        self.core().change_context(|context| context.mixed_precision = mixed_precision);
    }

    /// Makes the random numbers that follow a function of `seed`.
    ///
    /// Otherwise a tape that draws takes the next stream of its store, or of the process if it has no store.
    pub fn set_seed(&self, seed: u64) {
        let stream = Some([seed, u64::MAX - 1]);
        self.core().change_context(|context| *context = Context { stream, draws: 0, pullbacks: 0, ..*context });
    }

    /// How many nodes have been recorded.
    pub fn len(&self) -> usize {
        self.core().count() as usize
    }

    /// Whether nothing has been recorded.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
