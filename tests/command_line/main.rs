//! The `gradcheck` program, run as its users run it.

mod bad_input;
#[path = "../support/capped.rs"]
mod capped;
#[path = "../support/example.rs"]
mod example;
mod files;
mod language;
mod limits;
mod verdicts;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example::built("gradcheck"));

#[derive(Debug)]
struct Run {
    status: i32,
    out: String,
    err: String,
}

fn run(arguments: &[&str]) -> Run {
    run_as(Command::new(&*PROGRAM), arguments)
}

fn run_as(mut program: Command, arguments: &[&str]) -> Run {
    let output = program.args(arguments).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!err.contains("panicked"), "{arguments:?}: {err}");
    Run { status: output.status.code().unwrap_or_else(|| panic!("killed: {err}")), out, err }
}

/// The exit status and the object of a run with `--json`.
fn json(arguments: &[&str]) -> (i32, Value) {
    let run = run(&[&["--json"], arguments].concat());
    (run.status, serde_json::from_str(&run.out).unwrap_or_else(|_| panic!("{arguments:?}: {run:?}")))
}

/// The object of a run with `--no-check`.
fn evaluated(arguments: &[&str]) -> Value {
    let (status, object) = json(&[&["--no-check"], arguments].concat());
    assert_eq!((status, object["verdict"].as_str()), (0, Some("unchecked")), "{arguments:?}");
    object
}

#[track_caller]
fn assert_refused(arguments: &[&str], message: &str) {
    let run = run_as(capped::command(&PROGRAM), arguments);
    assert!(run.status == 2 && run.out.is_empty() && run.err.contains(message), "{message:?} in {run:?}");
}

fn fixture(name: &str) -> String {
    format!("{}/tests/command_line/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A path for a file that only this test writes.
fn scratch(name: &str) -> String {
    format!("{}/gradcheck-{name}", env!("CARGO_TARGET_TMPDIR"))
}
