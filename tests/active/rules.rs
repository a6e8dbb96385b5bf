//! Custom rules with several inputs and values.

use wengert::ndarray::ArrayViewD;
use wengert::prelude::*;

use crate::{assert_close, assert_panics};

type Tensor<'t> = Var<'t, f64>;

/// Cramer's rule on the host, wrapped so that its pullback calls it again. It gives the determinant too.
fn solve<'t>(a: Tensor<'t>, b: Tensor<'t>) -> (Tensor<'t>, Tensor<'t>) {
    let (tape, m, v) = (a.tape(), a.to_vec(), b.to_vec());
    let det = m[0] * m[3] - m[1] * m[2];
    let x = [(v[0] * m[3] - m[1] * v[1]) / det, (m[0] * v[1] - v[0] * m[2]) / det];
    custom_rule((a, b), (tape.copy(x), tape.copy(det)), |(a, _), (x, _), (of_x, of_det)| {
        let of_b = solve(a.t(), of_x).0;
        (a.flip([0, 1]) * &array![[1.0, -1.0], [-1.0, 1.0]] * of_det - of_b.outer(x), of_b)
    })
}

fn in_ops<'t>(a: Tensor<'t>, b: Tensor<'t>) -> (Tensor<'t>, Tensor<'t>) {
    let cofactors = a.flip([0, 1]) * &array![[1.0, -1.0], [-1.0, 1.0]];
    let det = (a * cofactors).sum() / 2.0;
    (cofactors.t().matmul(b) / det, det)
}

type Solver = for<'t> fn(Tensor<'t>, Tensor<'t>) -> (Tensor<'t>, Tensor<'t>);

#[test]
fn an_outside_solver_has_every_derivative() {
    let [wrapped, composed] = [solve as Solver, in_ops].map(|solver| {
        let tape = Tape::new();
        let p = tape.var([2.0, 0.5, -1.0, 3.0, 0.7, 0.2]);
        let function = |p| {
            let parts = Tensor::split(p, [4, 2], 0);
            let (x, det) = solver(parts[0].reshape([2, 2]), parts[1]);
            (x.sin() * det.sqrt(), x)
        };
        let (y, x) = function(p);
        let batch = vmap(stack(&[p, p * 2.0, p.cos()], 0), |p| function(p).1.norm().grad(p));
        let third = y.sum().hessian(p).square().sum().grad(p);
        let all = [y, y.sum().backward().of(p), x.sum().grad(p), y.jvp(p, p.cos()), y.jacobian(p), third, batch];
        concat(&all.map(Var::flatten), 0).to_vec()
    });
    assert_close(&wrapped, &composed, 1e-11);
}

#[test]
fn a_rule_on_the_tape_stays_batched() {
    let tape = Tape::new();
    let (x, w) = (tape.var(Array1::linspace(0.0, 1.0, 200)), tape.var(2.0));
    let y = vmap(x, |x| {
        let [a, b] = custom_rule([x, w], [x * w, x + w], |[x, w], _, [g, h]| [g * w + h, g * x + h]);
        (a * b).grad(x)
    });
    let (by_x, by_w) = y.sum().grad((x, w));
    assert!(tape.len() < 200, "{}", tape.len());
    assert_close(&y.to_vec(), &(x * 4.0 + 4.0).to_vec(), 1e-14);
    assert_close(&[by_x.sum().item(), by_w.item()], &[800.0, 1000.0], 1e-13);
    let summed = vmap(x, |x| custom_rule([x, w], x * w, |[x, w], _, g| [g * w, g * x])).sum();
    assert_close(&[summed.backward().wrt(w).item()], &[100.0], 1e-13);
}

#[test]
fn inputs_may_be_indices_and_values_of_several_types() {
    let tape = Tape::new();
    let (x, at) = (tape.var([1.0_f32, 2.0, 3.0]), tape.constant([2_usize, 0]));
    let values = (x.take(at, 0), x.cast::<Complex64>() * Complex64::I);
    let (picked, turned) = custom_rule((x, at), values, |(x, at), _, (g, h)| {
        (x.zeros_like().index_add(at, g, 0) + h.imag().cast::<f32>(), at)
    });
    assert_eq!((picked.to_vec(), turned.imag().to_vec()), (vec![3.0, 1.0], vec![1.0, 2.0, 3.0]));
    assert_eq!(picked.square().sum().backward().of(x).to_vec(), [2.0, 0.0, 6.0]);
    assert_eq!(turned.abs2().sum().grad(x).to_vec(), [2.0, 4.0, 6.0]);
}

