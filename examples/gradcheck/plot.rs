//! The error of the differences against their step, as SVG: one panel for each comparison.

use std::cmp::Reverse;

use wengert::check::{CurvePoint, Finding, Mode, Report, Verdict};

use crate::file::xml_text;

const PANEL: [f64; 2] = [480.0, 340.0];
/// Between a panel's edges and its axes: left, top, right and bottom.
const MARGIN: [f64; 4] = [72.0, 34.0, 24.0, 52.0];
const HEADER: f64 = 100.0;
const MAX_PANELS: usize = 6;

struct Series {
    label: &'static str,
    style: &'static str,
    value: fn(&CurvePoint) -> f64,
}

const SERIES: [Series; 3] = [
    Series { label: "central difference", style: r##"stroke="#0072b2""##, value: |point| point.central },
    Series { label: "extrapolated", style: r##"stroke="#d55e00""##, value: |point| point.extrapolated },
    Series { label: "its estimate", style: r##"stroke="#777" stroke-dasharray="2 3""##, value: |point| point.estimate },
];
const TOLERANCE: &str = r##"stroke="#009e73" stroke-dasharray="7 4""##;

/// A logarithmic axis between two powers of ten.
struct Scale {
    powers: [i32; 2],
    pixels: [f64; 2],
}

impl Scale {
    fn covering(values: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Self {
        let logs: Vec<_> = values.map(f64::log10).filter(|log| log.is_finite()).collect();
        let low = logs.iter().copied().reduce(f64::min).map_or(-16, |log| log.floor() as i32);
        let high = logs.iter().copied().reduce(f64::max).map_or(0, |log| log.floor() as i32 + 1);
        Self { powers: [low, high], pixels }
    }

    /// Zero lies on the lower end.
    fn pixel(&self, log: f64) -> f64 {
        let ([low, high], [start, end]) = (self.powers.map(f64::from), self.pixels);
        start + (end - start) * (log.max(low) - low) / (high - low)
    }

    /// At most eight powers of ten, each with its pixel.
    fn ticks(&self) -> impl Iterator<Item = (String, f64)> {
        let [low, high] = self.powers;
        let powers = (low..=high).filter(move |power| power % ((high - low) / 8 + 1) == 0);
        powers.map(|power| (format!("1e{power}"), self.pixel(power.into())))
    }
}

pub fn svg(formula: &str, report: &Report) -> String {
    // Forward mode that passes would repeat the picture of reverse mode.
    let is_repeat = |finding: &Finding| finding.mode == Mode::Forward && finding.verdict == Verdict::Pass;
    let mut drawn: Vec<_> = report.findings.iter().filter(|each| !each.curve.is_empty() && !is_repeat(each)).collect();
    drawn.sort_by_key(|finding| Reverse(finding.verdict));
    let left_out = drawn.split_off(drawn.len().min(MAX_PANELS)).len();
    let columns = drawn.len().clamp(1, 2);
    let (width, height) = ((PANEL[0] * columns as f64).max(640.0), HEADER + PANEL[1] * drawn.len().div_ceil(2) as f64);

    let mut outcome =
        report.reason.map_or(report.verdict.to_string(), |reason| format!("{}: {reason}", report.verdict));
    if left_out > 0 {
        outcome += &format!(" ({left_out} more comparisons are not drawn)");
    }
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}""#),
        format!(r#"  viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        text([24.0, 30.0], r#"font-size="16" font-family="monospace""#, &shortened(formula, width as usize / 11)),
        text([24.0, 54.0], r#"font-size="13""#, &outcome),
    ];
    parts.push(if drawn.is_empty() { text([24.0, 84.0], "", "There are no differences to draw.") } else { legend() });
    for (i, finding) in drawn.iter().enumerate() {
        let (x, y) = (PANEL[0] * (i % columns) as f64, HEADER + PANEL[1] * (i / columns) as f64);
        parts.push(format!("<g transform=\"translate({x} {y})\">\n{}\n</g>", panel(finding, width / columns as f64)));
    }
    parts.join("\n") + "\n</svg>\n"
}

fn legend() -> String {
    let entries = SERIES.iter().map(|series| (series.label, series.style)).chain([("tolerance", TOLERANCE)]);
    let entry = |(i, (label, style)): (usize, (&str, &str))| {
        let x = 24.0 + 155.0 * i as f64;
        line(&[[x, 80.0], [x + 24.0, 80.0]], style) + &text([x + 30.0, 84.0], "", label)
    };
    entries.enumerate().map(entry).collect()
}

fn panel(finding: &Finding, width: f64) -> String {
    let [left, top, right, bottom] = [MARGIN[0], MARGIN[1], width - MARGIN[2], PANEL[1] - MARGIN[3]];
    let errors = SERIES.iter().flat_map(|series| finding.curve.iter().map(series.value));
    let across = Scale::covering(finding.curve.iter().map(|point| point.step), [left, right]);
    let up = Scale::covering(errors.chain([finding.tolerance]), [bottom, top]);
    let (middle, grid) = (r#"text-anchor="middle""#, r##"stroke="#e6e6e6" stroke-width="1""##);

    let index = finding.index.as_ref().map_or(String::new(), |index| index.to_string().replace("[]", ""));
    let (input, Finding { order, mode, verdict, .. }) = (shortened(&finding.input, 16), finding);
    let title = format!("{input}{index}, order {order}, {mode}: {verdict}");
    let mut parts = vec![text([left, top - 10.0], r#"font-weight="bold""#, &title)];
    for (label, x) in across.ticks() {
        parts.push(line(&[[x, top], [x, bottom]], grid) + &text([x, bottom + 17.0], middle, &label));
    }
    for (label, y) in up.ticks() {
        parts.push(line(&[[left, y], [right, y]], grid) + &text([left - 6.0, y + 4.0], r#"text-anchor="end""#, &label));
    }
    parts.push(line(&[[left, top], [left, bottom], [right, bottom]], r##"stroke="#444" stroke-width="1""##));
    parts.push(text([(left + right) / 2.0, bottom + 36.0], middle, "step"));
    let sideways = format!(r#"{middle} transform="rotate(-90)""#);
    parts.push(text([-(top + bottom) / 2.0, 18.0], &sideways, "distance from the derivative"));

    if finding.tolerance.is_finite() {
        let y = up.pixel(finding.tolerance.log10());
        parts.push(line(&[[left, y], [right, y]], TOLERANCE));
    }
    for Series { style, value, .. } in SERIES.iter().rev() {
        // A step that leaves the function's domain breaks the line.
        for run in finding.curve.split(|point| !value(point).is_finite()).filter(|run| !run.is_empty()) {
            let place = |point: &CurvePoint| [across.pixel(point.step.log10()), up.pixel(value(point).log10())];
            parts.push(line(&run.iter().map(place).collect::<Vec<_>>(), style));
        }
    }
    parts.join("\n")
}

fn line(points: &[[f64; 2]], style: &str) -> String {
    let points: Vec<_> = points.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
    let width = if style.contains("stroke-width") { "" } else { r#" stroke-width="1.8""# };
    format!(r#"<polyline points="{}" fill="none" stroke-linejoin="round" {style}{width}/>"#, points.join(" "))
}

fn text([x, y]: [f64; 2], attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, xml_text(content))
}

fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
