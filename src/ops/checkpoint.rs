//! Recomputation: a stretch of ops that keeps only its result, and runs again when the sweep gets to it.

use smallvec::SmallVec;

use crate::num::Numeric;
use crate::store::Key;
use crate::tape::{Context, Core, Op, Sweep, Tape, Tensor, Var};

type Function = dyn for<'s> Fn(&[Tensor<'s>]) -> Tensor<'s>;
type Tensors<'t> = SmallVec<[Tensor<'t>; 16]>;

/// Its inputs are the function's arguments, and then the parameters that it read.
#[derive(Clone, Copy)]
struct Checkpoint<'t> {
    function: &'t Function,
    arguments: usize,
    /// These two are as they were when the function first ran.
    context: Context,
    updates: &'t [(Key, Tensor<'t>)],
}

/// Runs `function` on an inner tape, where each argument is a variable if `tracked` says so.
fn run_on<'s, 't: 's>(
    inner: &'s Core,
    function: &Function,
    arguments: &[Tensor<'t>],
    tracked: impl Fn(Tensor<'t>) -> bool,
) -> (Tensors<'s>, Tensor<'s>) {
    let enter = |&x: &Tensor<'t>| if tracked(x) { inner.variable(x.data()) } else { inner.constant(x.data()) };
    let arguments: Tensors<'s> = arguments.iter().map(enter).collect();
    let result = function(&arguments);
    (arguments, result)
}

impl Op for Checkpoint<'_> {
    fn name(&self) -> &'static str {
        "checkpoint"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (core, arguments) = (y.core(), &y.node().inputs[..self.arguments]);
        let replayed = |again: Tensor<'_>| {
            let (first, second) = (y.shape(), again.shape());
            assert!(first == second, "checkpoint gave {first:?} and then {second:?}: its function must not change");
        };
        if sweep.is_recording() {
            return sweep.pull_through(g, || {
                let own: Tensors<'t> =
                    arguments.iter().map(|&x| if x.is_constant() { x } else { x.to_var() }).collect();
                let again = core.in_context(self.context, || core.with_updates(self.updates, || (self.function)(&own)));
                replayed(again);
                again
            });
        }
        sweep.aside(|tape, pass| {
            let inner = tape.core();
            inner.change_context(|context| *context = self.context);
            inner.inherit_updates(self.updates);
            let (own, again) = run_on(inner, self.function, arguments, |x| !x.is_constant());
            replayed(again);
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
    let (function, context, tape): (&Function, _, _) = (core.keep(function), core.context(), Tape::within(core));
    let (_, result) = run_on(tape.core(), function, arguments, |x| !x.is_constant());
    let mut inputs = Tensors::from_slice(arguments);
    for (key, _) in tape.core().known_params().filter(|(_, own)| !own.is_constant()) {
        inputs.push(core.param(key));
    }
    let updates = core.collect(core.updates().into_iter());
    core.resume_after(tape.core());
    let op = Checkpoint { function, arguments: arguments.len(), context, updates };
    core.record(op, &inputs, core.copy_of(result.data(), result.dtype()))
}

/// Runs `function` but keeps only its result; the backward pass runs it again. That trades time for memory.
///
/// Gradients reach `inputs` and the parameters that the function reads, and it draws the same random numbers both times.
/// The function is stored, so it takes variables only through `inputs`, and owns its layers (`move` a clone).
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let x = tape.var(0.0);
/// let y = checkpoint([x], |[x]| (0..100).fold(x, |x, _| x.sin()));
/// assert_eq!((tape.len(), y.backward().wrt(x).item()), (2, 1.0));
/// ```
#[track_caller]
pub fn checkpoint<'t, T: Numeric, U: Numeric, const N: usize>(
    inputs: [Var<'t, T>; N],
    function: impl for<'s> Fn([Var<'s, T>; N]) -> Var<'s, U> + 'static,
) -> Var<'t, U> {
    const { assert!(N > 0, "a checkpoint needs an input, to know its tape") };
    record(&inputs.map(Var::erased), move |x| function(std::array::from_fn(|i| x[i].typed())).erased()).typed()
}
