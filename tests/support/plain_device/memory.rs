//! Buffers behind numbers that are no addresses, and the bytes of each type.

use std::collections::HashMap;

use wengert::ndarray::{Dimension, indices};
use wengert::seam::{Handle, Out, Value};
use wengert::{Complex64, DType, Stored, bf16, f16};

use super::{Numbers, from_row_major};

#[derive(Default)]
pub struct Memory {
    buffers: HashMap<usize, Vec<u8>>,
    allocated: usize,
    /// Those that exist only within the chain that is running.
    locals: HashMap<usize, Vec<u8>>,
}

impl Memory {
    /// The handle is no address of this process, and the bytes are those of NaN.
    pub fn allocate(&mut self, bytes: usize) -> Handle {
        self.allocated += 1;
        let number = usize::MAX / 4 * 3 + self.allocated;
        self.buffers.insert(number, vec![u8::MAX; bytes]);
        Handle::from_number(number)
    }

    pub fn free(&mut self, buffer: Handle) {
        self.buffers.remove(&buffer.number()).expect("a buffer is freed once");
    }

    pub fn buffers(&self) -> usize {
        self.buffers.len()
    }

    pub fn forget_locals(&mut self) {
        self.locals.clear();
    }

    fn buffer(&mut self, value: &Value<'_>) -> &mut [u8] {
        if value.is_local() {
            return self.locals.entry(value.buffer().number()).or_insert_with(|| vec![u8::MAX; value.bytes()]);
        }
        self.buffers.get_mut(&value.buffer().number()).expect("a value lies in a buffer of this device")
    }

    /// The bytes of a contiguous value.
    pub fn bytes(&mut self, value: &Value<'_>) -> &mut [u8] {
        assert!(value.layout().contiguous);
        &mut self.buffer(value)[value.offset() as usize..][..value.layout().len * value.dtype().size()]
    }

    pub fn read(&mut self, value: &Value<'_>) -> Numbers {
        let buffer = self.buffer(value);
        from_row_major(value.shape(), offsets(value).map(|at| decode(value.dtype(), &buffer[at..])))
    }

    /// Writes or adds the elements in row-major order.
    pub fn write(&mut self, result: &Numbers, out: &Out<'_>) {
        let (value, dtype) = (out.value(), out.value().dtype());
        let fits = result.shape() == value.shape() || (value.layout().contiguous && result.len() == value.layout().len);
        assert!(fits, "a result of {:?} for {:?}", result.shape(), value.layout());
        let buffer = self.buffer(value);
        for (at, &element) in offsets(value).zip(result) {
            let sum = if out.accumulates() { decode(dtype, &buffer[at..]) + element } else { element };
            encode(dtype, sum, &mut buffer[at..][..dtype.size()]);
        }
    }
}

/// Where each element starts, in bytes and in row-major order.
fn offsets(value: &Value<'_>) -> impl Iterator<Item = usize> {
    indices(value.shape()).into_iter().map(|index| {
        let steps = index.slice().iter().zip(value.layout().strides).map(|(&i, stride)| i as isize * stride);
        (value.offset() + steps.sum::<isize>() * value.dtype().size() as isize) as usize
    })
}

fn decode(dtype: DType, bytes: &[u8]) -> Complex64 {
    fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
        *bytes.first_chunk().expect("an element lies within its buffer")
    }
    match dtype {
        DType::F16 => f16::from_ne_bytes(first(bytes)).widen(),
        DType::BF16 => bf16::from_ne_bytes(first(bytes)).widen(),
        DType::F32 => f32::from_ne_bytes(first(bytes)).widen(),
        DType::F64 => f64::from_ne_bytes(first(bytes)).widen(),
        DType::Index => usize::from_ne_bytes(first(bytes)).widen(),
        DType::Bool => [false, true][usize::from(bytes[0])].widen(),
        DType::C32 | DType::C64 => {
            let [re, im] = [0, dtype.size() / 2].map(|at| decode(dtype.real(), &bytes[at..]).re);
            Complex64::new(re, im)
        }
    }
}

fn encode(dtype: DType, number: Complex64, bytes: &mut [u8]) {
    match dtype {
        DType::F16 => bytes.copy_from_slice(&f16::narrow(number).to_ne_bytes()),
        DType::BF16 => bytes.copy_from_slice(&bf16::narrow(number).to_ne_bytes()),
        DType::F32 => bytes.copy_from_slice(&f32::narrow(number).to_ne_bytes()),
        DType::F64 => bytes.copy_from_slice(&number.re.to_ne_bytes()),
        DType::Index => bytes.copy_from_slice(&usize::narrow(number).to_ne_bytes()),
        DType::Bool => bytes[0] = u8::from(number.re != 0.0),
        DType::C32 | DType::C64 => {
            let (re, im) = bytes.split_at_mut(dtype.size() / 2);
            encode(dtype.real(), number.re.into(), re);
            encode(dtype.real(), number.im.into(), im);
        }
    }
}
