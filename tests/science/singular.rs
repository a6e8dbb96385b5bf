//! Derivatives at singular matrices and at ties, which are right or NaN.

use wengert::DType::{self, C64, F32, F64};
use wengert::prelude::*;

use crate::{Op, Tensor, adjoint, assert_alike, assert_near, random};

type V<'t> = Var<'t, f64>;

/// Checks the value, and the gradient by a sweep in place and by a recorded one.
#[track_caller]
fn assert_gradient(at: Array2<f64>, f: impl Fn(V<'_>) -> V<'_>, value: f64, gradient: &[f64]) {
    let tape = Tape::new();
    let a = tape.var(at);
    let y = f(a);
    assert_near(y, &[value], 1e-14);
    assert_near(y.backward().of(a), gradient, 1e-14);
    assert_near(y.grad(a), gradient, 1e-14);
}

/// The derivatives of `f(a + t v)` at 0, from the first to the one of this order.
fn along<'t>(a: Tensor<'t>, v: Tensor<'t>, order: usize, f: impl Fn(Tensor<'t>) -> Tensor<'t>) -> Vec<Tensor<'t>> {
    let t = a.tape().zeros::<f64>([]).cast_to(a.dtype().real()).to_var();
    std::iter::successors(Some(f(a + v * t)), |y| Some(y.grad(t))).skip(1).take(order).collect()
}

/// A random matrix with these singular values. If it is square and `is_hermitian`, they are its eigenvalues.
fn with_values<'t>(tape: &'t Tape<'_>, rows: usize, values: &[f64], dtype: DType, is_hermitian: bool) -> Tensor<'t> {
    let [u, v] = [rows, values.len()].map(|rows| random(tape, &[rows, values.len()], dtype).qr().0);
    let scaled = u * tape.copy(values.to_vec()).cast_to(dtype);
    scaled.matmul(adjoint(if is_hermitian { u } else { v })).detach().to_var()
}

fn is_nan(x: Tensor<'_>) -> bool {
    (x * 0.0).is_nan().count() > 0
}

#[test]
fn a_solve_that_needs_a_pivot() {
    let (tape, by_a) = (Tape::new(), [-0.1875, -0.375, -0.125, -0.25]);
    let (one, b) = (tape.var(array![[0.0, 2.0], [4.0, 1.0]]), tape.var(array![2.0, 3.0]));
    let (two, x) = (stack(&[one, one], 0).to_var(), one.solve(b));
    assert_near(x, &[0.5, 1.0], 0.0);
    assert_near(x.sum().grad(one), &by_a, 0.0);
    assert_near(x.sum().grad(b), &[0.375, 0.25], 0.0);
    assert_near(two.solve(b).sum().grad(two), &by_a.repeat(2), 0.0);
    assert_near(two.solve(b).sum().grad(b), &[0.75, 0.5], 0.0);
    assert_eq!(two.solve(one).shape(), [2, 2, 2], "a right side of two axes is one matrix");
}

#[test]
fn cholesky_reads_the_symmetric_part() {
    for a in [array![[4.0, 2.0], [2.0, 5.0]], array![[4.0, 1.0], [3.0, 5.0]]] {
        assert_gradient(a, |a| a.cholesky().sum(), 5.0, &[0.1875, 0.125, 0.125, 0.25]);
    }
}

#[test]
fn qr_of_a_wide_matrix() {
    let a = array![[3.0, -1.0, 2.0], [4.0, 7.0, 1.0]];
    assert_gradient(a, |a| a.qr().0.sum() + a.qr().1.sum(), 17.2, &[1.336, -0.2, -0.2, 0.248, 1.4, 1.4]);
}

