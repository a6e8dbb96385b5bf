//! Where a stored tensor's elements lie: on the host, on a device, or on both.

use std::sync::{Arc, OnceLock};

use crate::device::cpu::View;
use crate::device::cpu::map::copy;
use crate::device::{Allocation, Backend};
use crate::memory::Buffer;
use crate::num::DType;
use crate::prim::{Out, Value};
use crate::shape::Layout;

/// Writes a tensor's first elements over zeros, the same ones at each call.
pub type Fill = Arc<dyn Fn(&mut Buffer) + Send + Sync>;

/// A copy is made when it is read: from the other, or from `initial` if neither is there. Writing to the host's drops
/// the device's. That one is never written to, so tapes and clones share it.
pub struct Copies {
    host: OnceLock<Buffer>,
    device: OnceLock<Arc<Allocation>>,
    initial: Option<Fill>,
    len: usize,
    dtype: DType,
}

impl Copies {
    /// Their type on a device. Where there is no `f64`, one such number is held as an `f32`.
    pub fn dtype_on(&self, backend: &dyn Backend) -> DType {
        let is_narrowed = (self.len, self.dtype) == (1, DType::F64) && !backend.supports_type(DType::F64);
        if is_narrowed { DType::F32 } else { self.dtype }
    }

    #[track_caller]
    pub fn zeroed(len: usize, dtype: DType) -> Self {
        Self { host: Buffer::zeroed(len * dtype.size()).into(), device: OnceLock::new(), initial: None, len, dtype }
    }

    pub fn deferred(len: usize, dtype: DType, initial: Fill) -> Self {
        Self { host: OnceLock::new(), device: OnceLock::new(), initial: Some(initial), len, dtype }
    }

    #[inline(always)]
    pub fn host(&self) -> &Buffer {
        self.host.get_or_init(|| self.make_host())
    }

    #[inline(always)]
    pub fn host_mut(&mut self) -> &mut Buffer {
        #[cold]
        fn keep_only_host(copies: &mut Copies) {
            copies.host();
            copies.device.take();
        }
        if self.device.get_mut().is_some() || self.host.get_mut().is_none() {
            keep_only_host(self);
        }
        self.host.get_mut().expect("it has been made")
    }

    #[cold]
    fn make_host(&self) -> Buffer {
        let Some(allocation) = self.allocation() else {
            let mut buffer = Buffer::zeroed(self.len * self.dtype.size());
            self.initial.as_ref().expect("only a deferred tensor has no copy")(&mut buffer);
            return buffer;
        };
        let (layout, dtype) = (&Layout::vector(&self.len), self.dtype_on(&**allocation.backend()));
        let (mut buffer, from) =
            (Buffer::zeroed(self.len * dtype.size()), Value::on_device(allocation.handle(), layout, dtype));
        buffer.target(layout, dtype, false).fill_with_bytes(|bytes| allocation.backend().download(&from, bytes));
        if dtype == self.dtype { buffer } else { converted(buffer.view(layout, dtype), self.dtype) }
    }

    #[inline]
    pub fn allocation(&self) -> Option<&Arc<Allocation>> {
        self.device.get()
    }

    #[track_caller]
    pub fn resident(&self, backend: &Arc<dyn Backend>) -> Option<&Arc<Allocation>> {
        if self.allocation().is_none() {
            let (layout, dtype) = (&Layout::vector(&self.len), self.dtype_on(&**backend));
            let narrowed = (dtype != self.dtype).then(|| converted(self.host().view(layout, self.dtype), dtype));
            let bytes = narrowed.as_ref().unwrap_or(self.host()).view(layout, dtype).bytes();
            let Some(allocation) = Allocation::new(backend, bytes.len()) else {
                panic!("out of memory on {} for a stored tensor of {} bytes", backend.name(), bytes.len())
            };
            backend.upload(bytes, Out::on_device(allocation.handle(), layout, dtype));
            // Another thread may have been quicker.
            _ = self.device.set(Arc::new(allocation));
        }
        self.allocation().filter(|own| Arc::ptr_eq(own.backend(), backend))
    }

    pub fn settle(&mut self, allocation: Arc<Allocation>) {
        (self.host, self.device) = (OnceLock::new(), allocation.into());
    }
}

fn converted(from: View<'_>, dtype: DType) -> Buffer {
    let mut buffer = Buffer::zeroed(from.len() * dtype.size());
    copy(from, buffer.target(from.layout(), dtype, false));
    buffer
}

impl Clone for Copies {
    fn clone(&self) -> Self {
        let device = self.device.clone();
        let host = if device.get().is_some() { OnceLock::new() } else { self.host.clone() };
        Self { host, device, initial: self.initial.clone(), ..*self }
    }
}
