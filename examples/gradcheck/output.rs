//! A result as text and as JSON.

use serde_json::{Map, Value, json};
use wengert::DType;
use wengert::check::{Finding, Position, Report};
use wengert::inspect::NotFinite;
use wengert::prelude::Complex64;

use crate::inputs::Values;
use crate::problem::{Evaluation, Named};

pub fn text(inputs: &Named, evaluation: &Evaluation, report: Option<&Report>) -> String {
    let labelled = |prefix: &str, all: &Named| -> Vec<_> {
        all.iter().map(|(name, values)| equation(&format!("{prefix}{name}"), values)).collect()
    };
    let mut lines = labelled("", inputs);
    lines.push(equation("value", &evaluation.value));
    lines.extend(labelled("grad ", &evaluation.gradients));
    lines.extend(labelled("claim ", &evaluation.claims));
    lines.extend(evaluation.not_finite.as_ref().map(origin));
    lines.extend(report.map(table));
    lines.join("\n")
}

/// A large array is shortened, as ndarray prints it.
fn equation(label: &str, values: &Values) -> String {
    let part = |x: f64| if values.dtype.real() == DType::F64 { format!("{x:?}") } else { format!("{:?}", x as f32) };
    let number = |z: Complex64| match values.dtype.is_complex() {
        true if z.im.is_sign_negative() && !z.im.is_nan() => format!("{}{}i", part(z.re), part(z.im)),
        true => format!("{}+{}i", part(z.re), part(z.im)),
        false => part(z.re),
    };
    let indent = format!("\n{}", " ".repeat(label.chars().count() + " = ".len()));
    format!("{label} = {}", values.array.mapv(number).to_string().replace('\n', &indent))
}

/// The line that recorded an op is this program's, and would tell the user nothing.
fn table(report: &Report) -> String {
    let mut report = report.clone();
    let culprit =
        report.culprit.take().map(|culprit| format!("\nthe fault begins in the pullback of `{}`", culprit.op));
    format!("\n{report}{}", culprit.unwrap_or_default())
}

fn origin(found: &NotFinite) -> String {
    let (pass, op) = (if found.backward { "the pullback of " } else { "" }, found.op.unwrap_or_default());
    let index = found.element.as_ref().map(|element| &element.index).filter(|index| !index.is_empty());
    let place = index.map_or(String::new(), |index| format!(", at {index:?}"));
    match op {
        "var" => format!("an input is not finite{place}"),
        _ => format!("the first number that is not finite comes from {pass}`{op}`{place}"),
    }
}

pub fn json(inputs: &Named, evaluation: &Evaluation, report: Option<&Report>) -> String {
    let named = |all: &Named| all.iter().map(|(name, values)| (name.clone(), array(values))).collect::<Map<_, _>>();
    let mut object = json!({
        "verdict": report.map_or("unchecked".to_owned(), |report| report.verdict.to_string()),
        "value": array(&evaluation.value),
        "grad": named(&evaluation.gradients),
        "inputs": named(inputs),
    });
    if !evaluation.claims.is_empty() {
        object["claim"] = named(&evaluation.claims).into();
    }
    if let Some(report) = report {
        let lost = report.lost_precision.iter().map(|lost| (lost.input.clone(), number(lost.deviation)));
        object["seed"] = report.seed.into();
        object["reason"] = report.reason.map(|reason| reason.to_string()).into();
        object["findings"] = report.findings.iter().map(finding).collect();
        object["lost_precision"] = lost.collect::<Map<_, _>>().into();
    }
    object.to_string()
}

fn array(values: &Values) -> Value {
    let parts = |part: fn(&Complex64) -> f64| values.array.iter().map(|z| number(part(z))).collect::<Value>();
    let mut object = json!({ "shape": values.array.shape(), "re": parts(|z| z.re) });
    if values.dtype.is_complex() {
        object["im"] = parts(|z| z.im);
    }
    object
}

pub fn number(x: f64) -> Value {
    if x.is_finite() { x.into() } else { x.to_string().to_lowercase().into() }
}

fn finding(finding: &Finding) -> Value {
    let place = |position: &Option<Position>| position.as_ref().map(Position::to_string);
    json!({
        "input": finding.input,
        "order": finding.order,
        "mode": finding.mode.to_string(),
        "verdict": finding.verdict.to_string(),
        "index": place(&finding.index),
        "output": place(&finding.output),
        "analytic": number(finding.analytic),
        "numeric": number(finding.numeric),
        "step": number(finding.step),
        "error": number(finding.error),
        "tolerance": number(finding.tolerance),
        "cause": finding.cause.map(|cause| format!("the gradient {cause}")),
    })
}
