//! Runs several elementwise primitives on one block of elements after another, so that what passes between them stays
//! in cache. Each goes through the loop that would run it alone, and so gives the same bits.

#![expect(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use super::functor::{Loop, Repeated};
use super::strided::Elements;
use crate::device::cpu::Scratch;
use crate::device::cpu::reduce::all_finite;
use crate::device::cpu::runtime::threads;
use crate::num::stream::{Job, MAX_INPUTS, MAX_PACKET};
use crate::num::{DType, with_float};
use crate::prim::{Fused, Place, Prim, Value};
use crate::rules::{Add, Rule};
use crate::shape::Layout;

/// The elements in a block. With fewer, calling the loops would take as long as running them; with more, a long chain's
/// blocks would leave the first-level cache. A link that has to stage its streams takes longer to call.
const BLOCK: usize = 1024;
const STAGED_BLOCK: usize = 4096;
/// How many of the latest packets a number may share.
const SHARED: usize = 16;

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
    Strided,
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
            Source::Number | Source::Strided => self.data,
        }
    }
}

/// One thread's blocks, and how many elements each has.
#[derive(Clone, Copy)]
struct Blocks {
    data: *mut u8,
    len: usize,
    packets: *const Repeated,
}

/// One pass over a block.
struct Link {
    /// Without one, it sees whether its input is finite.
    functor: Option<Loop>,
    /// The inputs, and then the result.
    streams: Range<usize>,
    adds: bool,
    /// Whether the loop can take every stream as it is.
    is_direct: bool,
}

