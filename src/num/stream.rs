//! The one loop that drives every elementwise functor.

#![expect(unsafe_code)]

use std::ptr;

use super::halves::{converts, read_as, write_as};
#[cfg(feature = "gpu")]
use super::shader::Traced;
use super::{Arithmetic, Cx, DType, Element, Float, HostLanes, Lanes, Plain, Twin, inlined, with_lanes};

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
    /// For a body that [mixes](Body::MIXES), a bit for each input and then the output that holds only real parts.
    pub reals: u8,
}

impl Job {
    /// A job whose inputs all advance and are yet to be set.
    #[inline]
    pub fn new(output: *mut u8, len: usize, accumulate: bool) -> Self {
        Self { inputs: [ptr::null(); MAX_INPUTS], advance: [usize::MAX; MAX_INPUTS], output, len, accumulate, reals: 0 }
    }
}

/// A compiled functor for one element type. Its job's pointers must be valid for that type and length.
pub type Kernel = unsafe fn(&Job);

/// The type of each input of a job, and then of its output.
pub type Types = [DType; MAX_INPUTS + 1];

/// A [`Kernel`] for `f32` that converts the streams of a half type in registers. It needs
/// [`has_half_vectors`](super::has_half_vectors), and a job that overwrites its output. That may be an input only if the
/// job is of whole packets.
pub type HalfKernel = unsafe fn(&Job, Types);

/// Evaluates `$work` with `$i` as each input whose bit is set. It is not a loop, so that the inputs that are not read
/// vanish as soon as it is inlined.
macro_rules! each_input {
    ($reads:expr, |$i:ident| $work:expr) => { each_input!(@ $reads, $i, $work, 0 1 2 3 4) };
    (@ $reads:expr, $i:ident, $work:expr, $($n:literal)*) => {$(if $reads & 1 << $n != 0 { const $i: usize = $n; $work })*};
}

/// A real or complex vector, as the loop moves it from and to memory.
trait Packet: Arithmetic {
    /// Its floats in the order of memory.
    type Floats: HostLanes;
    /// Floats in an element.
    const PARTS: usize;
    /// Elements in a packet.
    const WIDTH: usize = Self::Floats::LEN / Self::PARTS;
    /// Puts it in the order of memory.
    fn to_floats(self) -> Self::Floats;
    /// The reverse of [`to_floats`](Self::to_floats).
    fn from_floats(floats: Self::Floats) -> Self;
}

impl<L: HostLanes> Packet for L {
    type Floats = L;
    const PARTS: usize = 1;
    inlined! {
        to_floats(self) -> L = self;
        from_floats(floats: L) -> L = floats;
    }
}

impl<L: HostLanes> Packet for Cx<L> {
    type Floats = Twin<L>;
    const PARTS: usize = 2;
    inlined! {
        to_floats(self) -> Twin<L> = { let (low, high) = self.re.interleave(self.im); Twin(low, high) };
        from_floats(floats: Twin<L>) -> Self = { let (re, im) = floats.0.deinterleave(floats.1); Self { re, im } };
    }
}

/// What the loop computes. Its functions must be `#[inline(always)]`.
pub trait Body {
    /// The time of one element, in additions.
    const COST: usize;
    /// Whether its complex loop takes streams of real numbers as they are.
    const MIXES: bool;
    /// Whether it gets a [`HalfKernel`], because staging half types would cost more than its arithmetic.
    const TAKES_HALVES: bool = false;
    /// A bit for each input that it uses, on real numbers and on complex ones.
    const READS: [u8; 2];
    fn real<L: Lanes>(inputs: [L; MAX_INPUTS]) -> L;
    fn complex<L: Lanes>(inputs: [Cx<L>; MAX_INPUTS]) -> Cx<L>;
}

#[cfg(feature = "gpu")]
type Formula<A> = Option<fn([A; MAX_INPUTS]) -> A>;

/// A [`Body`] on the lanes that write a shader.
#[cfg(feature = "gpu")]
#[derive(Clone, Copy)]
pub struct Formulas {
    pub real: Formula<Traced>,
    pub fast: Formula<Traced<true>>,
    pub complex: Formula<Cx<Traced>>,
    /// See [`Body::READS`].
    pub reads: [u8; 2],
}

