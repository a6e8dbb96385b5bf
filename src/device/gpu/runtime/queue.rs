//! Work that waits to be submitted, and the memory that it uses.

use std::ops::Range;

use wgpu::BufferUsages;

use super::adapter::{ALIGNMENT, Adapter, GpuOptions};
use super::blocks::{Blocks, Fact, Span, Time};
use super::kernel::Kernel;
use super::pages::Pages;
use super::shaders::Shaders;
use super::submission::{Job, Submission, union};
use super::tensor::Tensor;
use crate::device::{BadIndex, GpuCounters, GpuError};
use crate::num::DType;

/// The kernels and uploads after which the queue is submitted, though nothing has been read.
const MOST_QUEUED: usize = 1 << 13;
/// The most bytes that cross the bus in one piece.
const MOST_STAGED: usize = 32 << 20;
/// Memory grows rather than reuse fewer retired bytes than this.
const LEAST_RECYCLED: usize = 64 << 20;

const _: () = assert!(DType::Index.size() == 8, "the feature `gpu` needs a 64-bit target");

pub struct Queue {
    adapter: Adapter,
    options: GpuOptions,
    pages: Pages,
    blocks: Blocks,
    shaders: Shaders,
    pending: Submission,
    /// The last submission, if nothing has waited for it.
    running: Option<wgpu::SubmissionIndex>,
    inbox: Option<wgpu::Buffer>,
    outbox: Option<wgpu::Buffer>,
    /// What the next wait brings back.
    prefetched: Vec<Span>,
    temporaries: Vec<usize>,
}

/// The words that some addresses lie in.
fn whole_words(addresses: &Range<usize>) -> Range<usize> {
    addresses.start / 4 * 4..addresses.end.next_multiple_of(4)
}

fn indices(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&index| usize::from_ne_bytes(index))
}

/// A span in pieces that can be staged.
fn pieces(span: Option<Span>) -> impl Iterator<Item = Span> {
    span.into_iter().flat_map(|Span { block, bytes }| {
        let end = bytes.end;
        bytes.step_by(MOST_STAGED).map(move |start| Span { block, bytes: start..end.min(start + MOST_STAGED) })
    })
}

impl Queue {
    pub fn new(options: GpuOptions) -> Result<Self, GpuError> {
        let adapter = Adapter::best()?;
        Ok(Self {
            pages: Pages::new(&adapter.limits, options.page_bytes),
            adapter,
            options,
            blocks: Blocks::default(),
            shaders: Shaders::default(),
            pending: Submission::default(),
            running: None,
            inbox: None,
            outbox: None,
            prefetched: Vec::new(),
            temporaries: Vec::new(),
        })
    }

    pub fn adapter_name(&self) -> &str {
        &self.adapter.name
    }

    pub fn counters(&self) -> GpuCounters {
        self.adapter.counters
    }

    pub fn destroy(&self) {
        self.adapter.device.destroy();
    }

    /// The number of a new block, or `None` if there is no room or no dispatch could bind it.
    pub fn allocate(&mut self, bytes: usize) -> Option<usize> {
        if bytes > self.pages.slots * self.pages.size {
            return None;
        }
        let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
        if let Some(block) = self.blocks.allocate(bytes) {
            return Some(block);
        }
        let is_worth_recycling = self.blocks.retired_bytes() >= LEAST_RECYCLED;
        for recycles in [is_worth_recycling, !is_worth_recycling] {
            if recycles {
                self.blocks.recycle();
            } else {
                let old = self.pages.capacity();
                self.shaders.unbind();
                self.pages.grow(&mut self.adapter, bytes - self.blocks.heap.gap_before(old));
                if self.pages.capacity() > old {
                    self.blocks.heap.give(old..self.pages.capacity());
                }
            }
            if let Some(block) = self.blocks.allocate(bytes) {
                return Some(block);
            }
        }
        None
    }

    pub fn free(&mut self, block: usize) {
        self.prefetched.retain(|span| span.block != block);
        self.blocks.free(block);
    }

