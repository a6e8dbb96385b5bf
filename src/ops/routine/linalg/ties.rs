//! Division by the gaps between eigenvalues or singular values, which may be zero.
//!
//! Where two values tie, their vectors have no derivative, but a function of them may: the square root of a matrix, or the
//! gradient of a function of its eigenvalues. Its pullback then holds `0 / 0`. That is NaN, so a careful sweep follows, in
//! which the numerator is a node on the tape. The gradient is continuous, so it is the limit as the values part and the
//! vectors stay, which l'Hôpital's rule gives from the numerator's derivative by the values.

use num_complex::Complex64;

use super::matrix::ancestors;
use crate::num::DType;
use crate::ops::axes::Keep;
use crate::prim::{Function, Prim, Routine, Task};
use crate::tape::{Mask, Mode, Nature, Sweep, Tensor};

fn epsilon(a: Tensor<'_>) -> f64 {
    if a.dtype().real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The relative error of a decomposition of `a`, with some margin.
fn precision(a: Tensor<'_>) -> f64 {
    4.0 * (1.0 + (a.sides()[0].max(1) as f64).log2()) * epsilon(a)
}

/// The greatest modulus in each matrix, with no gradient.
fn largest(x: Tensor<'_>) -> Tensor<'_> {
    x.detach().abs().max_over(Keep([-2, -1]))
}

/// What cannot be told from zero among these values of `a`, which is not wide, and among their differences.
pub fn rounding<'t>(values: Tensor<'t>, a: Tensor<'t>) -> Tensor<'t> {
    if values.is_empty() { values } else { largest(values) * precision(a) }
}

/// A decomposition whose vectors are being pulled back.
pub struct Gaps<'t> {
    vectors: Tensor<'t>,
    values: Tensor<'t>,
    g: Tensor<'t>,
    largest: Tensor<'t>,
    precision: f64,
}

impl<'t> Gaps<'t> {
    pub fn new(vectors: Tensor<'t>, values: Tensor<'t>, g: Tensor<'t>) -> Self {
        Self { vectors, values, g, largest: largest(values), precision: precision(vectors.node().inputs[0]) }
    }

    /// `numerator`, which is linear in the cotangent, over twice a gap or another linear function of the values.
    pub fn divide(
        &self,
        numerator: Tensor<'t>,
        divisor: &dyn Fn(Tensor<'t>) -> Tensor<'t>,
        sweep: &Sweep<'t>,
    ) -> Tensor<'t> {
        let (exact, epsilon) = (divisor(self.values), epsilon(numerator));
        let is_within = |gap: f64| exact.detach().abs().le(self.largest * (2.0 * gap));
        let quotient = |tie: f64| numerator.chain(is_within(tie).select(0.0, exact).recip());
        // A gap that would leave the quotient under a quarter of its digits asks for a careful sweep too.
        let quick = quotient(self.precision.max(epsilon.powf(0.75)));
        if sweep.mode() != Mode::Careful || quick.is_finite() {
            return quick;
        }
        let plain = quotient(self.precision);
        let Some([values, variables]) = self.sources(numerator) else { return plain };
        let (core, count) = (numerator.core(), self.values.sides()[1]);
        let parting = core.generate(&[1, count], self.values.dtype(), |i| (1.0 + i as f64).into());
        let limit = pushed(numerator, &values, &|_| parting, sweep) / divisor(parting);

        // Up to this gap the limit is the more accurate, unless a strong zero has settled the matter.
        let is_close = is_within(epsilon.sqrt()) & (quotient(epsilon.sqrt()).detach() * 0.0).is_nan();
        // If it does not account for the numerator, here and as other variables move, there is no derivative at a tie.
        let rest = numerator - is_close.select(limit * is_close.select(exact.detach(), 0.0), 0.0);
        let mut is_limit = is_close & self.vanishes(rest, self.g);
        if !variables.is_empty() {
            let scattered = |x: Tensor<'t>| {
                let phase = |i: usize| (1.0 + i as f64 + f64::from(x.node().id).sqrt()).powi(2);
                core.generate(x.shape(), x.dtype().compute(), |i| Complex64::cis(phase(i)))
            };
            let [rest, g] = [rest, self.g].map(|x| pushed(x, &variables, &scattered, sweep));
            is_limit = is_limit & self.vanishes(rest, g);
        }
        // The limit is right only at this matrix, so it gets a term that is 0 and has no derivative by it.
        let kink = (self.values - self.values.detach()).square().sqrt();
        is_limit.select(limit + kink, plain)
    }

    /// Where `x` is within the rounding of the cotangent that it was made from.
    fn vanishes(&self, x: Tensor<'t>, g: Tensor<'t>) -> Mask<'t> {
        x.detach().abs().le(largest(g) * (16.0 * self.precision))
    }

    /// The nodes of the values that `numerator` depends on, and the variables that it depends on in other ways.
    ///
    /// `None` if such a way leads to something that the matrix depends on too, and which would have to move with the
    /// values, or through an op that has no further derivative.
    fn sources(&self, numerator: Tensor<'t>) -> Option<[Vec<Tensor<'t>>; 2]> {
        let is_vectors = |x: Tensor<'t>| x.node().id == self.vectors.node().id;
        let is_values = |x: Tensor<'t>| {
            matches!(x.prim(), Some(Prim::Routine(Routine { task: Task::Given(Function::Values(_)), .. })))
                && is_vectors(x.node().inputs[1])
        };
        let before = ancestors(self.vectors.node().inputs[0], &|_| false);
        let after = ancestors(numerator, &|x| is_vectors(x) || is_values(x));
        let is_free = after
            .iter()
            .all(|(id, x)| !before.contains_key(id) && !matches!(x.nature(), Nature::LastDerivative { .. }));
        let nodes = after.values().copied();
        is_free
            .then(|| [nodes.clone().filter(|&x| is_values(x)).collect(), nodes.filter(|x| x.is_variable()).collect()])
    }
}

/// How `y` moves when each of `sources` moves by its tangent: the transpose of a pullback.
fn pushed<'t>(
    y: Tensor<'t>,
    sources: &[Tensor<'t>],
    tangent: &dyn Fn(Tensor<'t>) -> Tensor<'t>,
    sweep: &Sweep<'t>,
) -> Tensor<'t> {
    let inner = |a: Tensor<'t>, b: Tensor<'t>| (a.conjugated() * b).sum().converted(y.dtype().real());
    let zeros = y.core().zeros(y.shape(), y.dtype());
    let u = zeros.to_var();
    let pulled = sweep.gradients_within(inner(u, y), sources).into_iter().zip(sources);
    let total = pulled.filter_map(|(part, &x)| Some(inner(part?, tangent(x)))).reduce(|a, b| a + b);
    total.and_then(|total| sweep.gradients_within(total, &[u])[0]).unwrap_or(zeros)
}
