//! Learning curves as SVG.

use crate::data::{Data, Task, round};
use crate::file::xml_text;
use crate::run::{Epoch, Run};

const TRAINING: &str = "#0072b2";
const HELD_OUT: &str = "#d55e00";
const BASELINE: &str = "#888";
/// The size of the area inside a panel's axes.
const SIZE: [f64; 2] = [370.0, 260.0];

struct Curve {
    name: &'static str,
    colour: &'static str,
    /// One for each epoch.
    values: Vec<f64>,
}

/// The losses beside the held-out score and its baseline.
pub fn learning_curves(run: &Run, data: &Data) -> String {
    let curve = |name, colour, value: fn(&Epoch) -> f64| Curve {
        name,
        colour,
        values: run.history.iter().map(value).collect(),
    };
    let losses =
        [curve("training", TRAINING, |epoch| epoch.train_loss), curve("held out", HELD_OUT, |epoch| epoch.test_loss)];
    let (loss_title, score_title, score) = match run.encoding.target.task() {
        Task::Classification => ("Cross entropy", "Accuracy, %", curve("held out", HELD_OUT, |e| 100.0 * e.score)),
        Task::Regression => ("Squared error, scaled", "RMSE", curve("held out", HELD_OUT, |epoch| epoch.score)),
    };
    let unit = if run.encoding.target.task() == Task::Classification { 100.0 } else { 1.0 };
    let baseline =
        Curve { name: "baseline", colour: BASELINE, values: vec![unit * data.baseline(); run.history.len()] };
    let title = format!("{}: {} by {}", shorten(&data.name), shorten(&run.encoding.target_name), run.choices.kind());
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="940" height="400" viewBox="0 0 940 400" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}</title>
<rect width="940" height="400" fill="white"/>
<text x="470" y="30" text-anchor="middle" font-size="16">{title}</text>
{}{}</svg>
"##,
        panel(80.0, loss_title, &losses),
        panel(545.0, score_title, &[score, baseline]),
        title = xml_text(&title),
    )
}

fn panel(left: f64, title: &str, curves: &[Curve]) -> String {
    let [width, height] = SIZE;
    let epochs = curves[0].values.len();
    let values = || curves.iter().flat_map(|curve| curve.values.iter().copied());
    let levels = ticks(values().fold(f64::INFINITY, f64::min), values().fold(0.0, f64::max));
    let (low, high) = (levels[0], levels[levels.len() - 1]);
    let x = |epoch: usize| width * if epochs == 1 { 0.5 } else { (epoch - 1) as f64 / (epochs - 1) as f64 };
    let y = |value: f64| height * (high - value) / (high - low);

    let mut svg = vec![
        format!(r#"<g transform="translate({left} 80)">"#),
        format!(r#"<text y="-14" font-size="14" font-weight="bold">{title}</text>"#),
        format!(r#"<text x="{}" y="{}" text-anchor="middle">epoch</text>"#, width / 2.0, height + 40.0),
    ];
    for &level in &levels {
        let label = if (1e-3..1e7).contains(&high) { round(level).to_string() } else { format!("{:e}", round(level)) };
        svg.push(format!(r##"<path d="M0 {:.1}h{width}" stroke="#ddd"/>"##, y(level)));
        svg.push(format!(r#"<text x="-8" y="{:.1}" text-anchor="end">{label}</text>"#, y(level) + 4.0));
    }
    let every = step(epochs as f64 / 10.0).max(1.0) as usize;
    for epoch in (1..=epochs).filter(|epoch| epoch % every == 0 || *epoch == 1) {
        svg.push(format!(r##"<path d="M{:.1} {height}v5" stroke="#888"/>"##, x(epoch)));
        svg.push(format!(r#"<text x="{:.1}" y="{}" text-anchor="middle">{epoch}</text>"#, x(epoch), height + 20.0));
    }
    for (position, Curve { name, colour, values }) in curves.iter().enumerate() {
        let points: Vec<String> = (1..).zip(values).map(|(i, &value)| format!("{:.1},{:.1}", x(i), y(value))).collect();
        svg.push(format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            points.join(" ")
        ));
        svg.push(format!(r#"<circle cx="{:.1}" cy="{:.1}" r="3" fill="{colour}"/>"#, x(epochs), y(values[epochs - 1])));
        let key = width - 85.0 * (curves.len() - position) as f64 + 12.0;
        svg.push(format!(r#"<path d="M{key} -18h16" stroke="{colour}" stroke-width="2"/>"#));
        svg.push(format!(r#"<text x="{}" y="-14">{name}</text>"#, key + 21.0));
    }
    svg.join("\n") + "\n</g>\n"
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
fn step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= least).unwrap_or(10.0 * power)
}

/// At least two round numbers, evenly spaced, that enclose a range of values that are not negative.
fn ticks(low: f64, high: f64) -> Vec<f64> {
    let step = step(if high > 0.0 { (high - low).max(high * 0.01) / 6.0 } else { 1.0 });
    let (first, last) = ((low / step).floor() as i64, (high / step).ceil() as i64);
    // A flat curve is drawn at the top, so that the axis of a perfect accuracy does not pass 100.
    let first = first.min(last - 1).max(0);
    (first..=last.max(first + 1)).map(|multiple| multiple as f64 * step).collect()
}

/// The end of a long name, which is the part of a path that tells most.
fn shorten(text: &str) -> String {
    text.char_indices().nth_back(40).map_or(text.to_owned(), |(start, _)| format!("…{}", &text[start..]))
}
