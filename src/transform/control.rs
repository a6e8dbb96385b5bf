//! Stopping and redirecting gradients, and freeing memory early.

use std::rc::Rc;

use super::vmap::map_over;
use crate::num::{Kind, Numeric};
use crate::ops::{Callback, Mapped};
use crate::prim::{Alias, ViewOp};
use crate::tape::{Input, Leaf, Moment, Nature, Sweep, Tape, Tensor, Var};

type Pullback = dyn for<'s> Fn(Tensor<'s>, Tensor<'s>, Tensor<'s>) -> Tensor<'s>;

/// Its inputs are the argument and the value.
struct CustomGradient {
    pullback: Rc<Pullback>,
    recorded: Moment,
}

#[track_caller]
fn custom_gradient<'t>(pullback: Rc<Pullback>, [x, value]: [Tensor<'t>; 2]) -> Tensor<'t> {
    if let Some(other) = value.variable_beside(x) {
        panic!(
            "custom_gradient of a value that also depends on the `{}` at {}, which would get no gradient through it: \
             detach that, or pass all the variables in one tensor",
            other.name(),
            other.node().site
        );
    }
    CustomGradient { pullback, recorded: x.core().moment_for_pullback() }.record([x, value])
}

fn erased(pullback: impl for<'s> Fn(Tensor<'s>, Tensor<'s>, Tensor<'s>) -> Tensor<'s> + 'static) -> Rc<Pullback> {
    Rc::new(pullback)
}

impl CustomGradient {
    #[track_caller]
    fn record<'t>(self, [x, value]: [Tensor<'t>; 2]) -> Tensor<'t> {
        x.core().record_callback(("custom_gradient", Nature::Foreign), self, (&[x, value], 1), value.node().value)
    }
}

impl Callback for CustomGradient {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        // They are new variables, or a derivative that the pullback takes would run through `g` as well.
        let ([x], core) = (y.inputs(), g.core());
        let (own_x, own_y, g) = (x.to_var(), y.to_var(), if g.is_constant() { g.detach() } else { g });
        let part = core.as_at(self.recorded, || (self.pullback)(own_x, own_y, g));
        assert!(part.shape() == x.shape(), "a custom gradient for {:?} has the shape {:?}", x.shape(), part.shape());
        sweep.pass(x, part);
    }

    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        inputs[0]
            .core()
            .in_mode_of(self.recorded, || custom_gradient(Rc::clone(&self.pullback), [inputs[0], inputs[1]]))
    }

    fn batched<'t>(&self, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
        let (one, size) = (Rc::clone(&self.pullback), inputs[0].size);
        let pullback = erased(move |x, y, g| {
            map_over(size, &[x, y, g].map(|all| (all, true)), &mut |own| vec![one(own[0], own[1], own[2])])[0]
        });
        Self { pullback, recorded: self.recorded }.record([inputs[0].all(), inputs[1].all()])
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// The same values as a constant, through which no gradient flows.
    #[track_caller]
    pub fn detach(self) -> Self {
        self.aliased(Alias::Detach)
    }

    /// The same values as a new variable, which derivatives can be taken by. Gradients flow on to `self` if it has any.
    #[track_caller]
    pub fn to_var(self) -> Self {
        self.aliased(Alias::Var)
    }

    /// The values of `value`, whose gradient goes unchanged to `self`: `x.straight_through(x.round())`.
    ///
    /// # Panics
    /// If the shapes differ.
    #[track_caller]
    pub fn straight_through(self, value: Self) -> Self {
        let value = self.erased().alike("straight_through", value);
        self.core().view(&ViewOp::Alias(Alias::StraightThrough), &[self.erased(), value]).typed()
    }

    /// The values of `value`, as a function of `self` alone whose pullback is `pullback(self, value, cotangent)`.
    ///
    /// Higher derivatives and [`jvp`](Self::jvp) differentiate the pullback, so to them whatever it detaches or computes
    /// outside the tape is constant. It sees the store, the buffers and the mode as they are now, and draws the same
    /// random numbers in every sweep of a seeded tape. The cotangent of a half-precision value is held in `f32`.
    /// If a gradient is not finite the sweep is repeated, so the pullback may be called more than once.
    /// ```
    /// # let tape = wengert::Tape::new();
    /// let x = tape.var(3.0);
    /// let clipped = x.custom_gradient(x, |_, _, g| g.clamp(-1.0, 1.0));
    /// assert_eq!((clipped * 5.0).grad(x).item(), 1.0);
    /// ```
    ///
    /// # Panics
    /// If `value` depends on a variable other than through `self`, since that would lose its gradient.
    /// During the sweep, if the pullback's result does not have the shape of `self`.
    #[track_caller]
    pub fn custom_gradient<U: Numeric>(
        self,
        value: Var<'t, U>,
        pullback: impl for<'s> Fn(Var<'s, T>, Var<'s, U>, Var<'s, U>) -> Var<'s, T> + 'static,
    ) -> Var<'t, U> {
        let pullback = erased(move |x, y, g| pullback(x.typed(), y.typed(), g.typed()).erased());
        custom_gradient(pullback, [self.erased(), value.operand(self.core(), "custom_gradient")]).typed()
    }
}

impl Tape<'_> {
    /// Runs `work` on an inner tape and keeps only its result, as a constant. All else that it recorded is freed.
    ///
    /// The inner tape reads the same parameters, and borrows this one's values through `constant`. No gradient flows
    /// out of it; [`checkpoint`](crate::checkpoint) is the form that has one. It starts in this tape's mode, with random
    /// numbers of its own: within `work`, call [`reading`](Self::reading) and the setters on the inner tape.
    /// ```
    /// # let tape = wengert::Tape::new();
    /// let mut x = tape.constant(0.0);
    /// for _ in 0..1000 {
    ///     x = tape.scope(|inner| (inner.constant(x).cos() + 0.0) * 1.0);
    /// }
    /// assert_eq!(tape.len(), 1001);
    /// ```
    #[track_caller]
    pub fn scope<'t, T: Kind>(&'t self, work: impl for<'s> FnOnce(&'s Tape<'t>) -> Var<'s, T>) -> Var<'t, T> {
        let [result] = self.scope_many(|inner| [work(inner)]);
        result
    }

    /// [`scope`](Self::scope) for several results: `let [h, c] = tape.scope_many(|inner| ..)`.
    #[track_caller]
    pub fn scope_many<'t, T: Kind, const N: usize>(
        &'t self,
        work: impl for<'s> FnOnce(&'s Tape<'t>) -> [Var<'s, T>; N],
    ) -> [Var<'t, T>; N] {
        let (core, inner) = (self.core(), Tape::within(self.core()));
        core.abandon_traces();
        core.branch_stream(inner.core());
        let results = work(&inner);
        core.adopt_updates(inner.core());
        let _site = core.enter_caller();
        results.map(|result| {
            result.core().observe(result.erased());
            core.untracked(Leaf::Scope, core.copy_from(result.erased())).typed()
        })
    }
}
