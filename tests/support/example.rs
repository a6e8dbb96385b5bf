//! Finds an example program. Cargo tells a test nothing of examples, and does not build them for a single test target.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

/// Builds it as this test was built. After a plain `cargo test` there is nothing left to do.
pub fn built(name: &str) -> PathBuf {
    let features = [
        ("gpu", cfg!(feature = "gpu")),
        ("linalg", cfg!(feature = "linalg")),
        ("fft", cfg!(feature = "fft")),
        ("mpi", cfg!(feature = "mpi")),
        ("nalgebra", cfg!(feature = "nalgebra")),
    ];
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--example", name, "--message-format=json-render-diagnostics", "--target-dir"]);
    cargo.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.args(features.iter().filter(|(_, is_on)| *is_on).map(|(feature, _)| format!("--features={feature}")));
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output().unwrap();
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    messages.find_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from)).expect("the example builds")
}
