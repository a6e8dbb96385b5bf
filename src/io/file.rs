//! Checkpoints to and from safetensors bytes and files.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use super::CheckpointError::{self, BadIndex, Damaged, HeaderTooLarge, UnknownFormat};
use super::bytes::{Bytes, stamp};
use super::header::{self, Header, MAX_HEADER, TensorInfo};
use super::replace::replace;
use super::shards::{read_index, starts_index};
use super::tensor::Saved;
use super::{Checkpoint, PYTORCH_LAYOUT, RESERVED, reserved};

const FORMAT: &str = "1";
const CUT_SHORT: &str = "it is cut short";
/// A file of up to this many bytes is read at once, and closed.
const SMALL: u64 = 4 << 20;

/// What a file holds: a header, and then the bytes of each tensor.
pub(super) struct Contents<'a> {
    header: Vec<u8>,
    tensors: Vec<&'a Bytes>,
}

impl Contents<'_> {
    fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(&(self.header.len() as u64).to_le_bytes())?;
        to.write_all(&self.header)?;
        let mut pieces = self.tensors.iter().flat_map(|bytes| bytes.pieces());
        pieces.try_for_each(|piece| to.write_all(&piece.map_err(io::Error::other)?))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, CheckpointError> {
        let len = 8 + self.header.len() + self.tensors.iter().map(|bytes| bytes.len()).sum::<usize>();
        let mut bytes = Vec::with_capacity(len);
        self.write(&mut bytes).map_err(|error| error.downcast().expect("only reading can fail")).map(|()| bytes)
    }
}

impl Checkpoint {
    /// The contents of a safetensors file. Equal checkpoints give equal bytes.
    ///
    /// # Errors
    /// If names and metadata take more than 100 MB, or the file that it was opened from can no longer be read.
    pub fn to_bytes(&self) -> Result<Vec<u8>, CheckpointError> {
        self.contents(self.metadata_with_layout())?.to_bytes()
    }

    fn metadata_with_layout(&self) -> BTreeMap<String, String> {
        let mut metadata = self.metadata.clone();
        metadata.entry(PYTORCH_LAYOUT.0.into()).or_insert(PYTORCH_LAYOUT.1.into());
        metadata
    }

    pub(super) fn contents(&self, mut metadata: BTreeMap<String, String>) -> Result<Contents<'_>, CheckpointError> {
        metadata.insert(reserved("format"), FORMAT.into());
        metadata.insert(reserved("checksum"), checksum(&metadata, &self.tensors)?);
        // The widest types come first, so that every tensor is aligned.
        let mut stored = Vec::from_iter(self.tensors.values().enumerate());
        stored.sort_by_key(|(_, saved)| Reverse(saved.dtype));
        let (mut starts, mut end) = (vec![0; stored.len()], 0);
        for &(position, saved) in &stored {
            starts[position] = end;
            end += saved.bytes.len();
        }
        let header = header::write(&metadata, &self.tensors, &starts).expect("writing to memory succeeds");
        if header.len() > MAX_HEADER {
            return Err(HeaderTooLarge(header.len()));
        }
        Ok(Contents { header, tensors: stored.iter().map(|(_, saved)| &saved.bytes).collect() })
    }

    /// Writes a safetensors file, atomically and durably: after a crash, `path` holds either all of this
    /// checkpoint or what it held before, and after an error the latter.
    ///
    /// # Errors
    /// If the file cannot be written, or as [`to_bytes`](Self::to_bytes).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CheckpointError> {
        let contents = self.contents(self.metadata_with_layout())?;
        replace(path.as_ref(), |file| contents.write(file)).map_err(CheckpointError::at(path.as_ref()))
    }

    /// Opens a safetensors file, from this library or any other, or the JSON index of a sharded model. It verifies the
    /// checksum of a file that is one of ours.
    ///
    /// A file of more than 4 MiB stays open, and each tensor is read when it is wanted. Saving over it does no harm,
    /// but if another program rewrites it in place, those reads fail.
    ///
    /// # Errors
    /// If it cannot be read, is damaged or cut short, or has a later format, or if an index names a file outside its folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        let path = path.as_ref();
        let (file, start) = open_file(path)?;
        if !starts_index(&start) {
            return Self::read_file(file, &start, path);
        }
        let mut whole = Self::holding(BTreeMap::new(), BTreeMap::new());
        for (name, tensors) in read_index(start.chain(file), path)? {
            let path = path.with_file_name(&name);
            let shard = open_file(&path).and_then(|(file, start)| Self::read_file(file, &start, &path));
            let mut shard = shard.map_err(|error| match error {
                Damaged(reason) => Damaged(format!("in the shard {name:?}, {reason}")),
                other => other,
            })?;
            for tensor in tensors {
                let Some(saved) = shard.tensors.remove(&tensor) else {
                    return Err(BadIndex(format!("it puts {tensor:?} in {name:?}, which has no such tensor")));
                };
                whole.tensors.insert(tensor, saved);
            }
            whole.metadata.extend(shard.metadata.into_iter().filter(|(key, _)| !key.starts_with(RESERVED)));
        }
        Ok(whole)
    }

    /// Like [`open`](Self::open), from the contents of a file.
    ///
    /// # Errors
    /// If they are damaged or cut short, or have a later format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CheckpointError> {
        let (mut rest, path) = (bytes, Path::new(""));
        let header = read_header(&mut rest, path)?;
        Self::assemble(header, rest.len() as u64, |_| rest.to_vec().into())
    }

    /// Reads the rest of a file whose `start` has been read.
    fn read_file(file: File, start: &[u8], path: &Path) -> Result<Self, CheckpointError> {
        let stamp = stamp(&file).map_err(CheckpointError::at(path))?;
        let mut reader = start.chain(&file);
        let header = read_header(&mut reader, path)?;
        // A pipe has no length, and so is read at once too.
        if stamp.0 <= SMALL {
            let rest = up_to(&mut reader, header.data_len().saturating_add(1), path)?;
            return Self::assemble(header, rest.len() as u64, |_| rest.into());
        }
        let first = 8 + header.len as u64;
        Self::assemble(header, stamp.0.saturating_sub(first), |len| Bytes::in_file(file, path, stamp, first, len))
    }

    /// From a header and the bytes after it, of which there are `available`.
    fn assemble(header: Header, available: u64, data: impl FnOnce(usize) -> Bytes) -> Result<Self, CheckpointError> {
        let (len, count) = (header.data_len(), header.tensors.len());
        if available != len as u64 {
            return Err(Damaged(
                if available < len as u64 { CUT_SHORT } else { "it goes on after its last tensor" }.into(),
            ));
        }
        let data = data(len);
        let tensor = |(name, TensorInfo { dtype, shape, data_offsets: (start, end) })| {
            (name, Saved { dtype, shape, bytes: data.part(start, end) })
        };
        let tensors = BTreeMap::from_iter(header.tensors.into_iter().map(tensor));
        if tensors.len() < count {
            return Err(Damaged("two of its tensors have one name".into()));
        }
        Self::holding(tensors, header.metadata).verified()
    }

    /// Checks and removes the format and the checksum. Only a file with no trace of this library may lack them.
    fn verified(mut self) -> Result<Self, CheckpointError> {
        if !self.metadata.keys().chain(self.tensors.keys()).any(|name| name.starts_with(RESERVED)) {
            return Ok(self);
        }
        let claimed = self.metadata.remove(&reserved("checksum"));
        let actual = checksum(&self.metadata, &self.tensors)?;
        match self.metadata.remove(&reserved("format")) {
            Some(format) if format != FORMAT => Err(UnknownFormat(format)),
            Some(_) if claimed == Some(actual) => Ok(self),
            _ => Err(Damaged("it does not match its checksum".into())),
        }
    }
}

