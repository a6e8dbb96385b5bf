//! The decompositions into triangular factors: Cholesky's, LU and QR.

use super::matrix::run;
use super::systems::triangular;
use crate::num::DType;
use crate::ops::arrange::join::concat;
use crate::prim::{Form, Task, Triangle};
use crate::tape::{Sweep, Tensor};

/// `t⁻ᴴ x`
fn adjoint_under<'t>(name: &'static str, t: Tensor<'t>, part: Triangle, x: Tensor<'t>) -> Tensor<'t> {
    triangular(name, t, part, Form::ADJOINT, x)
}

/// `x u⁻ᴴ`, for an upper triangle.
fn over_adjoint<'t>(name: &'static str, x: Tensor<'t>, u: Tensor<'t>) -> Tensor<'t> {
    let conjugate = Form { transpose: false, conjugate: true };
    triangular(name, u, Triangle::Upper, conjugate, x.transpose(-1, -2)).transpose(-1, -2)
}

/// The factor and the status.
#[track_caller]
pub fn cholesky(a: Tensor<'_>) -> (Tensor<'_>, Tensor<'_>) {
    let l = run("cholesky", Task::Cholesky, &[a.squares("cholesky")]);
    (l.rounded_as(a), l.result(1))
}

/// `L⁻ᴴ H L⁻¹`, where `H` is Hermitian and has half the lower triangle of `Lᴴ g`.
pub fn pull_cholesky<'t>(l: Tensor<'t>, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
    let middle = sweep.adjoint_times(l, g.tril(0)).mirrored() * 0.5;
    adjoint_under("cholesky", l, Triangle::Lower, adjoint_under("cholesky", l, Triangle::Lower, middle).adjoint())
}

/// `P`, `L` and `U` from the result of a [`Task::Lu`].
fn unpacked(lu: Tensor<'_>) -> [Tensor<'_>; 3] {
    let ([m, n], order) = (lu.sides(), lu.result(1));
    let (k, order) = (m.min(n), order.converted(order.dtype().real()).converted(DType::Index));
    let rows = lu.core().generate(&[m, 1], DType::Index, |i| (i as f64).into());
    let l = lu.narrow(-1, 0, k).tril(-1) + lu.diagonal_like([m, k], 1.0);
    [rows.eq(order).erased().converted(lu.dtype()), l, lu.narrow(-2, 0, k).triu(0)]
}

#[track_caller]
pub fn lu(a: Tensor<'_>) -> [Tensor<'_>; 3] {
    unpacked(run("lu", Task::Lu, &[a.matrices("lu")])).map(|factor| factor.rounded_as(a))
}

/// For square factors it is `P L⁻ᴴ M U⁻ᴴ`, where `M` is `Lᴴ g_L` below the diagonal and `g_U Uᴴ` elsewhere. The further
/// rows of a tall `L`, or columns of a wide `U`, are solves with the other factor.
pub fn pull_lu<'t>(y: Tensor<'t>, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
    let ([m, n], [p, l, u]) = (y.sides(), unpacked(y));
    let k = m.min(n);
    let ([l, tall], [u, wide]) = (l.split_rows(k), u.split_columns(k));
    let (mut square, mut rest) = (g.narrow(-2, 0, k).narrow(-1, 0, k), None);
    if m > n {
        let below = *rest.insert(over_adjoint("lu", g.split_rows(k)[1], u));
        square -= sweep.adjoint_times(tall, below).triu(0);
    } else if m < n {
        let beside = *rest.insert(adjoint_under("lu", l, Triangle::UnitLower, g.split_columns(k)[1]));
        square -= sweep.times_adjoint(beside, wide).tril(-1);
    }
    let middle = sweep.adjoint_times(l, square.tril(-1)).tril(-1) + sweep.times_adjoint(square.triu(0), u).triu(0);
    let first = over_adjoint("lu", adjoint_under("lu", l, Triangle::UnitLower, middle), u);
    let whole = rest.map_or(first, |rest| concat(&[first, rest], if m > n { -2 } else { -1 }));
    // To divide by a pivot that is only rounding would give finite nonsense.
    sweep.times(p, whole) * y.result(3).eq(0.0).select(1.0, y.lit(f64::NAN))
}

#[track_caller]
pub fn qr(a: Tensor<'_>) -> [Tensor<'_>; 2] {
    let x = a.matrices("qr");
    let [m, n] = x.sides();
    let factors = if m >= n {
        run("qr", Task::Qr, &[x]).split_rows(m)
    } else {
        let [square, rest] = x.split_columns(m);
        let [q, r] = run("qr", Task::Qr, &[square]).split_rows(m);
        [q, concat(&[r, q.adjoint().unrounded_matmul(rest)], -1)]
    };
    factors.map(|factor| factor.rounded_as(a))
}

/// `(g_Q + Q H) R⁻ᴴ`, where `H` is Hermitian and has the lower triangle of `R g_Rᴴ - g_Qᴴ Q`.
pub fn pull_qr<'t>(y: Tensor<'t>, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
    let [[q, r], [by_q, by_r]] = [y, g].map(|both| both.split_rows(y.sides()[0] - y.sides()[1]));
    let middle = (sweep.times_adjoint(r, by_r.triu(0)) - sweep.adjoint_times(by_q, q)).mirrored();
    over_adjoint("qr", by_q + sweep.times(q, middle), r)
}
