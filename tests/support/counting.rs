//! An allocator that counts what each thread asks of it.
#![allow(dead_code, reason = "each test program reads some of the counts")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct Usage {
    /// Allocations and deallocations.
    pub calls: usize,
    /// Bytes: all that were asked for, those still held, and the most held at once.
    pub total: isize,
    pub live: isize,
    pub peak: isize,
}

const NONE: Usage = Usage { calls: 0, total: 0, live: 0, peak: 0 };

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(NONE) };
}

/// The bytes that all threads hold, and the most that they may.
static HELD: AtomicIsize = AtomicIsize::new(0);
static CAP: AtomicIsize = AtomicIsize::new(isize::MAX);

fn note(bytes: isize) {
    HELD.fetch_add(bytes, Relaxed);
    let Usage { calls, total, live, peak } = USAGE.get();
    USAGE.set(Usage {
        calls: calls + 1,
        total: total + bytes.max(0),
        live: live + bytes,
        peak: peak.max(live + bytes),
    });
}

/// Counts what `allocate` gives, unless it would pass the cap.
fn grant(layout: Layout, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let bytes = layout.size() as isize;
    let block = if bytes > CAP.load(Relaxed) - HELD.load(Relaxed) { std::ptr::null_mut() } else { allocate() };
    if !block.is_null() {
        note(bytes);
    }
    block
}

struct Counting;

// SAFETY: it only counts what it passes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        grant(layout, || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        grant(layout, || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What this thread has used since it last asked.
pub fn take_usage() -> Usage {
    USAGE.replace(NONE)
}

pub fn usage_of(work: impl FnOnce()) -> Usage {
    take_usage();
    work();
    take_usage()
}

/// The bytes that the whole process holds.
pub fn held() -> isize {
    HELD.load(Relaxed)
}

/// Refuses any request that would make the process hold more than this.
pub fn set_cap(bytes: isize) {
    CAP.store(bytes, Relaxed);
}
