//! Tensors as a file holds them, and their conversion to and from the store's.

use std::fmt;

use half::{bf16, f16};

use super::CheckpointError;
use super::bytes::Bytes;
use crate::num::{DType, Stored};
use crate::shape::Layout;
use crate::store::Dense;

macro_rules! dtypes {
    ($($bits:literal: $($name:ident)*;)*) => {
        /// The element types of the safetensors format. A file holds the later ones first.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "the names are the format's")]
        pub enum Dtype { $($($name,)*)* }

        impl Dtype {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];
            pub const NAMES: &[&str] = &[$($(stringify!($name),)*)*];

            pub fn bits(self) -> usize {
                match self { $($(Self::$name => $bits,)*)* }
            }
        }
    };
}
dtypes! {
    8: BOOL;
    4: F4;
    6: F6_E2M3 F6_E3M2;
    8: U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ;
    16: I16 U16 F16 BF16;
    32: I32 U32 F32;
    64: C64 F64 I64 U64;
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize])
    }
}

/// Row-major, little-endian elements. There are as many as the shape has.
#[derive(Clone)]
pub struct Saved {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
}

/// Why a saved tensor did not become one of the store.
pub enum Refusal {
    Unfit(String),
    Unreadable(CheckpointError),
}

impl From<CheckpointError> for Refusal {
    fn from(error: CheckpointError) -> Self {
        Self::Unreadable(error)
    }
}

/// The type that `dtype` is saved in. The format has no double-precision complex type.
pub fn saved_type(dtype: DType) -> Dtype {
    match dtype {
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::C32 => Dtype::C64,
        _ => Dtype::F64,
    }
}

fn encode<T: Copy, const N: usize>(numbers: &[T], bytes: impl Fn(T) -> [u8; N]) -> Bytes {
    numbers.iter().map(|&number| bytes(number)).collect::<Vec<_>>().into_flattened().into()
}

