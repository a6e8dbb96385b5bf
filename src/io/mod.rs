//! Checkpoints: weights, optimizer state and random state, in safetensors.

mod bytes;
mod error;
mod file;
mod header;
mod replace;
mod restore;
mod select;
mod shards;
mod tensor;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use error::{CheckpointError, Mismatch};
use header::METADATA;
use tensor::{Dtype, Saved};

use crate::optim::{Memory, Resumable};
use crate::store::{Entry, Params, Role};

/// Starts the name of every tensor and metadata key that is the library's own.
const RESERVED: &str = "__wengert__.";

/// The metadata by which Hugging Face's libraries know PyTorch's layouts. They refuse a file with other metadata alone.
const PYTORCH_LAYOUT: (&str, &str) = ("format", "pt");

fn reserved(name: impl fmt::Display) -> String {
    format!("{RESERVED}{name}")
}

fn is_reserved(name: &str) -> bool {
    name == METADATA || name.starts_with(RESERVED)
}

/// The name of one piece of an optimizer's state.
fn state_name(field: &str, owner: impl fmt::Display) -> String {
    reserved(format_args!("optimizer.{field}.{owner}"))
}

/// A model's state, on its way to or from a safetensors file.
///
/// ```
/// # use wengert::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.safetensors");
/// # let (mut params, mut adam) = (Params::new(0), Adam::new(1e-3));
/// Checkpoint::with_optimizer(&params, &adam).with_metadata("epoch", 3).save(&path)?;
///
/// let saved = Checkpoint::open(&path)?;
/// assert_eq!(saved.metadata("epoch"), Some("3")); // before any model is built
/// saved.resume(&mut params, &mut adam)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
/// To recompute a stretch of a tape instead of storing it, see the function [`checkpoint`](crate::checkpoint).
#[derive(Clone)]
#[must_use]
pub struct Checkpoint {
    tensors: BTreeMap<String, Saved>,
    metadata: BTreeMap<String, String>,
    /// The tests of [`only`](Self::only). A model's tensor whose name fails one is not missed.
    scope: Vec<Arc<NameTest>>,
}

type NameTest = dyn Fn(&str) -> bool + Send + Sync;

impl Checkpoint {
    fn holding(tensors: BTreeMap<String, Saved>, metadata: BTreeMap<String, String>) -> Self {
        Self { tensors, metadata, scope: Vec::new() }
    }

    /// The parameters and buffers alone, each under all its names: a state dict that PyTorch loads with `strict=True`.
    ///
    /// # Panics
    /// If a tensor is named `__metadata__`, or its name starts with `__wengert__.`.
    #[track_caller]
    pub fn new(params: &Params) -> Self {
        Self::of(params, None, &|_| true)
    }

    /// All that [`resume`](Self::resume) needs: the weights, the random state, and the optimizer's state and step count.
    /// Settings, such as the rate and the schedule, are the program's to give again.
    ///
    /// # Panics
    /// If the optimizer has been used on an unrelated store, or as [`new`](Self::new).
    #[track_caller]
    pub fn with_optimizer(params: &Params, optimizer: &(impl Resumable + ?Sized)) -> Self {
        Self::of(params, Some(optimizer.memory()), &|_| true)
    }

    /// The tensors with a name that passes `test`, and their state in `optimizer` if one is given. Nothing else is
    /// copied, so an adapter is saved at its own cost. To load or resume from it, call [`only`](Self::only) first.
    ///
    /// # Panics
    /// As [`with_optimizer`](Self::with_optimizer).
    #[track_caller]
    pub fn subset(params: &Params, optimizer: Option<&dyn Resumable>, test: impl Fn(&str) -> bool) -> Self {
        Self::of(params, optimizer.map(Resumable::memory), &test)
    }

    #[track_caller]
    fn of(params: &Params, memory: Option<&Memory>, test: &dyn Fn(&str) -> bool) -> Self {
        let (mut tensors, mut metadata) = (BTreeMap::new(), BTreeMap::new());
        let is_wanted = |entry: &Entry| entry.names().any(|name| test(name));
        for entry in params.entries.values().filter(|entry| is_wanted(entry)) {
            let saved = counter(entry).unwrap_or_else(|| Saved::of(&entry.value));
            for name in entry.names() {
                assert!(!is_reserved(name), "the name {name:?} is reserved");
                tensors.insert(name.clone(), saved.clone());
            }
        }
        let Some(memory) = memory else { return Self::holding(tensors, metadata) };
        metadata.insert(reserved("optimizer"), memory.kind.into());
        for (key, number) in [("steps", memory.steps), ("seed", params.seed), ("streams", params.streams.load(Relaxed))]
        {
            metadata.insert(reserved(key), number.to_string());
        }
        for state in memory.states() {
            if !is_wanted(params.entry(state.key)) {
                continue;
            }
            let (name, master) = (params.name(state.key), state.current_master(params.entry(state.key)));
            tensors.insert(state_name("step", name), Saved::of_count(state.steps));
            let moments = memory.moment_names.iter().copied().zip(&state.moments);
            for (field, value) in moments.chain(master.iter().map(|master| ("master", master))) {
                tensors.insert(state_name(field, name), Saved::of(value));
            }
        }
        for (number, vector) in memory.vectors.iter().enumerate() {
            tensors.insert(state_name("vector", number), Saved::of_vector(vector));
        }
        Self::holding(tensors, metadata)
    }

