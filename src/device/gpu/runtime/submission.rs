//! The work of one submission, and how its kernels share dispatches.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::adapter::{ALIGNMENT, ARGUMENT_BYTES, Adapter};
use super::blocks::Time;
use super::link::Code;
use super::pages::Pages;
use super::shaders::Shaders;

/// A kernel with more workgroups is dispatched alone. It has little to gain, and could lose registers to a neighbour.
const MOST_SHARING_GROUPS: usize = 1 << 13;
/// The most kernels in a shader.
const MOST_KERNELS: usize = 8;
/// Arguments are fetched four at a time.
const QUADS: usize = ARGUMENT_BYTES / 16;

/// Sorted and distinct.
pub type PageSet = SmallVec<[usize; 4]>;

/// One run of a kernel.
pub struct Job {
    pub time: Time,
    pub code: Arc<Code>,
    pub groups: usize,
    pub arguments: Vec<u32>,
    /// The arguments that are addresses, which depend on the pages that the dispatch binds, and those addresses.
    pub addresses: Vec<(usize, usize)>,
    pub pages: PageSet,
}

impl Job {
    /// Its arguments, and its line in the table of jobs.
    fn quads(&self) -> usize {
        1 + self.arguments.len().div_ceil(4)
    }

    pub fn check_limits(&self, pages: &Pages) {
        assert!(self.quads() < QUADS, "a kernel has too many operands for the GPU");
        let (needed, Pages { slots, size, .. }) = (self.pages.len(), pages);
        assert!(
            needed <= *slots,
            "an op's tensors lie in {needed} buffers of {size} bytes, and this GPU can bind {slots}"
        );
    }
}

pub fn union(pages: impl Iterator<Item = usize>) -> PageSet {
    let mut set = PageSet::new();
    for page in pages {
        if let Err(place) = set.binary_search(&page) {
            set.insert(place, page);
        }
    }
    set
}

/// Independent jobs that one shader runs, in the order of their kernels.
struct Dispatch<'j> {
    jobs: &'j [Job],
    codes: Vec<&'j Code>,
    pages: PageSet,
    groups: usize,
}

impl<'j> Dispatch<'j> {
    /// Takes as many jobs as can share.
    fn take(jobs: &mut &'j [Job], slots: usize, most_kernels: usize) -> Self {
        let (all, mut quads) = (*jobs, 1);
        let mut dispatch = Self { jobs: &[], codes: Vec::new(), pages: PageSet::new(), groups: 0 };
        for (count, job) in all.iter().enumerate() {
            let is_new = dispatch.codes.last().is_none_or(|code| code.number != job.code.number);
            let pages = union(dispatch.pages.iter().chain(&job.pages).copied());
            quads += job.quads();
            let fits =
                quads <= QUADS && pages.len() <= slots && dispatch.codes.len() + usize::from(is_new) <= most_kernels;
            if count > 0 && !(fits && job.time == all[0].time && job.groups <= MOST_SHARING_GROUPS) {
                break;
            }
            dispatch.codes.extend(is_new.then_some(&*job.code));
            (dispatch.pages, dispatch.groups) = (pages, dispatch.groups + job.groups);
            (dispatch.jobs, *jobs) = all.split_at(count + 1);
        }
        dispatch
    }

    /// The words that `entry.wgsl` reads.
    fn arguments(&self, page_size: usize) -> Vec<u32> {
        let mut words = vec![0; 4 * (1 + self.jobs.len())];
        words[..2].copy_from_slice(&[self.jobs.len() as u32, self.groups as u32]);
        let mut first_group = 0;
        for (line, job) in (1..).zip(self.jobs) {
            let (kernel, start) = (self.codes.partition_point(|code| code.number < job.code.number), words.len());
            words[4 * line..][..3].copy_from_slice(&[first_group, kernel, start / 4].map(|number| number as u32));
            words.extend(&job.arguments);
            words.resize(words.len().next_multiple_of(4), 0);
            for &(argument, address) in &job.addresses {
                let slot = self.pages.partition_point(|&page| page < address / page_size);
                words[start + argument] = ((slot * page_size + address % page_size) / 4) as u32;
            }
            first_group += job.groups;
        }
        words
    }
}

