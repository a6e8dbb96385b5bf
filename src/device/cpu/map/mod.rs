//! Brings tensors of any layout and type to the one functor loop.

pub mod bands;
pub mod draw;
pub mod dropout;
pub mod index;
pub mod slices;
pub mod stage;
pub mod transpose;

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use crate::device::cpu::map::stage::Walk;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::stream::{Job, Kernel, MAX_INPUTS, MAX_PACKET};
use crate::num::{DType, Float, Lane, Plain, real, with_lanes, with_stored};
use crate::rules::operators::Identity;
use crate::rules::{Functor, Rule};
use crate::shape::{Layout, Strided, dense_strides};

/// What is not contiguous, or not in the type of the arithmetic, passes through a block of this size.
const BLOCK_BYTES: usize = 4096;
/// Rows at least this long are used where they lie.
const LONG_ROW: usize = 512;

/// A block for the output and one for each input. They start as zeros.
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
}

/// A functor's loop in one type.
#[derive(Clone, Copy)]
pub struct Loop {
    kernel: Kernel,
    dtype: DType,
    cost: usize,
    mixes: bool,
}

impl Loop {
    /// The loop that computes in `dtype.compute()`.
    #[inline]
    pub fn new(functor: &Functor, dtype: DType, fast: bool) -> Option<Self> {
        let dtype = dtype.compute();
        let (cost, mixes) = (functor.cost * (dtype.size() / 4), functor.mixes);
        Some(Self { kernel: functor.kernel(dtype, fast)?, dtype, cost, mixes })
    }

    /// The type that it computes in.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The work on one element, in additions.
    pub fn cost(self) -> usize {
        self.cost
    }

    /// Runs on `inputs`, broadcast to the shape of `out`. There must be as many as the functor takes.
    #[inline]
    pub fn run(self, inputs: &[View<'_>], out: Target<'_>) {
        self.run_on(inputs.len(), |i| inputs[i], out);
    }

    /// Like [`run`](Self::run), for a caller that has no slice of views and should not spend time making one.
    #[inline(always)]
    pub fn run_on<'a>(self, count: usize, input: impl Fn(usize) -> View<'a>, out: Target<'_>) {
        let len = out.layout().len;
        let mut job = Job::new(out.data(), len, out.accumulate);
        let mut direct = out.layout().contiguous & (out.dtype() == self.dtype);
        for (i, start) in job.inputs[..count].iter_mut().enumerate() {
            let input = input(i);
            direct &= (input.len() == len) & input.layout().contiguous & (input.dtype() == self.dtype);
            *start = input.data();
        }
        if direct && !threads::is_large(len.saturating_mul(self.cost)) {
            // SAFETY: every stream is `len` contiguous elements of the kernel's type.
            unsafe { (self.kernel)(&job) }
        } else if len > 0 {
            self.run_in_blocks(count, &input, out);
        }
    }

    /// Replaces each element of `target` with the functor's value at it, and at `second` if it takes two.
    pub fn run_in_place(self, target: Target<'_>, second: Option<View<'_>>) {
        // SAFETY: the loop reads each element before it writes it, and an input may coincide with the output.
        let input = unsafe { View::new(target.data(), target.layout(), target.dtype()) };
        self.run(&[input, second.unwrap_or(input)], target);
    }

    #[inline(never)]
    fn run_in_blocks<'a>(self, count: usize, input: &dyn Fn(usize) -> View<'a>, mut out: Target<'_>) {
        let inputs: SmallVec<[View<'_>; MAX_INPUTS]> = (0..count).map(input).collect();
        if !out.layout().contiguous && out.layout().is_dense() {
            self.run_in_order_of_target(&inputs, out);
        } else if !(self.try_mixed(&inputs, &out) || bands::try_run(self, &inputs, &mut out)) {
            self.run_by_rows(&inputs, &out);
        }
    }