/// A `Body`'s loop in each type that it exists for.
pub struct Functor {
    /// For `F32`, `F64`, `C32` and `C64`.
    kernels: [Option<Kernel>; 4],
    fast: Option<Kernel>,
    halves: Option<HalfKernel>,
    /// See `Body::COST`.
    pub cost: usize,
    mixes: bool,
    arity: usize,
    #[cfg(feature = "gpu")]
    pub(crate) formulas: Formulas,
}

impl Functor {
    pub(crate) const NONE: Self = Self {
        kernels: [None; 4],
        fast: None,
        halves: None,
        cost: 0,
        mixes: false,
        arity: 0,
        #[cfg(feature = "gpu")]
        formulas: Formulas { real: None, fast: None, complex: None, reads: [0; 2] },
    };

    /// The loops are built together with others of the same `Group`.
    pub(crate) const fn of<Group, B: Body>(real: bool, complex: bool, fast: bool) -> Self {
        let arity = (u8::BITS - (B::READS[0] | B::READS[1]).leading_zeros()) as usize;
        let mut functor = Self { cost: B::COST, mixes: B::MIXES, arity, ..Self::NONE };
        if real {
            functor.kernels[DType::F32 as usize] = Some(<Group as Kernels<B>>::real::<f32, false>);
            functor.kernels[DType::F64 as usize] = Some(<Group as Kernels<B>>::real::<f64, false>);
            functor.fast = if fast { Some(<Group as Kernels<B>>::real::<f32, true>) } else { functor.kernels[0] };
            if B::TAKES_HALVES {
                functor.halves = Some(<Group as Kernels<B>>::halves);
            }
        }
        if complex {
            functor.kernels[DType::C32 as usize] = Some(<Group as Kernels<B>>::complex::<f32>);
            functor.kernels[DType::C64 as usize] = Some(<Group as Kernels<B>>::complex::<f64>);
        }
        #[cfg(feature = "gpu")]
        {
            functor.formulas = Formulas {
                real: if real { Some(B::real) } else { None },
                fast: if real && fast { Some(B::real) } else { None },
                complex: if complex { Some(B::complex) } else { None },
                reads: B::READS,
            };
        }
        functor
    }

    /// The loop that computes in `dtype`.
    #[inline]
    pub(crate) fn kernel(&self, dtype: DType, fast: bool) -> Option<Kernel> {
        if fast && dtype == DType::F32 { self.fast } else { self.kernels[dtype as usize] }
    }

    /// See [`Body::TAKES_HALVES`].
    #[inline]
    pub(crate) fn half_kernel(&self) -> Option<HalfKernel> {
        self.halves
    }

    /// See [`Body::MIXES`].
    #[inline]
    pub(crate) fn mixes(&self) -> bool {
        self.mixes
    }

    /// Its loops read no input beyond so many.
    #[inline]
    pub(crate) fn arity(&self) -> usize {
        self.arity
    }

    /// The value at one point.
    pub(crate) fn at<T: Element>(&self, arguments: impl Iterator<Item = T>) -> T {
        let (mut x, mut y) = ([T::default(); MAX_INPUTS], T::default());
        x.iter_mut().zip(arguments).for_each(|(x, argument)| *x = argument);
        let kernel = self.kernel(T::DTYPE, false).expect("the rule is defined for this type");
        let inputs = x.each_ref().map(|x| ptr::from_ref(x).cast());
        // SAFETY: each pointer is to one element of the kernel's type.
        unsafe { kernel(&Job { inputs, ..Job::new((&raw mut y).cast(), 1, false) }) };
        y
    }
}

/// The [`Kernel`]s of `B`. They are methods because the compiler groups code by the module of `Self`, and builds the
/// groups in parallel.
trait Kernels<B: Body> {
    unsafe fn real<T: Float, const FAST: bool>(job: &Job) {
        // One number is stored whole, since the next op would have to wait for a masked store.
        if const { B::COST <= 2 } && job.len == 1 {
            // SAFETY: passed on from the caller.
            return unsafe { run::<_, B>(Plain::<T, FAST>::default(), &Job { len: 1, ..*job }) };
        }
        // SAFETY: passed on from the caller.
        with_lanes!(T, FAST, |zero| unsafe { run_real::<_, B>(zero, job) })
    }