#[derive(Default)]
pub struct Chain<'a> {
    links: Vec<Link>,
    streams: Vec<Stream<'a>>,
    packets: Vec<Repeated>,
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
            Prim::Map(_) | Prim::Fused(Fused::MapPullback(_)) => true,
            Prim::Convert(_) => out.dtype().is_numeric() && are_numbers(),
            Prim::Assemble(whole) => {
                let is_sum = !whole.overwrites && whole.places.iter().all(|place| matches!(place, Place::Whole));
                is_sum && out.dtype().is_numeric() && are_numbers()
            }
            Prim::Fused(Fused::AllFinite) => {
                let is_plain = |x: &&Value<'_>| x.dtype().is_numeric() && !x.dtype().is_half() && x.layout().is_dense();
                return inputs
                    .next()
                    .filter(|x| is_plain(x) && x.layout().len > 1 && inputs.next().is_none())
                    .map(Value::layout);
            }
            _ => false,
        };
        // A transposed input is better left to the kernel that transposes.
        let has_rows = |layout: &Layout<'_>| {
            let last = layout.shape.iter().zip(layout.strides).rfind(|&(&size, _)| size > 1);
            over.contiguous && last.is_none_or(|(_, stride)| stride.abs() <= 1)
        };
        let fits = |x: &Value<'_>| x.layout().len == 1 || x.layout().lies_as(over) || has_rows(x.layout());
        (is_elementwise && over.len > 0 && over.is_dense() && inputs.all(fits)).then_some(over)
    }

    /// Whether a primitive that can be in a chain reads an element of each input before it writes one.
    pub fn is_one_pass(prim: &Prim<'_>) -> bool {
        !matches!(prim, Prim::Assemble(whole) if whole.places.len() > 1)
    }

    pub fn clear(&mut self) {
        self.links.clear();
        self.streams.clear();
        self.packets.clear();
        self.cost = 0;
    }

    /// Appends a primitive that has an [extent](Self::extent). The last stream is its result.
    pub fn push(&mut self, prim: &Prim<'_>, streams: &[Stream<'a>], mut adds: bool) {
        let (&out, mut inputs) = streams.split_last().expect("it has a result");
        match prim {
            Prim::Fused(Fused::AllFinite) => return self.link(None, inputs, out, false),
            Prim::Map(_) | Prim::Fused(_) => return self.link(Some(Loop::of(prim)), inputs, out, adds),
            _ => {}
        }
        if let ([_, _, rest @ ..], false) = (inputs, adds) {
            self.link(Loop::new(&Add::functors().forward, out.dtype, false), &inputs[..2], out, false);
            (inputs, adds) = (rest, true);
        }
        for &part in inputs {
            self.link(Some(Loop::identity(part.dtype.promote(out.dtype))), &[part], out, adds);
        }
    }

    fn link(&mut self, functor: Option<Loop>, inputs: &[Stream<'a>], out: Stream<'a>, adds: bool) {
        let start = self.streams.len();
        self.streams.extend(inputs.iter().map(|&input| match input.source {
            Source::Run if functor.is_some() && !input.layout.lies_as(out.layout) => {
                let is_number =
                    input.layout.shape.iter().zip(input.layout.strides).all(|(&n, &step)| n == 1 || step == 0);
                Stream { source: if is_number { Source::Number } else { Source::Strided }, ..input }
            }
            _ => input,
        }));
        self.streams.push(out);
        let takes = |functor: Loop, stream: &Stream<'_>| match stream.source {
            Source::Strided => false,
            Source::Number => stream.dtype == functor.dtype && Repeated::holds(stream.dtype),
            _ => stream.dtype == functor.dtype,
        };
        let is_direct =
            functor.is_some_and(|functor| self.streams[start..].iter().all(|stream| takes(functor, stream)));
        self.cost += functor.map_or(1, |functor| functor.cost);
        self.links.push(Link { functor, streams: start..self.streams.len(), adds, is_direct });
    }

    /// Runs it on `len` elements, with blocks that take `width` bytes for each.
    ///
    /// # Safety
    /// Every link must have this extent and blocks within that width. A stream in memory must be valid, and a result
    /// may share memory with another stream only so that their elements of one position coincide.
    pub unsafe fn run(&mut self, len: usize, width: usize) {
        for link in self.links.iter().filter(|link| link.is_direct) {
            for stream in self.streams[link.streams.clone()].iter_mut().filter(|stream| stream.source == Source::Number)
            {
                // SAFETY: no link writes a number that one reads, so it is there.
                let word = unsafe { Repeated::word(stream.data, stream.dtype) };
                let shared = (0..self.packets.len()).rev().take(SHARED).find(|&i| self.packets[i].repeats(word));
                stream.source = Source::Packet(shared.unwrap_or(self.packets.len()) as u32);
                self.packets.extend(shared.is_none().then(|| Repeated::of(word)));
            }
        }
        for link in self.links.iter().filter(|link| link.functor.is_none()) {
            // SAFETY: the result is one mask.
            unsafe { self.streams[link.streams.end - 1].data.write(1) };
        }
        let block =
            if self.links.iter().all(|link| link.is_direct || link.functor.is_none()) { BLOCK } else { STAGED_BLOCK };
        let chain = &*self;
        threads::split(len, MAX_PACKET, len.saturating_mul(self.cost), |range| {
            let mut room = Scratch::<f64>::new(width * block / size_of::<f64>());
            let blocks = Blocks { data: room.as_mut_ptr().cast(), len: block, packets: chain.packets_start() };
            for start in range.clone().step_by(block) {
                // SAFETY: passed on from the caller, and the room has the blocks.
                unsafe { chain.run_block(start..range.end.min(start + block), blocks) };
            }
        });
    }

    fn packets_start(&self) -> *const Repeated {
        self.packets.as_ptr()
    }

    /// # Safety
    /// As for [`run`](Self::run), with a range that fits the blocks and that no other thread has.
    #[inline(always)]
    unsafe fn run_block(&self, range: Range<usize>, blocks: Blocks) {
        let mut job = Job::new(std::ptr::null_mut(), range.len(), false);
        for link in &self.links {
            let (out, inputs) = self.streams[link.streams.clone()].split_last().expect("it has a result");
            // SAFETY: passed on from the caller.
            unsafe {
                match link.functor {
                    Some(functor) if link.is_direct => {
                        for ((input, start), advance) in inputs.iter().zip(&mut job.inputs).zip(&mut job.advance) {
                            *start = input.at(range.start, blocks);
                            *advance = if let Source::Packet(_) = input.source { 0 } else { usize::MAX };
                        }
                        (job.output, job.accumulate) = (out.at(range.start, blocks), link.adds);
                        (functor.kernel)(&job);
                    }
                    Some(functor) => {
                        let each = |stream: &Stream<'_>| stream.elements(out.layout, range.start, blocks);
                        let inputs: SmallVec<[_; MAX_INPUTS]> = inputs.iter().map(each).collect();
                        functor.run_range(&inputs, &each(out), link.adds, range.clone());
                    }
                    None if is_finite(inputs[0].at(range.start, blocks), range.len(), inputs[0].dtype) => {}
                    None => AtomicBool::from_ptr(out.data.cast()).store(false, Relaxed),
                }
            }
        }
    }
}

impl Stream<'_> {
    /// Its elements, of which only those of the block from `start` on may be used.
    fn elements(&self, over: &Layout<'_>, start: usize, blocks: Blocks) -> Elements {
        let all = &Layout::new(std::slice::from_ref(&over.len), &[1]);
        match self.source {
            Source::Strided => Elements::new(self.data, self.dtype, self.layout, over),
            Source::Number => Elements::new(self.data, self.dtype, Layout::SCALAR, all),
            _ => Elements::new(self.at(start, blocks).wrapping_sub(start * self.dtype.size()), self.dtype, all, all),
        }
    }
}

/// # Safety
/// There must be `len` elements of this type at `data`.
unsafe fn is_finite(data: *const u8, len: usize, dtype: DType) -> bool {
    let floats = len << u8::from(dtype.is_complex());
    // SAFETY: passed on from the caller.
    with_float!(dtype, T => all_finite::<T>(unsafe { std::slice::from_raw_parts(data.cast(), floats) }))
}