/// The file, and its first eight bytes.
fn open_file(path: &Path) -> Result<(File, Vec<u8>), CheckpointError> {
    let mut file = File::open(path).map_err(CheckpointError::at(path))?;
    let start = up_to(&mut file, 8, path)?;
    Ok((file, start))
}

/// The buffer grows only as bytes arrive, whatever length a header claims.
fn up_to(reader: &mut dyn Read, len: usize, path: &Path) -> Result<Vec<u8>, CheckpointError> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes).map_err(CheckpointError::at(path))?;
    Ok(bytes)
}

fn read_header(reader: &mut dyn Read, path: &Path) -> Result<Header, CheckpointError> {
    let mut next = |len| {
        Some(up_to(reader, len, path)?).filter(|bytes| bytes.len() == len).ok_or_else(|| Damaged(CUT_SHORT.into()))
    };
    let start = next(8)?.try_into().expect("eight bytes were read");
    let len = u64::from_le_bytes(start);
    if len > MAX_HEADER as u64 {
        return Err(Damaged(other_kind(start)));
    }
    header::read(&next(len as usize)?).map_err(|error| Damaged(format!("in its header, {error}")))
}

/// The CRC-32 of each key and value, then of each tensor's name, type, shape and bytes, each led by its length.
fn checksum(metadata: &BTreeMap<String, String>, tensors: &BTreeMap<String, Saved>) -> Result<String, CheckpointError> {
    fn add(crc: &mut crc32fast::Hasher, field: &[u8]) {
        crc.update(&(field.len() as u64).to_le_bytes());
        crc.update(field);
    }
    let mut crc = crc32fast::Hasher::new();
    metadata.iter().flat_map(|(key, value)| [key, value]).for_each(|text| add(&mut crc, text.as_bytes()));
    for (name, saved) in tensors {
        let shape: Vec<u8> = saved.shape.iter().flat_map(|&len| (len as u64).to_le_bytes()).collect();
        [name.as_bytes(), saved.dtype.to_string().as_bytes(), &shape]
            .into_iter()
            .for_each(|field| add(&mut crc, field));
        crc.update(&(saved.bytes.len() as u64).to_le_bytes());
        saved.bytes.pieces().try_for_each(|piece| piece.map(|piece| crc.update(&piece)))?;
    }
    Ok(format!("{:08x}", crc.finalize()))
}

/// What a file is instead, by the eight bytes that should hold the length of a header.
fn other_kind(start: [u8; 8]) -> String {
    let kind = match start {
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "a zip archive or a pickle, as `torch.save` writes: in Python, save the state dict with `safetensors.torch.save_file`"
        }
        [b'v', b'e', b'r', b's', b'i', b'o', b'n', b' '] => {
            "a Git LFS pointer: fetch the file itself with `git lfs pull`"
        }
        _ if starts_index(&start) => "JSON: if it is the index of a sharded model, give its path to `Checkpoint::open`",
        [b'<', ..] if start.is_ascii() && !start.contains(&0) => "a web page: download the file that it links to",
        [.., 0, 0, 0, 0] => {
            let len = u64::from_le_bytes(start);
            return format!("it claims a header of {len} bytes, and the limit is 100 MB");
        }
        _ => return format!("it starts with \"{}\", which is not the length of a header", start.escape_ascii()),
    };
    format!("it looks like {kind}")
}
