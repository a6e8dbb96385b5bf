//! Chooses the cotangents and directions of a check, and gathers the comparisons into a report.

use super::judge::{Judgement, Question};
use super::ladder::{Ladder, Row, binade};
use super::rounding::noise;
use super::subject::{
    Claim, Direction, Space, Sparse, Subject, dot, epsilon, generic, has_last_derivative, largest, narrower, reals,
    recorded_gradients, signed, tensor_like,
};
use super::{Check, Finding, Mode, Reason, Report, Verdict};
use crate::tape::Tensor;

/// The most real inputs that are moved one at a time, and the most outputs that are then pulled back one at a time.
const SMALL: usize = 256;
/// How many times one input's directions may be halved in search of a verdict.
const SPLITS: usize = 24;
/// How many units of epsilon each op may add to a derivative.
pub const ULPS: f64 = 16.0;

pub fn check(mut subject: Subject<'_, '_>, options: &Check<'_>) -> Report {
    let mut report = Report {
        verdict: Verdict::Pass,
        reason: None,
        findings: Vec::new(),
        culprit: None,
        lost_precision: Vec::new(),
        precision: subject.precision,
        seed: subject.seed,
        evaluations: 0,
    };
    for order in 1..=options.order {
        subject.order = order;
        report.reason = match Survey::new(&subject, options) {
            Ok(survey) => survey.run(&mut report, order < options.order),
            Err(reason) => Some(reason),
        };
        if let Some(reason) = report.reason {
            report.verdict = reason.verdict();
            break;
        }
    }
    Report { evaluations: subject.evaluations.get(), ..report }
}

/// One derivative, judged.
#[derive(Clone)]
pub struct Comparison {
    pub mode: Mode,
    pub question: Question,
    pub judgement: Judgement,
    pub direction: std::rc::Rc<Direction>,
}

impl Comparison {
    pub fn gap(&self) -> f64 {
        (self.question.analytic - self.judgement.estimate.slope).abs()
    }

    /// Orders comparisons by how much they deserve a line in the report.
    fn severity(&self) -> (Verdict, bool, f64) {
        let informative = self.question.analytic != 0.0 || self.judgement.reason.is_some();
        (self.judgement.verdict(), informative && self.direction.weights.len() == 1, self.gap())
    }
}

fn worst<'c>(comparisons: impl Iterator<Item = &'c Comparison>) -> Option<&'c Comparison> {
    comparisons.max_by(|a, b| {
        let (a, b) = (a.severity(), b.severity());
        (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2))
    })
}

fn verdict_of(comparisons: &[Comparison]) -> Verdict {
    comparisons.iter().map(|comparison| comparison.judgement.verdict()).max().unwrap_or(Verdict::Pass)
}

/// The check of one order.
pub struct Survey<'a, 'env> {
    pub subject: &'a Subject<'a, 'env>,
    options: &'a Check<'a>,
    pub output: Space,
    centre: Vec<f64>,
    /// In a small check, one for each output and then a random sum of them; otherwise only such sums.
    pub rows: Vec<Row>,
    by_element: bool,
    /// Whether the gradient can be differentiated, which forward mode and the next order need.
    differentiable: bool,
}

impl Row {
    /// The engine's gradient by each of `x`, from the sweep that `backward` runs.
    pub fn pull<'t>(&self, x: &[Tensor<'t>], y: Tensor<'t>) -> Vec<Vec<f64>> {
        let gradients = y.sweep_to_all(tensor_like(y, &self.weights, self.gain));
        x.iter().map(|&x| reals(gradients.of(x).data()).into_iter().map(|slope| slope / self.gain).collect()).collect()
    }
}

