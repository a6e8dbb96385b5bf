//! Users' own tensor ops, on ndarray.

use std::cell::Cell;
use std::rc::Rc;

use ndarray::{ArrayD, ArrayViewD};

use super::rule::{Pull, Rule};
use crate::num::{DType, Element};
use crate::ops::erase_all;
use crate::tape::{Input, Nature, Tensor, Var};

/// A tensor op written on plain arrays, to be recorded by [`custom`].
///
/// Its pullback is opaque to the tape, so it has only first derivatives, and asking for more panics. For an op of any
/// order, see [`custom_rule`](crate::custom_rule).
pub trait CustomOp<T: Element = f32>: 'static {
    /// The name in errors and reports.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// The result.
    fn forward(&self, inputs: &[ArrayViewD<'_, T>]) -> ArrayD<T>;

    /// The gradient of the loss by each input, in that input's shape. `cotangent` is its gradient by `output`.
    ///
    /// If a gradient is not finite the sweep is repeated, so this may be called more than once.
    fn pullback(
        &self,
        inputs: &[ArrayViewD<'_, T>],
        output: ArrayViewD<'_, T>,
        cotangent: ArrayViewD<'_, T>,
    ) -> Vec<ArrayD<T>>;

    /// How fast the result moves when the inputs move at the rates `tangents`. Only [`jvp`](Var::jvp) needs it, and
    /// panics if it is `None`. The gradient checker tests it if it is not.
    #[expect(unused_variables, reason = "the names are documentation")]
    fn pushforward(
        &self,
        inputs: &[ArrayViewD<'_, T>],
        output: ArrayViewD<'_, T>,
        tangents: &[ArrayViewD<'_, T>],
    ) -> Option<ArrayD<T>> {
        None
    }
}

fn arrays<'t, T: Element>(tensors: &[Tensor<'t>]) -> Vec<ArrayViewD<'t, T>> {
    tensors.iter().map(|tensor| tensor.typed::<T>().value()).collect()
}

fn refuse(name: &str, derivative: Tensor<'_>) -> ! {
    panic!(
        "the custom op {name}, recorded at {}, has no second derivative, and no forward-mode one without a \
         `pushforward`: write its pullback in tape ops with `custom_rule`",
        derivative.node().site
    )
}

/// Records a first derivative of the op with this name, as a function of `inputs`.
fn derivative<'t, T: Element>(
    (name, has_transpose): (&'static str, bool),
    inputs: &[Tensor<'t>],
    (array, dtype): (ArrayD<T>, DType),
    pullback: impl for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>> + 'static,
) -> Tensor<'t> {
    let array = Cell::new(Some(array));
    let kind = ("custom_pullback", Nature::LastDerivative { has_transpose });
    Rule::computed(
        kind,
        inputs,
        move |inputs| {
            let Some(array) = array.take() else { panic!("the pullback of the custom op {name} cannot run again") };
            array.with_view(|array| inputs[0].core().upload(array, dtype))
        },
        pullback,
    )
}

fn pullback<'t, T: Element>(op: &Rc<dyn CustomOp<T>>, pull: &Pull<'_, 't>) -> Vec<Tensor<'t>> {
    let Pull { inputs, result: y, cotangent: g, .. } = *pull;
    let parts = op.pullback(&arrays(inputs), y.typed::<T>().value(), g.contiguous().typed::<T>().value());
    if !parts.iter().map(|part| part.shape()).eq(inputs.iter().map(|input| input.shape())) {
        let given: Vec<_> = parts.iter().map(|part| part.shape()).collect();
        let wanted: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
        panic!("the pullback of {}, recorded at {}, gave {given:?} for inputs of {wanted:?}", y.name(), y.node().site);
    }
    // Only the gradient checker asks, so only its tapes pay for the trial.
    let is_pushed = y.core().context().widened
        && op.pushforward(&arrays(inputs), y.typed::<T>().value(), &arrays(inputs)).is_some();
    let (kind, depends_on) = ((y.name(), is_pushed), [inputs, &[y, g]].concat());
    let recorded = |(which, part): (usize, ArrayD<T>)| {
        let (op, dtype) = (Rc::clone(op), inputs[which].dtype().compute());
        derivative(kind, &depends_on, (part, dtype), move |pull| vec![pushforward(&*op, which, &pull)])
    };
    pull.needed(parts.into_iter().enumerate()).map(recorded).collect()
}

/// The pullback of the cotangent of input `which`. That is linear in the result's, so by that alone it has one.
fn pushforward<'t, T: Element>(op: &dyn CustomOp<T>, which: usize, pull: &Pull<'_, 't>) -> Tensor<'t> {
    let ([inputs @ .., y, g], name) = (pull.inputs, op.name()) else { unreachable!("it depends on these") };
    if pull.is_needed[..=inputs.len()].contains(&true) {
        refuse(name, pull.result);
    }
    let mut tangents: Vec<_> = inputs.iter().map(|x| x.core().zeros(x.shape(), x.dtype())).collect();
    tangents[which] = pull.cotangent.contiguous();
    let Some(moved) = op.pushforward(&arrays(inputs), y.typed::<T>().value(), &arrays(&tangents)) else {
        refuse(name, pull.result)
    };
    let depends_on = [inputs, &[pull.cotangent]].concat();
    derivative((name, false), &depends_on, (moved, g.dtype()), move |pull| refuse(name, pull.result))
}

/// Runs a [`CustomOp`] and records it.
///
/// # Panics
/// If there are no inputs; during a sweep, if the pullback does not give one array of the right shape for each.
#[track_caller]
pub fn custom<'t, T: Element>(op: impl CustomOp<T>, inputs: &[Var<'t, T>]) -> Var<'t, T> {
    let (name, op): (_, Rc<dyn CustomOp<T>>) = (op.name(), Rc::new(op));
    let stored = Rc::clone(&op);
    let y = Rule::computed(
        (name, Nature::Foreign),
        erase_all(name, inputs),
        move |inputs| {
            let core = inputs[0].core();
            op.forward(&core.unobserved(|| arrays(inputs))).with_view(|output| core.upload(output, core.held(T::DTYPE)))
        },
        move |pull| pullback(&stored, &pull),
    );
    y.typed()
}
