//! Chooses the cotangents of a check, and gathers the comparisons into a report.

use super::ladder::Row;
use super::probe::Comparison;
use super::rounding::noise;
use super::subject::{Space, Sparse, Subject, generic, has_last_derivative, reals, recorded_gradients, tensor_like};
use super::{Check, Finding, Mode, Reason, Report, Verdict};

/// The most real inputs that are moved one at a time, and the most outputs that are then pulled back one at a time.
const SMALL: usize = 256;

pub fn check(mut subject: Subject<'_, '_>, options: &Check<'_>) -> Report {
    subject.find_types();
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

/// The comparison that most deserves a line in the report: by verdict, then a real slope of one element, then the gap.
fn worst<'c>(comparisons: impl Iterator<Item = &'c Comparison>) -> Option<&'c Comparison> {
    let rank = |Comparison { question, judgement, direction, .. }: &Comparison| {
        let tells = question.analytic != 0.0 || judgement.reason.is_some();
        (judgement.verdict(), tells, direction.weights.len() == 1)
    };
    comparisons.max_by(|a, b| rank(a).cmp(&rank(b)).then(a.gap().total_cmp(&b.gap())))
}

/// The check of one order.
pub struct Survey<'a, 'env> {
    pub subject: &'a Subject<'a, 'env>,
    pub forward_mode: bool,
    curves: bool,
    pub output: Space,
    /// The outputs at the point.
    pub centre: Vec<f64>,
    /// In a small check, one for each output and then a random sum of them; otherwise only such sums.
    pub rows: Vec<Row>,
    pub by_element: bool,
    /// Whether the gradient can be differentiated, which forward mode and the next order need.
    differentiable: bool,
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
    let mut weight = |j: usize| (j, generic(&mut random) * (median / centre[j].abs()).min(1.0));
    let mut sum = |stride: usize| (0..len).step_by(stride).map(&mut weight).collect();
    match by_element && len <= SMALL {
        true => (0..len).map(|j| vec![(j, 1.0)]).chain([sum(1)]).collect(),
        // Under a real cotangent a lost conjugate can be told by its pattern.
        false => vec![sum(output.parts()), sum(1)],
    }
}

impl<'a, 'env> Survey<'a, 'env> {
    fn new(subject: &'a Subject<'a, 'env>, options: &Check<'_>) -> Result<Self, Reason> {
        let (output, centre) = subject.run(|_, y| (Space::of(y.host()), reals(y.host())));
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
                        *gradient = reals(claimed.host());
                    }
                }
                row
            };
            let rows: Vec<Row> = cotangents(subject, &output, &centre, by_element).into_iter().map(row).collect();
            recorded_gradients(x, y, tensor_like(y, &rows[0].weights, 1.0));
            (rows, !has_last_derivative(y.core()))
        });
        let (forward_mode, curves) = (options.forward_mode && differentiable, options.curves);
        Ok(Self { subject, forward_mode, curves, output, centre, rows, by_element, differentiable })
    }

    pub fn has_whole_jacobian(&self) -> bool {
        self.rows.len() > 2
    }

    /// Adds this order's findings to the report, and returns why they are not a pass.
    fn run(&self, report: &mut Report, more_orders: bool) -> Option<Reason> {
        let variables = 0..self.subject.variables.len();
        let mut all: Vec<Vec<Comparison>> = variables.map(|variable| self.examine(variable)).collect();
        excuse_spread_of_nan(&mut all);
        let first = report.findings.len();
        for (variable, comparisons) in all.iter().enumerate() {
            for mode in [Mode::Claimed, Mode::Reverse, Mode::Forward] {
                let Some(worst) = worst(comparisons.iter().filter(|found| found.mode == mode)) else { continue };
                let mut finding = self.finding(worst);
                if finding.reason == Some(Reason::Mismatch) && mode != Mode::Forward {
                    finding.cause = self.cause(variable, comparisons);
                }
                if finding.verdict == Verdict::Fail && mode == Mode::Reverse && report.culprit.is_none() {
                    // Between the sharpest step and the smallest, a plain difference is at its best, as a rule.
                    let step = worst.judgement.estimate.step().sqrt() * worst.judgement.finest[2].sqrt();
                    let cotangent = &self.rows[worst.question.row].weights;
                    let blame = |step: f64| self.subject.culprit(cotangent, &worst.direction, step, worst.gap());
                    report.culprit = [step, step / 10.0, step / 100.0].into_iter().find_map(blame);
                }
                report.findings.push(finding);
            }
        }
        if report.findings[first..].iter().all(|finding| finding.verdict == Verdict::Pass) {
            self.subject.compare_narrow(&self.rows[self.rows.len() - 1], self.centre.len(), report);
        }
        let worst = report.findings[first..].iter().rev().max_by_key(|finding| finding.verdict);

        (worst.and_then(|finding| finding.reason))
            .or_else(|| (!self.subject.is_finite()).then_some(Reason::ValueNotFinite))
            .or((more_orders && !self.differentiable).then_some(Reason::NoHigherOrder))
    }

    fn finding(&self, comparison: &Comparison) -> Finding {
        let Comparison { mode, question, judgement, direction } = comparison;
        let variable = &self.subject.variables[direction.variable];
        let only = |weights: &Sparse, space: &Space| (weights.len() == 1).then(|| space.position(weights[0].0));
        let curve = self.curves.then(|| self.ladder(direction).curve(question.row, question.analytic));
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