    /// Runs `work`, and frees the temporaries that it has made.
    pub fn with_temporaries(&mut self, work: impl FnOnce(&mut Self)) {
        work(self);
        self.temporaries.drain(..).for_each(|block| self.blocks.free(block));
    }

    /// A contiguous tensor, which lasts until its primitive has been queued.
    pub fn temporary(&mut self, shape: &[usize], dtype: DType) -> Tensor {
        let bytes = shape.iter().product::<usize>() * dtype.size();
        let block = self.allocate(bytes).unwrap_or_else(|| self.adapter.out_of_memory(bytes));
        self.temporaries.push(block);
        Tensor::new(block, shape, dtype)
    }

    pub fn push(&mut self, kernel: Kernel) {
        self.push_together([kernel]);
    }

    /// Queues kernels that need not wait for each other, though they may write to the same stretch of memory.
    pub fn push_together(&mut self, kernels: impl IntoIterator<Item = Kernel>) {
        let kernels: Vec<_> = kernels.into_iter().filter(|kernel| kernel.groups > 0).collect();
        let operands = kernels.iter().flat_map(|kernel| &kernel.operands);
        let time = operands.map(|operand| self.blocks.ready(&operand.span, operand.writes)).max().unwrap_or(0) | 1;
        let mut later = Vec::new();
        for Kernel { parts, arguments, operands, groups, followers } in kernels {
            later.extend(followers);
            let ranges = || operands.iter().map(|operand| (operand.argument, self.blocks.addresses(&operand.span)));
            let addresses = ranges().map(|(argument, range)| (argument, range.start / 8 * 8)).collect();
            let pages = union(ranges().flat_map(|(_, range)| self.pages.spanned(&range)));
            let job = Job { time, code: self.shaders.code(parts), groups, arguments, addresses, pages };
            job.check_limits(&self.pages);
            operands.iter().for_each(|operand| self.blocks.note_use(&operand.span, operand.writes, time));
            self.pending.jobs.push(job);
        }
        self.submit_if_long();
        later.into_iter().for_each(|kernel| self.push(kernel));
    }

