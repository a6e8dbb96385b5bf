//! Eigenvalues of Hermitian matrices and singular values, with their vectors.
//!
//! The pullback of the vectors takes their phases not to turn. The ops then fix each phase in ordinary ops, so the whole
//! has the right derivative whatever phase the kernel chose.

use super::matrix::{given, run};
use super::ties::Gaps;
use crate::ops::axes::Keep;
use crate::prim::{Function, Spectrum, Task};
use crate::tape::{Sweep, Tensor};

/// Records the decomposition. Its second result is the values as a row, with no gradient.
pub fn vectors<'t>(name: &'static str, kind: Spectrum, a: Tensor<'t>) -> Tensor<'t> {
    run(name, Task::Vectors(kind), &[a])
}

/// The left and the right vectors among those, or among their cotangents.
pub fn parts(kind: Spectrum, vectors: Tensor<'_>) -> [Tensor<'_>; 2] {
    let [rows, count] = vectors.sides();
    if kind == Spectrum::Eigen { [vectors; 2] } else { vectors.split_rows(rows - count) }
}

/// The values that belong to those vectors, as a row with a gradient.
fn values<'t>(name: &'static str, kind: Spectrum, vectors: Tensor<'t>) -> Tensor<'t> {
    let row = vectors.result(1).converted(vectors.dtype().real());
    given(name, Function::Values(kind), &[vectors.node().inputs[0], vectors], row)
}

/// Matrices that are not wide, and whether they are the adjoints of those given.
pub fn upright(a: Tensor<'_>) -> (Tensor<'_>, bool) {
    let is_wide = a.sides()[0] < a.sides()[1];
    (if is_wide { a.adjoint() } else { a }, is_wide)
}

/// Turns each vector so that, among the left ones, its first element that is nearly the largest is real and positive.
/// The largest itself would jump between the equal elements that symmetry often gives.
fn with_fixed_phases(kind: Spectrum, vectors: Tensor<'_>) -> Tensor<'_> {
    if vectors.is_empty() {
        return vectors;
    }
    let sizes = parts(kind, vectors.detach())[0].abs();
    let is_large = sizes.ge(sizes.max_over(Keep(-2)) * 0.9).erased().converted(sizes.dtype());
    let source = if vectors.dtype().is_complex() { vectors } else { vectors.detach() };
    vectors * source.gather(is_large.argmax(-2).unsqueeze(-2), -2).sign().conjugated()
}

/// The values alone. Only a gradient needs the vectors.
fn only_values<'t>(name: &'static str, kind: Spectrum, a: Tensor<'t>) -> Tensor<'t> {
    let row = match a.is_constant() {
        true => run(name, Task::Values(kind), &[a]).converted(a.dtype().real()),
        false => values(name, kind, vectors(name, kind, a)),
    };
    row.squeeze(-2)
}

#[track_caller]
pub fn eigvalsh(a: Tensor<'_>) -> Tensor<'_> {
    only_values("eigvalsh", Spectrum::Eigen, a.squares("eigvalsh")).rounded_as(a)
}

#[track_caller]
pub fn svdvals(a: Tensor<'_>) -> Tensor<'_> {
    only_values("svdvals", Spectrum::Singular, upright(a.matrices("svdvals")).0).rounded_as(a)
}

#[track_caller]
pub fn eigh(a: Tensor<'_>) -> [Tensor<'_>; 2] {
    let (name, kind) = ("eigh", Spectrum::Eigen);
    let found = vectors(name, kind, a.squares(name));
    [values(name, kind, found).squeeze(-2), with_fixed_phases(kind, found)].map(|part| part.rounded_as(a))
}

#[track_caller]
pub fn svd(a: Tensor<'_>) -> [Tensor<'_>; 3] {
    let (name, kind) = ("svd", Spectrum::Singular);
    let (tall, is_wide) = upright(a.matrices(name));
    let found = vectors(name, kind, tall);
    let [u, v] = parts(kind, with_fixed_phases(kind, found));
    let (u, v) = if is_wide { (v, u) } else { (u, v) };
    [u, values(name, kind, found).squeeze(-2), v.adjoint()].map(|part| part.rounded_as(a))
}

/// `U diag(g) Vᴴ`
pub fn pull_values<'t>(kind: Spectrum, vectors: Tensor<'t>, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
    let [u, v] = parts(kind, vectors);
    sweep.times_adjoint(u, v.chain(g.converted(g.dtype().real())))
}

/// Two vectors turn into each other at a rate that is inverse to the gap between their values. A left and a right singular
/// vector turn against each other by the sum of the values, and a left one leaves their span by its own value.
pub fn pull_vectors<'t>(
    name: &'static str,
    kind: Spectrum,
    y: Tensor<'t>,
    g: Tensor<'t>,
    sweep: &Sweep<'t>,
) -> Tensor<'t> {
    let (gaps, [u, v], [by_u, by_v]) = (Gaps::new(y, values(name, kind, y), g), parts(kind, y), parts(kind, g));
    let skew = |x: Tensor<'t>| x - x.adjoint();
    // An infinite divisor leaves out the turning of a vector's own phase.
    let without_diagonal = |x: Tensor<'t>| x + x.diagonal_like(x.sides(), f64::INFINITY);
    let differences = |s: Tensor<'t>| without_diagonal(s - s.transpose(-1, -2)) * 2.0;
    let left = sweep.adjoint_times(u, by_u);
    if kind == Spectrum::Eigen {
        return sweep.times_adjoint(sweep.times(u, gaps.divide(skew(left), &differences, sweep)), v);
    }
    let right = sweep.adjoint_times(v, by_v);
    let sums = |s: Tensor<'t>| {
        let sums = (s + s.transpose(-1, -2)) * 2.0;
        if y.dtype().is_complex() { sums } else { without_diagonal(sums) }
    };
    let turning = gaps.divide(skew(left + right), &differences, sweep) + gaps.divide(skew(left - right), &sums, sweep);
    let mut whole = sweep.times(u, turning);
    if u.shape() != v.shape() {
        whole += gaps.divide(by_u - sweep.times(u, left), &|s| s, sweep);
    }
    sweep.times_adjoint(whole, v)
}