    /// Adds a string of your own, such as the epoch or the sizes of the layers. The checksum covers it.
    ///
    /// # Panics
    /// If `key` starts with `__wengert__.`.
    #[track_caller]
    pub fn with_metadata(mut self, key: &str, value: impl ToString) -> Self {
        assert!(!key.starts_with(RESERVED), "the key {key:?} is reserved");
        self.metadata.insert(key.into(), value.to_string());
        self
    }

    /// The string that was saved under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// The optimizer's step count, if the checkpoint can resume one.
    pub fn steps(&self) -> Option<u64> {
        self.number("steps").ok()
    }

    /// The name and the stored shape of each parameter and buffer, in the order of the names.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        let weights = self.tensors.iter().filter(|(name, _)| !name.starts_with(RESERVED));
        weights.map(|(name, saved)| (name.as_str(), saved.shape.as_slice()))
    }

    /// Puts another checkpoint inside this one, so that a second store or optimizer is saved in the same atomic write.
    ///
    /// # Errors
    /// As [`to_bytes`](Self::to_bytes) of `part`.
    pub fn with_part(mut self, name: &str, part: &Self) -> Result<Self, CheckpointError> {
        let bytes = part.contents(part.metadata.clone())?.to_bytes()?;
        self.tensors.insert(
            reserved(format_args!("part.{name}")),
            Saved { dtype: Dtype::U8, shape: vec![bytes.len()], bytes: bytes.into() },
        );
        Ok(self)
    }

    /// The checkpoint that was [put inside](Self::with_part) under this name.
    ///
    /// # Errors
    /// If there is none.
    pub fn part(&self, name: &str) -> Result<Self, CheckpointError> {
        let saved = self.tensors.get(&reserved(format_args!("part.{name}")));
        Self::from_bytes(&saved.ok_or_else(|| CheckpointError::NoSuchPart(name.into()))?.bytes.whole()?)
    }

    fn number(&self, key: &str) -> Result<u64, CheckpointError> {
        let number = self.metadata(&reserved(key)).and_then(|text| text.parse().ok());
        number.ok_or_else(|| CheckpointError::Damaged(format!("it has no number for {key:?}")))
    }
}

fn is_batch_count(entry: &Entry) -> bool {
    entry.role == Role::Buffer && entry.name.rsplit('.').next() == Some("num_batches_tracked")
}

/// Batch norm's count of batches, which is a float here and an integer in PyTorch.
fn counter(entry: &Entry) -> Option<Saved> {
    if !is_batch_count(entry) || !entry.value.layout().shape.is_empty() || entry.value.dtype().is_complex() {
        return None;
    }
    let count = entry.value.parts().next()?;
    (count == f64::from(count as u32)).then(|| Saved::of_count(count as u64))
}

/// Saving adds `"format": "pt"` to the metadata, so that is no difference.
impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        let matters = |(key, value): &(&String, &String)| (key.as_str(), value.as_str()) != PYTORCH_LAYOUT;
        let mut pairs = self.tensors.values().zip(other.tensors.values());
        self.tensors.keys().eq(other.tensors.keys())
            && pairs.all(|(own, other)| own.equals(other).unwrap_or(false))
            && self.metadata.iter().filter(matters).eq(other.metadata.iter().filter(matters))
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        struct Shapes<'a>(&'a Checkpoint);
        impl fmt::Debug for Shapes<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_map().entries(self.0.shapes()).finish()
            }
        }
        f.debug_struct("Checkpoint").field("shapes", &Shapes(self)).field("metadata", &self.metadata).finish()
    }
}

impl Params {
    /// Saves the parameters and buffers for inference or for PyTorch: [`Checkpoint::new`], then [`Checkpoint::save`].
    ///
    /// # Errors
    /// If the file cannot be written.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CheckpointError> {
        Checkpoint::new(self).save(path)
    }

    /// Loads the parameters and buffers, all or nothing: [`Checkpoint::open`], then [`Checkpoint::load`].
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or is of another model.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), CheckpointError> {
        Checkpoint::open(path)?.load(self)
    }
}
