//! An op whose pullback is a user's code. Custom gradients, ops on plain arrays and implicit derivatives all record it.

use std::rc::Rc;

use smallvec::SmallVec;

use super::vars::{Arguments, Form, Like, listed};
use super::vmap::map_over;
use crate::num::{DType, Numeric};
use crate::ops::{Callback, Mapped, concat, in_turn};
use crate::prim::Value;
use crate::shape::Dims;
use crate::tape::{Input, Moment, Nature, Sweep, Tensor, Var};

/// What a pullback is given.
pub struct Pull<'a, 't> {
    pub inputs: &'a [Tensor<'t>],
    /// For each input, whether the sweep needs its cotangent.
    pub is_needed: &'a [bool],
    pub result: Tensor<'t>,
    pub cotangent: Tensor<'t>,
}

impl Pull<'_, '_> {
    /// Of one item for each input, those of the inputs that are needed.
    pub fn needed<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().zip(self.is_needed).filter_map(|(item, &is_needed)| is_needed.then_some(item))
    }
}

/// Gives the cotangents of the inputs that are needed.
type Pullback = dyn for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>>;
type Forward = dyn for<'s> Fn(&[Tensor<'s>]) -> Value<'s>;

#[derive(Clone)]
enum Source {
    /// The value is the node's last input, which gets no cotangent. The pullback runs as at this moment.
    Given(Moment),
    /// The value is computed off the tape.
    Computed(Rc<Forward>, Nature),
}

#[derive(Clone)]
pub struct Rule {
    name: &'static str,
    source: Source,
    pullback: Rc<Pullback>,
}

impl Rule {
    /// Records `value` as a function of `inputs` alone. The pullback gets new variables, and is written in tape ops.
    #[track_caller]
    pub fn given<'t>(
        name: &'static str,
        (inputs, value): (&[Tensor<'t>], Tensor<'t>),
        pullback: impl for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>> + 'static,
    ) -> Tensor<'t> {
        let source = Source::Given(value.core().moment_for_pullback());
        Self { name, source, pullback: Rc::new(pullback) }.record(&[inputs, &[value]].concat())
    }

    /// Records the value that `forward` computes. The pullback may only read what it is given, and record another rule.
    #[track_caller]
    pub fn computed<'t>(
        (name, nature): (&'static str, Nature),
        inputs: &[Tensor<'t>],
        forward: impl for<'s> Fn(&[Tensor<'s>]) -> Value<'s> + 'static,
        pullback: impl for<'s> Fn(Pull<'_, 's>) -> Vec<Tensor<'s>> + 'static,
    ) -> Tensor<'t> {
        Self { name, source: Source::Computed(Rc::new(forward), nature), pullback: Rc::new(pullback) }.record(inputs)
    }

    #[track_caller]
    fn record<'t>(self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let (nature, unreached, value) = match &self.source {
            Source::Given(_) => (Nature::Foreign, 1, inputs[inputs.len() - 1].node().value),
            Source::Computed(forward, nature) => (*nature, 0, forward(inputs)),
        };
        inputs[0].core().record_callback((self.name, nature), self, (inputs, unreached), value)
    }
}

impl Callback for Rule {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (all, is_given) = (y.node().inputs, matches!(self.source, Source::Given(_)));
        let inputs = &all[..all.len() - usize::from(is_given)];
        let is_needed: SmallVec<[_; 8]> = inputs.iter().map(|&x| sweep.needs(x)).collect();
        let pull = Pull { inputs, is_needed: &is_needed, result: y, cotangent: g };
        let parts = match self.source {
            Source::Computed(..) => (self.pullback)(Pull { ..pull }),
            Source::Given(moment) => {
                // They are new variables, or a derivative that the pullback takes would run through `g` as well.
                let own = |&x: &Tensor<'t>| if x.dtype().is_numeric() { x.to_var() } else { x.detach() };
                let inputs: SmallVec<[_; 8]> = inputs.iter().map(own).collect();
                let (result, cotangent) = (y.to_var(), if g.is_constant() { g.detach() } else { g });
                g.core().as_at(moment, || (self.pullback)(Pull { inputs: &inputs, result, cotangent, ..pull }))
            }
        };
        for (&x, part) in pull.needed(inputs).zip(parts) {
            let (wanted, given, site) = (x.shape(), part.shape(), y.node().site);
            assert!(
                wanted == given,
                "a custom gradient for {wanted:?} has the shape {given:?}: it is recorded at {site}"
            );
            sweep.pass(x, part);
        }
    }

    #[track_caller]
    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let (core, mut rule) = (inputs[0].core(), self.clone());
        if let Source::Given(moment) = &mut rule.source {
            let (&value, arguments) = inputs.split_last().expect("it has a value");
            check_depends_only_on(self.name, value, arguments);
            *moment = core.in_mode_of(*moment, || core.moment_for_pullback());
        }
        rule.record(inputs)
    }

    fn batched<'t>(&self, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
        if matches!(self.source, Source::Computed(..)) {
            return in_turn(inputs, &|own| self.again(own));
        }
        let (one, size) = (Rc::clone(&self.pullback), inputs[0].size);
        let pullback: Rc<Pullback> = Rc::new(move |pull| {
            let all = [pull.result, pull.cotangent].into_iter().chain(pull.inputs.iter().copied());
            map_over(size, &all.map(|x| (x, true)).collect::<Vec<_>>(), &mut |own| {
                one(Pull { inputs: &own[2..], result: own[0], cotangent: own[1], ..pull })
            })
        });
        Self { pullback, ..self.clone() }.record(&inputs.iter().map(|x| x.all()).collect::<Vec<_>>())
    }
}

#[track_caller]
fn check_depends_only_on<'t>(op: &str, value: Tensor<'t>, inputs: &[Tensor<'t>]) {
    if let Some(other) = value.variable_beside(inputs) {
        panic!(
            "{op} of a value that also depends on the `{}` at {}, which would get no gradient through it: \
             detach that, or make it an input of `custom_rule`",
            other.name(),
            other.node().site
        );
    }
}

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
