//! The directions in which one input is moved, and the comparisons along each.

use std::rc::Rc;

use super::judge::{Judgement, Question};
use super::ladder::{Ladder, Row, binade};
use super::rounding::{norm, op_error, stair_values};
use super::subject::{Claim, Direction, Sparse, dot, largest, narrower, reals, signed};
use super::survey::Survey;
use super::{Mode, Reason, Verdict};
use crate::num::DType;

/// How many times one input's directions may be halved in search of a verdict.
const SPLITS: usize = 24;

/// One derivative, judged.
pub struct Comparison {
    pub mode: Mode,
    pub question: Question,
    pub judgement: Judgement,
    pub direction: Rc<Direction>,
}

impl Comparison {
    pub fn gap(&self) -> f64 {
        (self.question.analytic - self.judgement.estimate.slope).abs()
    }
}

fn verdict_of(comparisons: &[Comparison]) -> Verdict {
    comparisons.iter().map(|comparison| comparison.judgement.verdict()).max().unwrap_or(Verdict::Pass)
}

/// The polynomial through these points, at `x`.
fn interpolate(knots: &[(f64, f64)], x: f64) -> f64 {
    let others = |own: f64| knots.iter().map(|knot| knot.0).filter(move |&other| other != own);
    knots.iter().map(|&(own, y)| y * others(own).map(|other| (x - other) / (own - other)).product::<f64>()).sum()
}

