//! The clock of the benchmarks that a script drives.

use cpu_time::ThreadTime;

/// The least time between two readings of the clock, in seconds.
const BATCH: f64 = 1e-4;

/// The least CPU time of one call.
pub fn best_time(seconds: f64, work: &mut dyn FnMut()) -> f64 {
    let (start, mut calls, mut best) = (ThreadTime::now(), 1, f64::INFINITY);
    for round in 1.. {
        let batch = ThreadTime::now();
        (0..calls).for_each(|_| work());
        best = best.min(batch.elapsed().as_secs_f64() / f64::from(calls));
        calls = (BATCH / best).ceil() as u32;
        if round >= 3 && start.elapsed().as_secs_f64() > seconds {
            break;
        }
    }
    best
}
