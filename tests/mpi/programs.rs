//! `train` and `char_gpt` under `mpirun`.

use std::process::Command;

use serde_json::Value;
use wengert::prelude::*;

use crate::example::built;
use crate::launch::Network::SharedMemory;
use crate::launch::{Ended, mpirun, run};

/// What a run prints, which must be one object.
#[track_caller]
fn json(command: &mut Command, ranks: usize) -> Value {
    let Ended { is_success, out, errors } = run(command.arg("--json"));
    assert!(is_success, "{out}{errors}");
    let report: Value = serde_json::from_str(&out).unwrap();
    assert_eq!(report["ranks"], ranks);
    report
}

#[test]
fn train_learns_and_a_killed_job_resumes_on_another_number_of_ranks() {
    let (train, folder) = (built("train"), tempfile::tempdir().unwrap());
    let saved = folder.path().join("run.safetensors");
    // The last rank is killed once there is a checkpoint.
    let script = r#"[ "$OMPI_COMM_WORLD_RANK" = 2 ] && (until [ -s "$1" ]; do sleep 0.01; done; kill -KILL $$) &
        exec "$0" --model cnn --decay-epochs 4 --epochs 100000 --save "$1" --json"#;
    let killed = run(mpirun(3, SharedMemory, "sh").args(["-c", script]).args([&train, &saved]));
    assert!(!killed.is_success && killed.out.is_empty(), "{}", killed.errors);

    let done: Value = serde_json::from_str(Checkpoint::open(&saved).unwrap().metadata("train.run").unwrap()).unwrap();
    let epochs = (done["history"].as_array().unwrap().len() + 3).to_string();
    let report = json(mpirun(2, SharedMemory, &train).args(["--epochs", &epochs, "--resume"]).arg(&saved), 2);
    assert!(report["test_accuracy"].as_f64().unwrap() > 0.93, "{report}");
}

#[test]
fn char_gpt_gives_the_loss_of_one_process() {
    let (program, text) = (built("char_gpt"), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&text, "to be, or not to be, that is the question").unwrap();
    let [found, expected] =
        [(mpirun(3, SharedMemory, &program), 3), (Command::new(&program), 1)].map(|(mut command, ranks)| {
            json(command.args(["--steps", "4"]).arg(text.path()), ranks)["val_loss"].as_f64().unwrap()
        });
    assert!((found - expected).abs() < 1e-4 * expected, "{found} is not {expected}");
}
