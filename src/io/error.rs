//! What can go wrong with a checkpoint.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a checkpoint could not be saved, opened or loaded. Whatever the cause, no store or optimizer has changed.
#[non_exhaustive]
pub enum CheckpointError {
    /// The system could not read or write the file.
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The bytes are not safetensors, are cut short, or do not match their checksum.
    Damaged(String),
    /// It has this format version, which this version of the library does not know.
    UnknownFormat(String),
    /// Names and metadata take this many bytes, which is above safetensors' limit of 100 MB.
    HeaderTooLarge(usize),
    /// Its tensors are not those of the model.
    Mismatch(Mismatch),
    /// It cannot resume this kind of optimizer.
    OtherOptimizer {
        /// The kind whose state it holds, if any.
        saved: Option<String>,
        /// The kind that was to be resumed.
        wanted: &'static str,
    },
    /// It has no part of this name.
    NoSuchPart(String),
    /// It has no parameter or buffer of this name.
    NoSuchTensor(String),
    /// Renaming would give a tensor this name, which another has or which is reserved.
    NameTaken(String),
    /// The index of a sharded model cannot be read, or does not agree with its shards.
    BadIndex(String),
}

impl CheckpointError {
    pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        |source| Self::Io { path: path.into(), source }
    }
}

/// How the tensors of a checkpoint differ from those of a model. It displays the first few names of each list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mismatch {
    /// The names that only the model has.
    pub missing: Vec<String>,
    /// The names that only the checkpoint has.
    pub unexpected: Vec<String>,
    /// The names whose shape, type or values do not fit, each with the reason.
    pub misshapen: Vec<(String, String)>,
}

impl Mismatch {
    /// Whether everything fits.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn into_result(self) -> Result<(), CheckpointError> {
        if self.is_empty() { Ok(()) } else { Err(CheckpointError::Mismatch(self)) }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |names: &[String]| names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>();
        let misshapen = self.misshapen.iter().map(|(name, reason)| format!("{name:?} ({reason})")).collect();
        let lists =
            [("missing", quoted(&self.missing)), ("unexpected", quoted(&self.unexpected)), ("misshapen", misshapen)];
        let filled = lists.iter().filter(|(_, names)| !names.is_empty());
        f.write_str(&filled.map(|(what, names)| format!("{what} {}", first_few(names))).collect::<Vec<_>>().join("; "))
    }
}

fn first_few(names: &[String]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl fmt::Display for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
            Self::Damaged(reason) => write!(f, "not a safetensors file, or a damaged one: {reason}"),
            Self::UnknownFormat(format) => write!(f, "the checkpoint has format {format:?}: it needs a newer wengert"),
            Self::HeaderTooLarge(bytes) => {
                write!(f, "the names and metadata take {bytes} bytes; the limit is 100 MB")
            }
            Self::Mismatch(mismatch) => write!(f, "the checkpoint is of another model: {mismatch}"),
            Self::OtherOptimizer { saved: Some(saved), wanted } => {
                write!(f, "the checkpoint holds the state of {saved:?}, not of {wanted:?}")
            }
            Self::OtherOptimizer { saved: None, wanted } => {
                write!(f, "the checkpoint holds weights only, and no state to resume {wanted:?} from")
            }
            Self::NoSuchPart(name) => write!(f, "the checkpoint has no part named {name:?}"),
            Self::NoSuchTensor(name) => write!(f, "the checkpoint has no tensor named {name:?}"),
            Self::NameTaken(name) => write!(f, "a tensor cannot be renamed to {name:?}: that is taken or reserved"),
            Self::BadIndex(reason) => write!(f, "not the index of a sharded model, or a damaged one: {reason}"),
        }
    }
}

/// The same message, since this is what `unwrap` and a failed `main` print.
impl fmt::Debug for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CheckpointError {}
