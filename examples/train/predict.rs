//! A saved model's answers for new examples.

use std::path::Path;

use serde_json::json;
use wengert::prelude::*;

use crate::data::{Scale, Target, fold};
use crate::options::{Choices, Options};
use crate::run::{Run, describe};
use crate::{Result, model, report};

/// CSV with one row for each example in `examples`, or JSON.
pub fn predict(examples: &Path, saved: &Path, options: &Options) -> Result<String> {
    let (Run { choices, encoding, .. }, checkpoint) = Run::open(saved, &options.choices)?;
    let mut params = Params::new(0);
    params.move_to(&options.device.open());
    let network = model::network(choices.kind(), &encoding, &mut params)?;
    checkpoint.load(&mut params).map_err(describe(saved))?;
    let mut notes = Vec::new();
    // The new file need not be written as the training file was.
    let choices = Choices { format: options.choices.format, ..choices };
    let inputs = encoding.inputs.read_new(examples, &choices, &mut notes)?;
    report::notes(&notes);

    let blocks = model::infer(&network, &params, &inputs, model::blocks(inputs.len())).map(|(_, outputs)| outputs);
    let name = as_text(&encoding.target_name);
    Ok(match &encoding.target {
        Target::Classes(classes) => {
            let answer = |chances: ArrayViewD<f32>| {
                let class = model::most_likely(chances.view());
                (&classes[class], (f64::from(chances[class]) * 1e4).round() / 1e4)
            };
            let chances = blocks.map(|outputs| Tape::new().constant(&outputs).softmax(-1).to_array());
            let answers = chances.flat_map(|chances| Vec::from_iter(chances.outer_iter().map(answer)));
            if options.json {
                let (classes, chances): (Vec<_>, Vec<_>) = answers.unzip();
                format!("{}\n", json!({"predictions": classes, "probabilities": chances}))
            } else {
                csv([name, "probability".into()], answers.map(|(class, chance)| [as_text(class), chance.to_string()]))
            }
        }
        Target::Number(scale) => {
            let numbers = blocks.flatten().map(|output| without_noise(output, *scale));
            if options.json {
                format!("{}\n", json!({"predictions": Vec::from_iter(numbers)}))
            } else {
                csv([name], numbers.map(|number| [number.to_string()]))
            }
        }
    })
}

/// An output in the target's unit, with only the decimals that an `f32` resolves.
fn without_noise(output: f32, scale: Scale) -> f64 {
    let decimals = (5.0 - scale.deviation.log10().floor()).min(300.0) as usize;
    format!("{:.decimals$}", scale.undo(output)).parse().expect("a printed number parses")
}

/// Text that neither a spreadsheet nor a terminal will obey. Numbers and lone signs are harmless.
fn as_text(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}");
    // Folding shows a sign behind spaces, and a full-width one.
    let bare = fold(&text);
    let is_formula =
        bare.starts_with(['=', '+', '-', '@']) && bare.len() > 1 && !bare.parse().is_ok_and(f64::is_finite);
    if is_formula { format!("'{text}") } else { text }
}

fn csv<const N: usize>(header: [String; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    // A spreadsheet may split at these too, and then run the rest of the text.
    let may_split = rows.iter().flatten().any(|cell| cell.contains([';', '\t']));
    let style = if may_split { csv::QuoteStyle::NonNumeric } else { csv::QuoteStyle::Necessary };
    let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
    for row in rows {
        writer.write_record(row).expect("writing to memory succeeds");
    }
    String::from_utf8(writer.into_inner().expect("writing to memory succeeds")).expect("the cells are text")
}