    /// Whether a dispatch could bind these tensors beside those of a kernel.
    pub fn can_bind<'t>(&self, kernel: &Kernel, tensors: impl Iterator<Item = &'t Tensor>) -> bool {
        let spans = kernel.operands.iter().map(|operand| operand.span.clone()).chain(tensors.filter_map(Tensor::span));
        union(spans.flat_map(|span| self.pages.spanned(&self.blocks.addresses(&span)))).len() <= self.pages.slots
    }

    /// Writes a contiguous tensor.
    pub fn upload(&mut self, bytes: &[u8], to: &Tensor) {
        let Some(whole) = to.span() else { return };
        // Copies move whole words, and a tensor that starts its block has the rest of its last word to itself.
        if whole.bytes.start != 0 && whole_words(&whole.bytes) != whole.bytes {
            let aligned = self.temporary(&to.shape, to.dtype);
            self.upload(bytes, &aligned);
            return self.push(Kernel::copy(&aligned, to));
        }
        self.adapter.counters.bytes_up += bytes.len();
        for (span, bytes) in pieces(to.span()).zip(bytes.chunks(MOST_STAGED)) {
            let time: Time = self.blocks.ready(&span, true).next_multiple_of(2);
            self.blocks.note_use(&span, true, time);
            self.pending.upload(time, bytes, whole_words(&self.blocks.addresses(&span)));
            self.submit_if_long();
        }
        if to.dtype == DType::Index {
            self.note_bound(to, indices(bytes).max().and_then(|greatest| greatest.checked_add(1)));
        }
    }

    /// Reads a contiguous tensor. It waits, unless the last wait has brought it back.
    pub fn download(&mut self, from: &Tensor, to: &mut [u8]) {
        for (span, to) in pieces(from.span()).zip(to.chunks_mut(MOST_STAGED)) {
            match self.blocks.contents(&span) {
                Some(bytes) => to.copy_from_slice(bytes),
                None => self.fetch(span, to),
            }
        }
    }

    pub fn prefetch(&mut self, tensor: &Tensor) {
        let room = MOST_STAGED - self.prefetched.iter().map(|span| span.bytes.len()).sum::<usize>();
        let is_new = |span: &Span| !self.prefetched.contains(span) && self.blocks.contents(span).is_none();
        let span = tensor.span().filter(|span| span.bytes.len() <= room && is_new(span));
        self.prefetched.extend(span);
    }

    /// A number that all these indices are below, if the host knows one.
    pub fn bound(&self, indices: &Tensor) -> Option<usize> {
        indices.span().map_or(Some(0), |span| self.blocks.bound(&span))
    }

    /// Remembers the bound of a dense tensor of indices.
    pub fn note_bound(&mut self, indices: &Tensor, bound: Option<usize>) {
        if let (Some(span), Some(bound)) = (indices.span(), bound) {
            self.blocks.note_fact(&span, Fact::Below(bound));
        }
    }

    /// Of contiguous indices. It waits only if what the host knows does not settle the matter.
    pub fn check_indices(&mut self, tensor: &Tensor, bound: usize) -> Result<(), BadIndex> {
        if self.bound(tensor).is_some_and(|known| known <= bound) {
            return Ok(());
        }
        let mut bytes = vec![0; tensor.len() * DType::Index.size()];
        self.download(tensor, &mut bytes);
        if let Some(index) = indices(&bytes).find(|&index| index >= bound) {
            return Err(BadIndex { index, bound });
        }
        self.note_bound(tensor, Some(bound));
        Ok(())
    }

    /// Returns once all that has been queued has run.
    pub fn wait(&mut self) {
        if self.pending.len() > 0 {
            let encoder = self.encode();
            self.running = Some(self.adapter.submit(encoder));
        }
        self.running.take().into_iter().for_each(|submission| self.adapter.wait(submission));
    }

    fn encode(&mut self) -> wgpu::CommandEncoder {
        self.blocks.submitted();
        let Self { adapter, shaders, pages, inbox, options, pending, .. } = self;
        std::mem::take(pending).encode(adapter, shaders, pages, inbox, options.shares_dispatches)
    }

    /// Keeps the host at most two submissions ahead of the device.
    fn submit_if_long(&mut self) {
        if self.pending.len() >= MOST_QUEUED || self.pending.staged.len() >= MOST_STAGED {
            let encoder = self.encode();
            if let Some(earlier) = self.running.replace(self.adapter.submit(encoder)) {
                self.adapter.wait(earlier);
            }
        }
    }

    /// Submits the queue, and waits for `span` and for what has been prefetched.
    fn fetch(&mut self, span: Span, to: &mut [u8]) {
        let mut encoder = self.encode();
        let others = self.prefetched.drain(..).filter(|other| *other != span);
        let spans: Vec<_> = [span.clone()].into_iter().chain(others).collect();
        let words = |span| whole_words(&self.blocks.addresses(span));
        let total = spans.iter().map(|span| words(span).len()).sum();
        let outbox = self.adapter.reserve(&mut self.outbox, total, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let (mut places, mut next) = (Vec::new(), 0);
        for span in &spans {
            for (page, [at, done, len]) in self.pages.pieces(words(span)) {
                encoder.copy_buffer_to_buffer(page, at, outbox, next as u64 + done, len);
            }
            places.push(next + span.bytes.start % 4);
            next += words(span).len();
        }
        let submission = self.adapter.submit(encoder);
        outbox.map_async(wgpu::MapMode::Read, ..total as u64, |_| ());
        self.adapter.wait(submission);
        self.running = None;

        let mapped = outbox.get_mapped_range(..total as u64);
        let mapped = mapped.unwrap_or_else(|error| panic!("the GPU {} did not answer: {error}", self.adapter.name));
        to.copy_from_slice(&mapped[places[0]..][..to.len()]);
        for (span, &place) in spans.iter().zip(&places).skip(1) {
            self.blocks.note_fact(span, Fact::Holds(mapped[place..][..span.bytes.len()].into()));
        }
        self.adapter.counters.bytes_down += spans.iter().map(|span| span.bytes.len()).sum::<usize>();
        drop(mapped);
        outbox.unmap();
    }
}
