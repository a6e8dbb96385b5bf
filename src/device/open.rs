//! Opening the GPU.

use super::handle::Device;
use super::reports::GpuError;

impl Device {
    /// The best GPU: a discrete one, or else an integrated one, and a software one only if there is no other. Each call
    /// gives the same device.
    ///
    /// # Errors
    /// If the feature `gpu` is off, there is no adapter that can run the kernels, or its driver refuses to open it.
    pub fn gpu() -> Result<Self, GpuError> {
        #[cfg(feature = "gpu")]
        {
            static OPENED: std::sync::OnceLock<Result<Device, GpuError>> = std::sync::OnceLock::new();
            OPENED.get_or_init(|| Ok(super::gpu::Gpu::new()?.device())).clone()
        }
        #[cfg(not(feature = "gpu"))]
        Err(GpuError::FeatureOff)
    }
}
