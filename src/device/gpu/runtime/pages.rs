//! The device's memory: one range of addresses, cut into pages that are each a buffer that a shader can bind.

use std::ops::Range;

use wgpu::BufferUsages;

use super::adapter::{ALIGNMENT, Adapter};

/// Shaders count words in 32 bits.
const ADDRESSABLE: usize = 4 << 32;
const FIRST_BYTES: usize = 16 << 20;

pub struct Pages {
    /// The bytes of every page but the last, which grows to that.
    pub size: usize,
    /// The most that one dispatch can bind.
    pub slots: usize,
    buffers: Vec<wgpu::Buffer>,
}

impl Pages {
    pub fn new(limits: &wgpu::Limits, most: usize) -> Self {
        let allowed = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) as usize;
        let size = allowed.min(most) / ALIGNMENT * ALIGNMENT;
        // Each is bound twice, and the arguments take one more binding.
        let buffers = limits.max_buffers_and_acceleration_structures_per_shader_stage - 1;
        let slots = limits.max_storage_buffers_per_shader_stage.min(buffers).min(32) as usize / 2;
        Self { size, slots: slots.min(ADDRESSABLE / size), buffers: Vec::new() }
    }

    pub fn buffer(&self, page: usize) -> &wgpu::Buffer {
        &self.buffers[page]
    }

    pub fn capacity(&self) -> usize {
        self.buffers.last().map_or(0, |last| (self.buffers.len() - 1) * self.size + last.size() as usize)
    }

    /// The pages that some addresses lie in.
    pub fn spanned(&self, range: &Range<usize>) -> Range<usize> {
        range.start / self.size..range.end.div_ceil(self.size)
    }

    /// Each page's share of some addresses: its buffer, where it starts there and among them, and its length.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (&wgpu::Buffer, [u64; 3])> {
        self.spanned(&range).map(move |page| {
            let (start, end) = (range.start.max(page * self.size), range.end.min((page + 1) * self.size));
            (&self.buffers[page], [start - page * self.size, start - range.start, end - start].map(|n| n as u64))
        })
    }

    /// Adds at least `bytes` if there is room for that, and some to spare if there is room for those too.
    pub fn grow(&mut self, adapter: &mut Adapter, bytes: usize) {
        let old = self.capacity();
        let ample = bytes.max(old.max(FIRST_BYTES).min(self.size / 4).next_multiple_of(ALIGNMENT));
        if self.grow_to(adapter, old + ample).is_none() {
            self.grow_to(adapter, old + bytes);
        }
    }

    fn grow_to(&mut self, adapter: &mut Adapter, capacity: usize) -> Option<()> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let whole = self.capacity() / self.size;
        let sizes = (whole..capacity.div_ceil(self.size)).map(|page| self.size.min(capacity - page * self.size));
        let new = sizes.map(|bytes| adapter.buffer(bytes, usage)).collect::<Option<Vec<_>>>()?;
        if let Some(outgrown) = self.buffers.get(whole) {
            let mut encoder = adapter.encoder();
            encoder.copy_buffer_to_buffer(outgrown, 0, &new[0], 0, outgrown.size());
            adapter.submit(encoder);
        }
        self.buffers.splice(whole.., new);
        Some(())
    }
}