/// The weights of the sums of outputs that are differentiated.
fn cotangents(subject: &Subject<'_, '_>, output: &Space, centre: &[f64], by_element: bool) -> Vec<Sparse> {
    let len = centre.len();
    if (0..subject.variables.len()).any(|variable| subject.claim(variable).is_some()) {
        return vec![(0..len).step_by(output.parts()).map(|j| (j, 1.0)).collect()];
    }
    if len == 1 {
        return vec![vec![(0, 1.0)]];
    }
    // Outputs above the median are scaled down to it, or their rounding would hide the others.
    let mut sizes: Vec<f64> = centre.iter().map(|y| y.abs()).filter(|&size| size > 0.0).chain([1.0]).collect();
    let middle = sizes.len() / 2;
    let median = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
    let mut random = subject.random(0);
    let mut sum = || (0..len).map(|j| (j, generic(&mut random) * (median / centre[j].abs()).min(1.0))).collect();
    match by_element && len <= SMALL {
        true => (0..len).map(|j| vec![(j, 1.0)]).chain([sum()]).collect(),
        false => vec![sum(), sum()],
    }
}

impl<'a, 'env> Survey<'a, 'env> {
    fn new(subject: &'a Subject<'a, 'env>, options: &'a Check<'a>) -> Result<Self, Reason> {
        let (output, centre) = subject.run(|_, y| (Space::of(y.data()), reals(y.data())));
        let inputs: usize = subject.variables.iter().map(|variable| variable.values.len()).sum();
        if inputs == 0 || centre.is_empty() {
            return Err(Reason::NothingToCheck);
        } else if !centre.iter().all(|y| y.is_finite()) {
            return Err(Reason::ValueNotFinite);
        } else if subject.values() != centre {
            return Err(Reason::NotRepeatable);
        }
        let (by_element, mut random) = (inputs <= SMALL, subject.random(1));
        let (rows, differentiable) = subject.run(|x, y| {
            let row = |weights: Sparse| {
                let noise = noise(x, y, tensor_like(y, &weights, 1.0));
                let mut row = Row { weights, gain: generic(&mut random), gradients: Vec::new(), noise };
                row.gradients = row.pull(x, y);
                for (variable, gradient) in row.gradients.iter_mut().enumerate() {
                    if let Some(claimed) = subject.claimed(variable, x) {
                        *gradient = reals(claimed.data());
                    }
                }
                row
            };
            let rows: Vec<Row> = cotangents(subject, &output, &centre, by_element).into_iter().map(row).collect();
            recorded_gradients(x, y, tensor_like(y, &rows[0].weights, 1.0));
            (rows, !has_last_derivative(y.core()))
        });
        Ok(Self { subject, options, output, centre, rows, by_element, differentiable })
    }

    /// Adds this order's findings to the report, and returns why they are not a pass.
    fn run(&self, report: &mut Report, more_orders: bool) -> Option<Reason> {
        let variables = 0..self.subject.variables.len();
        let mut all: Vec<Vec<Comparison>> = variables.map(|variable| self.examine(variable)).collect();
        excuse_spread_of_nan(&mut all);
        let first = report.findings.len();
        for comparisons in &all {
            for mode in [Mode::Claimed, Mode::Reverse, Mode::Forward] {
                if let Some(worst) = worst(comparisons.iter().filter(|comparison| comparison.mode == mode)) {
                    report.findings.push(self.finding(worst));
                }
            }
        }
        let worst = report.findings[first..].iter().rev().max_by_key(|finding| finding.verdict);
        let finite = self.subject.variables.iter().flat_map(|variable| &variable.values).all(|x| x.is_finite());
        (worst.and_then(|finding| finding.reason))
            .or((!finite).then_some(Reason::ValueNotFinite))
            .or((more_orders && !self.differentiable).then_some(Reason::NoHigherOrder))
    }

    fn finding(&self, comparison: &Comparison) -> Finding {
        let Comparison { mode, question, judgement, direction } = comparison;
        let variable = &self.subject.variables[direction.variable];
        let only = |weights: &Sparse, space: &Space| (weights.len() == 1).then(|| space.position(weights[0].0));
        let curve = self.options.curves.then(|| self.ladder(direction).curve(question.row, question.analytic));
        Finding {
            input: variable.name.clone(),
            order: self.subject.order,
            mode: *mode,
            verdict: judgement.verdict(),
            reason: judgement.reason,
            index: only(&direction.weights, &variable.space),
            output: only(&self.rows[question.row].weights, &self.output),
            analytic: question.analytic,
            numeric: judgement.estimate.slope,
            step: judgement.estimate.step(),
            error: judgement.estimate.error(),
            tolerance: judgement.tolerance,
            cause: None,
            curve: curve.unwrap_or_default(),
        }
    }