    unsafe fn halves(job: &Job, types: Types) {
        // SAFETY: passed on from the caller.
        unsafe {
            if job.len < MAX_PACKET {
                return run_padded(Self::halves, job, types);
            }
            with_lanes!(f32, |zero| run_halves::<_, B>(zero, job, types))
        }
    }

    unsafe fn complex<T: Float>(job: &Job) {
        // SAFETY: passed on from the caller.
        with_lanes!(T, |zero| unsafe {
            if const { B::MIXES } { run_mixed::<_, B>(zero, job) } else { run_complex::<_, B>(zero, job) }
        })
    }
}

impl<Group, B: Body> Kernels<B> for Group {}

/// A long formula in `f32` takes several vectors at a time. In `f64` that gains too little for its build time, and so
/// it does for a special function.
#[inline(always)]
unsafe fn run_real<L: HostLanes, B: Body>(zero: L, job: &Job) {
    // SAFETY: passed on from the caller.
    unsafe {
        if const { L::SINGLE && matches!(B::COST, 3..20) && L::LEN >= 16 } {
            run::<_, B>(Twin(Twin(zero, zero), Twin(zero, zero)), job)
        } else if const { L::SINGLE && matches!(B::COST, 3..20) && L::LEN > 1 } {
            run::<_, B>(Twin(zero, zero), job)
        } else {
            run::<_, B>(zero, job)
        }
    }
}

/// Runs `B` over a job.
///
/// This is built some thousand times, so its size decides how long the library takes to build. That is why whole
/// packets and the masked tail share one copy of the body, and why the rest is generic over the packet alone.
///
/// # Safety
/// The job's pointers must be valid for its length, in floats of `L`.
#[inline(always)]
unsafe fn run<L: HostLanes, B: Body>(zero: L, job: &Job) {
    const { assert!(L::LEN <= MAX_PACKET) };
    // Field by field, since reading the flag as a word would wait for the caller's store of one byte.
    let (job, mut done) = (Job { accumulate: job.accumulate, ..*job }, 0);
    while done < job.len {
        // SAFETY: passed on from the caller.
        unsafe { emit(B::real(fetch(zero, &job, done, const { B::READS[0] })), &job, done) };
        done += L::LEN;
    }
}

/// Like [`run`], on complex numbers.
///
/// # Safety
/// As for [`run`], with complex elements.
#[inline(always)]
unsafe fn run_complex<L: HostLanes, B: Body>(zero: L, job: &Job) {
    let (job, mut done) = (Job { accumulate: job.accumulate, ..*job }, 0);
    while done < job.len {
        // SAFETY: passed on from the caller.
        unsafe { emit(B::complex(fetch(Cx::new(zero, zero), &job, done, const { B::READS[1] })), &job, done) };
        done += L::LEN;
    }
}

/// Like [`run_complex`], for a function between complex numbers and real ones: it takes the job's `reals` as they are.
///
/// # Safety
/// As for [`run`], with real elements in those streams.
#[inline(always)]
unsafe fn run_mixed<L: HostLanes, B: Body>(zero: L, job: &Job) {
    let (job, mut done) = (Job { accumulate: job.accumulate, reals: job.reals, ..*job }, 0);
    let reads = const { B::READS[1] };
    while done < job.len {
        // SAFETY: passed on from the caller.
        unsafe {
            let mut inputs = fetch(Cx::new(zero, zero), &job, done, reads & !job.reals);
            let reals = fetch(zero, &job, done, reads & job.reals);
            each_input!(reads & job.reals, |I| inputs[I] = Cx::new(reals[I], zero));
            let results = B::complex(inputs);
            if job.reals >> MAX_INPUTS == 0 { emit(results, &job, done) } else { emit(results.re, &job, done) }
        }
        done += L::LEN;
    }
}

