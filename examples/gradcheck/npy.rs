//! NumPy's `.npy` files.

use std::io::Read;

use npyz::{Deserialize, NpyFile, NpyHeader, Order, TypeChar};
use wengert::ndarray::{IxDyn, ShapeBuilder};
use wengert::prelude::*;
use wengert::{DType, Stored};

use crate::error::refusal;
use crate::inputs::{Values, check_size};

/// NumPy's own limit when it loads a file.
const MAX_HEADER: usize = 10_000;
/// The most bytes before the header.
const PREAMBLE: usize = 12;
const NOT_NUMBERS: &str = "it does not hold a plain array of floats, complex numbers, integers or booleans";
/// NumPy's other names for the types whose size is the same on every platform.
const TYPES: [(&str, &str); 14] = [
    ("b1", "? bool"),
    ("i1", "b int8"),
    ("i2", "h int16"),
    ("i4", "i int32"),
    ("i8", "q int64"),
    ("u1", "B uint8"),
    ("u2", "H uint16"),
    ("u4", "I uint32"),
    ("u8", "Q uint64"),
    ("f2", "e float16 half"),
    ("f4", "f float32 single"),
    ("f8", "d float64 double float"),
    ("c8", "F complex64"),
    ("c16", "D complex128 complex"),
];

/// Reads no further than the header allows, and takes memory only as data arrives.
pub fn read(mut file: impl Read) -> Result<Values, String> {
    let mut read_more =
        |bytes: &mut Vec<u8>, most: u64| file.by_ref().take(most).read_to_end(bytes).map_err(|error| error.to_string());
    let mut bytes = Vec::new();
    read_more(&mut bytes, (PREAMBLE + MAX_HEADER) as u64)?;
    let (header, data) = split_header(&bytes)?;
    let header = with_standard_type(&String::from_utf8_lossy(header));
    let header = [b"\x93NUMPY\x03\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()].concat();
    // With overflow checks on, the reader panics on a shape whose product overflows.
    let header = refusal(|| NpyHeader::from_reader(&header[..])).or(Err("its shape is too large"))?;
    let header = header.map_err(|error| format!("its header is damaged: {}", error.to_string().escape_debug()))?;
    let shape: Vec<_> = header.shape().iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
    check_size(&shape)?;

    let npyz::DType::Plain(dtype) = header.dtype() else { return Err(NOT_NUMBERS.into()) };
    let read = match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Float, 2) => elements::<f16>(f16::widen),
        (TypeChar::Float, 4) => elements::<f32>(f32::widen),
        (TypeChar::Float, 8) => elements::<f64>(f64::widen),
        (TypeChar::Complex, 8) => elements::<Complex32>(Complex32::widen),
        (TypeChar::Complex, 16) => elements::<Complex64>(Complex64::widen),
        (TypeChar::Bool, 1) => elements::<bool>(bool::widen),
        (TypeChar::Int, 1) => elements::<i8>(|n| f64::from(n).into()),
        (TypeChar::Int, 2) => elements::<i16>(|n| f64::from(n).into()),
        (TypeChar::Int, 4) => elements::<i32>(|n| f64::from(n).into()),
        (TypeChar::Int, 8) => elements::<i64>(|n| (n as f64).into()),
        (TypeChar::Uint, 1) => elements::<u8>(|n| f64::from(n).into()),
        (TypeChar::Uint, 2) => elements::<u16>(|n| f64::from(n).into()),
        (TypeChar::Uint, 4) => elements::<u32>(|n| f64::from(n).into()),
        (TypeChar::Uint, 8) => elements::<u64>(|n| (n as f64).into()),
        (TypeChar::Float | TypeChar::Complex, _) => return Err(format!("its type {dtype} is wider than 64 bits")),
        _ => return Err(NOT_NUMBERS.into()),
    };
    let (needed, mut data) = (header.len() * dtype.size_field(), data.to_vec());
    let unread = (needed + 1).saturating_sub(data.len() as u64);
    read_more(&mut data, unread)?;
    if needed != data.len() as u64 {
        let present = if needed < data.len() as u64 { "more".to_owned() } else { data.len().to_string() };
        return Err(format!("its shape {shape:?} needs {needed} bytes of data, and it has {present}"));
    }
    let layout = IxDyn(&shape).set_f(header.order() == Order::Fortran);
    let elements = read(NpyFile::with_header(header, &data[..])).map_err(|error| error.to_string())?;
    let array = ArrayD::from_shape_vec(layout, elements).map_err(|error| error.to_string())?;
    Ok(Values { array, dtype: if dtype.type_char() == TypeChar::Complex { DType::C64 } else { DType::F64 } })
}

/// The header and what follows it. Left to itself, the reader would allocate whatever length the header claims, and its
/// parser is exponential in nested brackets.
fn split_header(bytes: &[u8]) -> Result<(&[u8], &[u8]), String> {
    let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY").ok_or("it is not a .npy file")? {
        [1, 0, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, 0, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [major, minor, _, _, _, _, ..] => return Err(format!("its format has the unknown version {major}.{minor}")),
        _ => return Err("it ends within its header".into()),
    };
    if length as usize > MAX_HEADER {
        return Err(format!("it claims a header of {length} bytes, and the limit is {MAX_HEADER}"));
    }
    let (header, data) = rest.split_at_checked(length as usize).ok_or("it ends within its header")?;
    let brackets = header.iter().filter(|byte| b"{[(".contains(byte)).count();
    // A plain array has the dictionary and the shape.
    if brackets > 2 { Err(NOT_NUMBERS.into()) } else { Ok((header, data)) }
}

/// The header as today's NumPy would write it, which is all that the reader understands.
fn with_standard_type(header: &str) -> String {
    let mut parts = Vec::from_iter(header.split(['\'', '"']).map(String::from));
    // The quoted texts are at the odd positions. Between them, Python 2 wrote a length as `3L`.
    parts.iter_mut().step_by(2).for_each(|part| part.retain(|c| c != 'L'));
    if let Some(descr) = parts.iter().position(|part| part == "descr").and_then(|key| parts.get_mut(key + 2)) {
        *descr = standard_type(descr);
    }
    parts.join("'")
}

/// A type as its byte order, kind and size: `<f8` for `=f8`, `f8`, `d` or `float64` on a little-endian machine.
fn standard_type(descr: &str) -> String {
    let native = if cfg!(target_endian = "big") { ">" } else { "<" };
    let order = if descr.starts_with(['<', '>']) { &descr[..1] } else { native };
    let code = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    let standard = TYPES.iter().find(|(_, aliases)| aliases.split(' ').any(|alias| alias == code));
    format!("{order}{}", standard.map_or(code, |(standard, _)| standard))
}

type Reader = Box<dyn Fn(NpyFile<&[u8]>) -> std::io::Result<Vec<Complex64>>>;

fn elements<T: Deserialize + 'static>(widen: fn(T) -> Complex64) -> Reader {
    Box::new(move |file| Ok(file.into_vec()?.into_iter().map(widen).collect()))
}
