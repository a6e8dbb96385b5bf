//! The function in its own types: which foreign code stays narrow, and how far its gradient is from the `f64` one.

use super::ladder::Row;
use super::rounding::{nodes, op_error};
use super::subject::{
    Direction, Sparse, Subject, epsilon, generic, largest, narrower, reals, recorded_gradients, rounded, tensor_like,
};
use super::{Finding, LostPrecision, Mode, Reason, Report, Verdict};
use crate::num::DType;
use crate::tape::{Nature, Tensor};

/// Every node of the function and of its recorded gradient, which also brings out what a checkpoint hides.
fn with_gradient<'t>(x: &[Tensor<'t>], y: Tensor<'t>, cotangent: &Sparse) -> Vec<Tensor<'t>> {
    recorded_gradients(x, y, tensor_like(y, cotangent, 1.0));
    y.core().last().map(nodes).unwrap_or_default()
}

/// Whether a node's value may come from outside the tape.
fn may_be_foreign(node: &Tensor<'_>) -> bool {
    node.nature() == Nature::Foreign
}

fn narrowest<'t>(nodes: impl Iterator<Item = Tensor<'t>>) -> DType {
    nodes.fold(DType::F64, |dtype, node| narrower(dtype, node.dtype()))
}

/// The branches that were taken: a recorded pullback states each as a mask, an index or a step function. Which values
/// on the way to `y` are finite counts too, since rounding can make a `0 / 0`.
fn branches(y: Tensor<'_>, nodes: &[Tensor<'_>]) -> Vec<Vec<f64>> {
    let finite = |node: Tensor<'_>| reals(node.host()).into_iter().map(|value| value.is_finite().into()).collect();
    let is_branch = |node: &&Tensor<'_>| !node.dtype().is_numeric() || node.nature() == Nature::Staircase;
    nodes.iter().filter(is_branch).map(|node| reals(node.host())).chain(y.history().map(finite)).collect()
}

/// Whether `dtype` holds the value to its full precision.
fn is_in_range(value: f64, dtype: DType) -> bool {
    let smallest = if dtype == DType::F16 { half::f16::MIN_POSITIVE.to_f32() } else { f32::MIN_POSITIVE };
    value == 0.0 || !value.is_finite() || (value.abs() >= smallest.into() && rounded(value, dtype).is_finite())
}

impl Subject<'_, '_> {
    /// Learns the narrowest type that the function uses, and whether any of it stays narrow on a widened tape.
    pub fn find_types(&mut self) {
        let foreign;
        (self.own_type, foreign) = self.run_narrow(|x, y| {
            let nodes = with_gradient(x, y, &Vec::new());
            (narrowest(nodes.iter().copied()), narrowest(nodes.into_iter().filter(may_be_foreign)))
        });
        if foreign == DType::F64 {
            return;
        }
        // Just beside the point the inputs have all their digits, and so has whatever is computed from them in f64.
        let mut random = self.random(4);
        let nudges = self.variables.iter().enumerate().map(|(variable, known)| {
            let size = |x: f64| if x == 0.0 { 1.0 } else { x };
            let weights = known.values.iter().map(|&x| size(x) * generic(&mut random)).enumerate().collect();
            Direction { variable, weights }
        });
        let is_narrow = |node: Tensor<'_>| reals(node.host()).iter().all(|&y| y.is_nan() || rounded(y, foreign) == y);
        let stays_narrow = self.moved_all(&nudges.collect::<Vec<_>>(), 1e-9, || {
            self.run(|x, y| with_gradient(x, y, &Vec::new()).into_iter().filter(may_be_foreign).any(is_narrow))
        });
        if stays_narrow {
            self.limit_precision(foreign);
        }
    }

    /// Whether the inputs are finite, and the function's value is too in its own types.
    pub fn is_finite(&self) -> bool {
        let finite = |values: &[f64]| values.iter().all(|value| value.is_finite());
        self.variables.iter().all(|variable| finite(&variable.values))
            && (self.own_type == DType::F64 || self.order > 1 || self.run_narrow(|_, y| finite(&reals(y.host()))))
    }

    /// Whether the narrow run takes the branches of the wide one, within range and on the accurate kernels.
    fn runs_alike(&self, cotangent: &Sparse) -> bool {
        let wide = self.run(|x, y| {
            let nodes = with_gradient(x, y, cotangent);
            let fits = |node: &Tensor<'_>| reals(node.host()).iter().all(|&value| is_in_range(value, self.own_type));
            let context = y.core().context();
            (nodes.iter().all(fits) && !context.fast_math && !context.mixed_precision).then(|| branches(y, &nodes))
        });
        wide.is_some_and(|wide| wide == self.run_narrow(|x, y| branches(y, &with_gradient(x, y, cotangent))))
    }

    /// Compares the gradient of `row` in the function's own types with the one in `f64`, which has passed.
    pub fn compare_narrow(&self, row: &Row, outputs: usize, report: &mut Report) {
        let dtype = self.own_type;
        if dtype == DType::F64 {
            return;
        }
        let narrow = self.run_narrow(|x, y| (reals(y.host()).len() == outputs).then(|| row.pull(x, y)));
        for (variable, (narrow, wide)) in narrow.unwrap_or_default().iter().zip(&row.gradients).enumerate() {
            let gap = |entry: &usize| (narrow[*entry] - wide[*entry]).abs();
            let Some(entry) = (0..wide.len()).max_by(|a, b| gap(a).total_cmp(&gap(b))) else { continue };
            let (gap, scale, allowance) = (gap(&entry), largest(wide.iter().copied()), 4.0 * op_error(dtype));
            if self.claim(variable).is_some() || gap <= allowance * scale {
                continue;
            }
            let (known, alone) = (&self.variables[variable], Direction { variable, weights: vec![(entry, 1.0)] });
            let bound = self.run(|x, y| self.slope_rounding((x, y), &row.weights, &alone, true));
            let tolerance = allowance * bound.unwrap_or(f64::INFINITY);
            // A bound is of first order, so it says nothing once it nears the slope itself.
            let explains = |tolerance: f64| {
                tolerance >= wide[entry].abs() / 16.0 || gap <= tolerance.max(epsilon(dtype).sqrt() * scale)
            };
            // The gradient may be flat in a value where that is right, and steep where rounding has taken it.
            let narrow_bound = || self.run_narrow(|x, y| self.slope_rounding((x, y), &row.weights, &alone, true));
            if !explains(tolerance)
                && self.runs_alike(&row.weights)
                && !explains(allowance * narrow_bound().unwrap_or(f64::INFINITY))
            {
                report.findings.push(Finding {
                    input: known.name.clone(),
                    order: self.order,
                    mode: Mode::Narrow,
                    verdict: Verdict::Fail,
                    reason: Some(Reason::NarrowMismatch),
                    index: Some(known.space.position(entry)),
                    output: None,
                    analytic: narrow[entry],
                    numeric: wide[entry],
                    step: 0.0,
                    error: tolerance / 4.0,
                    tolerance,
                    cause: None,
                    curve: Vec::new(),
                });
            // A gradient that is 0 but for rounding has no precision to lose.
            } else if self.order == 1
                && (gap.is_nan() || bound.is_none_or(|bound| scale > op_error(DType::F64) * bound))
            {
                report.lost_precision.push(LostPrecision { input: known.name.clone(), dtype, deviation: gap / scale });
            }
        }
    }
}