#[test]
fn mistakes_are_loud() {
    let (tape, other) = (Tape::new(), Tape::new());
    let [a, b, c] = [1.0, 2.0, 3.0].map(|x| tape.var(x));
    assert_panics("would get no gradient", || custom_rule([a, c], [a, b * c], |_, _, g| g));
    assert_panics("different tapes", || custom_rule([a, other.var(1.0)], [a, a], |_, _, g| g));
    assert_panics("has no gradient", || custom_rule(a, (a, a.gt(0.0)), |_, _, (g, _)| g));
    assert_panics("1 cotangents for 2 inputs", || custom_rule(vec![a, b], a * b, |_, _, g| vec![g]).backward());
    assert_panics("for [] has the shape [1]", || custom_rule([a, b], a * b, |_, _, g| [g, g.flatten()]).backward());
}

#[test]
fn value_and_grad_borrows_data() {
    let data = Array2::from_elem((3, 2), 2.0);
    let found = value_and_grad_with(
        |tape, x| {
            assert_eq!(tape.constant(&data).value().as_ptr(), data.as_ptr());
            tape.constant(&data).matmul(x).sum()
        },
        &[1.0, 2.0],
    );
    assert_eq!(found, (18.0, vec![6.0, 6.0]));
}

#[test]
fn mul_add_rounds_once() {
    let tape = Tape::new();
    let x = tape.var([1.0 + f64::EPSILON; 20]);
    assert_eq!(x.mul_add(1.0 - f64::EPSILON, -1.0).to_vec(), [-f64::EPSILON * f64::EPSILON; 20]);
}

#[test]
fn values_of_several_types_lose_no_digits_and_halves_get_wide_cotangents() {
    let tape = Tape::new();
    let x = tape.var(0.1_f64);
    let (wide, narrow) = custom_rule(x, (x, x.cast::<f16>()), |_, _, (g, h)| g + h.cast::<f64>());
    assert_eq!(wide.item(), 0.1);
    assert_close(&[(narrow.cast::<f64>() * 1e-20).grad(x).item() * 1e20], &[1.0], 1e-7);
}

#[test]
fn a_derivative_by_the_value_within_a_pullback_leaves_the_cotangent_fixed() {
    let tape = Tape::new();
    let x = tape.var(3.0);
    let y = x.custom_gradient(x, |_, y, g| (g * y).grad(y));
    assert_eq!((y * y).grad(x).item(), 6.0);
}

/// `a - 2 b`, with or without a pushforward.
pub struct Difference(pub bool);

impl CustomOp<f64> for Difference {
    fn forward(&self, x: &[ArrayViewD<'_, f64>]) -> ArrayD<f64> {
        &x[0] - &x[1] * 2.0
    }

    fn pullback(&self, _: &[ArrayViewD<'_, f64>], _: ArrayViewD<'_, f64>, g: ArrayViewD<'_, f64>) -> Vec<ArrayD<f64>> {
        vec![g.to_owned(), &g * -2.0]
    }

    fn pushforward(
        &self,
        _: &[ArrayViewD<'_, f64>],
        _: ArrayViewD<'_, f64>,
        tangents: &[ArrayViewD<'_, f64>],
    ) -> Option<ArrayD<f64>> {
        self.0.then(|| self.forward(tangents))
    }
}

#[test]
fn an_op_on_arrays_is_pushed_forward_by_each_input_and_no_further() {
    let tape = Tape::new();
    let (a, b) = (tape.var(1.0), tape.var(5.0));
    let y = custom(Difference(true), &[a, b]);
    assert_eq!([y.jvp(a, 3.0).item(), y.jvp(b, 3.0).item()], [3.0, -6.0]);
    assert_panics("no second derivative", || y.grad(a).grad(y));
}
