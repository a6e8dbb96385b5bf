//! Runs a program with little memory and time, so that a limit which is checked too late fails its test.

use std::path::Path;
use std::process::Command;

/// On Linux the program gets 256 MiB of address space and ten seconds of processor time. Other systems lack that cap.
pub fn command(program: &Path) -> Command {
    if !cfg!(target_os = "linux") {
        return Command::new(program);
    }
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -v 262144 && ulimit -t 10 && exec "$0" "$@""#]).arg(program);
    // Each thread reserves address space of its own.
    shell.env("WENGERT_THREADS", "1");
    shell
}

/// The program can create files but write nothing to them, as on a full disk.
#[cfg(unix)]
#[allow(dead_code, reason = "not every test program writes files")]
pub fn without_disk_space(program: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ && ulimit -f 0 && exec "$0" "$@""#]).arg(program);
    shell
}