impl<'env> Survey<'_, 'env> {
    pub fn ladder<'l>(&'l self, direction: &'l Direction) -> Ladder<'l, 'env> {
        Ladder::new(self.subject, &self.centre, &self.rows, direction)
    }

    /// Every comparison for one variable.
    pub fn examine(&self, variable: usize) -> Vec<Comparison> {
        let values = &self.subject.variables[variable].values;
        let entries = || (0..values.len()).filter(|&entry| values[entry].is_finite());
        let mut comparisons = Vec::new();
        if self.by_element || values.len() <= 2 {
            entries().for_each(|entry| comparisons.extend(self.probe_entry(variable, entry)));
            return comparisons;
        }
        let (mut random, mut splits) = (self.subject.random(2).branch(variable as u64), SPLITS);
        // The last direction moves each entry in proportion to its size, to hear the small ones among the large.
        for proportional in [false, false, true] {
            let size = |entry: usize| if proportional { binade(values[entry]) } else { 1.0 };
            let weights = entries().map(|entry| (entry, signed(&mut random) * size(entry)));
            let direction = Direction { variable, weights: weights.filter(|&(_, weight)| weight != 0.0).collect() };
            if direction.weights.is_empty() {
                continue;
            }
            let mut found = self.probe(direction.clone(), &direction.weights);
            if proportional && verdict_of(&found) != Verdict::Fail {
                continue;
            }
            if verdict_of(&found) != Verdict::Pass {
                let mut by_size = direction.clone();
                by_size.weights.sort_by(|a, b| values[a.0].abs().total_cmp(&values[b.0].abs()));
                found = self.bisect(by_size, found, &direction.weights, &mut splits);
            }
            comparisons.extend(found);
            if verdict_of(&comparisons) == Verdict::Fail {
                break;
            }
        }
        comparisons
    }

    /// Halves a direction that did not pass: a failure down to one entry, and doubt until it lifts or has a place.
    fn bisect(
        &self,
        direction: Direction,
        found: Vec<Comparison>,
        all: &Sparse,
        splits: &mut usize,
    ) -> Vec<Comparison> {
        let (verdict, Direction { variable, weights }) = (verdict_of(&found), direction);
        if verdict == Verdict::Pass || (verdict == Verdict::Inconclusive && *splits == 0) {
            return found;
        }
        if let [(entry, _)] = weights[..] {
            let alone = self.probe_entry(variable, entry);
            return if verdict_of(&alone) == Verdict::Inconclusive || verdict_of(&alone) >= verdict {
                alone
            } else {
                found
            };
        }
        *splits -= usize::from(verdict == Verdict::Inconclusive);
        let mut parts = Vec::new();
        for half in weights.chunks(weights.len().div_ceil(2)) {
            let half = Direction { variable, weights: half.to_vec() };
            let own = self.probe(half.clone(), all);
            parts.extend(self.bisect(half, own, all, splits));
            if verdict_of(&parts) == Verdict::Fail {
                return parts;
            }
        }
        // A fault that is spread thinly shows only in the sum.
        if verdict == Verdict::Fail { found } else { parts }
    }

    pub fn probe_entry(&self, variable: usize, entry: usize) -> Vec<Comparison> {
        let all: Sparse = (0..self.subject.variables[variable].values.len()).map(|entry| (entry, 1.0)).collect();
        self.probe(Direction { variable, weights: vec![(entry, 1.0)] }, &all)
    }

    /// Judges every row's derivative along a direction, which is a part of `all`.
    fn probe(&self, direction: Direction, all: &Sparse) -> Vec<Comparison> {
        let (subject, variable, direction) = (self.subject, direction.variable, Rc::new(direction));
        let scale = |row: &Row| {
            let terms = all.iter().map(|&(entry, weight)| weight * row.gradients[variable][entry]);
            // In few digits, a sum over many elements cannot be as sharp as each of them.
            if subject.precision == DType::F64 || self.by_element { largest(terms) } else { norm(terms) }
        };
        let scales: Vec<f64> = self.rows.iter().map(scale).collect();
        let input_scale = largest(scales.iter().copied());
        let own_mode = if subject.claim(variable).is_some() { Mode::Claimed } else { Mode::Reverse };
        let forward = self.forward_mode && own_mode == Mode::Reverse;
        let pushed = forward.then(|| subject.pushed(&direction));
        let (whole_jacobian, precision) = (self.has_whole_jacobian(), subject.precision);
        let (mut ladder, mut comparisons) = (self.ladder(&direction), Vec::new());
        for (index, row) in self.rows.iter().enumerate() {
            let reverse = (own_mode, dot(&direction.weights, &row.gradients[variable]));
            let forward = pushed.as_ref().map(|pushed| (Mode::Forward, dot(&row.weights, pushed)));
            for (mode, analytic) in [reverse].into_iter().chain(forward) {
                let (row_scale, may_be_unrelated) = (scales[index], whole_jacobian);
                let question = Question { row: index, analytic, row_scale, input_scale, may_be_unrelated, precision };
                let judgement = question.judge(&mut ladder);
                let mut comparison = Comparison { mode, question, judgement, direction: direction.clone() };
                let is_known = |known: &Comparison| known.mode == mode && known.judgement.verdict() == Verdict::Fail;
                let is_disputed = matches!(judgement.reason, Some(Reason::Mismatch | Reason::Noise))
                    && comparison.gap() > judgement.tolerance;
                if is_disputed && !comparisons.iter().any(is_known) {
                    self.cross_examine(&mut comparison);
                }
                // Beside the whole Jacobian, the sum of outputs only tests that the pullback is linear.
                let is_extra = whole_jacobian && row.weights.len() > 1;
                if !is_extra || (comparison.judgement.verdict() == Verdict::Fail && !comparisons.iter().any(is_known)) {
                    comparisons.push(comparison);
                }
            }
        }
        comparisons
    }

    /// Withdraws a mismatch that rounding in the derivative or inside an op explains, or a ripple too fine to show in
    /// the values.
    fn cross_examine(&self, comparison: &mut Comparison) {
        let (subject, gap) = (self.subject, comparison.gap());
        let Comparison { question, judgement, direction, .. } = comparison;
        let (row, variable) = (&self.rows[question.row], direction.variable);
        let terms = direction.weights.iter().map(|&(entry, weight)| weight * row.gradients[variable][entry]);
        let claimed_in = match subject.claim(variable) {
            Some(Claim::Array(array)) => array.dtype().real(),
            _ => DType::F64,
        };
        let bound =
            subject.run(|x, y| subject.slope_rounding((x, y), &row.weights, direction, claimed_in != DType::F64));
        let size = bound.unwrap_or(0.0).max(norm(terms));
        let mut allowance = size * op_error(narrower(claimed_in, subject.precision));
        if subject.own_type != DType::F64 {
            // A rule that is written for f32 may state its constants to that precision only.
            allowance = allowance.max(size.min(4.0 * question.input_scale) * op_error(DType::F32));
        }
        if gap <= judgement.tolerance + allowance {
            judgement.tolerance += allowance;
            judgement.reason = (!question.resolves(gap, judgement.estimate.slope)).then_some(Reason::Noise);
        } else if judgement.reason == Some(Reason::Mismatch) {
            let inner = op_error(DType::F64) * subject.inner_noise(&row.weights, variable) / judgement.estimate.step();
            if gap <= judgement.tolerance + inner || !self.is_steady(row, direction, judgement.finest, gap) {
                judgement.reason = Some(Reason::Noise);
            }
        }
    }

    /// Whether the derivative under test stays much nearer than `gap` to a cubic within the smallest of these steps.
    /// Extrapolated differences are exact for a cubic, so the function cannot then be too fine for them.
    fn is_steady(&self, row: &Row, direction: &Direction, [_, wide, fine]: [f64; 3], gap: f64) -> bool {
        let (subject, variable) = (self.subject, direction.variable);
        let slope_here = || {
            subject.run(|x, y| {
                let gradient = match subject.claim(variable) {
                    Some(Claim::Formula(_)) => subject.claimed(variable, x).map(|claimed| reals(claimed.host())),
                    _ => (reals(y.host()).len() == self.centre.len()).then(|| row.pull(&[x[variable]], y).remove(0)),
                };
                gradient.map_or(f64::NAN, |gradient| dot(&direction.weights, &gradient))
            })
        };
        let at = |step: f64| subject.moved(direction, step, slope_here);
        let ladder = self.ladder(direction);
        // There has to be room for samples between the point and the nearest knots.
        let near = fine.max(8.0 * ladder.least_step());
        let [near, far] = [near, near * wide / fine].map(|step| ladder.nearest_step(step));
        let knots = [far, near, -near, -far].map(|step| (step, at(step)));
        // The point itself is left out, so that a rule that is wrong only there still fails.
        let parts = [1.7, 0.71, 0.43, 0.27, 0.11, 0.037, 1e-3, 1e-6, 1e-9, 1e-12, 1e-15];
        let steps = parts.map(|part| ladder.nearest_step(near * part));
        let strays = |step: f64| (at(step) - interpolate(&knots, step)).abs() > gap / 4.0;
        // A staircase finer than the steps looks like a ramp, but is flat.
        let stairs = |step: f64| subject.moved(direction, step, || subject.run(|_, y| stair_values(y)));
        !steps.into_iter().any(|step| strays(step) || strays(-step)) && stairs(fine) == stairs(-fine)
    }
}
