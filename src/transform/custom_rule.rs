//! Users' own pullbacks, written in tape ops.

use std::rc::Rc;

use super::rule::{Rule, check_depends_only_on};
use super::vars::{Arguments, Form, Like, listed};
use crate::num::{DType, Numeric};
use crate::ops::concat;
use crate::shape::Dims;
use crate::tape::{Input, Tensor, Var};

/// The shapes and types of some tensors. A node has one value, so several lie end to end in a vector.
struct Packing(Vec<(Dims, DType)>);

impl Packing {
    #[track_caller]
    fn pack<'t>(tensors: &[Tensor<'t>]) -> (Self, Tensor<'t>) {
        let packing = Self(tensors.iter().map(|x| (x.shape().into(), x.dtype())).collect());
        if let &[only] = tensors {
            return (packing, only);
        }
        let dtype = tensors.iter().fold(DType::Bool, |dtype, x| dtype.promote(x.dtype()));
        (packing, concat(&tensors.iter().map(|x| x.converted(dtype).flatten()).collect::<Vec<_>>(), 0))
    }

    /// The tensors, each in the type that `dtype` makes of its own.
    fn unpack<'t>(&self, packed: Tensor<'t>, dtype: fn(DType) -> DType) -> Vec<Tensor<'t>> {
        if self.0.len() == 1 {
            return vec![packed];
        }
        let parts = packed.split(self.0.iter().map(|(shape, _)| shape.iter().product()).collect::<Vec<_>>(), 0);
        let restored = |(part, (shape, own)): (Tensor<'t>, &(Dims, DType))| {
            part.reshaped(shape).converted(packed.core().held(dtype(*own)))
        };
        parts.into_iter().zip(&self.0).map(restored).collect()
    }
}

/// Takes the inputs, the values and their cotangents to the cotangents of the inputs.
type Listed = dyn for<'s> Fn([&[Tensor<'s>]; 3]) -> Vec<Tensor<'s>>;

#[track_caller]
fn attach<'t>(name: &'static str, [inputs, values]: [&[Tensor<'t>]; 2], pullback: Box<Listed>) -> Vec<Tensor<'t>> {
    assert!(!inputs.is_empty() && !values.is_empty(), "{name} of no inputs or no values: it needs one of each");
    let (core, _site) = (inputs[0].core(), inputs[0].core().enter_caller());
    for &x in inputs.iter().chain(values) {
        x.operand(core, name);
    }
    for &value in values {
        assert!(value.dtype().is_numeric(), "{name} of a value in {}, which has no gradient", value.dtype());
        check_depends_only_on(name, value, inputs);
    }
    let (packing, packed) = Packing::pack(values);
    let packing = Rc::new(packing);
    let stored = Rc::clone(&packing);
    let packed = Rule::given(name, (inputs, packed), move |pull| {
        let (values, cotangents) =
            (stored.unpack(pull.result, |own| own), stored.unpack(pull.cotangent, DType::compute));
        let parts = pullback([pull.inputs, &values, &cotangents]);
        let (given, wanted, site) = (parts.len(), pull.inputs.len(), pull.result.node().site);
        assert!(given == wanted, "the pullback of the {name} at {site} gave {given} cotangents for {wanted} inputs");
        pull.needed(parts).collect()
    });
    packing.unpack(packed, |own| own)
}

/// The pullback of a [`custom_rule`], on the tape that lives for `'s`.
pub trait PullbackOn<'s, F: Form, G: Form>: Fn(F::Vars<'s>, G::Vars<'s>, G::Vars<'s>) -> F::Vars<'s> {}
impl<'s, F: Form, G: Form, P: Fn(F::Vars<'s>, G::Vars<'s>, G::Vars<'s>) -> F::Vars<'s>> PullbackOn<'s, F, G> for P {}

/// `values`, as a function of `inputs` alone whose pullback is `pullback(inputs, values, cotangents)`.
///
/// The inputs and the values are each a variable, or an array, `Vec` or tuple of them. The values may come from anywhere,
/// such as an outside solver. The pullback returns a cotangent for each input, which for a mask or indices is ignored.
/// A value that nothing used has a cotangent of zeros.
///
/// [`jvp`](Var::jvp) and higher derivatives differentiate the pullback, which may itself call the function that has this
/// rule. All that [`Var::custom_gradient`] says of its pullback holds here too.
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let (r, angle) = (tape.var(2.0_f64), tape.var(0.0_f64));
/// let (sin, cos) = angle.item().sin_cos();
/// let values = (tape.copy(r.item() * cos), tape.copy(r.item() * sin));
/// let (x, y) = custom_rule((r, angle), values, |(r, _), (x, y), (gx, gy)| ((gx * x + gy * y) / r, gy * x - gx * y));
/// assert_eq!((y.grad(angle).item(), x.grad(angle).grad(angle).item()), (2.0, -2.0));
/// ```
///
/// # Panics
/// If a value is a mask or indices, or depends on a variable other than through `inputs`, which would lose its gradient.
/// During the sweep, if a cotangent does not have the shape of its input.
#[track_caller]
pub fn custom_rule<'t, V: Arguments<'t>, R: Arguments<'t>>(
    inputs: V,
    values: R,
    pullback: impl for<'s> PullbackOn<'s, V::Form, R::Form> + 'static,
) -> Like<'t, R> {
    // A closure that knew of `V` could not outlive the tape.
    fn stored<F: Form, G: Form>(
        of_x: F,
        of_y: G,
        pullback: impl for<'s> PullbackOn<'s, F, G> + 'static,
    ) -> Box<Listed> {
        Box::new(move |[x, y, g]| listed(&pullback(of_x.put_together(x), of_y.put_together(y), of_y.put_together(g))).0)
    }
    let ((inputs, of_inputs), (listed_values, of_values)) = (listed(&inputs), listed(&values));
    let results = attach("custom_rule", [&inputs, &listed_values], stored(of_inputs, of_values, pullback));
    listed(&values).1.put_together(&results)
}

impl<'t, T: Numeric> Var<'t, T> {
    /// The values of `value`, as a function of `self` alone whose pullback is `pullback(self, value, cotangent)`.
    /// [`custom_rule`] takes several inputs and values.
    ///
    /// Higher derivatives and [`jvp`](Self::jvp) differentiate the pullback, so to them whatever it detaches or computes
    /// outside the tape is constant. It sees the store, the buffers and the mode as they are now, and draws the same
    /// random numbers in every sweep of a seeded tape. The cotangent of a half-precision value is held in `f32`.
    /// If a gradient is not finite the sweep is repeated, so the pullback may be called more than once.
    /// ```
    /// # let tape = wengert::Tape::new();
    /// let x = tape.var(3.0);
    /// let clipped = x.custom_gradient(x, |_, _, g| g.clamp(-1.0, 1.0));
    /// assert_eq!((clipped * 5.0).grad(x).item(), 1.0);
    /// ```
    ///
    /// # Panics
    /// If `value` depends on a variable other than through `self`, since that would lose its gradient.
    /// During the sweep, if the pullback's result does not have the shape of `self`.
    #[track_caller]
    pub fn custom_gradient<U: Numeric>(
        self,
        value: Var<'t, U>,
        pullback: impl for<'s> Fn(Var<'s, T>, Var<'s, U>, Var<'s, U>) -> Var<'s, T> + 'static,
    ) -> Var<'t, U> {
        let pullback: Box<Listed> =
            Box::new(move |[x, y, g]| vec![pullback(x[0].typed(), y[0].typed(), g[0].typed()).erased()]);
        attach("custom_gradient", [&[self.erased()], &[value.erased()]], pullback)[0].typed()
    }
}
