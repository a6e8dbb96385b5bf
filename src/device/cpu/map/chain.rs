//! Runs several elementwise primitives on one block of elements after another, so that what passes between them stays
//! in cache. Each goes through the loop that would run it alone, and so gives the same bits.

#![expect(unsafe_code)]

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use smallvec::SmallVec;

use super::functor::{Loop, Repeated};
use super::strided::{Convert, Elements, converter};
use crate::device::cpu::reduce::{Piecewise, all_finite};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::stream::{HalfKernel, Job, MAX_INPUTS, MAX_PACKET, Types};
use crate::num::{DType, HostLanes, with_float, with_lanes};
use crate::prim::{Fold, Fused, Prim, Value};
use crate::rules::{Add, Rule};
use crate::shape::{Layout, Strided};

/// The elements in a block. With fewer, calling the loops would take as long as running them; with more, a long chain's
/// blocks would leave the first-level cache.
const BLOCK: usize = 1024;
/// How many of the latest packets a number may share.
const SHARED: usize = 16;
/// A chain that passes over this many bytes leaves little of them in the last-level cache.
const BEYOND_CACHE: usize = 48 << 20;
/// So few elements wait in the processor's queue of stores while the next block is computed.
const SPILLED_BLOCK: usize = 512;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// In a block, at this offset in bytes for each element.
    Block(u32),
    /// In memory, in the order of the chain's elements.
    Run,
    /// One number.
    Number,
    /// One number, in the chain's packet with this index.
    Packet(u32),
    /// As the chain's strided elements with this index.
    Strided(u32),
}

/// An input or a result of a link.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    data: *mut u8,
    layout: &'a Layout<'a>,
    source: Source,
    dtype: DType,
}

impl<'a> Stream<'a> {
    /// A value in host memory, or one of its layout and type in a block at an offset.
    #[inline]
    pub fn new(value: Value<'a>, block: Option<usize>) -> Self {
        let source = block.map_or(Source::Run, |offset| Source::Block(offset as u32));
        Self {
            data: value.buffer().0.wrapping_offset(value.offset()),
            layout: value.layout(),
            source,
            dtype: value.dtype(),
        }
    }

    /// The address of element `start`, unless it is strided.
    #[inline(always)]
    fn at(&self, start: usize, blocks: Blocks) -> *mut u8 {
        match self.source {
            Source::Block(offset) => blocks.data.wrapping_add(offset as usize * blocks.len),
            Source::Run => self.data.wrapping_add(start * self.dtype.size()),
            Source::Packet(index) => blocks.packets.wrapping_add(index as usize).cast_mut().cast(),
            Source::Number | Source::Strided(_) => self.data,
        }
    }
}

/// One thread's blocks, and how many elements each has.
#[derive(Clone, Copy)]
struct Blocks {
    data: *mut u8,
    len: usize,
    packets: *const Repeated,
    partials: *mut u8,
}

/// The quickest way to run a link.
#[derive(Clone, Copy)]
enum Way {
    /// The loop takes every stream as it is. These are the job's `reals`.
    Direct(u8),
    /// The loop converts half types in registers.
    Halves(HalfKernel, Types),
    /// It only copies, from a stream with this step.
    Copy(Convert, isize),
    /// It only copies, from strided elements.
    Gather(u32),
    /// The loop brings its streams to its type and order.
    Staged,
    /// It has no loop, and sees whether its input is finite.
    Test,
    /// It has no loop, and sums its input. The partial sums lie this many bytes into the chain's.
    Sum { partials: usize, is_mean: bool },
    /// It has no loop, and copies a block to memory, past the caches.
    Spill,
}

impl Way {
    /// The block that it needs for a result of this type. A copy is over sooner than a loop, and a strided stream takes
    /// longer to set up.
    fn block(self, dtype: DType) -> usize {
        match self {
            Self::Direct(_) | Self::Test | Self::Sum { .. } | Self::Spill => BLOCK,
            Self::Halves(..) | Self::Copy(..) => 8 * BLOCK / dtype.size().max(4),
            Self::Gather(_) => 16 * BLOCK / dtype.size().max(4),
            Self::Staged => 4 * BLOCK,
        }
    }

