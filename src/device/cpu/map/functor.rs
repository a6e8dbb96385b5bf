//! Brings tensors of any layout and type to a functor's loop, which takes contiguous elements of one type.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use smallvec::SmallVec;

use super::strided::{Elements, converter, in_scratch, with_order_of_all};
use super::transpose;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::stream::{HalfKernel, Job, Kernel, MAX_INPUTS, MAX_PACKET};
use crate::num::{DType, Float, has_half_vectors, with_lanes};
use crate::prim::{Fused, Prim};
use crate::rules::operators::Identity;
use crate::rules::{Functor, Rule};
use crate::shape::{Layout, dense_strides};

/// What is not contiguous, or not in the type of the arithmetic, passes through a block of this size.
const BLOCK_BYTES: usize = 4096;
/// Rows of at least this many bytes are used where they lie.
const LONG_ROW: usize = 1024;

/// A block for each input and one for the output. They start as zeros.
#[repr(align(64))]
struct Blocks([[u8; BLOCK_BYTES]; MAX_INPUTS + 1]);

thread_local! {
    /// Empty while they are in use. A [`Scratch`] would add a third to the time of a small op.
    static BLOCKS: Cell<Option<Box<Blocks>>> = const { Cell::new(None) };
}

impl Blocks {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self([[0; BLOCK_BYTES]; MAX_INPUTS + 1]))
    }

    #[inline]
    fn take() -> Box<Self> {
        BLOCKS.try_with(Cell::take).ok().flatten().unwrap_or_else(Self::new)
    }

    /// While the thread is ending there is nowhere to keep them.
    #[inline]
    fn give_back(self: Box<Self>) {
        _ = BLOCKS.try_with(|kept| kept.set(Some(self)));
    }
}

/// How the loop gets at the elements of an input or of the output.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    InPlace,
    /// Through a block that holds one packet of equal elements.
    Repeating,
    /// Through a block.
    Buffered,
    /// It is the same tensor as this earlier input.
    SameAs(usize),
}

/// A packet of equal elements, which is how a loop takes a single number.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Repeated([u64; MAX_PACKET]);

impl Repeated {
    #[inline(always)]
    fn holds(dtype: DType) -> bool {
        dtype != DType::C64
    }

    /// Eight bytes that repeat a number.
    ///
    /// # Safety
    /// It must be readable, and of a type that arithmetic is done in and that a packet [holds](Self::holds).
    #[inline(always)]
    unsafe fn word(number: *const u8, dtype: DType) -> u64 {
        // SAFETY: passed on from the caller.
        unsafe {
            match dtype {
                DType::F32 => u64::from(number.cast::<u32>().read()) * (1 << 32 | 1),
                _ => number.cast::<u64>().read_unaligned(),
            }
        }
    }

    /// Repeats a number of the first type in the second. The widest type gets half a packet, which its loops keep within.
    ///
    /// # Safety
    /// It must be readable.
    pub unsafe fn of(number: *const u8, [from, to]: [DType; 2]) -> Self {
        let (mut packet, len) = (Self([0; MAX_PACKET]), MAX_PACKET.min(size_of::<Self>() / to.size()));
        // SAFETY: passed on from the caller, and the packet has room.
        unsafe { converter(from, to)(number, 0, packet.0.as_mut_ptr().cast(), 1, len) };
        packet
    }
}

/// Runs a job of which the inputs with a bit in `numbers` are one element each.
#[inline(never)]
unsafe fn run_with_numbers(kernel: Kernel, job: &mut Job, mut numbers: u8, dtype: DType) {
    let mut packets = [const { MaybeUninit::<Repeated>::uninit() }; MAX_INPUTS];
    // SAFETY: the caller vouches for the job, and each packet is written before the kernel reads it.
    unsafe {
        while numbers != 0 {
            let i = numbers.trailing_zeros() as usize;
            let (word, packet) = (Repeated::word(job.inputs[i], dtype), packets.as_mut_ptr().add(i).cast::<Repeated>());
            // With the widest stores, or the loop's first load would have to wait for them.
            with_lanes!(f32, |_zero| packet.write(Repeated([word; MAX_PACKET])));
            (job.inputs[i], job.advance[i], numbers) = (packet.cast(), 0, numbers & (numbers - 1));
        }
        kernel(job);
    }
}

