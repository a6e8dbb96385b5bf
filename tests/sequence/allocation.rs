//! A warm step leaves the allocator alone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use wengert::prelude::*;

use crate::machines::Everything;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, data: *mut u8, layout: Layout) {
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(data, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_warm_step_does_not_allocate() {
    // Attention takes another path for very few queries.
    for times in [3, 7] {
        let (mut params, mut adam) = (Params::new(0), Adam::new(1e-3));
        let model = Everything::new(&mut params, 3, times);
        let mut allocations = |steps: usize| {
            let before = ALLOCATIONS.get();
            (0..steps).for_each(|_| _ = adam.step(&mut params, |tape| model.loss(tape)).unwrap());
            ALLOCATIONS.get() - before
        };
        assert!(allocations(8) > 0);
        assert_eq!(allocations(8), 0);
    }
}
