//! Losses, optimizers, batches and checkpoints, against PyTorch's results and on their known pitfalls.

mod batches;
mod buffers;
#[path = "../support/counting.rs"]
mod counting;
mod custom;
mod definitions;
mod files;
mod gradients;
mod lbfgs;
mod losses;
mod memory;
mod optimizers;
mod overflow;
mod placed;
#[path = "../support/plain_device/mod.rs"]
#[expect(dead_code, reason = "other tests count its buffers")]
mod plain_device;
mod sparse;
mod steps;
mod support;

use std::sync::{Arc, LazyLock};

use wengert::Device;

fn device() -> Device {
    static PLAIN: LazyLock<Device> = LazyLock::new(|| Device::of(Arc::new(plain_device::PlainDevice::default())));
    PLAIN.clone()
}