    /// Puts the axes of all in the order in which those of `out` lie in memory.
    fn run_in_order_of_target(self, inputs: &[View<'_>], mut out: Target<'_>) {
        let (shape, order) = (out.layout().shape, out.layout().memory_order());
        let arranged: SmallVec<[_; MAX_INPUTS]> =
            inputs.iter().map(|input| Strided::arranged(input.layout(), shape, &order)).collect();
        let layouts: SmallVec<[_; MAX_INPUTS]> = arranged.iter().map(Strided::layout).collect();
        // SAFETY: each has the same elements as before.
        let input = |i: usize| unsafe { inputs[i].window(0, &layouts[i]) };
        out.with_order(&order, |out| self.run_on(inputs.len(), input, out));
    }

    /// Runs on contiguous real and complex numbers without converting either, if it can, and says whether it did.
    fn try_mixed(self, inputs: &[View<'_>], out: &Target<'_>) -> bool {
        let len = out.layout().len;
        let fits = |layout: &Layout<'_>, dtype: DType| {
            layout.contiguous && layout.len == len && (dtype == self.dtype || dtype == self.dtype.real())
        };
        let all_fit = || fits(out.layout(), out.dtype()) && inputs.iter().all(|x| fits(x.layout(), x.dtype()));
        if !(self.mixes && self.dtype.is_complex() && all_fit()) {
            return false;
        }
        let (output, output_type, accumulate) =
            (Walk::new(out.data(), out.dtype(), out.layout(), out.layout()), out.dtype(), out.accumulate);
        threads::split(len, MAX_PACKET, len.saturating_mul(self.cost), |range| {
            let mut job = Job::new(output.at(range.start), range.len(), accumulate);
            job.reals = u8::from(output_type != self.dtype) << MAX_INPUTS;
            for (i, input) in inputs.iter().enumerate() {
                job.inputs[i] = input.data().wrapping_add(range.start * input.dtype().size());
                job.reals |= u8::from(input.dtype() != self.dtype) << i;
            }
            // SAFETY: each stream has these contiguous elements, of the type that the job states.
            unsafe { (self.kernel)(&job) }
        });
        true
    }

    /// Takes the elements in row-major order, however they lie.
    pub(super) fn run_by_rows(self, inputs: &[View<'_>], out: &Target<'_>) {
        let (over, accumulate) = (out.layout(), out.accumulate);
        let (walks, out) = (walks_over(inputs, over), Walk::new(out.data(), out.dtype(), over, over));
        // SAFETY: the walks cover the views, and the ranges are disjoint.
        let work = |range| unsafe { self.run_range(&walks, &out, accumulate, range) };
        threads::split(over.len, MAX_PACKET, over.len.saturating_mul(self.cost), work);
    }

    unsafe fn run_range(self, inputs: &[Walk], out: &Walk, accumulate: bool, range: Range<usize>) {
        // Every walk's row is a multiple of the shortest.
        let row = inputs.iter().fold(out.row().0, |row, walk| row.min(walk.row().0));

        let whole = |walk: &Walk| row >= LONG_ROW || walk.row().0 >= range.end;
        let in_place = |walk: &Walk| whole(walk) && walk.row().1 == 1 && walk.dtype() == self.dtype;
        let repeats = |walk: &Walk| whole(walk) && walk.row().1 == 0;

        let capacity = BLOCK_BYTES / self.dtype.size();
        let limit = if in_place(out) && inputs.iter().all(|walk| in_place(walk) || repeats(walk)) {
            usize::MAX
        } else if row < capacity {
            capacity - capacity % row
        } else {
            capacity
        };
        let mut room = BLOCKS.try_with(Cell::take).ok().flatten().unwrap_or_else(Blocks::new);
        let blocks = room.0.as_mut_ptr();
        // What each block holds, as a phase in its walk's period and a count: a bias is staged only once.
        let mut held = [(usize::MAX, 0); MAX_INPUTS + 1];
        let periods: SmallVec<[usize; MAX_INPUTS]> = inputs.iter().map(Walk::period).collect();
        let mut start = range.start;
        while start < range.end {
            let to_row_end = if row >= LONG_ROW { row - start % row } else { usize::MAX };
            let count = (range.end - start).min(to_row_end).min(limit);
            let mut job = Job::new(blocks.cast(), count, accumulate);
            // SAFETY: a block holds `capacity` elements, and the caller vouches for the walks.
            unsafe {
                for (i, walk) in (1..).zip(inputs) {
                    if in_place(walk) {
                        job.inputs[i - 1] = walk.at(start);
                        continue;
                    }
                    let (phase, needed) =
                        (start % periods[i - 1], if repeats(walk) { count.min(MAX_PACKET) } else { count });
                    if held[i].0 != phase || held[i].1 < needed {
                        walk.gather(start, needed, blocks.add(i).cast(), self.dtype);
                        held[i] = (phase, needed);
                    }
                    job.inputs[i - 1] = blocks.add(i).cast();
                    job.advance[i - 1] = if repeats(walk) { 0 } else { usize::MAX };
                }
                if in_place(out) {
                    job.output = out.at(start);
                } else if accumulate {
                    out.gather(start, count, job.output, self.dtype);
                }
                (self.kernel)(&job);
                if !in_place(out) {
                    out.scatter(start, count, job.output, self.dtype);
                }
            }
            start += count;
        }
        // While the thread is ending there is nowhere to keep them.
        _ = BLOCKS.try_with(|kept| kept.set(Some(room)));
    }
}

fn walks_over(inputs: &[View<'_>], over: &Layout<'_>) -> SmallVec<[Walk; MAX_INPUTS]> {
    inputs.iter().map(|input| Walk::new(input.data(), input.dtype(), input.layout(), over)).collect()
}

/// A functor's values, or without one the elements of a tensor, which are computed only as they are asked for.
pub struct Lazy<'a> {
    functor: Option<Loop>,
    walks: SmallVec<[Walk; MAX_INPUTS]>,
    over: &'a Layout<'a>,
    dtype: DType,
}

impl<'a> Lazy<'a> {
    /// The inputs have one shape, and the values are wanted as `dtype`.
    pub fn new(functor: Option<Loop>, inputs: &[View<'a>], dtype: DType) -> Self {
        let over = inputs[0].layout();
        Self { functor, walks: walks_over(inputs, over), over, dtype }
    }

    /// Some of the values, in row-major order. The range counts floats, of which a complex value is two.
    pub fn floats<T: Float>(&self, range: Range<usize>) -> Scratch<T> {
        let (mut floats, pairs) = (Scratch::<T>::new(range.len()), usize::from(self.dtype.is_complex()));
        let range = range.start >> pairs..range.end >> pairs;
        assert!(T::DTYPE == self.dtype.real() && range.len() << pairs == floats.len() && range.end <= self.over.len);
        let run = floats.as_mut_ptr().cast::<u8>();
        // SAFETY: the range is within the inputs, and the scratch is that part of the output.
        unsafe {
            match self.functor {
                _ if range.is_empty() => {}
                None => self.walks[0].gather(range.start, range.len(), run, self.dtype),
                Some(functor) => {
                    let whole =
                        Walk::dense(run.wrapping_sub(range.start * self.dtype.size()), self.dtype, self.over.len);
                    functor.run_range(&self.walks, &whole, false, range);
                }
            }
        }
        floats
    }
}

/// Copies or adds `from` to `out`, broadcasting it and converting its type. A real type takes the real part.
#[inline(always)]
pub fn copy(from: View<'_>, out: Target<'_>) {
    #[inline(always)]
    fn one<T: Float>(from: View<'_>, out: Target<'_>) {
        let accumulate = out.accumulate;
        Plain::<T>(from.slice()[0]).put(out.slice(), accumulate);
    }
    match (out.layout().len, from.dtype(), out.dtype()) {
        (0, ..) => {}
        (1, DType::F32, DType::F32) => one::<f32>(from, out),
        (1, DType::F64, DType::F64) => one::<f64>(from, out),
        (len, from_type, to_type) if from_type == to_type && are_runs(from.layout(), out.layout()) => {
            // SAFETY: both are that many contiguous elements, and a target overlaps no view.
            unsafe { copy_run(from.data(), out.data(), len, to_type, out.accumulate) }
        }
        (len, from_type, to_type) if from_type == to_type && from.len() == 1 && fills(&out, len) => {
            fill(from, out);
        }
        _ if out.layout().contiguous => copy_many(from, out),
        _ => copy_in_order_of_target(from, out),
    }
}

#[inline(always)]
fn fills(out: &Target<'_>, len: usize) -> bool {
    out.layout().contiguous && !out.accumulate && !threads::is_large(len)
}

fn fill(one: View<'_>, out: Target<'_>) {
    with_stored!(out.dtype(), T => out.slice::<T>().fill(one.slice()[0]));
}

/// Whether both are contiguous and of one length, and too short to share.
#[inline(always)]
fn are_runs(a: &Layout<'_>, b: &Layout<'_>) -> bool {
    a.contiguous && b.contiguous && a.len == b.len && !threads::is_large(a.len)
}

/// Takes the views apart, so that they arrive in registers.
unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize, dtype: DType, accumulate: bool) {
    // SAFETY: passed on from the caller.
    unsafe {
        if !accumulate {
            return to.copy_from_nonoverlapping(from, len * dtype.size());
        }
        let layout = &Layout { shape: &[len], strides: &[1], len, contiguous: true };
        let identity = Loop::new(&Identity::functors().forward, dtype, false).expect("a copy exists in every type");
        identity.run_on(1, |_| View::new(from, layout, dtype), Target::new(View::new(to, layout, dtype), true));
    }
}

/// Walks the axes in the order in which the target lies in memory.
fn copy_in_order_of_target(from: View<'_>, mut out: Target<'_>) {
    let (shape, order) = (out.layout().shape, out.layout().memory_order());
    if from.layout().broadcast(shape).is_none() {
        return copy_many(from, out);
    }
    from.with_order(shape, &order, |from| out.with_order(&order, |out| copy_many(from, out)));
}

fn copy_many(from: View<'_>, mut out: Target<'_>) {
    let (over, to) = (out.layout(), out.dtype());
    let dense_source = from.layout().contiguous && from.len() == over.len;
    let converts_across = from.dtype() != to && transpose::crossing(from.layout(), over).is_some();
    if transpose::try_copy(from, &mut out) {
    } else if out.accumulate || !(over.contiguous || dense_source) || converts_across {
        let identity = Loop::new(&Identity::functors().forward, from.dtype().promote(to), false);
        identity.expect("a copy exists in every type").run(&[from], out);
    } else {
        let source = Walk::new(from.data(), from.dtype(), from.layout(), over);
        let target = Walk::new(out.data(), to, over, over);
        // SAFETY: the walks cover the views, the ranges are disjoint, and the side taken as a run is contiguous.
        threads::split(over.len, MAX_PACKET, over.len, |range| unsafe {
            if over.contiguous {
                source.gather(range.start, range.len(), target.at(range.start), to);
            } else {
                target.scatter(range.start, range.len(), source.at(range.start), source.dtype());
            }
        });
    }
}

/// The elements in row-major order, in the memory of as many floats as they fill.
pub fn dense_copy<T: Float>(from: View<'_>) -> Scratch<T> {
    let mut dense = Scratch::<T>::new((from.len() * from.dtype().size()).div_ceil(size_of::<T>()));
    let strides = dense_strides(from.shape());
    let layout = Layout::new(from.shape(), &strides);
    // SAFETY: the scratch is aligned, and as large as the elements.
    copy(from, unsafe { Target::new(View::new(dense.as_mut_ptr().cast(), &layout, from.dtype()), false) });
    dense
}

/// The one functor with two results, which share a range reduction.
pub fn sin_cos<T: Float>(x: &[T], sines: &mut [T], cosines: &mut [T]) {
    #[inline(always)]
    fn on<L: Lane>(zero: L, x: &[L::Float], [sines, cosines]: [&mut [L::Float]; 2]) {
        for ((x, sines), cosines) in x.chunks(L::LEN).zip(sines.chunks_mut(L::LEN)).zip(cosines.chunks_mut(L::LEN)) {
            let (sine, cosine) = real::sin_cos(zero.load(x));
            sine.store(sines);
            cosine.store(cosines);
        }
    }
    threads::split_rows([sines, cosines], x.len(), MAX_PACKET, 6 * x.len(), |range, outputs| {
        with_lanes!(T, |zero| on(zero, &x[range], outputs));
    });
}
