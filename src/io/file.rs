//! Checkpoints to and from safetensors bytes and files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorView};

use super::CheckpointError::{self, Damaged, HeaderTooLarge, Io, UnknownFormat};
use super::tensor::Saved;
use super::{Checkpoint, RESERVED, reserved};

const FORMAT: &str = "1";
/// Room for a hundred thousand tensors.
const MAX_HEADER: usize = 16 << 20;

impl Checkpoint {
    /// The contents of a safetensors file. Equal checkpoints give equal bytes.
    ///
    /// # Errors
    /// If names and metadata take more than 16 MiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>, CheckpointError> {
        let mut metadata = self.metadata.clone();
        metadata.insert(reserved("format"), FORMAT.into());
        metadata.insert(reserved("checksum"), checksum(&metadata, &self.tensors));
        let views = self.tensors.iter().map(|(name, saved)| {
            (name, TensorView::new(saved.dtype, saved.shape.clone(), &saved.bytes).expect("the bytes fill the shape"))
        });
        let text_len = metadata.values().chain(metadata.keys()).chain(self.tensors.keys()).map(String::len).sum();
        let mut bytes = safetensors::serialize(views, Some(metadata.into_iter().collect()))
            .map_err(|_| HeaderTooLarge(text_len))?;
        let (len, rest) = bytes.split_first_chunk_mut().expect("a file starts with the length of its header");
        let header = &mut rest[..u64::from_le_bytes(*len) as usize];
        if header.len() > MAX_HEADER {
            return Err(HeaderTooLarge(header.len()));
        }
        // The metadata were written in the random order of a hash map.
        let mut sorted: serde_json::Value = serde_json::from_slice(header).expect("the header is JSON");
        sorted.sort_all_objects();
        serde_json::to_writer(header, &sorted).expect("sorting keeps the length");
        Ok(bytes)
    }

    /// Writes a safetensors file, atomically and durably: after a crash or an error, `path` holds either all of this
    /// checkpoint or what it held before.
    ///
    /// # Errors
    /// If the file cannot be written, or as [`to_bytes`](Self::to_bytes).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CheckpointError> {
        replace(path.as_ref(), &self.to_bytes()?).map_err(|source| Io { path: path.as_ref().into(), source })
    }

    /// Reads a safetensors file, from this library or any other, and verifies its checksum if it is one of ours.
    ///
    /// # Errors
    /// If it cannot be read, is damaged or cut short, or has a later format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|source| Io { path: path.into(), source })?;
        Self::read(BufReader::new(file), path)
    }

    /// Like [`open`](Self::open), from the contents of a file.
    ///
    /// # Errors
    /// If they are damaged or cut short, or have a later format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CheckpointError> {
        Self::read(bytes, Path::new(""))
    }

    fn read(mut reader: impl Read, path: &Path) -> Result<Self, CheckpointError> {
        // A buffer grows only as bytes arrive, whatever length the header claims.
        let mut up_to = |len: usize| {
            let mut bytes = Vec::new();
            let outcome = reader.by_ref().take(len as u64).read_to_end(&mut bytes);
            outcome.map(|_| bytes).map_err(|source| Io { path: path.into(), source })
        };
        let mut next =
            |len| Some(up_to(len)?).filter(|bytes| bytes.len() == len).ok_or_else(|| Damaged("it is cut short".into()));
        let len = u64::from_le_bytes(next(8)?.try_into().expect("eight bytes were read"));
        if len > MAX_HEADER as u64 {
            return Err(Damaged(format!("it claims a header of {len} bytes, and the limit is 16 MiB")));
        }
        let header: Metadata =
            serde_json::from_slice(&next(len as usize)?).map_err(|error| Damaged(format!("in its header, {error}")))?;
        let mut infos: Vec<_> = header.tensors().into_iter().collect();
        infos.sort_by_key(|(_, info)| info.data_offsets);
        let mut tensors = BTreeMap::new();
        for (name, info) in infos {
            let bytes = next(info.data_offsets.1 - info.data_offsets.0)?;
            tensors.insert(name, Saved { dtype: info.dtype, shape: info.shape.clone(), bytes });
        }
        if !up_to(1)?.is_empty() {
            return Err(Damaged("it goes on after its last tensor".into()));
        }
        Self { tensors, metadata: header.metadata().clone().into_iter().flatten().collect() }.verified()
    }

    /// Checks and removes the format and the checksum. Only a file with no trace of this library may lack them.
    fn verified(mut self) -> Result<Self, CheckpointError> {
        if !self.metadata.keys().chain(self.tensors.keys()).any(|name| name.starts_with(RESERVED)) {
            return Ok(self);
        }
        let claimed = self.metadata.remove(&reserved("checksum"));
        let actual = checksum(&self.metadata, &self.tensors);
        match self.metadata.remove(&reserved("format")) {
            Some(format) if format != FORMAT => Err(UnknownFormat(format)),
            Some(_) if claimed == Some(actual) => Ok(self),
            _ => Err(Damaged("it does not match its checksum".into())),
        }
    }
}

/// The CRC-32 of each key and value, then of each tensor's name, type, shape and bytes, each led by its length.
fn checksum(metadata: &BTreeMap<String, String>, tensors: &BTreeMap<String, Saved>) -> String {
    let mut crc = crc32fast::Hasher::new();
    let mut add = |field: &[u8]| {
        crc.update(&(field.len() as u64).to_le_bytes());
        crc.update(field);
    };
    metadata.iter().flat_map(|(key, value)| [key, value]).for_each(|text| add(text.as_bytes()));
    for (name, saved) in tensors {
        let shape: Vec<u8> = saved.shape.iter().flat_map(|&len| (len as u64).to_le_bytes()).collect();
        [name.as_bytes(), saved.dtype.to_string().as_bytes(), &shape, &saved.bytes].into_iter().for_each(&mut add);
    }
    format!("{:08x}", crc.finalize())
}

/// Fills a new file beside `path`, flushes it to the disk, and only then gives it that name.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Through a link, it is the file linked to that is replaced.
    let path = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut new = tempfile::Builder::new().prefix(".wengert-").make_in(folder, |name| File::create_new(name))?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file_mut().write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    // The new name is part of the folder, which only Unix lets a program flush.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