    fn ladder<'l>(&'l self, direction: &'l Direction) -> Ladder<'l, 'env> {
        Ladder::new(self.subject, &self.centre, &self.rows, direction)
    }

    /// Every comparison for one variable.
    fn examine(&self, variable: usize) -> Vec<Comparison> {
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
        let (subject, variable, direction) = (self.subject, direction.variable, std::rc::Rc::new(direction));
        let scale = |row: &Row| largest(all.iter().map(|&(entry, weight)| weight * row.gradients[variable][entry]));
        let scales: Vec<f64> = self.rows.iter().map(scale).collect();
        let input_scale = largest(scales.iter().copied());
        let own_mode = if subject.claim(variable).is_some() { Mode::Claimed } else { Mode::Reverse };
        let forward = self.options.forward_mode && self.differentiable && own_mode == Mode::Reverse;
        let pushed = forward.then(|| subject.pushed(&direction));
        let (whole_jacobian, precision) = (self.rows.len() > 2, subject.precision);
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
                if judgement.reason == Some(Reason::Mismatch) && !comparisons.iter().any(is_known) {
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

    /// Withdraws a mismatch that the derivative's own rounding explains, or a ripple too fine to show in the values.
    fn cross_examine(&self, comparison: &mut Comparison) {
        let (subject, gap) = (self.subject, comparison.gap());
        let Comparison { question, judgement, direction, .. } = comparison;
        let row = &self.rows[question.row];
        let own_type = match subject.claim(direction.variable) {
            Some(Claim::Array(array)) => narrower(subject.precision, array.dtype()),
            _ => subject.precision,
        };
        let terms = direction.weights.iter().map(|&(entry, weight)| weight * row.gradients[direction.variable][entry]);
        let size = subject.slope_rounding(&row.weights, direction).unwrap_or(0.0).max(super::rounding::norm(terms));
        let rounding = if own_type.is_half() { 1.0 } else { ULPS } * epsilon(own_type) * size;
        if gap <= judgement.tolerance + rounding {
            judgement.tolerance += rounding;
            judgement.reason = (!question.resolves(gap, judgement.estimate.slope)).then_some(Reason::Noise);
            return;
        }
        let slope_here = || {
            subject.run(|x, y| {
                let claimed = subject.claimed(direction.variable, x);
                let claimed = claimed.filter(|_| matches!(subject.claim(direction.variable), Some(Claim::Formula(_))));
                let pulled = || row.pull(&[x[direction.variable]], y).remove(0);
                dot(&direction.weights, &claimed.map_or_else(pulled, |claimed| reals(claimed.data())))
            })
        };
        let mean = |step: f64| [step, -step].map(|step| subject.moved(direction, step, slope_here) / 2.0).iter().sum();
        let means: [f64; 3] = judgement.finest.map(mean);
        if (0..3).any(|i| (means[i] - means[(i + 1) % 3]).abs() > gap / 4.0) {
            judgement.reason = Some(Reason::Noise);
        }
    }
}

/// An infinite slope at a singular point turns its smooth neighbours to NaN in any product, through no rule's fault.
fn excuse_spread_of_nan(all: &mut [Vec<Comparison>]) {
    let singular = all.iter().flatten().find(|comparison| {
        !comparison.question.analytic.is_finite() && comparison.judgement.verdict() == Verdict::Inconclusive
    });
    let Some(reason) = singular.map(|comparison| comparison.judgement.reason) else { return };
    for comparison in all.iter_mut().flatten() {
        if comparison.judgement.reason == Some(Reason::DerivativeNotFinite) {
            comparison.judgement.reason = reason;
        }
    }
}
