//! The index of a model that is split over several files, as Hugging Face's libraries write it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path};

use serde_json::Value;

use super::CheckpointError::{self, BadIndex};
use super::header::MAX_HEADER;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whether a file with these first bytes holds a JSON object. The length of a header always has a zero byte.
pub fn starts_index(start: &[u8]) -> bool {
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    start.len() == 8 && !start.contains(&0) && text.first().is_none_or(|&first| first == b'{')
}

/// The name of each shard within the index's folder, with the names of its tensors.
pub fn read_index(reader: impl Read, path: &Path) -> Result<BTreeMap<String, Vec<String>>, CheckpointError> {
    let mut json = Vec::new();
    reader.take(MAX_HEADER as u64 + 1).read_to_end(&mut json).map_err(CheckpointError::at(path))?;
    if json.len() > MAX_HEADER {
        return Err(BadIndex("it is longer than the limit of 100 MB".into()));
    }
    let index: Value = serde_json::from_slice(json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&json))
        .map_err(|error| BadIndex(error.to_string()))?;
    let Some(tensors) = index["weight_map"].as_object() else {
        return Err(BadIndex("it is JSON with no object named \"weight_map\"".into()));
    };
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (tensor, shard) in tensors {
        let Some(name) = shard.as_str().filter(|name| stays_inside(name)) else {
            return Err(BadIndex(format!("it puts {tensor:?} in {shard}, which is not a file within its folder")));
        };
        shards.entry(name.to_owned()).or_default().push(tensor.clone());
    }
    Ok(shards)
}

/// Only the name is judged, and alike on every system. A link is followed, since Hugging Face's cache is made of them.
fn stays_inside(name: &str) -> bool {
    let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    Path::new(name).components().all(goes_down) && Path::new(name).file_name().is_some() && !name.contains(['\\', ':'])
}
