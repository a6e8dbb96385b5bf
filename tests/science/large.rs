//! The blocked kernels, judged by what their results must satisfy.

use wengert::DType::{self, C32, C64, F32, F64};
use wengert::prelude::*;

use crate::{Tensor, adjoint, assert_alike, assert_near, random};

fn identity(like: Tensor<'_>, n: usize) -> Tensor<'_> {
    like.tape().eye::<f32>(n).cast_to(like.dtype())
}

/// The error that a factorisation of this many rows may leave.
fn tolerance(dtype: DType, rows: usize) -> f64 {
    (16 + rows) as f64 * if dtype.real() == F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// A factorisation's error is bounded in the norm, not in each element.
#[track_caller]
fn assert_in_norm<'t>(what: &str, got: Tensor<'t>, want: Tensor<'t>, tolerance: f64) {
    let [error, norm] = [got - want, want].map(|x| x.norm().cast::<f64>().item());
    assert!(error <= tolerance * norm, "{what} of {:?} in {}: off by {error:e} in {norm:e}", got.shape(), got.dtype());
}

fn assert_factored(a: Tensor<'_>) {
    let (&[m, n], dtype) = (a.shape(), a.dtype()) else { panic!("it is one matrix") };
    let (tolerance, unit) = (tolerance(dtype, m.max(n)), identity(a, m.min(n)));
    let ((p, l, u), (q, r), (left, s, right)) = (a.lu(), a.qr(), a.svd());
    assert_in_norm("P L U", p.matmul(l.tril(0)).matmul(u.triu(0)), a, tolerance);
    assert_in_norm("Q R", q.matmul(r.triu(0)), a, tolerance);
    assert_in_norm("U s Vᴴ", (left * s).matmul(right), a, tolerance);
    assert_in_norm("svdvals", a.detach().svdvals(), s.abs().sort(0).flip(0), tolerance);
    for basis in [q, left, adjoint(right)] {
        assert_in_norm("a basis", adjoint(basis).matmul(basis), unit, tolerance);
    }
    if m == n {
        let (values, v) = a.eigh();
        assert_in_norm("V λ Vᴴ", (v * values).matmul(adjoint(v)), (a + adjoint(a)) / 2, tolerance);
        assert_in_norm("eigvalsh", a.detach().eigvalsh(), values.sort(0), tolerance);
        assert_in_norm("Vᴴ V", adjoint(v).matmul(v), unit, tolerance);
    }
}

#[test]
fn the_factors_multiply_to_the_matrix() {
    for dtype in [F32, F64, C32, C64] {
        for [m, n] in [[3, 3], [4, 4], [9, 4], [7, 7], [40, 40], [70, 20], [25, 33], [140, 140]] {
            let tape = Tape::new();
            let [a, left, right] = [[m, n], [m, 3], [3, n]].map(|shape| random(&tape, &shape, dtype));
            let (of_rank_3, extreme) = (left.matmul(right), if dtype.real() == F32 { 1e30 } else { 1e250 });
            assert_factored(a);
            assert_factored(of_rank_3);
            assert_alike(
                "A P A",
                of_rank_3.matmul(of_rank_3.pinv()).matmul(of_rank_3),
                of_rank_3,
                4.0 * tolerance(dtype, m),
            );
            assert_near(of_rank_3.pinv().matmul(of_rank_3).trace(), &[3.0], 1e-4);
            if m < 100 {
                let nearly = of_rank_3 + a * (4.0 * tolerance(dtype, m));
                [nearly, a.triu(2), a * extreme, a / extreme, a * 0.0 + 1.0].into_iter().for_each(assert_factored);
            }
        }
    }
}

#[test]
fn solves_and_their_gradients() {
    for (dtype, n) in [(F32, 45), (F64, 150), (C32, 19), (C64, 70)] {
        let (tape, tolerance) = (Tape::new(), 4.0 * tolerance(dtype, n));
        let [x, b, w] = [[n, n], [n, 3], [n, n]].map(|shape| random(&tape, &shape, dtype));
        let (unit, small) = (identity(x, n), x / (n as f64).sqrt());
        let (a, positive) = ((small + unit * 3.0).flip(0), small.matmul(adjoint(small)) + unit);
        let l = positive.cholesky();
        assert_alike("A x", a.matmul(a.solve(b)), b, tolerance);
        assert_alike("L Lᴴ x", positive.matmul(l.cholesky_solve(b)), b, tolerance);
        assert_alike("exp(A) exp(-A)", small.expm().matmul((-small).expm()), unit, tolerance);
        let loss = |y| ((y * w) as Tensor<'_>).sum().real();
        let pairs = [
            ("cholesky", loss(l.matmul(adjoint(l))), loss(positive)),
            ("solve", loss(a.solve(a.matmul(x))), loss(x)),
            ("det", (a / 3.0).det().abs().ln(), a.svdvals().ln().sum()),
            ("qr", loss(a.qr().0.matmul(a.qr().1)), loss(a)),
            ("expm", small.expm().slogdet().1, small.trace().real()),
        ];
        for (what, got, want) in pairs {
            assert_alike(what, got.backward().of(x), want.backward().of(x), tolerance);
        }
    }
}

#[test]
fn exponentials_of_any_size() {
    let tape = Tape::new();
    let turn = tape.constant(array![[0.0, 100.0], [-100.0, 0.0]]).expm();
    let (sin, cos) = 100.0_f64.sin_cos();
    assert_near(turn, &[cos, sin, -sin, cos], 1e-13);
    let e = 1.0_f64.exp();
    // To halve it until its norm is 1 would lose twelve digits.
    assert_near(tape.constant(array![[1.0, 1e12], [0.0, 1.0]]).expm().diagonal(), &[e, e], 1e-11);
    assert_near(tape.constant(array![[-1e300, 0.0], [0.0, 0.0]]).expm(), &[0.0, 0.0, 0.0, 1.0], 0.0);
    // A huge cotangent must not add squarings.
    let a = tape.var(array![[1.0]]);
    assert_near((a.expm().sum() * 1e200).grad(a).sum().grad(a), &[1e200 * e], 1e-15);
}

#[test]
fn the_same_bits_on_any_number_of_threads() {
    let bits = |threads| {
        wengert::set_threads(threads);
        let tape = Tape::new();
        let all = [[600, 3, 3], [5, 41, 41]].map(|shape| {
            let a = random(&tape, &shape, F32);
            let l = (a.matmul(adjoint(a)) + identity(a, shape[1])).cholesky();
            let spectra = a.tile(9, -1).rfft(None, -1, FftNorm::Ortho).fft(None, 0, FftNorm::Ortho);
            let results = [l, a.solve(l), a.qr().0, a.eigh().1, a.svd().0, (a / 8).expm(), spectra.abs()];
            let gradient = results.iter().map(|y| y.sin().sum()).sum::<Tensor<'_>>().backward().of(a);
            gradient.cast::<f32>().to_vec().into_iter().map(f32::to_bits).collect::<Vec<_>>()
        });
        all.concat()
    };
    let before = wengert::threads();
    assert!(bits(1) == bits(3));
    wengert::set_threads(before);
}