struct Upload {
    time: Time,
    /// Where its bytes start among those that are staged.
    from: usize,
    to: Range<usize>,
}

#[derive(Default)]
pub struct Submission {
    pub jobs: Vec<Job>,
    uploads: Vec<Upload>,
    /// The bytes of the uploads. They cross the bus in one piece, with the arguments of the dispatches.
    pub staged: Vec<u8>,
}

impl Submission {
    /// Its addresses are whole words, of which `bytes` may leave out the end.
    pub fn upload(&mut self, time: Time, bytes: &[u8], to: Range<usize>) {
        let from = self.staged.len();
        self.staged.extend_from_slice(bytes);
        self.staged.resize(from + to.len(), 0);
        self.uploads.push(Upload { time, from, to });
    }

    pub fn len(&self) -> usize {
        self.jobs.len() + self.uploads.len()
    }

    /// `inbox` is the buffer that the staged bytes go to.
    pub fn encode(
        mut self,
        adapter: &mut Adapter,
        shaders: &mut Shaders,
        pages: &Pages,
        inbox: &mut Option<wgpu::Buffer>,
        shares_dispatches: bool,
    ) -> wgpu::CommandEncoder {
        self.jobs.sort_by_key(|job| (job.time, job.groups > MOST_SHARING_GROUPS, job.code.number));
        self.uploads.sort_by_key(|upload| upload.time);
        let (mut jobs, mut dispatches) = (&self.jobs[..], Vec::new());
        while !jobs.is_empty() {
            let dispatch = Dispatch::take(&mut jobs, pages.slots, if shares_dispatches { MOST_KERNELS } else { 1 });
            let offset = self.staged.len().next_multiple_of(ALIGNMENT);
            self.staged.resize(offset, 0);
            self.staged.extend(dispatch.arguments(pages.size).into_iter().flat_map(u32::to_ne_bytes));
            dispatches.push((dispatch, offset));
        }

        let (usage, before) = (BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST, inbox.clone());
        let inbox = adapter.reserve(inbox, self.staged.len() + ARGUMENT_BYTES, usage);
        if before.as_ref() != Some(inbox) {
            shaders.unbind();
        }
        adapter.queue.write_buffer(inbox, 0, &self.staged);

        let (mut encoder, mut dispatches) = (adapter.encoder(), dispatches.into_iter().peekable());
        for upload in self.uploads.iter().map(Some).chain([None]) {
            let mut pass = None;
            let is_due =
                |(dispatch, _): &(Dispatch<'_>, _)| upload.is_none_or(|next| dispatch.jobs[0].time < next.time);
            while let Some((dispatch, offset)) = dispatches.next_if(is_due) {
                let pass =
                    pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                let buffers = [inbox].into_iter().chain(dispatch.pages.iter().map(|&page| pages.buffer(page)));
                pass.set_pipeline(&shaders.pipeline(adapter, &dispatch.codes, dispatch.pages.len(), pages));
                pass.set_bind_group(0, &shaders.bindings(adapter, buffers.cloned().collect()), &[offset as u32]);
                let rows = (dispatch.groups as u32).div_ceil(adapter.limits.max_compute_workgroups_per_dimension);
                pass.dispatch_workgroups((dispatch.groups as u32).div_ceil(rows), rows, 1);
                adapter.counters.dispatches += 1;
            }
            drop(pass);
            if let Some(Upload { from, to, .. }) = upload {
                for (page, [at, done, len]) in pages.pieces(to.clone()) {
                    encoder.copy_buffer_to_buffer(inbox, *from as u64 + done, page, at, len);
                }
            }
        }
        encoder
    }
}
