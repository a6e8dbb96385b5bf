//! Choosing and opening an adapter, and what can go wrong with it.

use std::sync::{Arc, OnceLock};

use wgpu::DeviceType;

use crate::device::{GpuCounters, GpuError};

/// The bytes of arguments that one dispatch can see.
pub const ARGUMENT_BYTES: usize = 16 << 10;
/// Blocks of memory and the arguments of dispatches start at multiples of this.
pub const ALIGNMENT: usize = 256;

/// What tests change. No result depends on it.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct GpuOptions {
    /// Whether different kernels may share a dispatch. Each combination is one more shader to compile.
    pub shares_dispatches: bool,
    /// The most bytes in a page, if the adapter allows that many.
    pub page_bytes: usize,
}

impl Default for GpuOptions {
    fn default() -> Self {
        Self { shares_dispatches: true, page_bytes: 2 << 30 }
    }
}

/// An open adapter.
pub struct Adapter {
    pub name: String,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub counters: GpuCounters,
    /// Why the device was lost.
    lost: Arc<OnceLock<String>>,
}

fn can_run_kernels(limits: &wgpu::Limits) -> bool {
    limits.max_compute_workgroup_size_x.min(limits.max_compute_invocations_per_workgroup) >= 256
        && limits.max_compute_workgroup_storage_size >= 32 << 10
        && limits.max_storage_buffers_per_shader_stage >= 2
        && limits.max_uniform_buffer_binding_size >= ARGUMENT_BYTES as u64
        && limits.min_uniform_buffer_offset_alignment <= ALIGNMENT as u32
}

impl Adapter {
    pub fn best() -> Result<Self, GpuError> {
        let settings = wgpu::InstanceDescriptor::new_without_display_handle();
        let settings = wgpu::InstanceDescriptor { flags: wgpu::InstanceFlags::empty(), ..settings }.with_env();
        let backends = settings.backends;
        let all = pollster::block_on(wgpu::Instance::new(settings).enumerate_adapters(backends));
        let rank = |adapter: &wgpu::Adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        };
        let best = all.into_iter().min_by_key(|adapter| (!can_run_kernels(&adapter.limits()), rank(adapter)));
        let adapter = best.ok_or(GpuError::NoAdapter)?;

        let (name, limits) = (adapter.get_info().name, adapter.limits());
        let refused = |reason: String| GpuError::Refused { adapter: name.clone(), reason };
        if !can_run_kernels(&limits) {
            return Err(refused("its limits are too low for workgroups of 256 threads with 32 KiB of memory".into()));
        }
        let request = wgpu::DeviceDescriptor { required_limits: limits.clone(), ..Default::default() };
        let (device, queue) =
            pollster::block_on(adapter.request_device(&request)).map_err(|error| refused(error.to_string()))?;
        let lost = Arc::new(OnceLock::new());
        let [on_loss, on_error] = [(); 2].map(|()| Arc::clone(&lost));
        device.set_device_lost_callback(move |_, message| _ = on_loss.set(message));
        // Once a command has been dropped, no later value can be trusted.
        device.on_uncaptured_error(Arc::new(move |error| match error {
            wgpu::Error::OutOfMemory { .. } => _ = on_error.set("it ran out of memory".into()),
            other => _ = on_error.set(format!("its driver refused a command: {other}")),
        }));
        Ok(Self { name, device, queue, limits, counters: GpuCounters::default(), lost })
    }

    /// A buffer, or `None` if there is no room.
    pub fn buffer(&mut self, bytes: usize, usage: wgpu::BufferUsages) -> Option<wgpu::Buffer> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let request = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&request);
        self.counters.buffers += 1;
        pollster::block_on(scope.pop()).is_none().then_some(buffer)
    }

    /// Replaces a buffer that is missing or has fewer than `bytes`.
    pub fn reserve<'b>(
        &mut self,
        buffer: &'b mut Option<wgpu::Buffer>,
        bytes: usize,
        usage: wgpu::BufferUsages,
    ) -> &'b wgpu::Buffer {
        buffer.take_if(|buffer| buffer.size() < bytes as u64);
        buffer.get_or_insert_with(|| {
            let bytes = bytes.next_power_of_two().max(1 << 20);
            self.buffer(bytes, usage).unwrap_or_else(|| {
                _ = self.lost.set("it ran out of memory for work that had been queued".into());
                self.out_of_memory(bytes)
            })
        })
    }

    pub fn out_of_memory(&self, bytes: usize) -> ! {
        panic!("the GPU {} is out of memory: it has no room for {bytes} more bytes", self.name)
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub fn submit(&mut self, encoder: wgpu::CommandEncoder) -> wgpu::SubmissionIndex {
        self.counters.submissions += 1;
        let commands = encoder.finish();
        self.check();
        let submission = self.queue.submit([commands]);
        self.check();
        submission.unwrap_or_else(|| panic!("the GPU {} was lost: it takes no more work", self.name))
    }

    pub fn wait(&mut self, submission: wgpu::SubmissionIndex) {
        self.counters.waits += 1;
        if let Err(error) = self.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None })
        {
            _ = self.lost.set(error.to_string());
        }
        self.check();
    }

    /// Panics if the device is lost, after which `wgpu` would drop commands in silence.
    fn check(&self) {
        if let Some(reason) = self.lost.get() {
            panic!("the GPU {} was lost, and every value on it: {reason}", self.name);
        }
    }
}
