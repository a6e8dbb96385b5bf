//! Stopping and redirecting gradients, and freeing memory early.

use crate::num::{Kind, Numeric};
use crate::tape::{Core, Input, Leaf, Moment, Nature, Op, Pass, Sweep, Tape, Tensor, Var};

type Pullback = dyn for<'s> Fn(Tensor<'s>, Tensor<'s>, Tensor<'s>) -> Tensor<'s>;

#[derive(Clone, Copy)]
struct CustomGradient<'t> {
    pullback: &'t Pullback,
    recorded: Moment<'t>,
}

impl<'t> CustomGradient<'t> {
    /// `x` and `y` must be new variables, or a derivative that the pullback takes would run through `g` as well.
    fn share(self, x: Tensor<'t>, y: Tensor<'t>, g: Tensor<'t>) -> Tensor<'t> {
        let share = x.core().as_at(self.recorded, || (self.pullback)(x, y, g));
        assert!(share.shape() == x.shape(), "a custom gradient for {:?} has the shape {:?}", x.shape(), share.shape());
        share
    }
}

impl Op for CustomGradient<'_> {
    fn name(&self) -> &'static str {
        "custom_gradient"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [x] = y.inputs();
        if sweep.is_recording() {
            return sweep.pass(x, self.share(x.to_var(), y.to_var(), g));
        }
        sweep.aside(|tape, pass| {
            let [own_x, own_y] = [x, y].map(|tensor| tape.core().variable(tensor.data()));
            pass(x, self.share(own_x, own_y, tape.core().constant(g.data())).data());
        });
    }

    fn is_opaque(&self) -> bool {
        true
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::Foreign
    }
}

#[derive(Clone, Copy)]
struct StraightThrough;

impl Op for StraightThrough {
    fn name(&self) -> &'static str {
        "straight_through"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        sweep.pass(y.node().inputs[0], g);
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::Foreign
    }
}

impl<'t, T: Numeric> Var<'t, T> {
    /// The same values as a constant, through which no gradient flows.
    #[track_caller]
    pub fn detach(self) -> Self {
        self.core().record_as(false, Leaf("detach"), &[self.erased()], self.data()).typed()
    }

    /// The same values as a new variable, which derivatives can be taken by. Gradients flow on to `self` if it has any.
    #[track_caller]
    pub fn to_var(self) -> Self {
        if self.is_constant() {
            return self.core().variable(self.data()).typed();
        }
        self.core().record(Pass("var"), &[self.erased()], self.data()).typed()
    }

    /// The values of `value`, whose gradient goes unchanged to `self`: `x.straight_through(x.round())`.
    ///
    /// # Panics
    /// If the shapes differ.
    #[track_caller]
    pub fn straight_through(self, value: Self) -> Self {
        let value = self.erased().alike("straight_through", value);
        self.core().record(StraightThrough, &[self.erased()], value.data()).typed()
    }

    /// The values of `value`, as a function of `self` alone whose pullback is `pullback(self, value, cotangent)`.
    ///
    /// Higher derivatives and [`jvp`](Self::jvp) differentiate the pullback, so to them whatever it detaches or computes
    /// outside the tape is constant. It sees the store, the buffers and the mode as they are now, and draws the same
    /// random numbers in every sweep of a seeded tape. The cotangent of a half-precision value is held in `f32`.
    /// ```
    /// # let tape = wengert::Tape::new();
    /// let x = tape.var(3.0);
    /// let clipped = x.custom_gradient(x, |_, _, g| g.clamp(-1.0, 1.0));
    /// assert_eq!((clipped * 5.0).grad(x).item(), 1.0);
    /// ```
    ///
    /// # Panics
    /// During the sweep, if the pullback's result does not have the shape of `self`.
    #[track_caller]
    pub fn custom_gradient<U: Numeric>(
        self,
        value: Var<'t, U>,
        pullback: impl for<'s> Fn(Var<'s, T>, Var<'s, U>, Var<'s, U>) -> Var<'s, T> + 'static,
    ) -> Var<'t, U> {
        fn erased(
            pullback: impl for<'s> Fn(Tensor<'s>, Tensor<'s>, Tensor<'s>) -> Tensor<'s> + 'static,
            core: &Core,
        ) -> &Pullback {
            core.keep(pullback)
        }
        let pullback = erased(move |x, y, g| pullback(x.typed(), y.typed(), g.typed()).erased(), self.core());
        let op = CustomGradient { pullback, recorded: self.core().moment_for_pullback() };
        self.core().record(op, &[self.erased()], value.operand(self.core(), op.name()).data()).typed()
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
        let (core, inner) = (self.core(), Tape::within(self.core()));
        inner.core().change_context(|context| *context = core.branch());
        let result = work(&inner);
        core.adopt_updates(inner.core());
        core.record(Leaf("scope"), &[], core.copy_of(result.data(), result.dtype())).typed()
    }
}
