//! An allocator that counts what each thread asks of it.
#![allow(dead_code, reason = "each test program reads some of the counts")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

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

fn note(bytes: isize) {
    let Usage { calls, total, live, peak } = USAGE.get();
    USAGE.set(Usage {
        calls: calls + 1,
        total: total + bytes.max(0),
        live: live + bytes,
        peak: peak.max(live + bytes),
    });
}

struct Counting;

// SAFETY: it only counts what it passes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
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
