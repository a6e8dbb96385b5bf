//! The derivatives of a root and of a fixed point, which need only the equation and not its solver.
//!
//! If `r(x, p) = 0`, the cotangent of `p` is `-(∂r/∂p)ᵀ λ`, where `(∂r/∂x)ᵀ λ = g`. That makes `λ` a root too, so the same
//! rule gives every order.

mod gmres;

use std::rc::Rc;

use ndarray::ArrayD;

use super::rule::Rule;
use super::vars::{Arguments, Form, listed};
use crate::num::{DType, Numeric, RealNumeric};
use crate::prim::Value;
use crate::tape::{Input, Nature, Tape, Tensor, Var};

type Function = dyn for<'s> Fn(Tensor<'s>, &[Tensor<'s>]) -> Tensor<'s>;

/// Lends `work` a variable for `x` and the value of `function` there, on a tape that ends with it.
fn evaluated<R>(
    function: &Function,
    (x, inputs): (Tensor<'_>, &[Tensor<'_>]),
    work: impl for<'s> FnOnce(Tensor<'s>, Tensor<'s>) -> R,
) -> R {
    let tape = Tape::within(x.core());
    // A product that rounds its cotangent is not linear, and the solve would stall at that rounding.
    tape.set_mixed_precision(false);
    let _site = tape.core().enter_site(x.node().site);
    let (x, inputs): (_, Vec<_>) = (tape.var(x.computable()), inputs.iter().map(|&p| tape.constant(p)).collect());
    work(x, function(x, &inputs))
}

/// The value of `λ`, from `x`, `g` and the inputs.
fn solved<'t>(name: &str, residual: &Function, all: &[Tensor<'t>]) -> Value<'t> {
    let (x, g, dtype) = (all[0], all[1], all[0].dtype().compute());
    let with_matrix = |cycle: &mut dyn FnMut(gmres::Product<'_>)| {
        evaluated(residual, (x, &all[2..]), |x, r| {
            cycle(&mut |vector| {
                let seed = x.core().generate(x.shape(), r.dtype().compute(), |i| vector[i].into());
                r.backward_with(seed).of(x).typed::<f64>().to_vec()
            });
        });
    };
    let epsilon = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    match gmres::solve(with_matrix, &g.typed::<f64>().to_vec(), epsilon) {
        Ok(adjoint) => {
            let adjoint = ArrayD::from_shape_vec(x.shape(), adjoint).expect("there is one for each element");
            adjoint.with_view(|adjoint| x.core().upload(adjoint, dtype))
        }
        Err(left) => panic!(
            "the linear solve for the derivative of the {name} at {} did not converge, and left a relative residual \
             of {left:.1e}: the equation's Jacobian by the solution is singular or ill-conditioned",
            x.node().site
        ),
    }
}

/// The same as a constant. It is an op, so that a `vmap` can run it on each example.
fn adjoint<'t>(name: &'static str, residual: Rc<Function>, all: &[Tensor<'t>]) -> Tensor<'t> {
    let moment = all[0].core().moment();
    Rule::computed(
        ("linear_solve", Nature::Rounded),
        &all.iter().map(|x| x.detach()).collect::<Vec<_>>(),
        move |all| all[0].core().unobserved(|| all[0].core().as_at(moment, || solved(name, &*residual, all))),
        |_| unreachable!("its inputs are constants"),
    )
}

/// Gives a constant `solution` its derivatives by `inputs`.
#[track_caller]
fn attach<'t>(name: &'static str, solution: Tensor<'t>, inputs: &[Tensor<'t>], residual: Rc<Function>) -> Tensor<'t> {
    Rule::given(name, (inputs, solution), move |pull| {
        let stored = Rc::clone(&residual);
        let linear: Rc<Function> = Rc::new(move |adjoint, all| {
            let (x, g) = (all[0].computable().to_var(), all[1]);
            stored(x, &all[2..]).recorded_sweep(x, adjoint) - g
        });
        let all = [&[pull.result, pull.cotangent], pull.inputs].concat();
        let adjoint = attach(name, adjoint(name, Rc::clone(&residual), &all), &all, linear);
        let mut parts: Vec<_> = pull.needed(pull.inputs).copied().collect();
        residual(pull.result.computable(), pull.inputs).sweep_recording(&mut parts, -adjoint);
        parts
    })
}

