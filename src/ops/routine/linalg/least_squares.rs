//! The pseudo-inverse, and least squares. Their derivatives are Golub and Pereyra's, which need no gaps between the
//! singular values.

use super::matrix::{System, given};
use super::spectrum::{parts, upright, vectors};
use super::ties::rounding;
use crate::prim::{Function, Spectrum};
use crate::tape::{Sweep, Tensor};

/// With no gradient, the two factors of the pseudo-inverse: `V S⁺` and `Uᴴ`.
fn factors<'t>(name: &'static str, a: Tensor<'t>) -> [Tensor<'t>; 2] {
    let (tall, is_wide) = upright(a.detach());
    let both = vectors(name, Spectrum::Singular, tall);
    let ([u, v], s) = (parts(Spectrum::Singular, both), both.result(1).converted(a.dtype().real()));
    let (u, v) = if is_wide { (v, u) } else { (u, v) };
    [v * s.le(rounding(s, tall)).select(0.0, s.recip()), u.adjoint()]
}

#[track_caller]
pub fn pinv(a: Tensor<'_>) -> Tensor<'_> {
    let x = a.matrices("pinv");
    let [left, right] = factors("pinv", x);
    given("pinv", Function::PseudoInverse, &[x], left.unrounded_matmul(right)).rounded_as(a)
}

#[track_caller]
pub fn lstsq<'t>(a: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    let system @ System { a, b, .. } = System::new("lstsq", a, b);
    let [left, right] = factors("lstsq", a);
    // One factor after the other leaves a smaller residual than their product.
    let x = left.unrounded_matmul(right.unrounded_matmul(b.detach()));
    let inverse = given("lstsq", Function::PseudoInverse, &[a], left.unrounded_matmul(right));
    system.answer(given("lstsq", Function::LeastSquares, &[a, b, inverse], x))
}

/// `-Pᴴ g Pᴴ + (I - A P) gᴴ P Pᴴ + Pᴴ P gᴴ (I - P A)`, with no product of the longer side by itself.
pub fn pull_inverse<'t>(p: Tensor<'t>, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
    let [a] = p.inputs();
    let (a, is_wide) = upright(a);
    let [p, g] = [p, g].map(|x| if is_wide { x.adjoint() } else { x });
    let (projection, inner) = (sweep.times(p, a), sweep.times_adjoint(p, g));
    let outside = sweep.adjoint_times(g, sweep.times_adjoint(p, p));
    let within = inner - sweep.times(inner, projection) - inner.adjoint();
    let whole = sweep.adjoint_times(p, within) + outside - sweep.times(a, sweep.times(p, outside));
    if is_wide { whole.adjoint() } else { whole }
}

/// The same for the cotangent `g bᴴ` of the pseudo-inverse, in thin products. The right sides get `Pᴴ g`.
pub fn pull_solution<'t>(x: Tensor<'t>, which: usize, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
    let [a, b, p] = x.inputs();
    let by_b = sweep.adjoint_times(p, g);
    if which == 1 {
        return by_b;
    }
    let (residual, unseen) = (b - sweep.times(a, x), g - sweep.adjoint_times(a, by_b));
    sweep.times_adjoint(residual, sweep.times(p, by_b)) + sweep.times_adjoint(sweep.adjoint_times(p, x), unseen)
        - sweep.times_adjoint(by_b, x)
}
