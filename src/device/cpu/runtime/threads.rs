//! The one fork function, on worker threads that spin briefly and then sleep.
//!
//! Part `i` of every fork goes to the same thread, so rows stay in the cache that last held them.

#![expect(unsafe_code)]

use std::any::Any;
use std::marker::PhantomData;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{hint, mem, ptr, slice, thread};

use crate::device::cpu::memory::scratch::free_idle_scratch;
use crate::device::cpu::runtime::pace;
use crate::num::Isa;

/// The least work that pays for a thread, in additions of two floats: a few microseconds.
const PART_COST: usize = 60_000;
/// The same, while the data is spread over the threads' caches: fetching it all to one would cost more than a fork.
const SPREAD_PART_COST: usize = 8_000;
/// How long a worker waits for the next fork that pays before it sleeps.
const SPIN: Duration = Duration::from_micros(200);
/// How often a worker frees the large scratch buffers that it has not needed meanwhile.
const TIDY: Duration = Duration::from_secs(1);
/// Bare WebAssembly has no threads, nor the clock that would time them.
const MAX_THREADS: usize = if cfg!(all(target_family = "wasm", target_os = "unknown")) { 1 } else { 256 };

/// Zero until it is first read or set.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// Whether that is the user's number.
static IS_CHOSEN: AtomicBool = AtomicBool::new(false);
/// Null until this process first needs its [`workers`].
static WORKERS: AtomicPtr<Mutex<Vec<Worker>>> = AtomicPtr::new(ptr::null_mut());
/// How many threads the last fork that paid for itself had, until its workers sleep.
static SPREAD: AtomicUsize = AtomicUsize::new(1);

/// Sets how many threads an op may use, the caller's included. Results do not depend on it.
///
/// The default is the environment variable `WENGERT_THREADS`, or else the number of cores available.
///
/// # Panics
/// If `count` is 0.
#[track_caller]
pub fn set_threads(count: usize) {
    assert!(count > 0, "set_threads needs at least one thread");
    THREADS.store(count.min(MAX_THREADS), Relaxed);
    IS_CHOSEN.store(true, Relaxed);
}

/// Takes a part of the cores that this many processes have in common, unless the user has chosen a number.
#[cfg(feature = "mpi")]
pub fn share_cores(processes: usize) {
    let all = threads();
    if !IS_CHOSEN.load(Relaxed) {
        THREADS.store((all / processes).max(1), Relaxed);
    }
}

/// How many threads an op may use. See [`set_threads`].
pub fn threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let count: NonZero<usize> = match std::env::var("WENGERT_THREADS").unwrap_or_default().as_str() {
            "" => thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            text => {
                IS_CHOSEN.store(true, Relaxed);
                text.parse().unwrap_or_else(|_| panic!("WENGERT_THREADS is {text:?}, not a positive integer"))
            }
        };
        _ = THREADS.compare_exchange(0, count.get().min(MAX_THREADS), Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

/// Whether work of this cost pays for a second thread.
#[inline]
pub fn pays(cost: usize) -> bool {
    cost >= 2 * PART_COST
}

/// Whether work of this cost might be shared just now. No result may depend on it.
#[inline]
pub fn is_large(cost: usize) -> bool {
    cost >= 2 * SPREAD_PART_COST && (pays(cost) || SPREAD.load(Relaxed) > 1)
}

/// The cost to state for a pass over weights or their gradients.
///
/// After a step that ran on one thread they are all in its cache, and moving them there and back costs more than
/// sharing all but the largest of such passes saves.
pub fn over_weights(cost: usize) -> usize {
    cost.min(2 * PART_COST - 1).max(cost / 8)
}

/// Covers `0..len` with ranges that start at multiples of `grain`, on as many threads as `cost` pays for.
#[inline]
pub fn split(len: usize, grain: usize, cost: usize, work: impl Fn(Range<usize>) + Sync) {
    if is_large(cost) { split_erased(len, grain, cost, &work) } else { work(0..len) }
}

/// [`split`], compiled once for all work.
#[inline(never)]
pub fn split_erased(len: usize, grain: usize, cost: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let grains = len.div_ceil(grain);
    let following = (cost / SPREAD_PART_COST).min(SPREAD.load(Relaxed));
    let parts = (cost / PART_COST).max(following).min(threads()).min(grains);
    let start = |part: usize| ((grains * part).div_ceil(parts) * grain).min(len);
    if parts < 2 {
        return work(0..len);
    }
    pace::offer(cost, pays(cost), threads(), |may_fork| {
        if !(may_fork && fork(parts, pays(cost), &|part| work(start(part)..start(part + 1)))) {
            work(0..len);
        }
    });
}

/// Like [`split`], for outputs that each consist of `rows` equal rows. `work` gets its own rows of each.
#[inline]
pub fn split_rows<T: Send, const N: usize>(
    outputs: [&mut [T]; N],
    rows: usize,
    grain: usize,
    cost: usize,
    work: impl Fn(Range<usize>, [&mut [T]; N]) + Sync,
) {
    if is_large(cost) && rows > 0 {
        // A closure here would be built anew for each kind of work.
        let mut widths = [0; N];
        for i in 0..N {
            widths[i] = outputs[i].len() / rows;
        }
        split_chunks(outputs, widths, rows, grain, cost, &work)
    } else {
        work(0..rows, outputs)
    }
}

type ChunkWork<'a, T, const N: usize> = &'a (dyn Fn(Range<usize>, [&mut [T]; N]) + Sync);

/// Like [`split_rows`], for `count` chunks of the given sizes. Those at the end of an output may be short or empty.
#[inline(never)]
pub fn split_chunks<T: Send, const N: usize>(
    outputs: [&mut [T]; N],
    sizes: [usize; N],
    count: usize,
    grain: usize,
    cost: usize,
    work: ChunkWork<'_, T, N>,
) {
    let outputs = outputs.map(Disjoint::new);
    split_erased(count, grain, cost, &|range| {
        let own = std::array::from_fn(|i| {
            let offset = |chunk: usize| chunk.saturating_mul(sizes[i]).min(outputs[i].len);
            let (start, end) = (offset(range.start), offset(range.end));
            // SAFETY: the ranges are disjoint.
            unsafe { outputs[i].part(start, end - start) }
        });
        work(range, own);
    });
}

/// Like [`split`], for outputs whose rows lie in no order. Each comes with its width, and with a table that says to which
/// index in `0..count` each row belongs.
pub fn split_owned<T: Send, const N: usize>(
    outputs: [(&mut [T], usize, &[usize]); N],
    count: usize,
    cost: usize,
    work: impl Fn(Range<usize>, [OwnedRows<'_, T>; N]) + Sync,
) {
    let outputs = outputs.map(|(elements, width, owners)| (Disjoint::new(elements), width, owners));
    split_erased(count, 1, cost, &|own| {
        let rows =
            outputs.each_ref().map(|(all, width, owners)| OwnedRows { all, width: *width, owners, own: own.clone() });
        work(own, rows);
    });
}

/// The rows of an output that belong to one thread.
pub struct OwnedRows<'a, T> {
    all: &'a Disjoint<'a, T>,
    width: usize,
    owners: &'a [usize],
    own: Range<usize>,
}

impl<T> OwnedRows<'_, T> {
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(self.own.contains(&self.owners[row]));
        // SAFETY: the threads' ranges are disjoint, so no other has this row, and this one has one row at a time.
        unsafe { self.all.part(row.saturating_mul(self.width), self.width) }
    }
}

