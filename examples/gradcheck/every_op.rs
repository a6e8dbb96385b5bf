//! Checks every op of the library, on the cases that its tests use.

#[path = "../../tests/ops/table/mod.rs"]
mod table;

use serde_json::{Value, json};
use wengert::check::{Check, Reason, Report, Verdict};
use wengert::{Device, Random};

use crate::Outcome;
use crate::options::Options;
use table::Case;

/// How many points are tried for one that is not on a kink or a jump. Rounding to a half type makes ties common.
const TRIES: usize = 20;

struct Row {
    case: Case,
    /// One for each set of shapes and each domain, real or complex.
    reports: Vec<Report>,
}

impl Row {
    fn new(case: Case, options: &Options, device: &Device) -> Self {
        let mut random = Random::new(options.seed);
        let mut reports = Vec::new();
        for shapes in &case.shapes {
            for complex in [false, true].into_iter().filter(|&complex| case.complex || !complex) {
                reports.push(check_at_random(&case, shapes, complex, options, device, &mut random));
            }
        }
        reports.retain(|report| report.reason != Some(Reason::NothingToCheck));
        Self { case, reports }
    }

    fn worst(&self) -> Option<&Report> {
        self.reports.iter().max_by_key(|report| report.verdict)
    }

    fn verdict(&self) -> Verdict {
        self.worst().map_or(Verdict::Inconclusive, |report| report.verdict)
    }

    fn reason(&self) -> Option<Reason> {
        self.worst()?.reason
    }

    fn evaluations(&self) -> usize {
        self.reports.iter().map(|report| report.evaluations).sum()
    }
}

fn check_at_random(
    case: &Case,
    shapes: &[Vec<usize>],
    complex: bool,
    options: &Options,
    device: &Device,
    random: &mut Random,
) -> Report {
    let mut attempt = || {
        let mut check = Check::new().order(usize::from(options.order)).seed(options.seed).on(device);
        for (name, shape) in ('a'..).zip(shapes) {
            check =
                check.input_as(&name.to_string(), case.sample(shape, complex, random), options.dtype.dtype(complex));
        }
        check.run_dynamic(|_, x| (case.op)(x))
    };
    let is_smooth = |report: &Report| !matches!(report.reason, Some(Reason::Kink | Reason::Jump | Reason::DomainEdge));
    (1..TRIES).map(|_| attempt()).find(is_smooth).unwrap_or_else(attempt)
}

pub fn check(options: &Options, device: &Device) -> Outcome {
    // A case whose results are all empty has no derivative.
    let rows = table::all().into_iter().map(|case| Row::new(case, options, device));
    let rows: Vec<_> = rows.filter(|row| !row.reports.is_empty()).collect();
    let verdict = rows.iter().map(Row::verdict).max().unwrap_or(Verdict::Inconclusive);
    (if options.json { json(&rows, verdict) } else { text(&rows) }, Some(verdict))
}

fn json(rows: &[Row], verdict: Verdict) -> String {
    let entry = |row: &Row| {
        let (verdict, reason) = (row.verdict().to_string(), row.reason().map(|reason| reason.to_string()));
        json!({ "op": row.case.name, "checks": row.reports.len(), "verdict": verdict, "reason": reason })
    };
    json!({ "verdict": verdict.to_string(), "ops": rows.iter().map(entry).collect::<Value>() }).to_string()
}

fn text(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| row.case.name.len()).max().unwrap_or(0);
    let mut lines = vec![format!("{:width$}  inputs         checks  evaluations  verdict", "op")];
    for row in rows {
        let (name, inputs) = (row.case.name, if row.case.complex { "real, complex" } else { "real" });
        let (checks, evaluations, verdict) = (row.reports.len(), row.evaluations(), row.verdict());
        lines.push(format!("{name:width$}  {inputs:13}  {checks:6}  {evaluations:11}  {verdict}"));
    }
    for row in rows.iter().filter(|row| row.verdict() != Verdict::Pass) {
        lines.extend(row.worst().map(|report| format!("\n{}: {report}", row.case.name)));
    }
    let count = |verdict| rows.iter().filter(|row| row.verdict() == verdict).count();
    let [passed, failed, open] = [Verdict::Pass, Verdict::Fail, Verdict::Inconclusive].map(count);
    lines.push(format!("\n{} ops: {passed} pass, {failed} fail, {open} inconclusive", rows.len()));
    lines.join("\n")
}
