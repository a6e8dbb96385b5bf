//! Models, optimizers and the programs on the GPU. Without an adapter these fail.

#[path = "../../examples/step_runner/case.rs"]
#[expect(dead_code, reason = "no case is read from a file, or timed")]
mod case;
#[path = "../../examples/step_runner/cnn.rs"]
mod cnn;
#[path = "../../examples/step_runner/dense.rs"]
mod dense;
#[path = "../support/example.rs"]
mod example;
#[path = "../../examples/step_runner/gpt.rs"]
mod gpt;
#[path = "../../examples/step_runner/lstm.rs"]
mod lstm;
#[path = "../../examples/step_runner/measure.rs"]
#[expect(dead_code, reason = "no case is read from a file, or timed")]
mod measure;
mod models;
#[path = "../training/placed.rs"]
mod placed;
mod programs;
#[path = "../training/support.rs"]
#[expect(dead_code, reason = "no fixture is read")]
mod support;

use wengert::Device;

fn device() -> Device {
    Device::gpu().unwrap()
}
