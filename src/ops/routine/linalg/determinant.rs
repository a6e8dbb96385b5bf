//! Determinants.
//!
//! The gradient of a determinant is the matrix of cofactors. The pullback of their derivative in some directions is their
//! derivative in one more, so one formula that holds at any rank serves every order.

use super::matrix::{ancestors, given, run};
use super::spectrum::{parts, vectors};
use super::systems::factored;
use crate::prim::{Function, Spectrum, Task};
use crate::shape::Dims;
use crate::tape::{Mask, Nature, Tensor};

/// Of matrices that have been [`factored`], as matrices of 1 by 1 with no gradient.
fn value<'t>(&[_, lu, _, sign, _]: &[Tensor<'t>; 5]) -> Tensor<'t> {
    lu.diagonal().prod_over(-1).as_matrices() * sign
}

#[track_caller]
pub fn det(a: Tensor<'_>) -> Tensor<'_> {
    let factored = factored("det", a.squares("det"));
    given("det", Function::Det, &factored, value(&factored)).as_numbers().rounded_as(a)
}

#[track_caller]
pub fn slogdet(a: Tensor<'_>) -> [Tensor<'_>; 2] {
    let factored @ [_, lu, _, sign, _] = factored("slogdet", a.squares("slogdet"));
    let (pivots, real) = (lu.diagonal().contiguous(), lu.dtype().real());
    let logarithm = pivots.abs().ln().sum_over(-1).as_matrices().converted(lu.dtype());
    let logarithm = given("slogdet", Function::LogDet, &factored, logarithm).as_numbers();
    let sign = pivots.sign().prod_over(-1) * sign.as_numbers();
    // The imaginary part is 0, but moves as the angle of the determinant does.
    let sign = if sign.dtype() == real { sign } else { sign * logarithm.imag().lit(1.0).polar(logarithm.imag()) };
    [sign, logarithm.converted(real)].map(|part| part.rounded_as(a))
}

/// Where the logarithm `y` is `-∞`, and arithmetic on the way to its cotangent has made that finite again. The cotangent
/// then looks like a strong zero, but `sign · exp(y)` has a slope.
pub fn revived<'t>(y: Tensor<'t>, g: Tensor<'t>) -> Option<Mask<'t>> {
    let is_later = |x: Tensor<'t>| x.node().id > y.node().id;
    let revives = |x: Tensor<'t>| {
        let has_infinity = || x.node().inputs.iter().any(|input| !input.is_constant() && !input.is_finite());
        is_later(x) && x.nature() != Nature::Exact && has_infinity() && x.is_finite()
    };
    let is_revived = !y.is_finite() && ancestors(g, &|x| !is_later(x)).into_values().any(revives);
    is_revived.then(|| y.eq(f64::NEG_INFINITY))
}

/// Of matrices that have been [`factored`].
pub fn cofactors<'t>(factored: &[Tensor<'t>]) -> Tensor<'t> {
    run("det", Task::Cofactors, factored)
}

/// The cotangent of one of `inputs`, which are the matrices and then the directions.
pub fn pull_cofactors<'t>(inputs: &[Tensor<'t>], which: usize, g: Tensor<'t>) -> Tensor<'t> {
    let mut inputs = inputs.to_vec();
    if which > 0 {
        inputs.remove(which);
    }
    inputs.push(g.conjugated());
    let fixed: Vec<_> = inputs.iter().map(|x| x.detach()).collect();
    given("det", Function::CofactorDerivative, &inputs, derivative(fixed[0], &fixed[1..])).conjugated()
}

/// The mixed derivative of the cofactors of `a`.
///
/// The usual formulas divide by the smallest singular values, and cancel or fail if those are small. But a derivative of
/// the determinant is affine in each singular value, and so is the mean of those at which the last `order` of them have
/// been moved up or down by twice the largest of these. There the formulas lose nothing.
fn derivative<'t>(a: Tensor<'t>, directions: &[Tensor<'t>]) -> Tensor<'t> {
    let (core, n, order) = (a.core(), a.sides()[0], directions.len() + 1);
    if order > n {
        return core.zeros(&[n, n], a.dtype());
    }
    let both = vectors("det", Spectrum::Singular, a);
    let ([u, v], s) = (parts(Spectrum::Singular, both), both.result(1).converted(a.dtype().real()));
    let [large, small] = s.split_columns(n - order);
    let step = small.narrow(-1, 0, 1) * 2.0;
    // The ways to move them lie along a new first axis. Each moved value is in units of the step.
    let rank = directions.iter().fold(a.ndim(), |rank, x| rank.max(x.ndim()));
    let shape: Dims = [1 << order].into_iter().chain((1..rank).map(|_| 1)).chain([order]).collect();
    let signs = core.generate(&shape, s.dtype(), |i| [1.0, -1.0][(i / order) >> (i % order) & 1].into());
    let moved = step.eq(0.0).select(0.0, small / step) + signs;
    let inverse = large.eq(0.0).select(0.0, step / large).pad([[0, order]]) + moved.recip().pad([[n - order, 0]]);
    let scale = (large.prod_over(-1) * moved.prod_over(-1)).unsqueeze(-1);

    let relative: Vec<_> = directions
        .iter()
        .map(|&x| u.adjoint().unrounded_matmul(x).unrounded_matmul(v) * inverse.transpose(-1, -2))
        .collect();
    let adjugate = (adjugate_at_identity(&relative) * (inverse * scale)).mean_over(0);
    let phase = value(&factored("det", u)) * value(&factored("det", v)).conjugated();
    v.unrounded_matmul(adjugate).unrounded_matmul(u.adjoint()).transpose(-1, -2) * phase
}

/// The mixed derivative of the adjugate at the identity, by differentiating `A adj(A) = det(A) I` along each set of
/// directions in turn.
fn adjugate_at_identity<'t>(directions: &[Tensor<'t>]) -> Tensor<'t> {
    let identity = directions[0].diagonal_like(directions[0].sides(), 1.0);
    let mut by_set = vec![identity];
    for set in 1_usize..1 << directions.len() {
        let members = (0..directions.len()).filter(|i| set >> i & 1 == 1);
        let terms: Vec<_> = members.map(|i| directions[i].unrounded_matmul(by_set[set ^ 1 << i])).collect();
        by_set.push(terms.iter().fold(terms[0].trace().as_matrices() * identity, |rest, &term| rest - term));
    }
    by_set[by_set.len() - 1]
}
