//! What the planner has made of a program.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use super::table::{share, size, sorted, write_ranking};
use crate::plan::{PlanStep, watch};

/// What [`plan`] saw. It prints as a summary, the fused steps and the time by line, the slowest first. A precision, as
/// in `{:.30}`, is the most rows that each table shows; the default is 12.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In the order in which they ran. Ops on small tensors run as they are called, and are not among them.
    pub steps: Vec<PlanStep>,
    /// How many times a read or a sweep had ops run.
    pub runs: usize,
    /// How many of those found their plan in the cache.
    pub cached: usize,
    /// The most bytes that the planned values and cotangents of one tape took at once.
    pub peak_memory: usize,
    /// How long the closure ran.
    pub elapsed: Duration,
}

/// Runs `work` as it would run anyway, and tells how its large ops on this thread were planned.
///
/// # Panics
/// On `wasm32-unknown-unknown`, which has no clock.
///
/// ```
/// use wengert::{inspect, prelude::*};
///
/// let tape = Tape::new();
/// let x = tape.constant(Array1::<f32>::zeros(100_000));
/// let (_, plan) = inspect::plan(|| ((x * 2.0).tanh() + x).value());
/// let fused: Vec<_> = plan.steps[0].ops.iter().map(|op| op.name).collect();
/// assert_eq!((fused, plan.peak_memory), (vec!["mul", "tanh", "add"], 400_000));
/// println!("{plan}");
/// ```
pub fn plan<R>(work: impl FnOnce() -> R) -> (R, Plan) {
    let (start, (result, runs)) = (Instant::now(), watch(work));
    let plan = Plan {
        elapsed: start.elapsed(),
        runs: runs.len(),
        cached: runs.iter().filter(|run| run.was_cached).count(),
        peak_memory: runs.iter().map(|run| run.memory).max().unwrap_or(0),
        steps: runs.into_iter().flat_map(|run| run.steps).collect(),
    };
    (result, plan)
}

impl Plan {
    /// The time of each line, as its file and number, the slowest first. A fused step's is shared evenly among its ops.
    pub fn by_line(&self) -> Vec<((&'static str, u32), Duration)> {
        let shares =
            self.steps.iter().flat_map(|step| step.ops.iter().map(|op| (op.site, step.time / step.ops.len() as u32)));
        slowest_first(shares.map(|(site, time)| ((site.file(), site.line()), time)))
    }

    fn write_rows(&self, f: &mut fmt::Formatter<'_>, heading: &str, rows: Vec<(String, Duration)>) -> fmt::Result {
        let cells = |(name, time)| [share(time, self.elapsed), format!("{time:.1?}"), name];
        write_ranking(f, ["share", "time", heading], rows.into_iter().map(cells))
    }
}

fn slowest_first<K: Ord>(times: impl Iterator<Item = (K, Duration)>) -> Vec<(K, Duration)> {
    let mut sums = BTreeMap::<K, Duration>::new();
    times.for_each(|(key, time)| *sums.entry(key).or_default() += time);
    sorted(sums.into_iter().collect(), |a, b| b.1.cmp(&a.1))
}

/// The names of a fused step's ops. Those of pullbacks have a prime.
fn chain(step: &PlanStep) -> String {
    const SHOWN: usize = 10;
    let names = step.ops.iter().take(SHOWN).map(|op| format!("{}{}", op.name, if op.is_backward { "'" } else { "" }));
    let rest = (step.ops.len() > SHOWN).then(|| format!("and {} more", step.ops.len() - SHOWN));
    names.chain(rest).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, runs, cached, elapsed, .. } = self;
        let ops = || steps.iter().flat_map(|step| &step.ops);
        let (all, repeats, peak) =
            (ops().count(), ops().filter(|op| op.is_repeat).count(), size(self.peak_memory as u64));
        writeln!(f, "{elapsed:.1?}: {all} ops in {} steps, {repeats} of them computed again", steps.len())?;
        writeln!(f, "plans: {runs}, of which {cached} from the cache; peak memory: {peak}")?;
        let fused = steps.iter().filter(|step| step.ops.len() > 1).map(|step| (chain(step), step.time));
        self.write_rows(f, "fused", slowest_first(fused))?;
        let lines = self.by_line().into_iter().map(|((file, line), time)| (format!("{file}:{line}"), time));
        self.write_rows(f, "line", lines.collect())
    }
}