/// A slice that hands out parts of itself through a shared reference.
struct Disjoint<'a, T> {
    data: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: whoever takes a part vouches that no other thread has it.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    fn new(elements: &'a mut [T]) -> Self {
        Self { data: elements.as_mut_ptr(), len: elements.len(), borrow: PhantomData }
    }

    /// `len` elements from `start` on.
    ///
    /// # Safety
    /// No other part that is in use may overlap it.
    #[inline(always)]
    unsafe fn part(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: it is within the slice, and the caller has it alone.
        unsafe { slice::from_raw_parts_mut(self.data.add(start), len) }
    }
}

struct Task<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    isa: Isa,
    pays: bool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Task<'_> {
    /// Never unwinds, since other threads may be borrowing the caller's stack.
    fn run(&self, part: usize) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| self.isa.run(|| (self.work)(part)))) {
            let earlier = self.panic.lock().expect("nothing panics under this lock").replace(payload);
            // Dropping a payload may panic in turn.
            catch_unwind(AssertUnwindSafe(|| drop(earlier))).unwrap_or_else(mem::forget);
        }
    }
}

/// Null while the worker is idle, `TAKEN` while it works, and otherwise a task that it has not started.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox(AtomicPtr<Task<'static>>);
const TAKEN: *mut Task<'static> = ptr::without_provenance_mut(1);

struct Worker {
    mailbox: Arc<Mailbox>,
    thread: thread::Thread,
}

impl Worker {
    fn spawn(part: usize) -> Option<Self> {
        let mailbox = Arc::<Mailbox>::default();
        let own = Arc::clone(&mailbox);
        let handle = thread::Builder::new().name(format!("wengert-{part}")).spawn(move || serve(&own.0, part));
        Some(Self { mailbox, thread: handle.ok()?.thread().clone() })
    }
}

fn serve(mailbox: &AtomicPtr<Task<'static>>, part: usize) {
    let (mut idle_since, mut tidied, mut may_hold_scratch) = (Instant::now(), Instant::now(), false);
    loop {
        for _ in 0..64 {
            let task = mailbox.load(Relaxed);
            if !task.is_null() && mailbox.compare_exchange(task, TAKEN, Acquire, Relaxed).is_ok() {
                // SAFETY: `fork` keeps the task alive until the mailbox is null again.
                let task = unsafe { &*task };
                let pays = task.pays;
                task.run(part);
                mailbox.store(ptr::null_mut(), Release);
                may_hold_scratch = true;
                // Forks that only follow the data must not keep one another going.
                if pays {
                    idle_since = Instant::now();
                }
            }
            hint::spin_loop();
        }
        if idle_since - tidied >= TIDY {
            (tidied, may_hold_scratch) = (idle_since, free_idle_scratch());
        }
        if idle_since.elapsed() > SPIN {
            SPREAD.fetch_min(part, Relaxed);
            if may_hold_scratch {
                thread::park_timeout(TIDY)
            } else {
                thread::park()
            }
            idle_since = Instant::now();
        }
    }
}

