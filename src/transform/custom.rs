//! Users' own tensor ops, on ndarray.

use ndarray::{ArrayD, ArrayViewD};

use super::functions::erase_all;
use crate::num::Element;
use crate::tape::{Input, Nature, Op, Sweep, Tensor, Var};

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

    /// For each input, its share of the cotangent of `output`, in its shape.
    fn pullback(
        &self,
        inputs: &[ArrayViewD<'_, T>],
        output: ArrayViewD<'_, T>,
        cotangent: ArrayViewD<'_, T>,
    ) -> Vec<ArrayD<T>>;
}

#[derive(Clone, Copy)]
struct Custom<'t, T: Element> {
    op: &'t dyn CustomOp<T>,
    /// Asked for once, since during a sweep users' code may run only aside.
    name: &'static str,
}

fn arrays<'t, T: Element>(tensors: &[Tensor<'t>]) -> Vec<ArrayViewD<'t, T>> {
    tensors.iter().map(|tensor| tensor.typed::<T>().value()).collect()
}

impl<T: Element> Custom<'_, T> {
    fn shares(self, y: Tensor<'_>, g: Tensor<'_>) -> Vec<ArrayD<T>> {
        let (inputs, name, site) = (y.node().inputs, self.name, y.node().site);
        let shares = self.op.pullback(&arrays(inputs), y.typed::<T>().value(), g.typed::<T>().value());
        if !shares.iter().map(|share| share.shape()).eq(inputs.iter().map(|input| input.shape())) {
            let given: Vec<_> = shares.iter().map(|share| share.shape()).collect();
            let wanted: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
            panic!("the pullback of {name}, recorded at {site}, gave {given:?} for inputs of {wanted:?}");
        }
        shares
    }
}

impl<T: Element> Op for Custom<'_, T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (inputs, core) = (y.node().inputs, y.core());
        if !sweep.is_recording() {
            return sweep.aside(|_, pass| {
                inputs
                    .iter()
                    .zip(self.shares(y, g))
                    .for_each(|(&input, share)| share.with_view(|share| pass(input, share)));
            });
        }
        let depends_on: Vec<_> = inputs.iter().copied().chain([g]).collect();
        for (&input, share) in inputs.iter().zip(self.shares(y, g)) {
            let share = share.with_view(|share| core.copy_of(share, input.dtype().compute()));
            sweep.pass(input, core.record(LastDerivative(self.name), &depends_on, share));
        }
    }

    fn is_opaque(&self) -> bool {
        true
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::Foreign
    }
}

/// The result of the pullback of the custom op with this name.
#[derive(Clone, Copy)]
struct LastDerivative(&'static str);

impl Op for LastDerivative {
    fn name(&self) -> &'static str {
        "custom_pullback"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, _: Tensor<'t>, _: &mut Sweep<'t>) {
        let (name, site) = (self.0, y.node().site);
        panic!(
            "the custom op {name}, recorded at {site}, has no second or forward-mode derivative: \
             write its pullback in tape ops with `custom_gradient`"
        )
    }

    fn nature(&self, _: Tensor<'_>) -> Nature {
        Nature::LastDerivative
    }
}

/// Runs a [`CustomOp`] and records it.
///
/// # Panics
/// If there are no inputs; during a sweep, if the pullback does not give one array of the right shape for each.
#[track_caller]
pub fn custom<'t, T: Element>(op: impl CustomOp<T>, inputs: &[Var<'t, T>]) -> Var<'t, T> {
    let name = op.name();
    let inputs = erase_all(name, inputs);
    let core = inputs[0].core();
    let output = op.forward(&arrays(inputs));
    let value = output.with_view(|output| core.copy_of(output, core.held(T::DTYPE)));
    core.record(Custom { op: core.keep(op), name }, inputs, value).typed()
}
