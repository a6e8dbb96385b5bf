//! The programs with `--device gpu`.

use std::process::{Command, Output};

use serde_json::Value;

use crate::example::built;

fn command(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(built(program));
    command.args(["--device", "gpu"]).args(arguments.split_whitespace());
    command
}

/// What a run prints, which must have succeeded and named the adapter.
#[track_caller]
fn json(command: &mut Command) -> Value {
    let Output { status, stdout, stderr } = command.arg("--json").output().unwrap();
    let [out, notes] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success() && notes.contains(crate::device().name()), "{out}{notes}");
    serde_json::from_str(&out).unwrap()
}

#[test]
fn train_learns_the_digits_with_both_networks() {
    for model in ["mlp", "cnn"] {
        let report = json(&mut command("train", &format!("--model {model} --decay-epochs 2")));
        assert!(report["test_accuracy"].as_f64().unwrap() > 0.85, "{report}");
    }
}

#[test]
fn char_gpt_gives_the_loss_that_it_does_on_the_cpu() {
    let text = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&text, "to be, or not to be.").unwrap();
    let found = json(command("char_gpt", "--steps 2").arg(text.path()));
    let on_cpu = Command::new(built("char_gpt")).args(["--steps", "2", "--json"]).arg(text.path()).output().unwrap();
    let [found, expected] =
        [found, serde_json::from_slice(&on_cpu.stdout).unwrap()].map(|report| report["val_loss"].as_f64().unwrap());
    assert!((found - expected).abs() < 1e-3 * expected, "{found} is not {expected}");
}

#[test]
fn gradcheck_passes_a_formula_in_single_precision_and_refuses_double() {
    let report = json(&mut command("gradcheck", "abs(tanh(W@x)*2i+0.1) --at W=3x4 --at x=4x2 --order 2"));
    assert_eq!(report["verdict"], "pass", "{report}");
    let refusal = command("gradcheck", "x --dtype f64").output().unwrap();
    assert!(refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains("has no f64"));
}

#[test]
#[cfg(target_os = "linux")]
fn without_an_adapter_nothing_falls_back_to_the_cpu() {
    let none = tempfile::NamedTempFile::new().unwrap();
    let output = command("train", "").env("VK_DRIVER_FILES", none.path()).output().unwrap();
    assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("no GPU was found"));
}
