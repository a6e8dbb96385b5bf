//! What passes between the caller and the pool's threads: panics, but not the floating-point mode.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wengert::prelude::*;

use super::alone::alone;
use crate::errors::message_of;

static WORKER_HAS_RUN: AtomicBool = AtomicBool::new(false);
static WORKERS_PANIC: AtomicBool = AtomicBool::new(false);

fn note_thread() {
    if std::thread::current().name().is_some_and(|name| name.starts_with("wengert-")) {
        WORKER_HAS_RUN.store(true, Relaxed);
        assert!(!WORKERS_PANIC.load(Relaxed), "a worker has failed");
    }
}

elementwise! {
    Shrunk(x) = { note_thread(); x * 1e-20 };
}

/// Products that are subnormal, some of them from a worker. The caller takes back a part that no worker has started.
fn subnormal_products() -> Vec<f32> {
    WORKER_HAS_RUN.store(false, Relaxed);
    loop {
        let products = Tape::new().full([1 << 18], 1e-20_f32).map(Shrunk).to_vec();
        if WORKER_HAS_RUN.load(Relaxed) {
            return products;
        }
    }
}

#[test]
fn a_panic_on_a_worker_reaches_the_caller_and_spares_the_next_op() {
    alone(256, 120, || {
        wengert::set_threads(3);
        WORKERS_PANIC.store(true, Relaxed);
        assert_eq!(message_of(subnormal_products), "a worker has failed");
        WORKERS_PANIC.store(false, Relaxed);
        assert!(subnormal_products().iter().all(|&x| x == 1e-20 * 1e-20));
    });
}

#[cfg(target_arch = "x86_64")]
#[test]
#[expect(deprecated, reason = "another way to the register than the library's")]
fn the_callers_floating_point_mode_stays_as_it_is_and_reaches_no_worker() {
    use std::arch::x86_64::{_MM_EXCEPT_MASK, _MM_FLUSH_ZERO_ON, _mm_getcsr, _mm_setcsr};
    alone(256, 120, || {
        wengert::set_threads(3);
        // SAFETY: it only reads a register.
        let mode = || unsafe { _mm_getcsr() } & !_MM_EXCEPT_MASK;
        let usual = mode();
        for chosen in [usual | _MM_FLUSH_ZERO_ON, usual, usual | _MM_FLUSH_ZERO_ON] {
            // SAFETY: this process runs nothing but this test, which plays a C library that sets the mode.
            unsafe { _mm_setcsr(chosen) };
            if chosen == usual {
                assert!(subnormal_products().iter().all(|x| x.to_bits() == (1e-20 * 1e-20_f32).to_bits()));
            } else {
                WORKER_HAS_RUN.store(false, Relaxed);
                for _ in 0..50 {
                    assert!(
                        Tape::new().full([1 << 18], 1e-20_f32).map(Shrunk).to_vec().iter().all(|x| x.to_bits() == 0)
                    );
                }
                assert!(!WORKER_HAS_RUN.load(Relaxed));
            }
            assert_eq!(mode(), chosen);
        }
    });
}

#[cfg(unix)]
#[test]
fn a_child_process_starts_workers_of_its_own() {
    unsafe extern "C" {
        fn fork() -> i32;
        fn alarm(seconds: u32) -> u32;
        fn waitpid(process: i32, status: *mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    alone(256, 120, || {
        wengert::set_threads(2);
        subnormal_products();
        let mut status = -1;
        // SAFETY: the other threads are idle, and the child never returns to the harness.
        unsafe {
            let child = fork();
            if child == 0 {
                alarm(30);
                _exit(std::panic::catch_unwind(subnormal_products).is_err().into());
            }
            waitpid(child, &raw mut status, 0);
        }
        assert_eq!(status, 0);
    });
}
