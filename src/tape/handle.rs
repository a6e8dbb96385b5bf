//! The tape as users hold it.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::core::Owner;
use super::{Context, Core, Input, Var};
use crate::num::{Element, Numeric};
use crate::store::{Param, Params};

/// A Wengert list: it runs ops as they are called and records them, so that gradients can flow back.
///
/// Nothing on a tape moves or is freed until the tape ends, so use one for each pass. A new tape takes over the memory
/// of the thread's last one. `'env` is the lifetime of the arrays and parameters that the tape borrows.
///
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let x = tape.var(array![1.0, 2.0]);
/// let grads = (x * x).sum().backward();
/// assert_eq!(grads.wrt(x), array![2.0, 4.0].into_dyn());
/// ```
///
/// # Lifetimes
/// A variable cannot outlive its tape:
/// ```compile_fail,E0597
/// let x = {
///     let tape = wengert::Tape::new();
///     tape.var(1.0)
/// };
/// x.item();
/// ```
/// Nor can a view of its value or gradient:
/// ```compile_fail,E0505
/// let tape = wengert::Tape::new();
/// let value = tape.var(1.0).value();
/// drop(tape);
/// value.sum();
/// ```
/// A borrowed input must last as long as the tape is used:
/// ```compile_fail,E0597
/// let tape = wengert::Tape::new();
/// let x = {
///     let data = vec![1.0, 2.0];
///     tape.var(&data)
/// };
/// x.sum();
/// ```
/// A parameter cannot change while a tape reads it:
/// ```compile_fail,E0502
/// let mut params = wengert::Params::new(0);
/// let w = params.zeros::<f32>("w", &[2]);
/// let tape = wengert::Tape::with_params(&params);
/// let x = tape.param(w);
/// params.get_mut(w).fill(1.0);
/// x.sum();
/// ```
/// A tape stays on its thread:
/// ```compile_fail,E0277
/// let tape = wengert::Tape::new();
/// std::thread::scope(|scope| _ = scope.spawn(|| tape.var(1.0).item()));
/// ```
pub struct Tape<'env> {
    owner: Owner,
    /// Invariant, or an input could be given a shorter life than the nodes that read it.
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl Default for Tape<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'env> Tape<'env> {
    /// An empty tape, in evaluation mode.
    pub fn new() -> Self {
        Self::owning(Owner::new(Context::default()))
    }

    /// An empty tape that reads these parameters, in evaluation mode.
    pub fn with_params(params: &'env Params) -> Self {
        Self::owning(Owner::new(Context { params: Some(NonNull::from(params)), ..Context::default() }))
    }

    /// Lends `work` a tape that reads `params`, although they do not live for `'env`.
    ///
    /// That is sound because the tape ends here, and hands out only borrows of itself.
    pub(crate) fn lend<R>(params: &Params, work: impl FnOnce(&Self) -> R) -> R {
        work(&Self::owning(Owner::new(Context { params: Some(NonNull::from(params)), ..Context::default() })))
    }

    /// An empty tape that carries on where `outer` stands.
    pub(crate) fn within(outer: &'env Core) -> Self {
        let tape = Self::owning(Owner::new(outer.context()));
        tape.core().inherit_updates(&outer.updates());
        tape
    }

    pub(super) fn owning(owner: Owner) -> Self {
        Self { owner, env: PhantomData }
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        self.owner.core()
    }

    /// A variable: a tensor that has a gradient. See [`Input`] for what it can be made from.
    #[track_caller]
    pub fn var<I: Input<'env, Element: Numeric>>(&self, value: I) -> Var<'_, I::Element> {
        self.core().variable(value.enter(self)).typed()
    }

    /// A tensor that has no gradient, which spares the work of computing one.
    #[track_caller]
    pub fn constant<I: Input<'env>>(&self, value: I) -> Var<'_, I::Element> {
        self.core().leaf("constant", value.enter(self), false).typed()
    }

    /// A constant that is a copy, for data that will not outlive the tape.
    #[track_caller]
    pub fn copy<'a, I: Input<'a>>(&self, value: I) -> Var<'_, I::Element> {
        let core = self.core();
        core.leaf("constant", value.with_view(|view| core.copy_of(view, view.dtype())), false).typed()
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
        let core = self.core();
        let (result, after) = core
            .in_context(Context { other: Some(NonNull::from(other)), ..core.context() }, || (work(), core.context()));
        core.change_context(|context| *context = Context { other: context.other, ..after });
        result
    }

    /// Notes a new value for a buffer, such as a running mean. The optimizer's step commits it.
    ///
    /// # Panics
    /// If the shapes differ.
    #[track_caller]
    pub fn update<T: Element>(&self, buffer: Param<T>, value: Var<'_, T>) {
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
