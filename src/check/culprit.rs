//! Finds the op that is to blame for a wrong gradient.
//!
//! A right pullback keeps `⟨cotangent, tangent⟩`: what it takes from its result, it hands to its inputs. The tangent of
//! every node comes from running the whole function a step up and a step down.

use super::Culprit;
use super::rounding::{nodes, tracked};
use super::subject::{Direction, Sparse, Subject, reals, tensor_like};
use crate::tape::{Mode, Sweep, Tensor};

/// The op and the value of each node.
type Trace = Vec<(&'static str, Vec<f64>)>;

/// By how much each node's pullback changes `⟨cotangent, tangent⟩`.
fn imbalances<'t>(y: Tensor<'t>, cotangent: &Sparse, tangents: &[Vec<f64>]) -> Vec<f64> {
    let id = |node: Tensor<'_>| node.node().id as usize;
    let product = |sweep: &mut Sweep<'t>, node: Tensor<'t>| {
        let cotangent = sweep.cotangent(node).map(|cotangent| reals(node.core().read(cotangent))).unwrap_or_default();
        let moving = cotangent.iter().zip(&tangents[id(node)]).filter(|(_, t)| t.is_finite() && **t != 0.0);
        moving.map(|(g, t)| g * t).sum::<f64>()
    };
    let (mut held, mut imbalances) = (vec![0.0; tangents.len()], vec![0.0; tangents.len()]);
    let (seed, nodes) = (tensor_like(y, cotangent, 1.0), tracked(y));
    let mode = y.swept(seed, Some(&nodes), Mode::InPlace).sweep.mode();
    y.sweep(Some(&nodes), mode).run(
        y,
        seed,
        Some(&mut |node, sweep| {
            let taken = product(sweep, node);
            let mut given = 0.0;
            for &input in node.node().inputs {
                let now = product(sweep, input);
                let before = std::mem::replace(&mut held[id(input)], now);
                given += if before.is_finite() { now - before } else { 0.0 };
            }
            // A NaN that it was handed is not its fault.
            imbalances[id(node)] = if taken.is_finite() { given - taken } else { 0.0 };
        }),
    );
    imbalances
}

impl Subject<'_, '_> {
    /// The central difference of every node, unless the step changes what is recorded.
    fn tangents(&self, direction: &Direction, step: f64) -> Option<Vec<Vec<f64>>> {
        let trace = |step: f64| -> Trace {
            let describe = |node: Tensor<'_>| (node.name(), reals(node.host()));
            self.moved(direction, step, || self.run(|_, y| nodes(y).into_iter().map(describe).collect()))
        };
        let [up, centre, down] = [step, 0.0, -step].map(trace);
        let outline = |trace: &Trace| trace.iter().map(|(op, values)| (*op, values.len())).collect::<Vec<_>>();
        let difference = |(up, down): (&f64, &f64)| (up - down) / (2.0 * step);
        (outline(&up) == outline(&centre) && outline(&down) == outline(&centre)).then(|| {
            up.iter().zip(&down).map(|(up, down)| up.1.iter().zip(&down.1).map(difference).collect()).collect()
        })
    }

    /// The oldest node that accounts for a good part of `gap`, the error of a derivative, at two steps near `step`.
    pub fn culprit(&self, cotangent: &Sparse, direction: &Direction, step: f64, gap: f64) -> Option<Culprit> {
        let (tangents, finer) = (self.tangents(direction, step)?, self.tangents(direction, step / 3.0)?);
        self.run(|_, y| {
            // A NaN spreads through nodes that stand still too.
            let ones: Vec<_> = tangents.iter().map(|tangent| vec![1.0; tangent.len()]).collect();
            let measures = if gap.is_finite() { [&tangents, &finer] } else { [&ones; 2] };
            let [first, second] = measures.map(|tangents| imbalances(y, cotangent, tangents));
            let is_guilty = |(a, b): (&f64, &f64)| match gap.is_finite() {
                true => a.abs() > gap / 32.0 && (a - b).abs() < a.abs() / 4.0,
                false => !a.is_finite(),
            };
            let guilty = if y.is_constant() { y } else { nodes(y)[first.iter().zip(&second).position(is_guilty)?] };
            let moves = |node: &Tensor<'_>| tangents[node.node().id as usize].iter().any(|t| t.abs() > 0.0);
            let cut_off = |node: &Tensor<'_>| node.is_constant() && node.dtype().is_numeric() && moves(node);
            let source = std::iter::successors(Some(guilty), |node| node.node().inputs.iter().copied().find(cut_off));
            let node = source.last()?;
            Some(Culprit { op: node.name(), line: node.node().site, cuts_gradient: node.is_constant() })
        })
    }
}
