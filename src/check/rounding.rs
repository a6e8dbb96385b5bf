//! How much rounding a tape carries to its result: to first order, each value's last digit times its cotangent.

use std::collections::HashSet;

use super::subject::{Direction, Subject, epsilon, largest, last_derivatives, reals, recorded_gradients, tensor_like};
use crate::num::DType;
use crate::tape::{Mode, Nature, Tensor};

/// The relative error that one op may add to a value or a derivative. A half type computes in `f32` and rounds once.
pub fn op_error(dtype: DType) -> f64 {
    epsilon(dtype) * if dtype.is_half() { 1.0 } else { 16.0 }
}

fn is_exact(node: Tensor<'_>) -> bool {
    node.nature() == Nature::Exact
}

/// Every node up to `y`, oldest first, so that a node's id is its index.
pub fn nodes(y: Tensor<'_>) -> Vec<Tensor<'_>> {
    let mut nodes: Vec<_> = y.history().collect();
    nodes.reverse();
    nodes
}

/// The results of every op up to `y` that rounds or ranks, as bits so that a NaN equals itself.
pub fn stair_values(y: Tensor<'_>) -> Vec<u64> {
    let stairs = y.history().filter(|node| node.nature() == Nature::Staircase || node.dtype() == DType::Index);
    stairs.flat_map(|node| reals(node.host())).map(f64::to_bits).collect()
}

/// The nodes up to `y` that have cotangents.
pub fn tracked(y: Tensor<'_>) -> Vec<Tensor<'_>> {
    y.history().filter(|node| !node.is_constant()).collect()
}

/// The Euclidean norm of the finite terms, whose squares may be out of range.
pub fn norm(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let scale = largest(terms.clone()).max(f64::MIN_POSITIVE);
    scale * terms.filter(|term| term.is_finite()).map(|term| (term / scale).powi(2)).sum::<f64>().sqrt()
}

/// Lends `each` every node that `seed` reaches, with `|cotangent| |value|` for each of its elements.
fn sensitivities<'t>(y: Tensor<'t>, seed: Tensor<'t>, mut each: impl FnMut(Tensor<'t>, &[f64])) {
    /// A value below the normal range may have been flushed to zero.
    const FLUSHED: f64 = f64::MIN_POSITIVE / f64::EPSILON;
    for &(node, cotangent) in y.swept(seed, Some(&tracked(y)), Mode::InPlace).results.iter().rev() {
        let (cotangent, value) = (reals(y.core().read(cotangent)), reals(node.host()));
        let parts = 1 + usize::from(node.dtype().is_complex());
        let size = |element: &[f64]| element.iter().map(|part| part.abs()).sum::<f64>();
        // An exact zero or infinity has no last digit, even under an infinite slope.
        let term = |(g, value)| match (size(g), size(value)) {
            (g, value) if g.is_nan() || !value.is_finite() || (value == 0.0 && g.is_infinite()) => 0.0,
            (g, value) => g * (value + FLUSHED),
        };
        each(node, &cotangent.chunks(parts).zip(value.chunks(parts)).map(term).collect::<Vec<_>>());
    }
}

/// For each of `x`, the noise that moving it stirs up in `⟨seed, y⟩`, in units of epsilon.
pub fn noise<'t>(x: &[Tensor<'t>], y: Tensor<'t>, seed: Tensor<'t>) -> Vec<f64> {
    noise_of(x, y, seed, |node| !is_exact(node))
}

fn noise_of<'t>(x: &[Tensor<'t>], y: Tensor<'t>, seed: Tensor<'t>, counts: impl Fn(Tensor<'t>) -> bool) -> Vec<f64> {
    // Variables share a bit beyond the 64th, which only overstates their noise.
    let bit = |variable: usize| 1_u64 << (variable % 64);
    let mut moves_with = vec![0; y.core().count() as usize];
    x.iter().enumerate().for_each(|(variable, x)| moves_with[x.node().id as usize] = bit(variable));
    for node in nodes(y).iter().map(|node| node.node()) {
        moves_with[node.id as usize] |= node.inputs.iter().fold(0, |bits, x| bits | moves_with[x.node().id as usize]);
    }
    let mut noise = vec![0.0_f64; x.len()];
    sensitivities(y, seed, |node, terms| {
        if counts(node) {
            let (node, own) = (node.node(), norm(terms.iter().copied()));
            let stirred = noise.iter_mut().enumerate().filter(|(i, _)| moves_with[node.id as usize] & bit(*i) != 0);
            stirred.for_each(|(_, noise)| *noise = noise.hypot(own));
        }
    });
    noise
}

impl Subject<'_, '_> {
    /// The [`noise`] that the insides of ops may add: a sum of exact terms that cancel has the rounding of the terms.
    ///
    /// Most ops do far better than this, so it can only withdraw a failure, and never widens a tolerance.
    pub fn inner_noise(&self, cotangent: &[(usize, f64)], variable: usize) -> f64 {
        self.run(|x, y| {
            let combines = |node: &Tensor<'_>| {
                node.nature() == Nature::Rounded && (!node.is_elementwise() || node.node().inputs.len() > 2)
            };
            let inputs = y.history().filter(combines).flat_map(|node| node.node().inputs);
            let terms: HashSet<u32> = inputs.map(|input| input.node().id).collect();
            let is_uncounted = |node: Tensor<'_>| is_exact(node) && terms.contains(&node.node().id);
            noise_of(x, y, tensor_like(y, cotangent, 1.0), is_uncounted)[variable]
        })
    }

    /// A bound on the rounding in the derivative of `⟨cotangent, y⟩` along `direction`, in units of epsilon.
    ///
    /// The gradient is recorded, which makes it a result like any other. There is none through a `CustomOp`.
    /// With `inputs_too` the inputs count as rounded, which covers cancellation inside the sums that read them.
    pub fn slope_rounding<'t>(
        &self,
        (x, y): (&[Tensor<'t>], Tensor<'t>),
        cotangent: &[(usize, f64)],
        direction: &Direction,
        inputs_too: bool,
    ) -> Option<f64> {
        let own = x[direction.variable];
        let claimed = self.claimed(direction.variable, x).filter(|claimed| !claimed.is_constant());
        // As a variable, the cotangent puts the whole sweep under the bound, even where it is linear.
        let seed = tensor_like(y, cotangent, 1.0).to_var();
        let gradient = claimed.unwrap_or_else(|| recorded_gradients(&[own], y, seed)[0]);
        last_derivatives(y.core()).next().is_none().then(|| {
            let mut bound = 0.0;
            sensitivities(gradient, tensor_like(gradient, &direction.weights, 1.0), |node, terms| {
                if inputs_too || node.node().id > y.node().id || !is_exact(node) {
                    bound += terms.iter().sum::<f64>();
                }
            });
            bound
        })
    }
}
