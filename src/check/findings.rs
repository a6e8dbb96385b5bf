//! Runs a check order by order, and gathers its comparisons into a report.

use super::probe::Comparison;
use super::subject::{Space, Sparse, Subject};
use super::survey::{Options, Survey};
use super::{Finding, Mode, Reason, Report, Verdict};

pub fn check(mut subject: Subject<'_, '_>, options: Options) -> Report {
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

impl Survey<'_, '_> {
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
