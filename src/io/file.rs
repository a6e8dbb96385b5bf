//! Checkpoints to and from safetensors bytes and files.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use super::CheckpointError::{self, Damaged, HeaderTooLarge, Io, UnknownFormat};
use super::header::{self, Header, TensorInfo};
use super::replace::replace;
use super::tensor::Saved;
use super::{Checkpoint, PYTORCH_LAYOUT, RESERVED, reserved};

const FORMAT: &str = "1";
/// The limit of safetensors itself.
const MAX_HEADER: usize = 100_000_000;

impl Checkpoint {
    /// The contents of a safetensors file. Equal checkpoints give equal bytes.
    ///
    /// # Errors
    /// If names and metadata take more than 100 MB.
    pub fn to_bytes(&self) -> Result<Vec<u8>, CheckpointError> {
        let mut metadata = self.metadata.clone();
        metadata.entry(PYTORCH_LAYOUT.0.into()).or_insert(PYTORCH_LAYOUT.1.into());
        self.serialize(metadata)
    }

    pub(super) fn serialize(&self, mut metadata: BTreeMap<String, String>) -> Result<Vec<u8>, CheckpointError> {
        metadata.insert(reserved("format"), FORMAT.into());
        metadata.insert(reserved("checksum"), checksum(&metadata, &self.tensors));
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
        let mut bytes = Vec::with_capacity(8 + header.len() + end);
        bytes.extend((header.len() as u64).to_le_bytes());
        bytes.extend(header);
        stored.iter().for_each(|(_, saved)| bytes.extend(&saved.bytes));
        Ok(bytes)
    }

    /// Writes a safetensors file, atomically and durably: after a crash, `path` holds either all of this
    /// checkpoint or what it held before, and after an error the latter.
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
        let start = next(8)?.try_into().expect("eight bytes were read");
        let len = u64::from_le_bytes(start);
        if len > MAX_HEADER as u64 {
            return Err(Damaged(other_kind(start)));
        }
        let Header { metadata, tensors } =
            header::read(&next(len as usize)?).map_err(|error| Damaged(format!("in its header, {error}")))?;
        let (count, tensor) = (tensors.len(), |(name, TensorInfo { dtype, shape, data_offsets: (start, end) })| {
            Ok((name, Saved { dtype, shape, bytes: next(end - start)? }))
        });
        let tensors = tensors.into_iter().map(tensor).collect::<Result<BTreeMap<_, _>, CheckpointError>>()?;
        if tensors.len() < count {
            return Err(Damaged("two of its tensors have one name".into()));
        }
        if !up_to(1)?.is_empty() {
            return Err(Damaged("it goes on after its last tensor".into()));
        }
        Self { tensors, metadata }.verified()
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

/// What a file is instead, by the eight bytes that should hold the length of a header.
fn other_kind(start: [u8; 8]) -> String {
    let kind = match start {
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "a zip archive or a pickle, as `torch.save` writes: in Python, save the state dict with `safetensors.torch.save_file`"
        }
        [b'v', b'e', b'r', b's', b'i', b'o', b'n', b' '] => {
            "a Git LFS pointer: fetch the file itself with `git lfs pull`"
        }
        [b'{', ..] if start.is_ascii() && !start.contains(&0) => {
            "JSON, such as the index of a sharded model: open each shard that it names, and use `load_partial`"
        }
        [b'<', ..] if start.is_ascii() && !start.contains(&0) => "a web page: download the file that it links to",
        [.., 0, 0, 0, 0] => {
            let len = u64::from_le_bytes(start);
            return format!("it claims a header of {len} bytes, and the limit is 100 MB");
        }
        _ => return format!("it starts with \"{}\", which is not the length of a header", start.escape_ascii()),
    };
    format!("it looks like {kind}")
}
