//! The one loop that drives every elementwise functor.

use std::ptr;

use super::{Arithmetic, Cx, Lane};

/// The most inputs that a functor reads: three arguments, their result and its cotangent.
pub const MAX_INPUTS: usize = 5;

/// The most elements that the loop takes at once, and so how many a repeating input must hold.
pub const MAX_PACKET: usize = 64;

/// One run of a functor over contiguous elements.
#[derive(Clone, Copy)]
pub struct Job {
    /// Where each input starts. One may coincide with the output, but not overlap it otherwise.
    pub inputs: [*const u8; MAX_INPUTS],
    /// All ones for an input that advances; zero for one that repeats a single vector of equal elements.
    pub advance: [usize; MAX_INPUTS],
    /// Where the results go.
    pub output: *mut u8,
    /// The number of elements.
    pub len: usize,
    /// Whether to add to the output rather than overwrite it.
    pub accumulate: bool,
}

impl Job {
    /// A job whose inputs all advance and are yet to be set.
    #[inline]
    pub fn new(output: *mut u8, len: usize, accumulate: bool) -> Self {
        Self { inputs: [ptr::null(); MAX_INPUTS], advance: [usize::MAX; MAX_INPUTS], output, len, accumulate }
    }
}

/// A compiled functor for one element type. Its job's pointers must be valid for that type and length.
pub type Kernel = unsafe fn(&Job);

/// A real or complex vector, as the loop moves it from and to memory.
pub trait Packet: Arithmetic {
    /// Elements in a packet.
    const WIDTH: usize;
    /// Bytes in an element.
    const SIZE: usize;
    /// Reads `count` elements, or a whole packet if `FULL`. Other lanes are those of `self`.
    ///
    /// # Safety
    /// That many elements must be readable.
    unsafe fn fetch<const FULL: bool>(self, from: *const u8, count: usize) -> Self;
    /// Writes `count` elements, or a whole packet if `FULL`.
    ///
    /// # Safety
    /// That many elements must be writable.
    unsafe fn emit<const FULL: bool>(self, to: *mut u8, count: usize);
}

impl<L: Lane> Packet for L {
    const WIDTH: usize = L::LEN;
    const SIZE: usize = size_of::<L::Float>();

    #[inline(always)]
    unsafe fn fetch<const FULL: bool>(self, from: *const u8, count: usize) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { if FULL { self.read(from.cast()) } else { self.read_first(from.cast(), count) } }
    }

    #[inline(always)]
    unsafe fn emit<const FULL: bool>(self, to: *mut u8, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { if FULL { self.write(to.cast()) } else { self.write_first(to.cast(), count) } }
    }
}

impl<L: Lane> Packet for Cx<L> {
    const WIDTH: usize = L::LEN;
    const SIZE: usize = 2 * size_of::<L::Float>();

    #[inline(always)]
    unsafe fn fetch<const FULL: bool>(self, from: *const u8, count: usize) -> Self {
        // SAFETY: each element is two floats.
        let floats = unsafe { std::slice::from_raw_parts(from.cast(), 2 * if FULL { L::LEN } else { count }) };
        let (low, high) = floats.split_at(floats.len().min(L::LEN));
        let (re, im) = self.re.load(low).deinterleave(self.re.load(high));
        Self { re, im }
    }

    #[inline(always)]
    unsafe fn emit<const FULL: bool>(self, to: *mut u8, count: usize) {
        // SAFETY: each element is two floats.
        let floats = unsafe { std::slice::from_raw_parts_mut(to.cast(), 2 * if FULL { L::LEN } else { count }) };
        let (low, high) = floats.split_at_mut(floats.len().min(L::LEN));
        let (first, second) = self.re.interleave(self.im);
        first.store(low);
        second.store(high);
    }
}

/// Runs `functor` on the first `arity` inputs of a job. Loads that it does not use are compiled away.
///
/// Whole packets and the masked tail share one copy of the functor, which halves the time to build the library.
///
/// # Safety
/// The job's pointers must be valid for its length, in elements of `P`.
#[inline(always)]
pub unsafe fn run<P: Packet>(witness: P, job: &Job, arity: usize, functor: impl Fn([P; MAX_INPUTS]) -> P) {
    const { assert!(P::WIDTH <= MAX_PACKET) };
    let Job { inputs, advance, output, len, accumulate } = *job;
    // An ordinary number in the idle lanes keeps a tail off the functions' rare paths.
    let idle = witness.lit(0.5);
    let mut done = 0;
    while done < len {
        let (offset, left) = (done * P::SIZE, len - done);
        let mut args = [idle; MAX_INPUTS];
        // SAFETY: `left` elements remain in each advancing stream, and a repeating one holds as many or a packet.
        unsafe {
            if left >= P::WIDTH {
                for i in 0..arity {
                    args[i] = idle.fetch::<true>(inputs[i].add(offset & advance[i]), left);
                }
            } else {
                for i in 0..arity {
                    args[i] = idle.fetch::<false>(inputs[i].add(offset & advance[i]), left);
                }
            }
            let (result, to) = (functor(args), output.add(offset));
            if left >= P::WIDTH {
                if accumulate { result + idle.fetch::<true>(to, left) } else { result }.emit::<true>(to, left);
            } else {
                if accumulate { result + idle.fetch::<false>(to, left) } else { result }.emit::<false>(to, left);
            }
        }
        done += P::WIDTH;
    }
}