/// A functor's loop in one type.
#[derive(Clone, Copy)]
pub struct Loop {
    pub(super) kernel: Kernel,
    half_kernel: Option<HalfKernel>,
    pub(super) dtype: DType,
    /// The work on one element, in additions.
    pub(super) cost: usize,
    /// Whether it takes real numbers as they are, even if it computes in complex ones.
    mixes: bool,
    /// How many inputs the kernel may read.
    arity: usize,
}

impl Loop {
    /// The loop that computes in `dtype.compute()`.
    #[inline(always)]
    pub fn new(functor: &Functor, dtype: DType, fast: bool) -> Option<Self> {
        let dtype = dtype.compute();
        let (cost, mixes) = (functor.cost * (dtype.size() / 4), functor.mixes());
        Some(Self {
            kernel: functor.kernel(dtype, fast)?,
            half_kernel: functor.half_kernel(),
            dtype,
            cost,
            mixes,
            arity: functor.arity(),
        })
    }

    #[inline]
    pub(super) fn identity(dtype: DType) -> Self {
        Self::new(&Identity::functors().forward, dtype, false).expect("a copy exists in every type")
    }

    /// The loop of a [`Prim::Map`], or of its pullback.
    #[inline(always)]
    pub fn of(prim: &Prim<'_>) -> Self {
        let (functor, dtype, fast) = match prim {
            Prim::Map(map) => (&map.row.forward, map.dtype, map.fast),
            Prim::Fused(Fused::MapPullback(map)) => (&map.row.backward[usize::from(map.which)], map.dtype, map.fast),
            _ => unreachable!("{} has no functor", prim.name(0)),
        };
        Self::new(functor, dtype, fast).expect("the op has checked its type")
    }

    /// Runs on `inputs`, broadcast to the shape of `out`. There must be as many as the functor takes.
    #[inline]
    pub fn run(self, inputs: &[View<'_>], out: Target<'_>) {
        self.run_on(inputs.len(), |i| inputs[i], out);
    }

    /// Like [`run`](Self::run), for a caller that has no slice of views and should not spend time making one.
    #[inline(always)]
    pub fn run_on<'a>(self, count: usize, input: impl Fn(usize) -> View<'a>, out: Target<'_>) {
        assert!(count >= self.arity);
        let len = out.layout().len;
        let mut job = Job::new(out.data(), len, out.accumulate);
        let (mut direct, mut numbers) = (out.layout().contiguous & (out.dtype() == self.dtype), 0_u8);
        for (i, start) in job.inputs[..count].iter_mut().enumerate() {
            let input = input(i);
            direct &=
                ((input.len() == len) | (input.len() == 1)) & input.layout().contiguous & (input.dtype() == self.dtype);
            numbers |= u8::from(input.len() != len) << i;
            *start = input.data();
        }
        if direct && (numbers == 0 || Repeated::holds(self.dtype)) && !threads::is_large(len.saturating_mul(self.cost))
        {
            // SAFETY: every stream is `len` contiguous elements of the kernel's type, or one that is marked.
            unsafe {
                if numbers == 0 {
                    (self.kernel)(&job)
                } else {
                    run_with_numbers(self.kernel, &mut job, numbers, self.dtype)
                }
            }
        } else if len > 0 {
            self.run_in_order_of_target(count, &input, out);
        }
    }

