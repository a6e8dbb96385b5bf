//! Recomputation: a stretch of ops that keeps only its result, and runs again when the sweep gets to it.

use std::ptr;

use smallvec::SmallVec;

use crate::num::{Isa, Numeric, Stored, with_stored};
use crate::tape::{Core, Moment, Op, Sweep, Tape, Tensor, Var};

type Function = dyn for<'s> Fn(&[Tensor<'s>]) -> Tensor<'s>;
type Tensors<'t> = SmallVec<[Tensor<'t>; 16]>;

/// About how many elements of a replay are compared with the first result.
const SAMPLES: usize = 32;
/// By how much of the largest they may differ. Built-in ops give the same bits, but a user's parallel sum need not.
const TOLERANCE: f64 = 1e-3;

/// Its inputs are the function's arguments, and then the parameters that it read.
#[derive(Clone, Copy)]
struct Checkpoint<'t> {
    function: &'t Function,
    arguments: usize,
    /// These two are as they were when the function first ran.
    moment: Moment<'t>,
    isa: Isa,
}

/// New nodes on `core` with the values of `arguments`. On their own tape, gradients flow on to them.
fn enter<'s>(core: &'s Core, arguments: &[Tensor<'s>]) -> Tensors<'s> {
    let own = |&x: &Tensor<'s>| match x.is_constant() {
        true => core.constant(x.data()),
        false if ptr::eq(x.core(), core) => x.to_var(),
        false => core.variable(x.data()),
    };
    arguments.iter().map(own).collect()
}

/// Whether two contiguous tensors of one shape seem to hold the same numbers.
fn agree(first: Tensor<'_>, second: Tensor<'_>) -> bool {
    let at = |x: Tensor<'_>, i: usize| with_stored!(x.dtype(), T => x.data().slice::<T>()[i].widen());
    let (mut largest, mut gap) = (0.0_f64, 0.0_f64);
    for i in (0..first.len()).step_by((first.len() / SAMPLES) | 1) {
        largest = largest.max(at(first, i).l1_norm());
        gap = gap.max((at(first, i) - at(second, i)).l1_norm());
    }
    gap <= TOLERANCE * largest
}

impl<'t> Checkpoint<'t> {
    /// Records the function that gave `y` once more, on `core`. Returns its arguments there, and its result.
    fn replay(self, y: Tensor<'t>, core: &'t Core) -> (Tensors<'t>, Tensor<'t>) {
        let own = enter(core, &y.node().inputs[..self.arguments]);
        let again = core.as_at(self.moment, || self.isa.run(|| (self.function)(&own))).contiguous();
        let (first, second, site) = (y.shape(), again.shape(), y.node().site);
        assert!(
            ptr::eq(again.core(), core) && first == second && agree(y, again),
            "the checkpoint at {site} gave {first:?} and then other numbers, of {second:?}: its function must not change"
        );
        (own, again)
    }
}

impl Op for Checkpoint<'_> {
    fn name(&self) -> &'static str {
        "checkpoint"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (core, arguments) = (y.core(), &y.node().inputs[..self.arguments]);
        if sweep.is_recording() {
            return sweep.pull_through(g, || self.replay(y, core).1);
        }
        sweep.aside(|tape, pass| {
            let inner = tape.core();
            let (own, again) = self.replay(y, inner);
            let gradients = again.sweep_to_all(inner.constant(g.data()));
            let trainable = inner.known_params().filter(|(_, own)| !own.is_constant());
            let params = trainable.filter_map(|(key, own)| Some((core.known_param(key)?, own)));
            for (input, own) in arguments.iter().copied().zip(own).chain(params) {
                if let Some(share) = gradients.reached(own) {
                    pass(input, share);
                }
            }
        });
    }

    fn is_opaque(&self) -> bool {
        true
    }
}

#[track_caller]
fn record<'t>(
    arguments: &[Tensor<'t>],
    function: impl for<'s> Fn(&[Tensor<'s>]) -> Tensor<'s> + 'static,
) -> Tensor<'t> {
    let core = arguments[0].core();
    // A replay must find the stream in the context, whichever tape would have taken it.
    core.stream();
    let (function, moment, tape): (&Function, _, _) = (core.keep(function), core.moment(), Tape::within(core));
    let inner = tape.core();
    let result = function(&enter(inner, arguments));
    assert!(ptr::eq(result.core(), inner), "checkpoint of a captured variable: it takes them through its inputs");
    let mut inputs = Tensors::from_slice(arguments);
    for (key, _) in inner.known_params().filter(|(_, own)| !own.is_constant()) {
        inputs.push(core.param(key));
    }
    let after = inner.context();
    core.change_context(|own| (own.stream, own.draws, own.pullbacks) = (after.stream, after.draws, after.pullbacks));
    core.adopt_updates(inner);
    let op = Checkpoint { function, arguments: arguments.len(), moment, isa: Isa::current() };
    core.record(op, &inputs, core.copy_of(result.data(), result.dtype()))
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
/// During a sweep, if a sample of the result has changed: the function must not read a `Cell` or a generator of its own.
#[track_caller]
pub fn checkpoint<'t, T: Numeric, U: Numeric, const N: usize>(
    inputs: [Var<'t, T>; N],
    function: impl for<'s> Fn([Var<'s, T>; N]) -> Var<'s, U> + 'static,
) -> Var<'t, U> {
    const { assert!(N > 0, "a checkpoint needs an input, to know its tape") };
    record(&inputs.map(Var::erased), move |x| function(std::array::from_fn(|i| x[i].typed())).erased()).typed()
}
