//! Runs a test in a process of its own, under a cap on memory and on time.

use std::process::{self, Command};
use std::time::Duration;
use std::{env, thread};

use crate::counting::set_cap;

const IS_ALONE: &str = "WENGERT_TEST_IS_ALONE";

/// Starts this program again for the calling test alone, and there runs `test`. An abort or a hang is then a failure
/// like any other, and the thread pool and the count of bytes are the test's own.
pub fn alone(megabytes: isize, seconds: u64, test: impl FnOnce()) {
    if env::var_os(IS_ALONE).is_some() {
        thread::spawn(move || {
            thread::sleep(Duration::from_secs(seconds));
            eprintln!("still running after {seconds} s");
            process::exit(1);
        });
        set_cap(megabytes << 20);
        return test();
    }
    let name = thread::current().name().expect("the harness names a thread after its test").to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([&name, "--exact", "--include-ignored", "--nocapture"]).env(IS_ALONE, "").env("RUST_BACKTRACE", "0");
    let output = command.output().unwrap();
    let [said, complaints] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && said.contains(" 1 passed"), "{}\n{said}\n{complaints}", output.status);
    print!("{said}");
}