    /// Runs a functor on the first element of each input, in the type of `out`.
    #[inline(always)]
    pub fn run_on_numbers<const N: usize>(functor: &Functor, fast: bool, inputs: [View<'_>; N], out: Target<'_>) {
        let fits = inputs.iter().all(|x| x.len() == 1 && x.dtype() == out.dtype()) && out.layout().len == 1;
        assert!(fits && N >= functor.arity());
        let kernel = functor.kernel(out.dtype(), fast).expect("the op has checked its type");
        let mut job = Job::new(out.data(), 1, out.accumulate);
        job.inputs.iter_mut().zip(inputs).for_each(|(start, input)| *start = input.data());
        // SAFETY: every stream is one element of the kernel's type.
        unsafe { kernel(&job) }
    }

    /// Replaces each element of `target` with the functor's value at it, and at `second` if it takes two.
    #[inline(always)]
    pub fn run_in_place(self, target: Target<'_>, second: Option<View<'_>>) {
        // SAFETY: the loop reads each element before it writes it, and an input may coincide with the output.
        let input = unsafe { View::new(target.data(), target.layout(), target.dtype()) };
        let second = second.unwrap_or(input);
        self.run_on(2, move |i| if i == 0 { input } else { second }, target);
    }

    /// Puts the axes of all in the order in which those of `out` lie in memory.
    #[inline(never)]
    fn run_in_order_of_target<'a>(self, count: usize, input: &dyn Fn(usize) -> View<'a>, mut out: Target<'_>) {
        if self.try_in_one_block(count, input, &mut out) {
            return;
        }
        let (inputs, over): (SmallVec<[View<'_>; MAX_INPUTS]>, _) = ((0..count).map(input).collect(), out.layout());
        match (!over.contiguous).then(|| over.memory_order()).filter(|order| !order.is_sorted()) {
            None => self.run_by_rows(&inputs, out),
            Some(order) => with_order_of_all(&inputs, over.shape, &order, |inputs| {
                out.with_order(&order, |out| self.run_by_rows(inputs, out));
            }),
        }
    }

    /// Runs a small op in `f32` on contiguous tensors of other types, and says whether it is one. Planning how to
    /// reach their elements would take longer than converting them.
    #[inline]
    fn try_in_one_block<'a>(self, count: usize, input: &dyn Fn(usize) -> View<'a>, out: &mut Target<'_>) -> bool {
        let len = out.layout().len;
        let is_run = |x: View<'_>| x.layout().contiguous && (x.len() == len || x.len() == 1);
        let is_small = self.dtype == DType::F32 && len <= BLOCK_BYTES / size_of::<f32>() && out.layout().contiguous;
        if !(is_small && (0..count).rev().map(input).all(is_run)) {
            return false;
        }
        let (mut room, mut job) = (Blocks::take(), Job::new(out.data(), len, out.accumulate));
        let blocks = room.0.each_mut().map(|block| block.as_mut_ptr());
        // SAFETY: each tensor is `len` contiguous elements, or one that is repeated, and a block has room for them.
        unsafe {
            for (i, x) in (0..count).map(input).enumerate() {
                job.inputs[i] = x.data();
                if x.dtype() != DType::F32 || x.len() != len {
                    converter(x.dtype(), DType::F32)(x.data(), isize::from(x.len() == len), blocks[i], 1, len);
                    job.inputs[i] = blocks[i];
                }
            }
            if out.dtype() == DType::F32 {
                (self.kernel)(&job);
            } else {
                job.output = blocks[MAX_INPUTS];
                if job.accumulate {
                    converter(out.dtype(), DType::F32)(out.data(), 1, job.output, 1, len);
                }
                (self.kernel)(&job);
                converter(DType::F32, out.dtype())(job.output, 1, out.data(), 1, len);
            }
        }
        room.give_back();
        true
    }

    /// Takes the elements in row-major order. An input that lies in another order is transposed first.
    fn run_by_rows(self, inputs: &[View<'_>], out: Target<'_>) {
        let (over, accumulate) = (out.layout(), out.accumulate);
        // Filled where it lies, since moving the list would take as long as a small op.
        let mut elements = SmallVec::<[Elements; MAX_INPUTS]>::new();
        elements.extend(elements_of(inputs, over));
        let mut copies = SmallVec::<[Scratch<f64>; MAX_INPUTS]>::new();
        for (&input, elements) in inputs.iter().zip(&mut elements).filter(|(input, _)| !input.layout().contiguous) {
            let strides = dense_strides(over.shape);
            let dense = Layout::new(over.shape, &strides);
            if transpose::crossing(input, &dense).is_some() {
                let copy =
                    in_scratch::<f64>(over.shape, input.dtype(), |mut to| assert!(transpose::try_copy(input, &mut to)));
                *elements = Elements::new(copy[..].as_ptr().cast(), input.dtype(), &dense, over);
                copies.push(copy);
            }
        }
        let out = Elements::new(out.data(), out.dtype(), over, over);
        // SAFETY: the elements are those of the views or of the copies, and the ranges are disjoint.
        let work = |range| unsafe { self.run_range(&elements, &out, accumulate, range) };
        threads::split(over.len, MAX_PACKET, over.len.saturating_mul(self.cost), work);
    }

    /// The type in which the kernel reads or writes elements of `dtype`.
    #[inline]
    pub(super) fn stream_type(self, dtype: DType) -> DType {
        if self.mixes && !dtype.is_complex() { self.dtype.real() } else { self.dtype }
    }

    /// Its kernel for streams of half types, if it has one here.
    #[inline]
    pub(super) fn halves(self) -> Option<HalfKernel> {
        self.half_kernel.filter(|_| self.dtype == DType::F32 && has_half_vectors())
    }

    pub(super) unsafe fn run_range(self, inputs: &[Elements], out: &Elements, accumulate: bool, range: Range<usize>) {
        // Each one's row is a multiple of the shortest.
        let row = inputs.iter().fold(out.offsets.row().0, |row, input| row.min(input.offsets.row().0));
        let by_rows = row * self.dtype.size() >= LONG_ROW;
        let overwrites = || !accumulate && inputs.iter().all(|input| input.at(range.start) != out.at(range.start));
        let half_kernel = self.halves().filter(|_| overwrites());
        let access_to = |x: &Elements| match x.offsets.row() {
            (len, _) if !by_rows && len < range.end => Access::Buffered,
            (_, 1) if x.dtype == self.stream_type(x.dtype) || (x.dtype.is_half() && half_kernel.is_some()) => {
                Access::InPlace
            }
            (_, 0) => Access::Repeating,
            _ => Access::Buffered,
        };
        let (out_type, out_is_in_place) = (self.stream_type(out.dtype), access_to(out) == Access::InPlace);
        let mut job = Job::new(ptr::null_mut(), 0, accumulate);
        job.reals = u8::from(out_type != self.dtype) << MAX_INPUTS;
        let (mut accesses, mut periods) = ([Access::InPlace; MAX_INPUTS], [1; MAX_INPUTS]);
        let mut types = [self.dtype; MAX_INPUTS + 1];
        types[MAX_INPUTS] = if out_is_in_place { out.dtype } else { out_type };
        for (i, input) in inputs.iter().enumerate() {
            (accesses[i], periods[i]) = (access_to(input), input.offsets.period());
            types[i] = if accesses[i] == Access::InPlace { input.dtype } else { self.dtype };
            job.advance[i] = if accesses[i] == Access::Repeating { 0 } else { usize::MAX };
            job.reals |= u8::from(self.stream_type(input.dtype) != self.dtype) << i;
            if let Some(earlier) = inputs[..i].iter().position(|earlier| earlier == input) {
                accesses[i] = Access::SameAs(earlier);
            }
        }
        let half_kernel = half_kernel.filter(|_| types.iter().any(|dtype| dtype.is_half()));
        let limit = match BLOCK_BYTES / self.dtype.size() {
            _ if out_is_in_place && !accesses.contains(&Access::Buffered) => usize::MAX,
            capacity if row < capacity => capacity - capacity % row,
            capacity => capacity,
        };
        let mut room = Blocks::take();
        let blocks = room.0.each_mut().map(|block| block.as_mut_ptr());
        // What each block holds, as an address, or a phase in its input's period and a count: a bias is gathered only once.
        let mut held = [(usize::MAX, 0); MAX_INPUTS];
        let mut start = range.start;
        let mut row_end = if by_rows { start - start % row + row } else { usize::MAX };
        while start < range.end {
            job.len = (range.end.min(row_end) - start).min(limit);
            // SAFETY: a block holds `limit` elements, or else a packet, and the caller vouches for the tensors.
            unsafe {
                for (i, input) in inputs.iter().enumerate() {
                    job.inputs[i] = match accesses[i] {
                        Access::InPlace => input.at(start),
                        Access::SameAs(earlier) => job.inputs[earlier],
                        Access::Repeating => {
                            let number = input.at(start);
                            if held[i].0 != number.addr() {
                                let to = self.stream_type(input.dtype);
                                converter(input.dtype, to)(number, 0, blocks[i], 1, range.len().min(MAX_PACKET));
                                held[i].0 = number.addr();
                            }
                            blocks[i]
                        }
                        Access::Buffered => {
                            let phase = if start < periods[i] { start } else { start % periods[i] };
                            if held[i].0 != phase || held[i].1 < job.len {
                                input.gather(start, job.len, blocks[i], self.stream_type(input.dtype));
                                held[i] = (phase, job.len);
                            }
                            blocks[i]
                        }
                    };
                }
                job.output = if out_is_in_place { out.at(start) } else { blocks[MAX_INPUTS] };
                if accumulate && !out_is_in_place {
                    out.gather(start, job.len, job.output, out_type);
                }
                match half_kernel {
                    Some(kernel) => kernel(&job, types),
                    None => (self.kernel)(&job),
                }
                if !out_is_in_place {
                    out.scatter(start, job.len, job.output, out_type);
                }
            }
            start += job.len;
            row_end += if start == row_end { row } else { 0 };
        }
        room.give_back();
    }
}

fn elements_of(inputs: &[View<'_>], over: &Layout<'_>) -> impl Iterator<Item = Elements> {
    inputs.iter().map(|input| Elements::new(input.data(), input.dtype(), input.layout(), over))
}

/// Copies or adds between contiguous tensors of one length and type, on this thread.
#[inline(always)]
pub(super) fn copy_contiguous(from: View<'_>, out: Target<'_>) {
    /// Takes the views apart, so that they arrive in registers.
    unsafe fn add(from: *const u8, to: *mut u8, len: usize, dtype: DType) {
        let layout = &Layout::vector(&len);
        // SAFETY: passed on from the caller.
        let (from, to) = unsafe { (View::new(from, layout, dtype), Target::new(View::new(to, layout, dtype), true)) };
        Loop::identity(dtype).run_on(1, |_| from, to);
    }
    let (a, b) = (from.layout(), out.layout());
    assert!(a.contiguous && b.contiguous && a.len == b.len && from.dtype() == out.dtype());
    // SAFETY: both are that many contiguous elements, and a target overlaps no view.
    unsafe {
        match out.accumulate {
            true => add(from.data(), out.data(), b.len, out.dtype()),
            false => out.data().copy_from_nonoverlapping(from.data(), b.len * out.dtype().size()),
        }
    }
}

/// A functor's values, or without one the elements of a tensor, which are computed only as they are asked for.
pub struct Lazy<'a> {
    functor: Option<Loop>,
    inputs: SmallVec<[Elements; MAX_INPUTS]>,
    over: &'a Layout<'a>,
    dtype: DType,
}

impl<'a> Lazy<'a> {
    /// The inputs have one shape, and the values are wanted as `dtype`.
    pub fn new(functor: Option<Loop>, inputs: &[View<'a>], dtype: DType) -> Self {
        assert!(functor.is_none_or(|functor| inputs.len() >= functor.arity));
        let over = inputs[0].layout();
        Self { functor, inputs: elements_of(inputs, over).collect(), over, dtype }
    }

    /// Some of the values, in row-major order. The range counts floats, of which a complex value is two.
    pub fn floats<T: Float>(&self, range: Range<usize>) -> Scratch<T> {
        let (mut floats, pairs) = (Scratch::<T>::new(range.len()), usize::from(self.dtype.is_complex()));
        let (range, len) = (range.start >> pairs..range.end >> pairs, self.over.len);
        assert!(T::DTYPE == self.dtype.real() && range.len() << pairs == floats.len() && range.end <= len);
        let part = floats.as_mut_ptr().cast::<u8>();
        // SAFETY: the range is within the inputs, and the scratch is that part of the output.
        unsafe {
            match self.functor {
                _ if range.is_empty() => {}
                None => self.inputs[0].gather(range.start, range.len(), part, self.dtype),
                Some(functor) => {
                    let all = &Layout::vector(&len);
                    let out = Elements::new(part.wrapping_sub(range.start * self.dtype.size()), self.dtype, all, all);
                    functor.run_range(&self.inputs, &out, false, range);
                }
            }
        }
        floats
    }
}