    /// Whether its result is one element.
    fn folds(self) -> bool {
        matches!(self, Self::Test | Self::Sum { .. })
    }
}

/// One pass over a block.
struct Link {
    functor: Option<Loop>,
    /// The inputs, and then the result.
    streams: Range<usize>,
    adds: bool,
    way: Way,
}

#[derive(Default)]
pub struct Chain<'a> {
    links: Vec<Link>,
    streams: Vec<Stream<'a>>,
    strided: Vec<Elements>,
    /// Each number that a loop takes as a packet, and the type that it takes it in.
    numbers: Vec<(*mut u8, [DType; 2])>,
    packets: Vec<Repeated>,
    partials: Vec<f64>,
    /// The bytes that the caller's blocks take for each element, and those that the chain's own take beyond them.
    width: usize,
    spare: usize,
    /// The work on one element, in additions.
    cost: usize,
}

// SAFETY: threads read the streams, or write disjoint ranges of them.
unsafe impl Sync for Chain<'_> {}

impl<'a> Chain<'a> {
    /// The layout whose elements a primitive would run over in a chain, if it can be in one.
    pub fn extent<'v>(
        prim: &Prim<'_>,
        mut inputs: impl Iterator<Item = &'v Value<'a>> + Clone,
        out: &Value<'a>,
    ) -> Option<&'a Layout<'a>>
    where
        'a: 'v,
    {
        let (over, are_numbers) = (out.layout(), || inputs.clone().all(|x| x.dtype() != DType::Index));
        let is_elementwise = match prim {
            Prim::Map(_) => are_numbers(),
            Prim::Fused(Fused::MapPullback(_)) => true,
            Prim::Convert(_) => out.dtype().is_numeric() && are_numbers(),
            Prim::Assemble(whole) => whole.is_sum() && out.dtype().is_numeric() && are_numbers(),
            Prim::Fused(Fused::AllFinite) => {
                let is_plain = |x: &&Value<'_>| x.dtype().is_numeric() && !x.dtype().is_half() && x.layout().is_dense();
                return inputs
                    .next()
                    .filter(|x| is_plain(x) && x.layout().len > 1 && inputs.next().is_none())
                    .map(Value::layout);
            }
            Prim::Reduce(Fold::Sum | Fold::Mean, _) if over.len == 1 => {
                let is_plain = |x: &&Value<'_>| x.dtype() == out.dtype() && !x.dtype().is_complex();
                let is_long = |x: &&Value<'_>| x.bytes() > Piecewise::BLOCK && x.layout().is_dense();
                return inputs.next().filter(is_plain).filter(is_long).map(Value::layout);
            }
            _ => false,
        };
        // A transposed input is better left to the kernel that transposes.
        let innermost = || (0..over.shape.len()).find(|&axis| over.shape[axis] > 1 && over.strides[axis] == 1);
        let has_rows = |layout: &Layout<'_>| {
            layout.broadcast(over.shape).is_some_and(|strides| innermost().is_none_or(|axis| strides[axis].abs() <= 1))
        };
        let fits = |x: &Value<'_>| x.layout().len == 1 || x.layout().lies_as(over) || has_rows(x.layout());
        (is_elementwise && over.len > 0 && over.is_dense() && inputs.all(fits)).then_some(over)
    }

    /// Whether a primitive that can be in a chain reads an element of each input before it writes one.
    pub fn is_one_pass(prim: &Prim<'_>) -> bool {
        !matches!(prim, Prim::Assemble(whole) if whole.places.len() > 1)
    }

    /// Empties it, for links whose blocks take `width` bytes for each element.
    pub fn begin(&mut self, width: usize) {
        self.links.clear();
        self.streams.clear();
        self.strided.clear();
        self.numbers.clear();
        self.partials.clear();
        (self.width, self.spare, self.cost) = (width, 0, 0);
    }

    /// Appends a primitive that has an [extent](Self::extent). The last stream is its result.
    pub fn push(&mut self, prim: &Prim<'_>, streams: &[Stream<'a>], mut adds: bool) {
        let (&out, mut inputs) = streams.split_last().expect("it has a result");
        match prim {
            Prim::Fused(Fused::AllFinite) => return self.link(None, inputs, out, false, Way::Test),
            Prim::Reduce(fold, _) => {
                let way = Way::Sum { partials: size_of_val(&*self.partials), is_mean: *fold == Fold::Mean };
                let room = Piecewise::room(inputs[0].layout.len * out.dtype.size());
                self.partials.resize(self.partials.len() + room / size_of::<f64>(), 0.0);
                return self.link(None, inputs, out, adds, way);
            }
            Prim::Map(_) | Prim::Fused(_) => return self.apply(Loop::of(prim), inputs, out, adds),
            _ => {}
        }
        if let ([_, _, rest @ ..], false) = (inputs, adds) {
            let add = Loop::new(&Add::functors().forward, out.dtype, false).expect("every type adds");
            self.apply(add, &inputs[..2], out, false);
            (inputs, adds) = (rest, true);
        }
        for &part in inputs {
            match adds {
                true => self.apply(Loop::identity(part.dtype.promote(out.dtype)), &[part], out, true),
                false => self.copy(part, out),
            }
        }
    }

    /// An input, as a link with a result under `over` finds it.
    fn placed(&mut self, input: Stream<'a>, over: &Layout<'_>) -> Stream<'a> {
        let Stream { data, layout, dtype, source } = input;
        if source != Source::Run || layout.lies_as(over) {
            return input;
        } else if layout.shape.iter().zip(layout.strides).all(|(&len, &step)| len == 1 || step == 0) {
            return Stream { source: Source::Number, ..input };
        }
        let order = over.memory_order();
        let [own, over] = [layout, over].map(|layout| Strided::arranged(layout, over.shape, &order));
        self.strided.push(Elements::new(data, dtype, &own.layout(), &over.layout()));
        Stream { source: Source::Strided(self.strided.len() as u32 - 1), ..input }
    }

    fn copy(&mut self, from: Stream<'a>, out: Stream<'a>) {
        let from = self.placed(from, out.layout);
        let way = match from.source {
            Source::Strided(index) => Way::Gather(index),
            source => Way::Copy(converter(from.dtype, out.dtype), isize::from(source != Source::Number)),
        };
        self.link(Some(Loop::identity(from.dtype.promote(out.dtype))), &[from], out, false, way);
    }

    /// Appends a loop, with a copy before it for each input of another type, and one after it for such a result.
    fn apply(&mut self, functor: Loop, inputs: &[Stream<'a>], out: Stream<'a>, adds: bool) {
        let mut inputs: SmallVec<[_; MAX_INPUTS]> = inputs.iter().map(|&x| self.placed(x, out.layout)).collect();
        let is_foreign = |x: &Stream<'_>| x.source != Source::Number && x.dtype != functor.stream_type(x.dtype);
        if inputs.iter().any(|x| matches!(x.source, Source::Strided(_))) || (adds && is_foreign(&out)) {
            return self.link(Some(functor), &inputs, out, adds, Way::Staged);
        }
        let foreign = || inputs.iter().chain([&out]).filter(|x| is_foreign(x));
        let is_half = !adds && foreign().next().is_some() && foreign().all(|x| x.dtype.is_half());
        let (halves, mut types) = (functor.halves().filter(|_| is_half), [functor.dtype; MAX_INPUTS + 1]);
        let (originals, mut spare, mut reals) = (inputs.clone(), 0, 0);
        let mut beside = |chain: &mut Self, x: Stream<'a>| {
            let (source, dtype) = (Source::Block((chain.width + spare) as u32), functor.stream_type(x.dtype));
            spare += dtype.size();
            chain.spare = chain.spare.max(spare);
            Stream { source, dtype, ..x }
        };
        for (i, &x) in originals.iter().enumerate() {
            let is_same = |other: &Stream<'_>| (other.data, other.source, other.dtype) == (x.data, x.source, x.dtype);
            reals |= u8::from(functor.stream_type(x.dtype) != functor.dtype) << i;
            if x.source == Source::Number {
                inputs[i].source = self.packet(x, functor.stream_type(x.dtype));
            } else if halves.is_some() || !is_foreign(&x) {
                types[i] = x.dtype;
            } else if let Some(earlier) = originals[..i].iter().position(is_same) {
                inputs[i] = inputs[earlier];
            } else {
                inputs[i] = beside(self, x);
                self.copy(x, inputs[i]);
            }
        }
        types[MAX_INPUTS] = out.dtype;
        let direct = Way::Direct(reals | u8::from(functor.stream_type(out.dtype) != functor.dtype) << MAX_INPUTS);
        match halves {
            Some(kernel) => self.link(Some(functor), &inputs, out, adds, Way::Halves(kernel, types)),
            None if is_foreign(&out) => {
                let result = beside(self, out);
                self.link(Some(functor), &inputs, result, adds, direct);
                self.copy(result, out);
            }
            None => self.link(Some(functor), &inputs, out, adds, direct),
        }
    }

    /// A packet that repeats a number in this type.
    fn packet(&mut self, number: Stream<'a>, dtype: DType) -> Source {
        let own = (number.data, [number.dtype, dtype]);
        let shared = (0..self.numbers.len()).rev().take(SHARED).find(|&i| self.numbers[i] == own);
        self.numbers.extend(shared.is_none().then_some(own));
        Source::Packet(shared.unwrap_or(self.numbers.len() - 1) as u32)
    }

    fn link(&mut self, functor: Option<Loop>, inputs: &[Stream<'a>], out: Stream<'a>, adds: bool, way: Way) {
        let start = self.streams.len();
        self.streams.extend(inputs.iter().chain([&out]));
        self.cost += functor.map_or(1, |functor| functor.cost);
        self.links.push(Link { functor, streams: start..self.streams.len(), adds, way });
    }

    /// If its results would leave the cache anyway, has them computed in blocks and copied past it. Their memory is
    /// then not read before it is overwritten. Returns whether it does.
    fn spill_if_beyond_cache(&mut self, len: usize) -> bool {
        // Each run in memory, and where it is to lie instead: in a block, unless its first use reads it.
        let (mut runs, mut width, mut bytes) =
            (SmallVec::<[(Stream<'a>, Source); 16]>::new(), self.width + self.spare, 0);
        for link in &self.links {
            for i in link.streams.start..link.streams.end - usize::from(link.way.folds()) {
                let stream = self.streams[i];
                if stream.source != Source::Run || runs.iter().any(|(run, _)| run.data == stream.data) {
                    continue;
                } else if runs.len() == runs.inline_size() {
                    return false;
                }
                let is_result = i + 1 == link.streams.end && !link.adds;
                runs.push((stream, if is_result { Source::Block(width as u32) } else { Source::Run }));
                width += usize::from(is_result) * stream.dtype.size();
                bytes += len * stream.dtype.size();
            }
        }
        // Dearer arithmetic hides the time of memory, and would only lose by the copies and the small blocks.
        let waits_for_memory = self.cost.saturating_mul(len) <= bytes / 8 * 5;
        let is_plain = |link: &Link| matches!(link.way, Way::Direct(_)) || link.way.folds();
        if bytes < BEYOND_CACHE || !waits_for_memory || !self.links.iter().all(is_plain) {
            return false;
        }
        self.spare = width - self.width;
        for (out, source) in runs.into_iter().filter(|&(_, source)| source != Source::Run) {
            let uses = self.streams.iter_mut().filter(|stream| (stream.source, stream.data) == (Source::Run, out.data));
            uses.for_each(|stream| stream.source = source);
            self.link(None, &[Stream { source, ..out }], out, false, Way::Spill);
        }
        true
    }

    /// Runs it on `len` elements.
    ///
    /// # Safety
    /// Every link must have this extent, and blocks within the chain's width. A stream in memory must be valid, and a
    /// result may share memory with another stream only so that their elements of one position coincide.
    pub unsafe fn run(&mut self, len: usize) {
        let spills = cfg!(target_arch = "x86_64") && len >= BEYOND_CACHE / 256 && self.spill_if_beyond_cache(len);
        self.packets.clear();
        // SAFETY: no link writes a number that one reads, so it is there.
        self.packets.extend(self.numbers.iter().map(|&(number, types)| unsafe { Repeated::of(number, types) }));
        for link in self.links.iter().filter(|link| matches!(link.way, Way::Test)) {
            // SAFETY: the result is one mask.
            unsafe { self.streams[link.streams.end - 1].data.write(1) };
        }
        let needed = self.links.iter().map(|link| link.way.block(self.streams[link.streams.end - 1].dtype));
        let block = if spills { SPILLED_BLOCK } else { needed.fold(BLOCK, usize::max) };
        let grain = if self.partials.is_empty() { MAX_PACKET } else { Piecewise::BLOCK / size_of::<f32>() };
        let (partials, chain) = (AtomicPtr::new(self.partials.as_mut_ptr().cast::<u8>()), &*self);
        threads::split(len, grain, len.saturating_mul(self.cost), |range| {
            let mut room = Scratch::<f64>::new((chain.width + chain.spare) * block / size_of::<f64>());
            let (packets, partials) = (chain.packets.as_ptr(), partials.load(Relaxed));
            let blocks = Blocks { data: room.as_mut_ptr().cast(), len: block, packets, partials };
            for start in range.clone().step_by(block) {
                // SAFETY: passed on from the caller, and the room has the blocks.
                unsafe { chain.run_block(start..range.end.min(start + block), blocks) };
            }
            if spills {
                with_lanes!(f32, |zero| zero.finish_streaming());
            }
        });
        for link in &self.links {
            let Way::Sum { partials: first, is_mean } = link.way else { continue };
            let (out, divisor) = (self.streams[link.streams.end - 1], if is_mean { len as f64 } else { 1.0 });
            // SAFETY: the blocks have written all the partial sums, and the result is one number.
            with_float!(out.dtype, T => unsafe {
                let count = Piecewise::room(len * size_of::<T>()) / size_of::<T>();
                let partials = from_raw_parts(partials.load(Relaxed).add(first).cast::<T>(), count);
                Piecewise::finish(partials, divisor, Target::new(View::new(out.data, out.layout, out.dtype), link.adds));
            });
        }
    }

    /// # Safety
    /// As for [`run`](Self::run), with a range that fits the blocks and that no other thread has.
    #[inline(always)]
    unsafe fn run_block(&self, range: Range<usize>, blocks: Blocks) {
        let (start, len) = (range.start, range.len());
        let mut job = Job::new(std::ptr::null_mut(), len, false);
        for link in &self.links {
            let (out, inputs) = self.streams[link.streams.clone()].split_last().expect("it has a result");
            for ((input, at), advance) in inputs.iter().zip(&mut job.inputs).zip(&mut job.advance) {
                *at = input.at(start, blocks);
                *advance = if let Source::Packet(_) = input.source { 0 } else { usize::MAX };
            }
            (job.output, job.accumulate) = (out.at(start, blocks), link.adds);
            // SAFETY: passed on from the caller. In whole packets, a half kernel reads no element twice.
            unsafe {
                match (link.way, &link.functor) {
                    (Way::Direct(reals), Some(functor)) => {
                        job.reals = reals;
                        (functor.kernel)(&job);
                    }
                    (Way::Halves(kernel, types), _) if len.is_multiple_of(MAX_PACKET) => kernel(&job, types),
                    (Way::Copy(convert, step), _) if job.inputs[0] != job.output => {
                        convert(job.inputs[0], step, job.output, 1, len);
                    }
                    (Way::Copy(..), _) if inputs[0].dtype == out.dtype => {}
                    (Way::Gather(index), _) => self.strided[index as usize].gather(start, len, job.output, out.dtype),
                    (Way::Spill, _) => spill(job.inputs[0], job.output, len * out.dtype.size()),
                    (Way::Sum { partials, .. }, _) => {
                        add_up(job.inputs[0], range.clone(), out.dtype, blocks.partials.add(partials));
                    }
                    (_, Some(functor)) => {
                        let each = |stream: &Stream<'_>| self.elements(stream, out.layout.len, start, blocks);
                        let inputs: SmallVec<[_; MAX_INPUTS]> = inputs.iter().map(each).collect();
                        functor.run_range(&inputs, &each(out), link.adds, range.clone());
                    }
                    _ if is_finite(job.inputs[0], len, inputs[0].dtype) => {}
                    _ => AtomicBool::from_ptr(out.data.cast()).store(false, Relaxed),
                }
            }
        }
    }

    /// The `len` elements of a stream, of which only those of the block from `start` on may be used.
    #[inline]
    fn elements(&self, stream: &Stream<'_>, len: usize, start: usize, blocks: Blocks) -> Elements {
        let (all, dtype) = (&Layout::vector(&len), stream.dtype);
        match stream.source {
            Source::Strided(index) => self.strided[index as usize].clone(),
            Source::Number | Source::Packet(_) => Elements::new(stream.data, dtype, Layout::SCALAR, all),
            _ => Elements::new(stream.at(start, blocks).wrapping_sub(start * dtype.size()), dtype, all, all),
        }
    }
}

/// # Safety
/// There must be `len` elements of this type at `data`.
unsafe fn is_finite(data: *const u8, len: usize, dtype: DType) -> bool {
    let floats = len << u8::from(dtype.is_complex());
    // SAFETY: passed on from the caller.
    with_float!(dtype, T => all_finite::<T>(unsafe { from_raw_parts(data.cast(), floats) }))
}

/// # Safety
/// The elements in `range` must be at `data`, and no other thread may have the partial sums of their blocks.
unsafe fn add_up(data: *const u8, range: Range<usize>, dtype: DType, partials: *mut u8) {
    let done = range.start * dtype.size();
    let [first, end] = [done - done % Piecewise::BLOCK, range.end * dtype.size()].map(Piecewise::room);
    // SAFETY: passed on from the caller.
    with_float!(dtype, T => unsafe {
        let partials = from_raw_parts_mut(partials.add(first).cast(), (end - first) / size_of::<T>());
        Piecewise::add::<T>(from_raw_parts(data.cast(), range.len()), done, partials);
    });
}

/// Copies bytes without bringing their target into the cache.
///
/// # Safety
/// As for `copy_nonoverlapping`, and this thread must [finish](HostLanes::finish_streaming) before the target is used.
#[inline(never)]
unsafe fn spill(from: *const u8, to: *mut u8, bytes: usize) {
    #[inline(always)]
    unsafe fn on<L: HostLanes>(zero: L, from: *const u8, to: *mut u8, bytes: usize) {
        let is_aligned = (from.addr() | to.addr()).is_multiple_of(size_of::<L>());
        let whole = if is_aligned { bytes - bytes % size_of::<L>() } else { 0 };
        // SAFETY: passed on from the caller, and the vectors are aligned.
        unsafe {
            for at in (0..whole).step_by(size_of::<L>()) {
                zero.read(from.add(at).cast()).stream(to.add(at).cast());
            }
            if whole < bytes {
                to.add(whole).copy_from_nonoverlapping(from.add(whole), bytes - whole);
            }
        }
    }
    // SAFETY: passed on from the caller.
    with_lanes!(f32, |zero| unsafe { on(zero, from, to, bytes) })
}
