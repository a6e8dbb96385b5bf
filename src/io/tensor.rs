//! Tensors as a file holds them, and their conversion to and from the store's.

use half::{bf16, f16};
use safetensors::Dtype;

use crate::num::DType;
use crate::store::Dense;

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
            Dtype::I8 => decode!(i8, f64::from),
            Dtype::I16 => decode!(i16, f64::from),
            Dtype::I32 => decode!(i32, f64::from),
            Dtype::I64 => decode!(i64, |integer| integer as f64),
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
        let Some(numbers) = self.numbers().filter(|_| fits) else { return Err(self.contrast(shape, dtype)) };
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
