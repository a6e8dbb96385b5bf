//! A tensor's bytes, in memory or still in their file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use super::CheckpointError;

/// So many bytes stay in cache while they are converted, and hold whole elements of every type.
const PIECE: usize = 64 << 10;

/// A range of bytes. Clones and parts share them.
#[derive(Clone)]
pub struct Bytes {
    source: Arc<Source>,
    start: u64,
    len: usize,
}

enum Source {
    Memory(Vec<u8>),
    /// Saving renames a new file over the old one, which leaves this one as it is. A write in place shows in the stamp.
    File {
        file: Mutex<File>,
        path: PathBuf,
        stamp: Stamp,
    },
}

/// A file's length and the time of its last change.
pub type Stamp = (u64, Option<SystemTime>);

pub fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len(), source: Arc::new(Source::Memory(bytes)), start: 0 }
    }
}

impl Bytes {
    /// The `len` bytes from `start` on, which the file had when it was stamped.
    pub fn in_file(file: File, path: &Path, stamp: Stamp, start: u64, len: usize) -> Self {
        Self { source: Arc::new(Source::File { file: file.into(), path: path.into(), stamp }), start, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn part(&self, start: usize, end: usize) -> Self {
        assert!(start <= end && end <= self.len);
        Self { source: Arc::clone(&self.source), start: self.start + start as u64, len: end - start }
    }

    pub fn whole(&self) -> Result<Cow<'_, [u8]>, CheckpointError> {
        self.read(0, self.len)
    }

    pub fn pieces(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>, CheckpointError>> {
        (0..self.len).step_by(PIECE).map(|start| self.read(start, PIECE.min(self.len - start)))
    }

    fn read(&self, offset: usize, len: usize) -> Result<Cow<'_, [u8]>, CheckpointError> {
        let start = self.start + offset as u64;
        let (file, path, opened) = match &*self.source {
            Source::Memory(bytes) => return Ok(bytes[start as usize..][..len].into()),
            Source::File { file, path, stamp } => (file, path, stamp),
        };
        let (mut file, mut bytes) = (file.lock().unwrap_or_else(PoisonError::into_inner), vec![0; len]);
        let outcome = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
        let outcome = match stamp(&file) {
            Ok(now) if now != *opened => Err(io::Error::other("it has changed since it was opened")),
            now => now.and(outcome),
        };
        outcome.map(|()| bytes.into()).map_err(CheckpointError::at(path))
    }
}
