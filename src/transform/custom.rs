//! Users' own tensor ops, on ndarray.

use std::rc::Rc;

use ndarray::{ArrayD, ArrayViewD};

use crate::num::Element;
use crate::ops::{Callback, erase_all};
use crate::tape::{Input, Nature, Sweep, Tensor, Var};

/// A tensor op written on plain arrays, to be recorded by [`custom`].
///
/// Its pullback is opaque to the tape, so it has first derivatives in reverse mode only. Asking for more panics.
/// For an op of any order, see [`Var::custom_gradient`].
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
}

struct Custom<T: Element>(Rc<dyn CustomOp<T>>);

fn arrays<'t, T: Element>(tensors: &[Tensor<'t>]) -> Vec<ArrayViewD<'t, T>> {
    tensors.iter().map(|tensor| tensor.typed::<T>().value()).collect()
}

impl<T: Element> Callback for Custom<T> {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (inputs, name, core) = (y.node().inputs, y.name(), y.core());
        let parts = self.0.pullback(&arrays(inputs), y.typed::<T>().value(), g.contiguous().typed::<T>().value());
        if !parts.iter().map(|part| part.shape()).eq(inputs.iter().map(|input| input.shape())) {
            let given: Vec<_> = parts.iter().map(|part| part.shape()).collect();
            let wanted: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
            panic!("the pullback of {name}, recorded at {}, gave {given:?} for inputs of {wanted:?}", y.node().site);
        }
        let depends_on: Vec<_> = inputs.iter().copied().chain([g]).collect();
        for (&input, part) in inputs.iter().zip(parts).filter(|(input, _)| !input.is_empty()) {
            if sweep.needs(input) {
                let value = part.with_view(|part| core.upload(part, input.dtype().compute()));
                let kind = ("custom_pullback", Nature::LastDerivative);
                sweep.pass(input, core.record_callback(kind, LastDerivative(name), (&depends_on, 0), value));
            }
        }
    }

    #[track_caller]
    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let core = inputs[0].core();
        let value = self
            .0
            .forward(&core.unobserved(|| arrays(inputs)))
            .with_view(|output| core.upload(output, core.held(T::DTYPE)));
        core.record_callback((self.0.name(), Nature::Foreign), Self(Rc::clone(&self.0)), (inputs, 0), value)
    }
}

/// The result of the pullback of the custom op with this name.
struct LastDerivative(&'static str);

impl Callback for LastDerivative {
    fn pullback<'t>(&self, y: Tensor<'t>, _: Tensor<'t>, _: &mut Sweep<'t>) {
        let (name, site) = (self.0, y.node().site);
        panic!(
            "the custom op {name}, recorded at {site}, has no second or forward-mode derivative: \
             write its pullback in tape ops with `custom_gradient`"
        )
    }

    fn again<'t>(&self, _: &[Tensor<'t>]) -> Tensor<'t> {
        panic!("the pullback of the custom op {} cannot run again", self.0)
    }
}

/// Runs a [`CustomOp`] and records it.
///
/// # Panics
/// If there are no inputs; during a sweep, if the pullback does not give one array of the right shape for each.
#[track_caller]
pub fn custom<'t, T: Element>(op: impl CustomOp<T>, inputs: &[Var<'t, T>]) -> Var<'t, T> {
    let inputs = erase_all(op.name(), inputs);
    Custom(Rc::new(op)).again(inputs).typed()
}
