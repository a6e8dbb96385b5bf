//! What a GPU tells its user. These exist without the feature too, so that a program needs no `cfg`.

use std::error::Error;
use std::fmt::{self, Display};
use std::ops::Sub;

/// Why [`Device::gpu`](crate::Device::gpu) has no GPU to give.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuError {
    /// The library was built without its feature `gpu`.
    FeatureOff,
    /// No Vulkan, Metal or DirectX 12 adapter was found.
    NoAdapter,
    /// The adapter cannot run the kernels, or its driver would not open it.
    Refused {
        /// The adapter's name.
        adapter: String,
        /// What it lacks, or what the driver said.
        reason: String,
    },
}

impl Display for GpuError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FeatureOff => write!(f, "wengert was built without GPUs: turn on its feature `gpu`"),
            Self::NoAdapter => write!(f, "no GPU was found: a Vulkan, Metal or DirectX 12 driver is needed"),
            Self::Refused { adapter, reason } => write!(f, "the GPU {adapter} could not be opened: {reason}"),
        }
    }
}

impl Error for GpuError {}

/// The [running totals](crate::Device::counters) of a GPU. Subtract an earlier reading to measure a piece of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuCounters {
    /// Launches of a shader. Kernels that do not depend on each other share one.
    pub dispatches: usize,
    /// Batches of commands handed to the driver.
    pub submissions: usize,
    /// Times that the host has waited for the device.
    pub waits: usize,
    /// Bytes of tensors sent to the device.
    pub bytes_up: usize,
    /// Bytes of tensors brought back.
    pub bytes_down: usize,
    /// Shaders compiled.
    pub shaders: usize,
    /// Buffers created. Many tensors share one.
    pub buffers: usize,
}

impl Sub for GpuCounters {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            dispatches: self.dispatches - earlier.dispatches,
            submissions: self.submissions - earlier.submissions,
            waits: self.waits - earlier.waits,
            bytes_up: self.bytes_up - earlier.bytes_up,
            bytes_down: self.bytes_down - earlier.bytes_down,
            shaders: self.shaders - earlier.shaders,
            buffers: self.buffers - earlier.buffers,
        }
    }
}
