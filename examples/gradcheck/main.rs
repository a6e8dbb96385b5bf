//! Checks the gradient of a formula, or of every op in the library, against finite differences.
//!
//! `docs/reference/command-line.md` describes the options and the formula language.

#[path = "../common/device.rs"]
mod device;
mod error;
mod every_op;
#[path = "../common/file.rs"]
mod file;
mod formula;
mod inputs;
mod npy;
mod options;
mod output;
mod plot;
mod problem;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use wengert::Device;
use wengert::check::Verdict;

use options::Options;
use problem::Problem;

const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = options.open_device().and_then(|device| match &options.formula {
        Some(formula) => check_formula(formula, &options, device),
        None => Ok(every_op::check(&options, &device)),
    });
    ExitCode::from(match outcome.and_then(|(text, verdict)| print(&text).map(|()| verdict)) {
        Ok(None | Some(Verdict::Pass)) => 0,
        Ok(Some(Verdict::Fail)) => 1,
        Ok(Some(Verdict::Inconclusive)) => 3,
        Err(message) => {
            error::tell("error", &message);
            BAD_INPUT
        }
    })
}

/// What to print, and the verdict if there was a check.
type Outcome = (String, Option<Verdict>);

fn check_formula(formula: &str, options: &Options, device: Device) -> Result<Outcome, String> {
    let problem = Problem::new(formula, options, device)?;
    let evaluation = problem.evaluate()?;
    if let Some(path) = &options.dot {
        write(path, &evaluation.dot)?;
    }
    let report = if options.no_check { None } else { Some(problem.check()?) };
    if let (Some(path), Some(report)) = (&options.plot, &report) {
        write(path, &plot::svg(formula, report))?;
    }
    let show = if options.json { output::json } else { output::text };
    Ok((show(&problem.inputs, &evaluation, report.as_ref()), report.map(|report| report.verdict)))
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    file::write_whole(path, text).map_err(|error| format!("cannot write {path:?}: {error}"))
}

fn print(text: &str) -> Result<(), String> {
    match writeln!(io::stdout(), "{text}") {
        // A reader that has seen enough, such as `head`, does not change the verdict.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print the result: {error}")),
        _ => Ok(()),
    }
}
