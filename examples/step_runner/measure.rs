//! The timing, done as the peers' harnesses do it.

use std::hint::black_box;
use std::time::Instant;

use cpu_time::ProcessTime;
use serde_json::{Value, json};
use wengert::GpuCounters;

use crate::case::Case;

/// The fewest and the most blocks of steps that are timed.
const BLOCKS: [usize; 2] = [3, 15];

/// Runs a step on the batch with this index and gives its loss. The flag tells a case whose loss is no part of the
/// step whether it is wanted.
pub type Step<'a> = Box<dyn FnMut(usize, bool) -> f64 + 'a>;

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

pub fn measure(case: &Case, mut step: Step<'_>, loaded: Instant, seconds: f64) -> Value {
    let mut batches = (0..case.batch_count()).cycle();
    let mut run = |wants_loss| step(batches.next().unwrap_or(0), wants_loss);
    let mut losses = vec![run(true)];
    let first_step_s = loaded.elapsed().as_secs_f64();
    losses.extend((1..5).map(|_| run(true)));

    // Trees differ in size, so only a whole pass over them has a steady time.
    let pass = if case.text("model") == "tree" { case.batch_count() } else { 1 };
    let mut time = |passes: usize| {
        let (start, cpu) = (Instant::now(), ProcessTime::now());
        (0..passes * pass).for_each(|_| _ = black_box(run(false)));
        let cpu = cpu.elapsed().as_secs_f64() / (passes * pass) as f64;
        // Ranks must agree on how many steps to take.
        (case.world.sum([start.elapsed().as_secs_f64()])[0] / (passes * case.world.size()) as f64, cpu)
    };
    let (mut warm_up, mut spent) = (Vec::new(), 0.0);
    while warm_up.is_empty() || spent < seconds / 4.0 {
        warm_up.push(time(1).0);
        spent += warm_up[warm_up.len() - 1];
    }
    let in_all = seconds / median(warm_up);
    let blocks = (in_all as usize).clamp(BLOCKS[0], BLOCKS[1]);
    let (times, cpu): (_, Vec<_>) =
        (0..blocks).map(|_| time(((in_all / blocks as f64).round() as usize).max(1))).unzip();
    let mut report = json!({
        "losses": losses,
        "step_us": 1e6 * median(times) / pass as f64,
        "cpu_us": 1e6 * cpu.into_iter().fold(f64::INFINITY, f64::min),
        "first_step_s": first_step_s,
        "peak_rss_mb": peak_megabytes(),
    });
    if !case.device.is_cpu() {
        let before = case.device.counters();
        time(1);
        report["warm_step"] = for_each_step(case.device.counters() - before, pass);
    }
    report
}

fn for_each_step(all: GpuCounters, steps: usize) -> Value {
    let counts = [
        ("dispatches", all.dispatches),
        ("submissions", all.submissions),
        ("waits", all.waits),
        ("bytes_up", all.bytes_up),
        ("bytes_down", all.bytes_down),
        ("shaders", all.shaders),
        ("buffers", all.buffers),
    ];
    counts.into_iter().map(|(name, count)| (name, count as f64 / steps as f64)).collect()
}
