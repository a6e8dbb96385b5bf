//! Checks derivatives against finite differences, with no step or tolerance to tune.
//!
//! [`gradcheck`] takes a closure of one tensor, [`gradcheck_model`] the parameters of a model, and [`gradcheck_plain`]
//! a function and its gradient in plain Rust. [`Check`] has the options. `docs/internals/checker.md` gives the method.

mod builder;
mod cause;
mod culprit;
mod findings;
mod judge;
mod ladder;
mod narrow;
mod probe;
mod report;
mod rounding;
mod subject;
mod survey;
mod table;

pub use builder::Check;
pub use report::{Cause, Culprit, CurvePoint, Finding, LostPrecision, Mode, Position, Reason, Report, Verdict};

use crate::num::{Element, Numeric, RealElement};
use crate::store::Params;
use crate::tape::{Input, Tape, Var};

/// Checks the first derivatives of `function` at `x`, in reverse and in forward mode.
///
/// ```
/// use wengert::prelude::*;
///
/// gradcheck(|x| x.tanh().sum(), &array![0.3, -1.2]).assert_passed();
/// ```
pub fn gradcheck<'a, T: Element, U: Numeric>(
    function: impl for<'t> Fn(Var<'t, T>) -> Var<'t, U>,
    x: impl Input<'a, Element = T>,
) -> Report {
    Check::new().input("x", x).run(|[x]| function(x))
}

/// Checks the gradient of `loss` by every trainable parameter. See [`Check::run_model`].
pub fn gradcheck_model<'env, U: Numeric>(
    loss: impl for<'t> Fn(&'t Tape<'env>) -> Var<'t, U>,
    params: &Params,
) -> Report {
    Check::new().run_model(params, loss)
}

/// Checks a hand-written gradient of a plain function. See [`Check::run_plain`].
///
/// ```
/// use wengert::check::gradcheck_plain;
///
/// gradcheck_plain(|x: &[f64]| x[0] * x[1].sin(), |x| vec![x[1].sin(), x[0] * x[1].cos()], &[2.0, 0.5]).assert_passed();
/// ```
#[track_caller]
pub fn gradcheck_plain<T: Element, U: RealElement>(
    function: impl Fn(&[T]) -> U,
    gradient: impl Fn(&[T]) -> Vec<T>,
    x: &[T],
) -> Report {
    Check::new().input("x", x).run_plain(function, gradient)
}
