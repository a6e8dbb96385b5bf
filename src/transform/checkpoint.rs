//! Recomputation: a stretch of ops that keeps only its result, and runs again when the sweep gets to it.

use std::ptr;
use std::rc::Rc;

use smallvec::SmallVec;

use super::vars::{Arguments, Form, listed};
use super::vmap::map_over;
use crate::num::{DType, Isa, Numeric};
use crate::ops::{Callback, Mapped};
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
            ptr::eq(again.core(), y.core()) && first == second && y.core().unobserved(|| agree(y, again)),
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

    fn batched<'t>(&self, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
        let (one, size, arguments) = (Rc::clone(&self.function), inputs[0].size, &inputs[..self.arguments]);
        let is_mapped: Vec<_> = arguments.iter().map(|x| !x.is_shared()).collect();
        let all = erased(move |x| {
            let marked: Vec<_> = x.iter().copied().zip(is_mapped.iter().copied()).collect();
            map_over(size, &marked, &mut |own| vec![one(own)])[0]
        });
        let arguments: Tensors<'t> = arguments.iter().map(|x| x.tensor()).collect();
        let core = arguments[0].core();
        core.as_at(self.moment, || {
            let (draws, y) = (core.context().draws, record(&arguments, all));
            assert!(
                core.context().draws == draws && core.updates().next().is_none(),
                "the checkpoint at {} draws or updates a buffer for only some examples of a vmap: branch outside it",
                y.node().site
            );
            y
        })
    }

    fn definition<'t>(&self, y: Tensor<'t>) -> Option<Tensor<'t>> {
        let own = |&x: &Tensor<'t>| if x.is_constant() { x } else { x.to_var() };
        Some(self.replay(y, &y.node().inputs[..self.arguments].iter().map(own).collect::<Tensors<'t>>()))
    }
}

#[track_caller]
fn record<'t>(arguments: &[Tensor<'t>], function: Rc<Function>) -> Tensor<'t> {
    assert!(!arguments.is_empty(), "checkpoint of no inputs: it needs one, to know its tape");
    let core = arguments[0].core();
    // A replay must find the stream in the context, whichever tape would have taken it.
    core.stream();
    let (moment, tape) = (core.moment(), Tape::within(core));
    let inner = tape.core();
    let enter = |&x: &Tensor<'t>| if x.is_constant() { inner.constant_like(x) } else { tape.var(x) };
    let result = function(&core.unobserved(|| arguments.iter().map(enter).collect::<Tensors<'_>>()));
    assert!(ptr::eq(result.core(), inner), "checkpoint of a captured variable: it takes them through its inputs");
    let mut inputs = Tensors::from_slice(arguments);
    for (key, _) in inner.trainable() {
        inputs.push(core.param(key));
    }
    let after = inner.context();
    if after.draws != core.context().draws {
        core.abandon_traces();
    }
    core.change_context(|own| (own.stream, own.draws, own.pullbacks) = (after.stream, after.draws, after.pullbacks));
    let body = Checkpoint { function, arguments: arguments.len(), moment, isa: Isa::current() };
    let y = core.record_callback(("checkpoint", Nature::Rounded), body, (&inputs, 0), core.copy_from(result));
    core.adopt_updates(inner);
    y
}

fn erased(function: impl for<'s> Fn(&[Tensor<'s>]) -> Tensor<'s> + 'static) -> Rc<Function> {
    Rc::new(function)
}

/// The function of a [`checkpoint`], on the tape that lives for `'s`.
pub trait Body<'s, F: Form, U>: Fn(F::Vars<'s>) -> Var<'s, U> {}
impl<'s, F: Form, U, B: Fn(F::Vars<'s>) -> Var<'s, U>> Body<'s, F, U> for B {}

/// Runs `function` but keeps only its result; the backward pass runs it again. That trades time for memory.
///
/// Gradients reach `inputs` and the parameters that the function reads, and it draws the same random numbers both times.
/// The function is stored, so it takes variables only through `inputs`, and owns its layers (`move` a clone). They are
/// one variable, or an array, `Vec` or tuple, which may hold masks and indices: `checkpoint((x, mask), |(x, mask)| ..)`.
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
pub fn checkpoint<'t, V: Arguments<'t>, U: Numeric>(
    inputs: V,
    function: impl for<'s> Body<'s, V::Form, U> + 'static,
) -> Var<'t, U> {
    // A closure that knew of `V` could not outlive the tape.
    fn stored<F: Form, U: Numeric>(form: F, function: impl for<'s> Body<'s, F, U> + 'static) -> Rc<Function> {
        erased(move |x| function(form.put_together(x)).erased())
    }
    let (inputs, form) = listed(&inputs);
    record(&inputs, stored(form, function)).typed()
}