/// The determinant by minors, in products alone.
fn by_minors(a: Tensor<'_>) -> Tensor<'_> {
    let n = a.len_of(0);
    let term = |j: usize| {
        let others: Vec<_> = (0..n).filter(|&k| k != j).collect();
        let element = a.slice(s![0, j]) * [1.0, -1.0][j % 2];
        if n == 1 { element } else { element * by_minors(a.narrow(0, 1, n - 1).take(others, 1)) }
    };
    (0..n).map(term).sum()
}

#[test]
fn det_to_any_order_at_any_rank() {
    let tape = Tape::new();
    let v = tape.constant(array![[0.0, 0.0, 0.0], [0.0, 1.0, 2.0], [0.0, 3.0, 4.0]]).dynamic();
    for diagonal in [[1.0; 3], [1.0, 0.0, 0.0]] {
        assert_near(along(tape.constant(diagonal).diag().dynamic(), v, 2, Var::det)[1], &[-4.0], 1e-14);
    }
    let spectra = [[2.0, 1.0, 1.0, 0.0], [2.0, 1.0, 0.0, 0.0], [2.0, 0.0, 0.0, 0.0], [0.0; 4], [3.0, 1.0, 1e-7, 1e-12]];
    for (values, dtype) in spectra.into_iter().flat_map(|values| [(values, F64), (values, C64)]) {
        let tape = Tape::new();
        // Of the first only rounding keeps the pivots from zero, and of the second nothing.
        let exact = tape.constant(values).diag().flip(0).cast_to(dtype).to_var();
        for a in [with_values(&tape, 4, &values, dtype, false), exact] {
            let mut both = [a.det().real(), by_minors(a).real()];
            for order in 1..=4 {
                let (gradients, direction) = (both.map(|y| y.grad(a)), random(&tape, &[4, 4], dtype).detach());
                let error = (gradients[0] - gradients[1]).abs().max().cast::<f64>().item();
                assert!(error < 1e-12, "order {order} at {values:?} in {dtype}: off by {error}");
                both = gradients.map(|gradient| (gradient * direction).sum().real());
            }
            assert_near(both[0].grad(a).abs(), &[0.0; 16], 0.0);
        }
    }
}

#[test]
fn cofactors_where_the_determinant_leaves_the_range() {
    let gradient = |diagonal: &[f64]| {
        let tape = Tape::new();
        let a = tape.copy(diagonal.to_vec()).diag().to_var();
        a.det().backward().of(a).diagonal().to_vec()
    };
    assert_eq!(gradient(&[1e-200, 1e-200]), [1e-200; 2]);
    assert_eq!(gradient(&[1e200, 1e200]), [1e200; 2]);
    assert!((gradient(&[1e-200, 1e-200, 1e200, 1e200, 0.0])[4] - 1.0).abs() < 1e-15);
    let large: Vec<_> = (0..40).map(|i| f64::from(i != 7)).collect();
    assert_eq!(gradient(&large), large.iter().map(|x| 1.0 - x).collect::<Vec<_>>());
}

#[test]
fn a_vector_beside_a_tie() {
    let gradient = [0.0, 0.0, 0.5, 0.0, 0.0, 0.5, 0.5, 0.5, 0.0];
    assert_gradient(
        Array2::from_diag(&array![1.0, 1.0, 3.0]),
        |a| a.eigh().1.index_axis(1, 2).sum().square(),
        1.0,
        &gradient,
    );
}

#[test]
fn functions_of_tied_values() {
    let tape = Tape::new();
    let [a, v] = [tape.eye::<f64>(2) * 2.0, 1.0 - tape.eye::<f64>(2)].map(Var::dynamic);
    for values in [|a| a.eigvalsh(), |a| a.svdvals(), |a| a.eigh().0] as [Op; 3] {
        let derivatives = along(a, v, 4, |a| values(a).ln().sum());
        assert_near(derivatives[1], &[-0.5], 1e-15);
        // These are of `ln(4 - t²)`.
        for (&got, want) in derivatives[2..].iter().zip([0.0, -0.75]).filter(|(got, _)| !is_nan(**got)) {
            assert_near(got, &[want], 1e-14);
        }
    }
    assert_gradient(Array2::eye(2) * 2.0, |a| a.svdvals().sum(), 4.0, &[1.0, 0.0, 0.0, 1.0]);
    for dtype in [F64, C64] {
        let a = with_values(&tape, 4, &[1.0, 1.0, 1.0, 3.0], dtype, true);
        let v = with_values(&tape, 4, &[1.0, -2.0, 0.5, 0.0], dtype, true).detach();
        let [got, want] = [a.eigvalsh().ln().sum(), a.slogdet().1];
        assert_alike("hvp", got.hvp(a, v), want.hvp(a, v), 1e-12);
        assert_alike("jvp of the gradient", got.grad(a).jvp(a, v), want.hvp(a, v), 1e-12);
    }
    let x = tape.var([0.0, 0.0]);
    let pencil = a.cast::<f64>() + v.cast::<f64>() * x.index_axis(0, 0) + x.index_axis(0, 1) * tape.eye::<f64>(2);
    assert_near(pencil.eigvalsh().ln().sum().hessian(x), &[-0.5, 0.0, 0.0, -0.5], 1e-15);
}

#[test]
fn the_polar_factor_at_a_tie() {
    fn weighed(a: V<'_>) -> V<'_> {
        let (u, _, vh) = a.svd();
        (u.matmul(vh) * &array![[1.0, 2.0], [3.0, 4.0]]).sum()
    }
    assert_gradient(Array2::eye(2) * 2.0, weighed, 5.0, &[0.0, -0.25, 0.25, 0.0]);
}

/// Pairs of functions that are equal, of which the first goes through vectors that have no derivative at a tie.
const ALIKE: [(Op, Op); 2] = [
    (
        |a| {
            let (values, v) = a.eigh();
            (v * values.exp()).matmul(adjoint(v))
        },
        |a| ((a + adjoint(a)) / 2).expm(),
    ),
    (
        |a| {
            let (u, s, vh) = a.svd();
            (u * (s.powi(3) + s)).matmul(vh)
        },
        |a| a.matmul(adjoint(a)).matmul(a) + a,
    ),
];

#[test]
fn matrix_functions_at_ties() {
    for (dtype, tolerance) in [(F64, 1e-11), (C64, 1e-11), (F32, 1e-4)] {
        for values in [&[1.0, 1.0, 1.0][..], &[2.0, 2.0, 0.5, 0.5], &[1.0, 0.0, 0.0], &[1.5; 20]] {
            for (which, extra) in [(0, 0), (1, 0), (1, 2)] {
                let (tape, what) = (Tape::new(), format!("function {which} at {values:?}"));
                let a = with_values(&tape, values.len() + extra, values, dtype, which == 0);
                let [w, v] = [(); 2].map(|()| random(&tape, a.shape(), dtype));
                let results = <[_; 2]>::from(ALIKE[which]).map(|f| f(a));
                let [got, want] = results.map(|y| (y - w).abs2().sum());
                assert_alike(&what, got.backward().of(a), want.grad(a), tolerance);
                assert_alike(&what, results[0].jvp(a, v), results[1].jvp(a, v), tolerance);
                let curvature = got.hvp(a, v);
                if !is_nan(curvature) {
                    assert_alike(&what, curvature, want.hvp(a, v), tolerance);
                }
            }
        }
    }
}

#[test]
fn matrix_functions_near_a_tie() {
    for (gap, (got, want)) in [1e-14, 1e-13, 1e-12].into_iter().flat_map(|gap| ALIKE.map(|pair| (gap, pair))) {
        let tape = Tape::new();
        let a = with_values(&tape, 4, &[1.0, 1.0 + gap, 1.0 + 1000.0 * gap, 2.0], F64, true);
        let [w, v] = [(); 2].map(|()| random(&tape, &[4, 4], F64));
        assert_alike("the gradient", (got(a) * w).sum().grad(a), (want(a) * w).sum().grad(a), 1e-7);
        assert_alike("jvp", got(a).jvp(a, v), want(a).jvp(a, v), 1e-7);
    }
}

#[test]
fn what_has_no_derivative_at_a_tie_is_nan() {
    let tape = Tape::new();
    let a = with_values(&tape, 3, &[1.0, 1.0, 2.0], F64, true);
    let (w, first) = (random(&tape, &[3, 3], F64).detach(), a.eigh().1.index_axis(1, 0));
    assert!(is_nan(first.sum().backward().of(a)) && is_nan(first.jvp(a, w)));
    assert!(is_nan(a.svd().0.index_axis(1, 2).sum().grad(a)));
    // The values come by a way that the limit cannot follow.
    let (v, values) = (a.eigh().1, a.eigvalsh());
    let gradient = ((v * values).matmul(v.t()) * w).sum().grad(a);
    assert!(is_nan(gradient));
}

#[test]
fn factors_of_a_singular_matrix_give_no_wrong_gradient() {
    let tape = Tape::new();
    let a = tape.var(array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]).dynamic();
    let (w, (q, r), (p, l, u)) = (random(&tape, &[3, 3], F64).detach(), a.qr(), a.lu());
    for product in [q.matmul(r), p.matmul(l).matmul(u)] {
        assert_alike("the product", product, a, 1e-14);
        let gradient = (product * w).sum().grad(a);
        if !is_nan(gradient) {
            assert_alike("its gradient", gradient, w, 1e-12);
        }
    }
}

#[test]
fn a_singular_logarithm_may_be_masked_but_not_undone() {
    let tape = Tape::new();
    let a = tape.var(array![[[1.0, 2.0], [2.0, 4.0]], [[2.0, 0.0], [0.0, 4.0]]]);
    let (sign, logarithm) = a.slogdet();
    let gradient = (sign * logarithm.exp()).sum().grad(a);
    assert!(is_nan(gradient.index_axis(0, 0).dynamic()));
    assert_near(gradient.index_axis(0, 1), &[4.0, 0.0, 0.0, 2.0], 1e-15);
    let masked = (sign.eq(0.0).select(0.0, logarithm) - 8.0_f64.ln() + 0.5).square().sum();
    assert_near(masked.grad(a), &[0.0, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0, 0.25], 1e-15);
}

#[test]
fn least_squares_along_matrices_of_one_rank() {
    for (dtype, [m, n]) in [(F64, [5, 4]), (C64, [3, 5])] {
        let tape = Tape::new();
        let [left, right, b] = [[m, 2], [2, n], [m, 2]].map(|shape| random(&tape, &shape, dtype));
        let [from_left, from_right] =
            [adjoint(left).matmul(left).solve(adjoint(left)), right.matmul(adjoint(right)).inv()];
        let (a, inverse) = (left.matmul(right), adjoint(right).matmul(from_right).matmul(from_left));
        for pair in [[a.pinv(), inverse], [a.lstsq(b), inverse.matmul(b)]] {
            assert_alike("the value", pair[0], pair[1], 1e-12);
            let [got, want] = pair.map(|y| (y + 1.0).abs2().sum().grad([left, right]));
            assert_alike("by the left", got[0], want[0], 1e-11);
            assert_alike("by the right", got[1], want[1], 1e-11);
            assert_alike("twice", got[0].abs2().sum().grad(right), want[0].abs2().sum().grad(right), 1e-10);
        }
    }
}

#[test]
fn the_zeros_of_a_triangular_factor_may_meet_an_infinite_slope() {
    let factors: [Op; 2] = [|a| a.cholesky(), |a| a.qr().1.t()];
    for factor in factors {
        let tape = Tape::new();
        let a = tape.var(array![[4.0, 2.0], [2.0, 3.0]]).dynamic();
        let lower = factor(a).flatten().take([0, 2, 3], 0);
        assert_alike("the gradient", factor(a).sqrt().sum().grad(a), lower.sqrt().sum().grad(a), 1e-14);
    }
}

#[test]
fn a_pivot_of_rounding_gives_lu_no_gradient() {
    let tape = Tape::new();
    let a = tape.var(array![[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]]).dynamic();
    let u = a.lu().2;
    assert!(u.diagonal().cast::<f64>().to_vec()[2] != 0.0 && is_nan(u.sum().grad(a)));
}

#[test]
fn expm_has_a_second_derivative_where_its_cotangent_is_zero() {
    let tape = Tape::new();
    let a = tape.zeros::<f64>([2, 2]).to_var();
    let loss = (a.expm() - tape.eye::<f64>(2)).square().sum();
    assert_near(loss.hvp(a, array![[1.0, 2.0], [3.0, 4.0]]), &[2.0, 4.0, 6.0, 8.0], 1e-14);
}

#[test]
fn a_tie_before_an_op_of_first_order_is_nan() {
    let tape = Tape::new();
    let a = with_values(&tape, 3, &[1.0, 1.0, 2.0], F64, true);
    let (values, v) = a.eigh();
    let root = (v * values.sqrt()).matmul(v.t()).cast::<f64>();
    assert!(is_nan(active::apply(|x| x[0] * x[1], root).grad(a)));
}

#[test]
fn right_sides_that_share_a_matrix_take_no_gradient_of_it_each() {
    let tape = Tape::new();
    let (a, b) = (tape.eye::<f64>(64).to_var(), tape.ones::<f64>([512, 64, 1]));
    assert!(crate::counting::usage_of(|| _ = a.solve(b).sum().backward()).peak < 8 << 20);
}
