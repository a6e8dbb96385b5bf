//! The GPU as tapes see it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::run;
use super::runtime::{GpuOptions, Queue, Tensor};
use crate::device::{Backend, BadIndex, Device, GpuCounters, GpuError, Link};
use crate::num::DType;
use crate::prim::{Fused, Handle, Out, Prim, Value};

/// An adapter, with memory and a queue of its own. Users share the one of [`Device::gpu`], and tests open others.
pub struct Gpu(Arc<Shared>);

struct Shared {
    name: String,
    queue: Mutex<Queue>,
}

impl Gpu {
    pub fn new() -> Result<Self, GpuError> {
        Self::with(GpuOptions::default())
    }

    pub fn with(options: GpuOptions) -> Result<Self, GpuError> {
        let queue = Queue::new(options)?;
        Ok(Self(Arc::new(Shared { name: queue.adapter_name().into(), queue: queue.into() })))
    }

    /// Loses the device, as a failing driver would.
    pub fn destroy(&self) {
        self.0.queue().destroy();
    }

    pub fn device(&self) -> Device {
        Device::of(self.0.clone())
    }
}

impl Shared {
    /// A panic leaves the queue in order, and tapes free their buffers while they unwind.
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for Shared {
    fn name(&self) -> &str {
        &self.name
    }

    fn counters(&self) -> GpuCounters {
        self.queue().counters()
    }

    fn allocate(&self, bytes: usize) -> Option<Handle> {
        self.queue().allocate(bytes).map(Handle::from_number)
    }

    fn free(&self, buffer: Handle) {
        self.queue().free(buffer.number());
    }

    fn upload(&self, from: &[u8], to: Out<'_>) {
        self.queue().with_temporaries(|queue| queue.upload(from, &Tensor::to(&to)));
    }

    fn download(&self, from: &Value<'_>, to: &mut [u8]) {
        self.queue().download(&Tensor::of(from), to);
    }

    fn prefetch(&self, value: &Value<'_>) {
        self.queue().prefetch(&Tensor::of(value));
    }

    fn wait(&self) {
        self.queue().wait();
    }

    fn supports_type(&self, dtype: DType) -> bool {
        dtype.real() != DType::F64
    }

    fn supports(&self, fused: &Fused<'_>) -> bool {
        run::supports(fused)
    }

    fn check_indices(&self, indices: &Value<'_>, bound: usize) -> Result<(), BadIndex> {
        self.queue().check_indices(&Tensor::of(indices), bound)
    }

    fn run(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) {
        let inputs: SmallVec<[_; 4]> = inputs.iter().map(|input| Tensor::of(input)).collect();
        let outs: SmallVec<[_; 2]> = outs.iter().map(|out| out.as_ref().map(Tensor::to)).collect();
        self.queue().with_temporaries(|queue| run::run(queue, prim, &inputs, &outs));
    }

    fn run_chain(&self, links: &[Link<'_>]) {
        self.queue().with_temporaries(|queue| run::run_chain(queue, links));
    }
}
