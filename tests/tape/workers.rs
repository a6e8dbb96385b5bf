//! What the pool's threads take from the caller and give back: the floating-point mode, and panics.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wengert::prelude::*;

use crate::alone::alone;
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
fn the_callers_floating_point_mode_stays_as_it_is_and_workers_follow_it() {
    use std::arch::x86_64::{_MM_EXCEPT_MASK, _MM_FLUSH_ZERO_ON, _mm_getcsr, _mm_setcsr};
    alone(256, 120, || {
        wengert::set_threads(3);
        // SAFETY: it only reads a register.
        let mode = || unsafe { _mm_getcsr() } & !_MM_EXCEPT_MASK;
        let usual = mode();
        for (chosen, product) in [(usual, 1e-20 * 1e-20), (usual | _MM_FLUSH_ZERO_ON, 0.0), (usual, 1e-20 * 1e-20_f32)]
        {
            // SAFETY: this process runs nothing but this test.
            unsafe { _mm_setcsr(chosen) };
            assert!(subnormal_products().iter().all(|x| x.to_bits() == product.to_bits()), "in mode {chosen:x}");
            let mut params = Params::new(0);
            let (lstm, mut adam) = (Lstm::<f32>::new(&mut params, "lstm", 64, 64), Adam::new(1e-3));
            adam.step(&mut params, |tape| lstm.forward(tape.normal([8, 16, 64])).softmax(-1).norm()).unwrap();
            WORKERS_PANIC.store(true, Relaxed);
            message_of(subnormal_products);
            WORKERS_PANIC.store(false, Relaxed);
            assert_eq!(mode(), chosen);
        }
    });
}