/// The equation of an [`implicit_root`] or an [`implicit_fixed_point`], on the tape that lives for `'s`.
pub trait Equation<'s, T, F: Form>: Fn(Var<'s, T>, F::Vars<'s>) -> Var<'s, T> {}
impl<'s, T, F: Form, E: Fn(Var<'s, T>, F::Vars<'s>) -> Var<'s, T>> Equation<'s, T, F> for E {}

fn stored<T: Numeric, F: Form>(form: F, equation: impl for<'s> Equation<'s, T, F> + 'static) -> Rc<Function> {
    Rc::new(move |x, inputs| equation(x.typed(), form.put_together(inputs)).erased())
}

/// Checks a call, and returns the solution as a constant.
#[track_caller]
fn checked<'a, 't>(name: &str, solution: impl Input<'a>, inputs: &[Tensor<'t>], function: &Function) -> Tensor<'t> {
    assert!(!inputs.is_empty(), "{name} of no inputs: it needs one, to know its tape");
    let core = inputs[0].core();
    let solution = solution.operand(core, name).expect_real(name).detach();
    let (shape, is_captured, reads_parameter) = core.unobserved(|| {
        evaluated(function, (solution, inputs), |x, y| {
            (y.shape().to_vec(), !std::ptr::eq(x.core(), y.core()), x.core().trainable().next().is_some())
        })
    });
    assert!(
        !is_captured && !reads_parameter,
        "{name} of a function that reads a variable or a trainable parameter, which would get no gradient: pass it \
         among the inputs"
    );
    assert!(shape == solution.shape(), "{name} of {:?} with a function that gives {shape:?}", solution.shape());
    solution
}

/// `solution`, with the derivatives by `inputs` that it has as a root of `residual(solution, inputs)`.
///
/// Any solver may have found it, on the tape or off it. The solver is not differentiated, and its answer is taken on
/// trust. `inputs` are a variable, or an array, `Vec` or tuple of them. The residual has the shape of the solution.
///
/// Each derivative, of any order, solves a linear system by GMRES, with at most 200 restarts. That takes sweeps through
/// `residual`, never in mixed precision, and forms no matrix.
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let a = tape.var(4.0_f64);
/// let x = implicit_root(a.item().sqrt(), a, |x, a| x * x - a);
/// assert_eq!((x.grad(a).item(), x.grad(a).grad(a).item()), (0.25, -1.0 / 32.0));
/// ```
///
/// # Panics
/// If the residual has another shape, or reads a trainable parameter that does not come through `inputs`. During a sweep,
/// if the linear system is not solved to half the digits of its type.
#[track_caller]
pub fn implicit_root<'a, 't, T: RealNumeric, V: Arguments<'t>>(
    solution: impl Input<'a, Element = T>,
    inputs: V,
    residual: impl for<'s> Equation<'s, T, V::Form> + 'static,
) -> Var<'t, T> {
    let ((inputs, form), name) = (listed(&inputs), "implicit_root");
    let residual = stored(form, residual);
    attach(name, checked(name, solution, &inputs, &*residual), &inputs, residual).typed()
}

/// [`implicit_root`] for a `solution` that equals `map(solution, inputs)`. The map need not be a contraction.
///
/// # Panics
/// As `implicit_root` does.
#[track_caller]
pub fn implicit_fixed_point<'a, 't, T: RealNumeric, V: Arguments<'t>>(
    solution: impl Input<'a, Element = T>,
    inputs: V,
    map: impl for<'s> Equation<'s, T, V::Form> + 'static,
) -> Var<'t, T> {
    let ((inputs, form), name) = (listed(&inputs), "implicit_fixed_point");
    let map = stored(form, map);
    let solution = checked(name, solution, &inputs, &*map);
    attach(name, solution, &inputs, Rc::new(move |x, inputs| map(x, inputs) - x)).typed()
}
