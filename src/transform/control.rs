//! Stopping and redirecting gradients, and freeing memory early.

use crate::num::{Kind, Numeric};
use crate::prim::{Alias, ViewOp};
use crate::tape::{Leaf, Tape, Var};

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
