//! Processes that are killed, or run out of room, while they save. Each test runs itself again as that process.

#![cfg(unix)]

use std::env;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use wengert::prelude::*;

use crate::support::{Noisy, state};

/// Names the checkpoint, in the child.
const PATH: &str = "WENGERT_TEST_CHECKPOINT";

/// Runs a test of this file in a shell that has first run `setup`.
fn spawn(test: &str, setup: &str, path: &Path) -> Child {
    let script = format!("{setup} exec \"$0\" files::crashes::{test} --exact --nocapture");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(env::current_exe().unwrap()).env(PATH, path).stdout(Stdio::piped()).spawn().unwrap()
}

/// Trains up to this many steps, from a checkpoint or the start, and calls `after` each.
fn train(from: Option<Checkpoint>, steps: u64, after: impl Fn(&Params, &Adam)) -> Vec<u8> {
    let ((mut params, model), mut adam) = (Noisy::<f32>::new(0), Adam::new(0.01));
    params.normal::<f32>("ballast", &[100_000], 1.0);
    if let Some(saved) = from {
        saved.resume(&mut params, &mut adam).unwrap();
    }
    while adam.steps() < steps {
        adam.step(&mut params, |tape| model.loss(tape.normal([4, 3]))).unwrap();
        after(&params, &adam);
    }
    state(&params, &adam)
}

#[test]
fn a_run_that_is_killed_again_and_again_keeps_its_bits() {
    if let Ok(path) = env::var(PATH) {
        train(Some(Checkpoint::open(&path).unwrap()), 10_000, |params, adam| {
            Checkpoint::with_optimizer(params, adam).save(&path).unwrap();
            println!("saved");
        });
        return;
    }
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(0));
    let path = folder.path().join("run");
    std::fs::write(&path, train(None, 0, |_, _| {})).unwrap();
    for kills in 1..=12 {
        let mut child = spawn("a_run_that_is_killed_again_and_again_keeps_its_bits", "", &path);
        let started =
            BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().ends_with("saved"));
        std::thread::sleep(Duration::from_micros(random.below(5000) as u64));
        child.kill().unwrap();
        child.wait().unwrap();
        let steps = Checkpoint::open(&path).unwrap().steps().unwrap();
        assert!(started && steps >= kills);
        assert!(std::fs::read(&path).unwrap() == train(None, steps, |_, _| {}));
    }
}

#[test]
fn a_save_that_runs_out_of_room_keeps_the_last_checkpoint() {
    if let Ok(path) = env::var(PATH) {
        let outcome = Checkpoint::from_bytes(&train(None, 1, |_, _| {})).unwrap().save(path);
        return assert!(matches!(outcome, Err(CheckpointError::Io { .. })));
    }
    let (folder, old) = (tempfile::tempdir().unwrap(), train(None, 0, |_, _| {}));
    let path = folder.path().join("run");
    std::fs::write(&path, &old).unwrap();
    // A limit on the size of files makes a write fail partway, as a full disk does.
    let child = spawn("a_save_that_runs_out_of_room_keeps_the_last_checkpoint", "trap '' XFSZ; ulimit -f 64;", &path);
    assert!(String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().contains("ok. 1 passed"));
    assert!(std::fs::read(&path).unwrap() == old);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_header_takes_no_memory_that_its_file_cannot_fill() {
    if let Ok(path) = env::var(PATH) {
        return assert!(matches!(Checkpoint::open(path), Err(CheckpointError::Damaged(_))));
    }
    let folder = tempfile::tempdir().unwrap();
    let header = r#"{"w":{"dtype":"U8","shape":[1000000000],"data_offsets":[0,1000000000]}}"#;
    let (path, setup) = (folder.path().join("run"), "ulimit -v 500000; ulimit -t 10;");
    std::fs::write(&path, super::damage::with_header(header)).unwrap();
    let child = spawn("a_header_takes_no_memory_that_its_file_cannot_fill", setup, &path);
    assert!(String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().contains("ok. 1 passed"));
}