/// Like [`run`] on `f32`, with streams of these types. The last packet overlaps the one before it.
///
/// # Safety
/// As for a [`HalfKernel`], and the job must have at least [`MAX_PACKET`] elements.
#[inline(always)]
unsafe fn run_halves<L: HostLanes, B: Body>(zero: L, job: &Job, types: Types) {
    if const { converts(L::LEN) } {
        let (job, mut done) = (*job, 0);
        let sizes = sizes_of(types);
        while done < job.len {
            let (start, mut inputs) = (done.min(job.len - 2 * L::LEN), [Twin(zero, zero); MAX_INPUTS]);
            // SAFETY: an advancing stream has two vectors from there on, and a repeating one has a packet.
            unsafe {
                each_input!(const { B::READS[0] }, |I| {
                    inputs[I] = read_as(zero, job.inputs[I].add((start * sizes[I]) & job.advance[I]), types[I]);
                });
                write_as(B::real(inputs), job.output.add(start * sizes[MAX_INPUTS]), types[MAX_INPUTS]);
            }
            done += 2 * L::LEN;
        }
    } else {
        unreachable!("the instruction set has no vectors of half types");
    }
}

/// It is not generic, and so is optimized once for all loops.
#[inline]
fn sizes_of(types: Types) -> [usize; MAX_INPUTS + 1] {
    types.map(|dtype| if dtype.is_half() { 2 } else { 4 })
}

/// Runs a job of less than a packet on copies that fill one.
///
/// # Safety
/// As for a [`HalfKernel`].
#[inline(never)]
unsafe fn run_padded(kernel: HalfKernel, job: &Job, types: Types) {
    let mut room = [[0_u32; MAX_PACKET]; MAX_INPUTS + 1];
    let blocks = room.each_mut().map(|block| block.as_mut_ptr().cast::<u8>());
    let mut padded = Job::new(blocks[MAX_INPUTS], MAX_PACKET, false);
    // SAFETY: each stream that is set has `len` elements, and a block has room for a packet.
    unsafe {
        for (i, input) in job.inputs.iter().enumerate().filter(|(_, input)| !input.is_null()) {
            input.copy_to_nonoverlapping(blocks[i], job.len * types[i].size());
            padded.inputs[i] = blocks[i];
        }
        kernel(&padded, types);
        job.output.copy_from_nonoverlapping(padded.output, job.len * types[MAX_INPUTS].size());
    }
}

/// The offset in bytes of element `done`, and how many floats are left unless they fill a packet.
#[inline(always)]
fn position<P: Packet>(job: &Job, done: usize) -> (usize, Option<usize>) {
    let left = job.len - done;
    let is_tail = const { P::WIDTH > 1 } && left < P::WIDTH;
    (done * P::PARTS * size_of::<<P::Floats as Lanes>::Float>(), if is_tail { Some(left * P::PARTS) } else { None })
}

/// Marks a branch to be laid out off the loop's straight path.
#[cold]
#[inline]
fn rarely() {}

/// An ordinary number, which in the idle lanes keeps a tail off the functions' rare paths.
const IDLE: f64 = 0.5;

/// The packets that start at element `done`, of the inputs whose bits are set.
///
/// # Safety
/// As for [`run`], and `done` must be below the length.
#[inline(always)]
unsafe fn fetch<P: Packet>(witness: P, job: &Job, done: usize, reads: u8) -> [P; MAX_INPUTS] {
    let (idle, (offset, tail)) = (witness.to_floats().lit(IDLE), position::<P>(job, done));
    let (mut floats, mut packets) = ([idle; MAX_INPUTS], [witness; MAX_INPUTS]);
    // SAFETY: an advancing stream has the elements that are left, and a repeating one as many or a packet.
    unsafe {
        if let Some(count) = tail {
            rarely();
            each_input!(reads, |I| floats[I] =
                idle.read_first(job.inputs[I].add(offset & job.advance[I]).cast(), count));
        } else {
            each_input!(reads, |I| floats[I] = idle.read(job.inputs[I].add(offset & job.advance[I]).cast()));
        }
    }
    each_input!(reads, |I| packets[I] = P::from_floats(floats[I]));
    packets
}

/// Stores or adds the results that start at element `done`.
///
/// # Safety
/// As for [`fetch`].
#[inline(always)]
unsafe fn emit<P: Packet>(results: P, job: &Job, done: usize) {
    let (floats, (offset, tail)) = (results.to_floats(), position::<P>(job, done));
    // SAFETY: the output has the elements that are left.
    unsafe {
        let (idle, to) = (floats.lit(IDLE), job.output.add(offset).cast());
        if let Some(count) = tail {
            rarely();
            if job.accumulate { floats + idle.read_first(to, count) } else { floats }.write_first(to, count);
        } else {
            if job.accumulate { floats + idle.read(to) } else { floats }.write(to);
        }
    }
}
