//! A device as users name it.

use std::fmt;
use std::sync::Arc;

use super::backend::Backend;
use super::reports::GpuCounters;
use crate::num::DType;

/// Where tensors lie and ops run: the CPU, which is the default, or a GPU. A clone names the same device.
///
/// Place a model with [`Params::move_to`](crate::Params::move_to), or one tape with [`Tape::on`](crate::Tape::on).
#[derive(Clone, Default)]
pub struct Device(Option<Arc<dyn Backend>>);

impl Device {
    /// The CPU.
    pub const fn cpu() -> Self {
        Self(None)
    }

    /// A device of one's own.
    #[doc(hidden)]
    pub fn of(backend: Arc<dyn Backend>) -> Self {
        Self(Some(backend))
    }

    /// `"cpu"`, or the name that a GPU's driver gives it.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("cpu", |backend| backend.name())
    }

    /// What a GPU has done since it was opened, apart from work that is still queued. The CPU's are all zero.
    pub fn counters(&self) -> GpuCounters {
        self.backend().map(|backend| backend.counters()).unwrap_or_default()
    }

    /// Whether this is the CPU.
    #[inline(always)]
    pub fn is_cpu(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub(crate) fn backend(&self) -> Option<&Arc<dyn Backend>> {
        self.0.as_ref()
    }

    /// Returns once all that it has been given has run.
    pub(crate) fn wait(&self) {
        self.backend().inspect(|backend| backend.wait());
    }

    #[inline]
    #[track_caller]
    pub(crate) fn expect_type(&self, dtype: DType) {
        assert!(
            self.backend().is_none_or(|backend| backend.supports_type(dtype)),
            "a tensor of {dtype} on {self}, which has no such type: use single precision, as in `1.0_f32`, or the CPU"
        );
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let address = |device: &Self| device.0.as_ref().map(|backend| Arc::as_ptr(backend).addr());
        address(self) == address(other)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
