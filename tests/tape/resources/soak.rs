//! The bytes that the whole process holds stay flat over long runs, and fall again after a huge tape.

use std::thread;
use std::time::Duration;

use wengert::prelude::*;
use wengert::seam::planning_from;

use super::alone::alone;
use crate::counting::held;

/// Trains on batches whose sizes and graphs differ each step, and calls `pause` after each tenth of the steps.
fn train(seed: u64, steps: usize, mut pause: impl FnMut()) {
    let (mut params, mut random, mut adam) = (Params::new(seed), Random::new(seed), Adam::new(1e-4));
    let (layer, gru) = (Linear::<f32>::new(&mut params, "layer", 8, 8), Gru::new(&mut params, "gru", 8, 8));
    for step in 1..=steps {
        let shape = [1 + random.below(6), 1 + random.below(12), 8];
        let (depth, choice) = (random.below(4), random.below(6));
        let loss = adam.step(&mut params, |tape| {
            let x = (0..=depth).fold(tape.normal(shape), |x, _| layer.forward(x).tanh());
            let y = match choice {
                0 => gru.forward(x),
                1 => x.attention(x, x, Attention::new().causal()),
                2 => checkpoint([x], move |[x]| layer.forward(x).dropout(0.1)),
                3 => x * tape.scope(|inner| inner.constant(x).softmax(1)),
                4 => x.sin().sum().grad(x),
                _ => x.gt(0.0).select(x, tape.constant(vec![0.5; 8])),
            };
            y.mse(x.flip(1))
        });
        loss.unwrap();
        if step % (steps / 10) == 0 {
            pause();
        }
    }
}

/// The first of ten readings comes before every shape has been seen. From then on, a leak of a byte a step would show.
fn assert_flat(readings: &[isize], steps: usize) {
    println!("bytes held: {readings:?}");
    assert!(readings[9] - readings[2] <= steps as isize / 2 && readings[9] < 16 << 20, "{readings:?}");
}

fn one_thread(steps: usize) {
    let mut readings = Vec::with_capacity(10);
    train(0, steps, || readings.push(held()));
    assert_flat(&readings, steps);
}

fn many_threads(steps: usize) {
    const THREADS: usize = 16;
    let (barrier, mut readings) = (std::sync::Barrier::new(THREADS + 1), Vec::with_capacity(10));
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| train(0, steps / THREADS, || (0..2).for_each(|_| _ = barrier.wait())));
        }
        for _ in 0..10 {
            barrier.wait();
            readings.push(held());
            barrier.wait();
        }
    });
    assert_flat(&readings, steps);
}

fn passing_threads(threads: usize) {
    let round = |_| {
        for _ in 0..threads / 40 {
            let running = [0, 1, 2, 3].map(|seed| thread::spawn(move || train(seed, 10, || ())));
            running.into_iter().for_each(|thread| thread.join().unwrap());
        }
        held()
    };
    assert_flat(&std::array::from_fn::<_, 10, _>(round), threads);
}

#[test]
fn changing_shapes_and_many_threads_keep_memory_flat() {
    alone(64, 300, || {
        one_thread(10_000);
        many_threads(32_000);
        passing_threads(200);
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_million_steps_keep_memory_flat() {
    alone(64, 3600, || {
        one_thread(1_000_000);
        many_threads(320_000);
        passing_threads(10_000);
        // These tensors are too small to be planned otherwise. Their shapes make far more plans than the cache holds.
        planning_from(1, || {
            assert!(wengert::inspect::plan(|| train(0, 100, || ())).1.steps.len() > 1000);
            one_thread(1_000_000);
        });
    });
}

#[test]
fn shapes_that_keep_growing_leave_no_memory_behind() {
    alone(256, 120, || {
        for len in (1..=100).map(|step| step * 10_000) {
            let tape = Tape::new();
            let x = tape.ones::<f32>([len]).to_var();
            (x * x).sum().backward();
            // Two values, and two cotangents that are rounded up to a power of two.
            let needed = 4 * (2 * len + 2 * len.next_power_of_two()) as isize;
            assert!(held() < 4 * needed, "{} bytes for {len} elements", held());
        }
    });
}

#[test]
fn one_huge_tape_does_not_pin_its_memory() {
    fn large(tape: &Tape<'_>) -> f32 {
        let x = tape.ones::<f32>([8, 1 << 10, 1 << 10]).to_var();
        x.linear_then(tape.ones([1, 1 << 10]), None, Relu).mean().backward().wrt(x)[[0; 3]]
    }
    let huge_tapes: [fn(); 4] = [
        || _ = large(&Tape::new()),
        || _ = Tape::new().scope(|inner| inner.constant(large(inner))),
        || {
            let tape = Tape::new();
            (0..300_000).fold(tape.var(1.0), |x, _| -x).backward();
        },
        // Each thread takes a copy of one head's keys and values into its scratch.
        || {
            let tape = Tape::new();
            let (queries, keys) = (tape.ones::<f32>([6, 8, 64]), tape.ones([6, 1 << 14, 64]));
            (0..5).for_each(|_| _ = queries.attention(keys, keys, Attention::new()));
        },
    ];
    alone(512, 120, || {
        wengert::set_threads(3);
        for huge in huge_tapes {
            huge();
            assert!(held() > 24 << 20);
            (0..130).for_each(|_| _ = Tape::new().var(1.0).exp());
            // Workers have no tapes, and let go of their scratch within two seconds.
            while held() > 1 << 20 {
                thread::sleep(Duration::from_millis(50));
            }
        }
    });
}
