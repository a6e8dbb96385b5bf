//! Tensors as a file holds them, and their conversion to and from the store's.

use std::fmt;

use half::{bf16, f16};

use crate::num::DType;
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
#[derive(Clone, PartialEq)]
pub struct Saved {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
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

fn encode<T: Copy, const N: usize>(numbers: &[T], bytes: impl Fn(T) -> [u8; N]) -> Vec<u8> {
    numbers.iter().map(|&number| bytes(number)).collect::<Vec<_>>().into_flattened()
}

fn copy_into<T, const N: usize>(numbers: &mut [T], bytes: &[u8], number: impl Fn([u8; N]) -> T) {
    numbers.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, &bytes)| *out = number(bytes));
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
        Self { dtype: Dtype::I64, shape: Vec::new(), bytes: count.to_le_bytes().into() }
    }

    pub fn is_half(&self) -> bool {
        matches!(self.dtype, Dtype::F16 | Dtype::BF16)
    }

    /// The value, if this is one integer that is not negative.
    pub fn count(&self) -> Option<u64> {
        let bytes = self.bytes.as_slice().try_into().ok().filter(|_| self.dtype == Dtype::I64)?;
        i64::from_le_bytes(bytes).try_into().ok()
    }

    /// The elements, or their real and imaginary parts.
    pub fn numbers(&self) -> Option<Box<dyn Iterator<Item = f64> + '_>> {
        macro_rules! decode {
            ($type:ty, $widen:expr) => {
                Box::new(self.bytes.as_chunks().0.iter().map(|&bytes| <$type>::from_le_bytes(bytes)).map($widen))
            };
        }
        Some(match self.dtype {
            Dtype::F16 => decode!(f16, f64::from),
            Dtype::BF16 => decode!(bf16, f64::from),
            Dtype::F32 | Dtype::C64 => decode!(f32, f64::from),
            Dtype::F64 => decode!(f64, f64::from),
            Dtype::BOOL | Dtype::U8 => decode!(u8, f64::from),
            Dtype::U16 => decode!(u16, f64::from),
            Dtype::U32 => decode!(u32, f64::from),
            Dtype::U64 => decode!(u64, |integer| integer as f64),
            Dtype::I8 => decode!(i8, f64::from),
            Dtype::I16 => decode!(i16, f64::from),
            Dtype::I32 => decode!(i32, f64::from),
            Dtype::I64 => decode!(i64, |integer| integer as f64),
            Dtype::F8_E5M2 => decode!(u8, |byte| f16::from_le_bytes([0, byte]).into()),
            Dtype::F8_E4M3 => decode!(u8, |byte| if byte & 0x7f == 0x7f { f64::NAN } else { float8(byte, 3, 7) }),
            Dtype::F8_E4M3FNUZ => decode!(u8, |byte| if byte == 0x80 { f64::NAN } else { float8(byte, 3, 8) }),
            Dtype::F8_E5M2FNUZ => decode!(u8, |byte| if byte == 0x80 { f64::NAN } else { float8(byte, 2, 16) }),
            Dtype::F8_E8M0 => {
                decode!(u8, |byte| if byte == 0xff { f64::NAN } else { power_of_two(i32::from(byte) - 127) })
            }
            _ => return None,
        })
    }

    /// The same numbers in a tensor of this shape and type, or the reason why they do not fit one.
    pub fn decode(&self, shape: &[usize], dtype: DType) -> Result<Dense, String> {
        let fits = match (self.dtype == Dtype::C64, dtype.is_complex()) {
            (false, true) => self.shape.split_last() == Some((&2, shape)),
            (true, false) => false,
            _ => self.shape == shape,
        };
        let Some(numbers) = self.numbers() else {
            return Err(format!("its type, {}, cannot be read: save it in one of 8 bits or more", self.dtype));
        };
        if !fits {
            return Err(self.contrast(shape, dtype));
        }
        let mut value = Dense::zeros(shape, dtype);
        if self.dtype == saved_type(dtype) {
            match dtype.real() {
                DType::F16 => copy_into(value.slice_mut(), &self.bytes, f16::from_le_bytes),
                DType::BF16 => copy_into(value.slice_mut(), &self.bytes, bf16::from_le_bytes),
                DType::F32 => copy_into(value.slice_mut(), &self.bytes, f32::from_le_bytes),
                _ => copy_into(value.slice_mut(), &self.bytes, f64::from_le_bytes),
            }
            return Ok(value);
        }
        value.set_parts(numbers);
        let mut pairs = self.numbers().into_iter().flatten().zip(value.parts());
        if let Some((number, _)) = pairs.find(|(number, rounded)| number.is_finite() && rounded.is_infinite()) {
            return Err(format!("{number:e} is too large for {dtype}"));
        }
        Ok(value)
    }

    pub fn contrast(&self, shape: &[usize], dtype: DType) -> String {
        format!("{} {:?} in the checkpoint, {dtype} {shape:?} in the model", self.dtype, self.shape)
    }
}