/// The value of a finite 8-bit float: a sign, an exponent with this bias, and so many bits of fraction.
fn float8(byte: u8, fraction_bits: i32, bias: i32) -> f64 {
    let (exponent, fraction) = (i32::from(byte & 0x7f) >> fraction_bits, i32::from(byte) & ((1 << fraction_bits) - 1));
    let significand = fraction + (exponent.min(1) << fraction_bits);
    let magnitude = f64::from(significand) * power_of_two(exponent.max(1) - bias - fraction_bits);
    if byte < 0x80 { magnitude } else { -magnitude }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Saved {
    pub fn of(value: &Dense) -> Self {
        let bytes = match value.dtype().real() {
            DType::F16 => encode(value.slice(), f16::to_le_bytes),
            DType::BF16 => encode(value.slice(), bf16::to_le_bytes),
            DType::F32 => encode(value.slice(), f32::to_le_bytes),
            _ => encode(value.slice(), f64::to_le_bytes),
        };
        let pairs = (value.dtype() == DType::C64).then_some(2);
        let shape = value.layout().shape.iter().copied().chain(pairs).collect();
        Self { dtype: saved_type(value.dtype()), shape, bytes }
    }

    pub fn of_vector(numbers: &[f64]) -> Self {
        Self { dtype: Dtype::F64, shape: vec![numbers.len()], bytes: encode(numbers, f64::to_le_bytes) }
    }

    pub fn of_count(count: u64) -> Self {
        Self { dtype: Dtype::I64, shape: Vec::new(), bytes: encode(&[count], u64::to_le_bytes) }
    }

    pub fn is_half(&self) -> bool {
        matches!(self.dtype, Dtype::F16 | Dtype::BF16)
    }

    /// The value, if this is one integer that is not negative.
    pub fn count(&self) -> Result<Option<u64>, CheckpointError> {
        if self.dtype != Dtype::I64 || self.bytes.len() != 8 {
            return Ok(None);
        }
        Ok(self.bytes.whole()?.first_chunk().and_then(|&bytes| i64::from_le_bytes(bytes).try_into().ok()))
    }

    pub fn equals(&self, other: &Self) -> Result<bool, CheckpointError> {
        if (self.dtype, &self.shape) != (other.dtype, &other.shape) {
            return Ok(false);
        }
        for (own, other) in self.bytes.pieces().zip(other.bytes.pieces()) {
            if own? != other? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The shape that it has as a tensor of this type. Pairs of real numbers along a last axis make complex ones.
    pub fn shape_as(&self, dtype: DType) -> Option<&[usize]> {
        match (self.dtype == Dtype::C64, dtype.is_complex()) {
            (false, true) => self.shape.strip_suffix(&[2]),
            (true, false) => None,
            _ => Some(&self.shape),
        }
    }

    /// The same numbers in a tensor of this shape and type. They are read and converted a piece at a time.
    pub fn decode(&self, shape: &[usize], dtype: DType) -> Result<Dense, Refusal> {
        macro_rules! read {
            ($type:ty, $convert:expr) => {
                self.read(shape, dtype, |bytes| $convert(<$type>::from_le_bytes(bytes)))
            };
        }
        let unless = |is_nan: bool, number: f64| if is_nan { f64::NAN } else { number };
        match self.dtype {
            Dtype::F16 => read!(f16, f16::from),
            Dtype::BF16 => read!(bf16, bf16::from),
            Dtype::F32 | Dtype::C64 => read!(f32, f32::from),
            Dtype::F64 => read!(f64, f64::from),
            Dtype::BOOL | Dtype::U8 => read!(u8, f64::from),
            Dtype::U16 => read!(u16, f64::from),
            Dtype::U32 => read!(u32, f64::from),
            Dtype::U64 => read!(u64, |integer| integer as f64),
            Dtype::I8 => read!(i8, f64::from),
            Dtype::I16 => read!(i16, f64::from),
            Dtype::I32 => read!(i32, f64::from),
            Dtype::I64 => read!(i64, |integer| integer as f64),
            Dtype::F8_E5M2 => read!(u8, |byte| f16::from_le_bytes([0, byte])),
            Dtype::F8_E4M3 => read!(u8, |byte| unless(byte & 0x7f == 0x7f, float8(byte, 3, 7))),
            Dtype::F8_E4M3FNUZ => read!(u8, |byte| unless(byte == 0x80, float8(byte, 3, 8))),
            Dtype::F8_E5M2FNUZ => read!(u8, |byte| unless(byte == 0x80, float8(byte, 2, 16))),
            Dtype::F8_E8M0 => read!(u8, |byte| unless(byte == 0xff, power_of_two(i32::from(byte) - 127))),
            other => {
                Err(Refusal::Unfit(format!("its type, {other}, cannot be read: save it in one of 8 bits or more")))
            }
        }
    }

    fn read<T: Stored, const N: usize>(
        &self,
        shape: &[usize],
        dtype: DType,
        number: impl Fn([u8; N]) -> T,
    ) -> Result<Dense, Refusal> {
        if self.shape_as(dtype) != Some(shape) {
            return Err(Refusal::Unfit(self.contrast(shape, dtype)));
        }
        if !Layout::can_have(shape) {
            return Err(Refusal::Unfit(format!("no tensor can have the shape {shape:?}")));
        }
        let (mut value, mut done) = (Dense::zeros(shape, dtype), 0);
        for piece in self.bytes.pieces() {
            let numbers = Vec::from_iter(piece?.as_chunks().0.iter().map(|&bytes| number(bytes)));
            if let Some(number) = value.set_parts_from(done, &numbers) {
                return Err(Refusal::Unfit(format!("{number:e} is too large for {dtype}")));
            }
            done += numbers.len();
        }
        Ok(value)
    }

    pub fn contrast(&self, shape: &[usize], dtype: DType) -> String {
        format!("{} {:?} in the checkpoint, {dtype} {shape:?} in the model", self.dtype, self.shape)
    }
}
