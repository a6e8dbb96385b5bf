//! The JSON at the start of a safetensors file.
//!
//! The safetensors crate keeps it in hash maps, which write it in a random order and are slow for very many tensors.
//! It is read without `serde`'s derive macros, which would add seconds to every clean build.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::tensor::{Dtype, Saved};

/// The key of the metadata, which stands among the names of the tensors.
pub const METADATA: &str = "__metadata__";
/// The limit of safetensors itself, in bytes.
pub const MAX_HEADER: usize = 100_000_000;

#[derive(Default)]
pub struct Header {
    pub metadata: BTreeMap<String, String>,
    /// In the order of their bytes, which have no gaps between them and fill their shapes.
    pub tensors: Vec<(String, TensorInfo)>,
    /// Its own length in bytes.
    pub len: usize,
}

impl Header {
    /// How many bytes the tensors take.
    pub fn data_len(&self) -> usize {
        self.tensors.last().map_or(0, |(_, info)| info.data_offsets.1)
    }
}

pub struct TensorInfo {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub data_offsets: (usize, usize),
}

pub fn read(json: &[u8]) -> serde_json::Result<Header> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let mut header = reader.deserialize_map(Header { len: json.len(), ..Header::default() })?;
    reader.end()?;
    header.tensors.sort_by_key(|(_, info)| info.data_offsets);
    let mut position = 0;
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in &header.tensors {
        if *start != position {
            return Err(Error::custom(format_args!("{name:?} starts at byte {start}, not {position}")));
        }
        let bits = shape.iter().try_fold(dtype.bits(), |bits, &len| bits.checked_mul(len));
        if bits.is_none_or(|bits| bits % 8 != 0 || start.checked_add(bits / 8) != Some(*end)) {
            return Err(Error::custom(format_args!("the bytes of {name:?} do not match its shape and type")));
        }
        position = *end;
    }
    Ok(header)
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object that describes tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(name) = entries.next_key::<String>()? {
            if name == METADATA {
                self.metadata.extend(entries.next_value::<Option<BTreeMap<_, _>>>()?.into_iter().flatten());
            } else {
                self.tensors.push((name, entries.next_value_seed(Description)?));
            }
        }
        Ok(self)
    }
}

/// Visits a tensor's entry.
struct Description;

impl<'de> Visitor<'de> for Description {
    type Value = TensorInfo;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object that describes a tensor")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<TensorInfo, A::Error> {
        const FIELDS: &[&str] = &["dtype", "shape", "data_offsets"];
        let (mut dtype, mut shape, mut data_offsets) = (None, None, None);
        while let Some(field) = fields.next_key_seed(OneOf(FIELDS))? {
            let Ok(field) = field else {
                fields.next_value::<IgnoredAny>()?;
                continue;
            };
            let is_repeated = match field {
                0 => dtype.replace(fields.next_value_seed(OneOf(Dtype::NAMES))?).is_some(),
                1 => shape.replace(fields.next_value()?).is_some(),
                _ => data_offsets.replace(fields.next_value()?).is_some(),
            };
            if is_repeated {
                return Err(Error::duplicate_field(FIELDS[field]));
            }
        }
        let missing = |field: usize| A::Error::missing_field(FIELDS[field]);
        let dtype = dtype.ok_or_else(|| missing(0))?.map_err(|name| A::Error::unknown_variant(&name, Dtype::NAMES))?;
        Ok(TensorInfo {
            dtype: Dtype::ALL[dtype],
            shape: shape.ok_or_else(|| missing(1))?,
            data_offsets: data_offsets.ok_or_else(|| missing(2))?,
        })
    }
}

/// Visits a string, and gives its position among these, or else the string.
struct OneOf(&'static [&'static str]);

impl Visitor<'_> for OneOf {
    type Value = Result<usize, String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().position(|&known| known == name).ok_or_else(|| name.into()))
    }
}

macro_rules! seeds {
    ($($Visitor:ident $deserialize:ident;)*) => {$(
        impl<'de> DeserializeSeed<'de> for $Visitor {
            type Value = <Self as Visitor<'de>>::Value;

            fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
                json.$deserialize(self)
            }
        }
    )*};
}
seeds! { Description deserialize_map; OneOf deserialize_str; }

/// With sorted keys, and padded to a multiple of eight bytes. `starts` has the offset of each tensor.
pub fn write(
    metadata: &BTreeMap<String, String>,
    tensors: &BTreeMap<String, Saved>,
    starts: &[usize],
) -> io::Result<Vec<u8>> {
    let describe = |json: &mut Vec<u8>, ((name, saved), &start): ((_, &Saved), &usize)| {
        serde_json::to_writer(&mut *json, name)?;
        let end = start + saved.bytes.len();
        write!(json, r#":{{"data_offsets":[{start},{end}],"dtype":"{}","shape":"#, saved.dtype)?;
        serde_json::to_writer(&mut *json, &saved.shape)?;
        json.write_all(b"},")
    };
    let before = tensors.keys().take_while(|name| name.as_str() < METADATA).count();
    let (mut json, mut tensors) = (Vec::from(b"{"), tensors.iter().zip(starts));
    tensors.by_ref().take(before).try_for_each(|tensor| describe(&mut json, tensor))?;
    write!(json, r#""{METADATA}":{},"#, serde_json::to_string(metadata)?)?;
    tensors.try_for_each(|tensor| describe(&mut json, tensor))?;
    json.pop();
    json.push(b'}');
    json.resize(json.len().next_multiple_of(8), b' ');
    Ok(json)
}
