//! Runs each job at a size and at ten times that, and fails if its time or its memory grows much more than tenfold.
//!
//! `cargo bench --bench growth -- Checkpoint` runs the jobs whose names hold that word.

#[path = "../../tests/support/counting.rs"]
mod counting;
mod jobs;

use std::env;
use std::process::{Command, ExitCode};

use cpu_time::ThreadTime;
use jobs::Job;

/// With a job's name and a size, the arguments that make this program run just that and print its cost.
const ALONE: &str = "--alone";
const LIMIT: f64 = 12.0;
/// Noise only ever adds time, so a job that is over the limit is run this often before that is believed.
const ROUNDS: usize = 7;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    /// The most that were held at once.
    bytes: f64,
}

fn cost_of(work: impl FnOnce()) -> Cost {
    let start = ThreadTime::now();
    let bytes = counting::usage_of(work).peak as f64;
    Cost { seconds: start.elapsed().as_secs_f64(), bytes }
}

/// Runs a job in a new process. Otherwise the smaller size would reuse pages that the allocator has kept, while the
/// larger one waits for fresh ones.
fn cost_alone(job: &Job, size: usize) -> Cost {
    let mut command = Command::new(env::current_exe().expect("the benchmark has a path"));
    let output = command.args([ALONE, &job.name, &size.to_string()]).output().expect("the benchmark starts");
    assert!(output.status.success(), "{}: {}", job.name, String::from_utf8_lossy(&output.stderr));
    let [seconds, bytes] = serde_json::from_slice(&output.stdout).expect("a job prints its cost");
    Cost { seconds, bytes }
}

/// Prints the job's line, and says whether it is within the limit.
fn judge(job: &Job) -> bool {
    let run = |size| cost_alone(job, size);
    let [mut small, mut large] = [job.size, 10 * job.size].map(run);
    let is_in_time = |small: Cost, large: Cost| job.is_quadratic || large.seconds <= LIMIT * small.seconds;
    for round in 1..ROUNDS {
        if round < 3 || !is_in_time(small, large) {
            small.seconds = small.seconds.min(run(job.size).seconds);
            large.seconds = large.seconds.min(run(10 * job.size).seconds);
        }
    }
    let passes = is_in_time(small, large) && large.bytes <= LIMIT * small.bytes;
    println!(
        "{:<44}{:>9}{:>11.1}{:>7.1}{:>11.1}{:>7.1}{}",
        job.name,
        job.size,
        large.seconds * 1e3,
        large.seconds / small.seconds,
        large.bytes / 1e6,
        large.bytes / small.bytes,
        if passes { "" } else { "  outgrows" }
    );
    passes
}

/// The second pass of a huge tape must find all the memory that the first one left, as the third does.
fn judge_second_pass() -> bool {
    let [_, second, third] = [(); 3].map(|()| cost_of(|| jobs::long_tape(10_000_000)));
    let (ratio, megabytes) = (second.seconds / third.seconds, second.bytes / 1e6);
    println!("\nThe second pass of ten million nodes takes {ratio:.2} times the third, and {megabytes:.1} MB more.");
    ratio <= 1.3 && second.bytes <= third.bytes
}

fn main() -> ExitCode {
    wengert::set_threads(1);
    let (arguments, jobs) = (Vec::from_iter(env::args().skip(1)), jobs::all());
    if let [first, name, size] = &arguments[..]
        && first == ALONE
    {
        let job = jobs.iter().find(|job| job.name == *name).expect("a job has that name");
        let cost = cost_of((job.prepare)(size.parse().expect("a size is a number")));
        println!("[{}, {}]", cost.seconds, cost.bytes);
        return ExitCode::SUCCESS;
    }
    let filter = arguments.into_iter().find(|argument| !argument.starts_with("--")).unwrap_or_default();
    println!("{:<44}{:>9}{:>11}{:>7}{:>11}{:>7}", "job", "n", "ms at 10n", "ratio", "MB at 10n", "ratio");
    let mut passes = true;
    for job in jobs.iter().filter(|job| job.name.contains(&filter)) {
        passes &= judge(job);
    }
    if "second pass".contains(&filter) {
        passes &= judge_second_pass();
    }
    if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