/// Whoever holds the lock may fork. Everyone else, a worker or another of the user's threads, works alone.
fn workers() -> &'static Mutex<Vec<Worker>> {
    if WORKERS.load(Acquire).is_null() {
        #[cfg(unix)]
        start_afresh_in_child_processes();
        // A thread that loses this race leaks a few words.
        _ = WORKERS.compare_exchange(ptr::null_mut(), Box::into_raw(Box::default()), AcqRel, Acquire);
    }
    // SAFETY: it is set by now, and a pool is never freed.
    unsafe { &*WORKERS.load(Acquire) }
}

/// The system's `fork` copies the pool, perhaps locked, but none of its threads.
#[cfg(unix)]
fn start_afresh_in_child_processes() {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> std::ffi::c_int;
    }
    extern "C" fn in_child() {
        WORKERS.store(ptr::null_mut(), Relaxed);
        SPREAD.store(1, Relaxed);
        pace::forget_other_threads();
    }
    // SAFETY: the handler takes no lock and allocates nothing, and running it twice does no harm.
    unsafe { pthread_atfork(None, None, Some(in_child)) };
}

/// Runs `work` on each of `0..parts`, or does nothing and returns false if the pool is not to be had.
fn fork(parts: usize, pays: bool, work: &(dyn Fn(usize) + Sync)) -> bool {
    // Workers keep the default mode, so under another they would give other bits. One started now would inherit it.
    if !has_default_float_mode() {
        return false;
    }
    let Ok(mut workers) = workers().try_lock() else { return false };
    while workers.len() < parts - 1 {
        let Some(worker) = Worker::spawn(workers.len() + 1) else { return false };
        workers.push(worker);
    }
    if pays {
        SPREAD.store(parts, Relaxed);
    }
    let task = Task { work, isa: Isa::current(), pays, panic: Mutex::new(None) };
    let posted = ptr::from_ref(&task).cast_mut().cast::<Task<'static>>();
    for worker in &workers[..parts - 1] {
        worker.mailbox.0.store(posted, Release);
        worker.thread.unpark();
    }
    task.run(0);
    for (worker, part) in workers.iter().zip(1..parts) {
        // A worker that has not started may be waiting for a core, so its part is taken back.
        if worker.mailbox.0.compare_exchange(posted, ptr::null_mut(), Relaxed, Relaxed).is_ok() {
            task.run(part);
        }
    }
    for worker in &workers[..parts - 1] {
        let mut spins = 0_u32;
        while !worker.mailbox.0.load(Acquire).is_null() {
            spins = spins.saturating_add(1);
            if spins < 4096 { hint::spin_loop() } else { thread::yield_now() }
        }
    }
    drop(workers);
    if let Some(payload) = task.panic.into_inner().expect("nothing panics under this lock") {
        resume_unwind(payload);
    }
    true
}

/// Whether this thread rounds to the nearest, keeps subnormals and traps nothing. A C library may have changed that.
///
/// Rust calls such a change undefined behaviour (see `_mm_setcsr`), so the controls are only ever read.
#[inline]
fn has_default_float_mode() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        /// The bits of MXCSR that record past exceptions, and those that mask them.
        const STATUS: u32 = 0x3f;
        const MASKS: u32 = 0x1f80;
        let mut bits = 0_u32;
        // SAFETY: it writes these four bytes and nothing else.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits & !STATUS == MASKS
    }
    #[cfg(target_arch = "aarch64")]
    {
        let bits: u64;
        // SAFETY: it only reads a register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
        bits == 0
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_any_part_reaches_the_caller_and_spares_the_pool() {
        for failing in 0..3 {
            // Another test may hold the pool, and then nothing runs.
            let forked = || while !fork(3, true, &|part| assert_ne!(part, failing)) {};
            assert!(catch_unwind(forked).is_err());
        }
        let total = AtomicUsize::new(0);
        while !fork(3, true, &|part| _ = total.fetch_add(1 << part, Relaxed)) {}
        assert_eq!(total.into_inner(), 0b111);
    }

    #[test]
    fn a_payload_that_panics_when_dropped_cuts_no_fork_short() {
        struct Volatile;
        impl Drop for Volatile {
            fn drop(&mut self) {
                panic!("a payload was dropped");
            }
        }
        let started = AtomicUsize::new(0);
        let work = |_| {
            started.fetch_add(1, Relaxed);
            std::panic::panic_any(Volatile)
        };
        let payload = mem::ManuallyDrop::new(catch_unwind(|| while !fork(4, true, &work) {}).unwrap_err());
        assert!(payload.is::<Volatile>());
        assert_eq!(started.into_inner(), 4);
        while !fork(4, true, &|_| ()) {}
    }
}
