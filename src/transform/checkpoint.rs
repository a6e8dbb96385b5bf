//! Recomputation: a stretch of ops that keeps only its result, and runs again when the sweep gets to it.

use std::ptr;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::num::{DType, Isa, Numeric};
use crate::ops::Callback;
use crate::tape::{Moment, Nature, Sweep, Tape, Tensor, Var};

type Function = dyn for<'s> Fn(&[Tensor<'s>]) -> Tensor<'s>;
type Tensors<'t> = SmallVec<[Tensor<'t>; 16]>;

/// Its inputs are the function's arguments, and then the parameters that it read.
struct Checkpoint {
    function: Rc<Function>,
    arguments: usize,
    /// These two are as they were when the function first ran.
    moment: Moment,
    isa: Isa,
}

/// Whether two tensors of one shape hold the same numbers. Built-in ops give the same bits again, but a user's parallel
/// sum need not, so each element may differ by a little of the largest.
fn agree<'t>(first: Tensor<'t>, second: Tensor<'t>) -> bool {
    let [first, second] = [first, second].map(Tensor::detach);
    if first.ne(second).count() == 0 {
        return true;
    }
    let tolerance = match first.dtype().real() {
        DType::F64 => 1e-12,
        DType::F32 => 1e-5,
        _ => 1e-2,
    };
    let sizes = first.computable().abs();
    let bound = sizes.lt(f64::INFINITY).select(sizes, 0.0).max() * tolerance;
    let is_close =
        first.eq(second) | (first.computable() - second).abs().le(bound) | (first.is_nan() & second.is_nan());
    is_close.count() == first.len()
}

impl Checkpoint {
    /// Records the function that gave `y` once more.
    fn replay<'t>(&self, y: Tensor<'t>, arguments: &[Tensor<'t>]) -> Tensor<'t> {
        let again = y.core().as_at(self.moment, || self.isa.run(|| (self.function)(arguments)));
        let (first, second, site) = (y.shape(), again.shape(), y.node().site);
        assert!(
            ptr::eq(again.core(), y.core()) && first == second && agree(y, again),
            "the checkpoint at {site} gave {first:?} and then other numbers, of {second:?}: its function must not change"
        );
        again
    }
}

impl Callback for Checkpoint {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        sweep.pull_through(&y.node().inputs[..self.arguments], g, &|arguments| self.replay(y, arguments));
    }

    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        inputs[0].core().in_mode_of(self.moment, || record(&inputs[..self.arguments], Rc::clone(&self.function)))
    }

    fn definition<'t>(&self, y: Tensor<'t>) -> Option<Tensor<'t>> {
        let own = |&x: &Tensor<'t>| if x.is_constant() { x } else { x.to_var() };
        Some(self.replay(y, &y.node().inputs[..self.arguments].iter().map(own).collect::<Tensors<'t>>()))
    }
}

#[track_caller]
fn record<'t>(arguments: &[Tensor<'t>], function: Rc<Function>) -> Tensor<'t> {
    let core = arguments[0].core();
    // A replay must find the stream in the context, whichever tape would have taken it.
    core.stream();
    let (moment, tape) = (core.moment(), Tape::within(core));
    let inner = tape.core();
    let enter = |&x: &Tensor<'t>| if x.is_constant() { inner.constant_like(x) } else { tape.var(x) };
    let result = function(&arguments.iter().map(enter).collect::<Tensors<'_>>());
    assert!(ptr::eq(result.core(), inner), "checkpoint of a captured variable: it takes them through its inputs");
    let mut inputs = Tensors::from_slice(arguments);
    for (key, _) in inner.trainable() {
        inputs.push(core.param(key));
    }
    let after = inner.context();
    core.change_context(|own| (own.stream, own.draws, own.pullbacks) = (after.stream, after.draws, after.pullbacks));
    let body = Checkpoint { function, arguments: arguments.len(), moment, isa: Isa::current() };
    let y = core.record_callback(("checkpoint", Nature::Rounded), body, (&inputs, 0), core.copy_from(result));
    core.adopt_updates(inner);
    y
}

fn erased(function: impl for<'s> Fn(&[Tensor<'s>]) -> Tensor<'s> + 'static) -> Rc<Function> {
    Rc::new(function)
}

/// Runs `function` but keeps only its result; the backward pass runs it again. That trades time for memory.
///
/// Gradients reach `inputs` and the parameters that the function reads, and it draws the same random numbers both times.
/// The function is stored, so it takes variables only through `inputs`, and owns its layers (`move` a clone).
/// To a derivative that it takes itself, the inputs are independent of one another and of the parameters.
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let x = tape.var(0.0);
/// let y = checkpoint([x], |[x]| (0..100).fold(x, |x, _| x.sin()));
/// assert_eq!((tape.len(), y.backward().wrt(x).item()), (2, 1.0));
/// ```
///
/// # Panics
/// During a sweep, if an element of the result has changed: the function must not read a `Cell` or a generator of its own.
#[track_caller]
pub fn checkpoint<'t, T: Numeric, U: Numeric, const N: usize>(
    inputs: [Var<'t, T>; N],
    function: impl for<'s> Fn([Var<'s, T>; N]) -> Var<'s, U> + 'static,
) -> Var<'t, U> {
    const { assert!(N > 0, "a checkpoint needs an input, to know its tape") };
    record(&inputs.map(Var::erased), erased(move |x| function(std::array::from_fn(|i| x[i].typed())).erased())).typed()
}
