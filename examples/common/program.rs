//! How the training programs name their errors, print and end.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

/// An error is a message for the user.
pub type Result<T> = std::result::Result<T, String>;

/// Puts the name of a file before an error.
pub fn about<E: Display>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// Finds out before training, rather than after it, that a file has nowhere to go.
pub fn check_destination(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(about(path)("this is a folder; give the name of a file"));
    }
    if path.parent().is_some_and(|folder| !Path::new(".").join(folder).is_dir()) {
        return Err(about(path)("its folder does not exist"));
    }
    Ok(())
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: String) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("standard output: {error}")),
        _ => Ok(()),
    }
}

pub fn exit_status(outcome: Result<()>) -> ExitCode {
    let Err(message) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {message}");
    ExitCode::from(2)
}
