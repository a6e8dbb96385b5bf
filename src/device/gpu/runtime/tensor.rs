//! A tensor as a kernel sees it.

use smallvec::{SmallVec, smallvec};

use super::blocks::Span;
use crate::num::DType;
use crate::prim::{Out, Value};
use crate::shape::{Dims, Layout, Strides, Window, dense_strides};

/// The length and the stride of each axis.
pub type Axes = SmallVec<[(usize, isize); 4]>;

/// Elements in a block, and how a kernel names them. By default it takes one index, the row-major position.
#[derive(Clone)]
pub struct Tensor {
    block: usize,
    /// Where its first element lies in the block, in elements.
    start: isize,
    pub shape: Dims,
    pub strides: Strides,
    pub dtype: DType,
    /// What the kernel loads or stores: `F32` for an `f32`, `C32` for a `vec2f`, or `Index` for a `u32`.
    pub(super) seen_as: DType,
    /// Whether a store adds to what is there.
    pub accumulates: bool,
    /// The first axis of each index but the first.
    splits: SmallVec<[usize; 4]>,
}

/// The type that kernels hold a number in.
fn held_as(dtype: DType) -> DType {
    assert!(dtype.real() != DType::F64, "the GPU does not compute in {dtype}");
    if dtype == DType::Index { dtype } else { dtype.compute() }
}

impl Tensor {
    /// A contiguous tensor at the start of a block.
    pub(super) fn new(block: usize, shape: &[usize], dtype: DType) -> Self {
        let (shape, strides, seen_as) = (shape.into(), dense_strides(shape), held_as(dtype));
        Self { block, start: 0, shape, strides, dtype, seen_as, accumulates: false, splits: smallvec![] }
    }

    pub fn of(value: &Value<'_>) -> Self {
        let (dtype, layout) = (value.dtype(), value.layout());
        let start = value.offset() / dtype.size() as isize;
        let (shape, strides) = (Dims::from_slice(layout.shape), Strides::from_slice(layout.strides));
        Self { start, shape, strides, ..Self::new(value.buffer().number(), &[], dtype) }
    }

    pub fn to(out: &Out<'_>) -> Self {
        Self::of(out.value()).accumulating(out.accumulates())
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout::new(&self.shape, &self.strides)
    }

    /// Whether both have the same element at each index.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.block, self.start, self.dtype) == (other.block, other.start, other.dtype)
            && self.indices().eq(other.indices())
    }

    pub fn block(&self) -> usize {
        self.block
    }

    pub fn accumulating(&self, accumulates: bool) -> Self {
        Self { accumulates, ..self.clone() }
    }

    /// Loaded or stored as the type that `dtype` computes in. A real number is the real part of a complex one.
    pub fn seen_as(&self, dtype: DType) -> Self {
        Self { seen_as: held_as(dtype), ..self.clone() }
    }

    /// With one more index for each of these axes, which is the first that the index runs over, in row-major order.
    pub fn split_at(&self, axes: &[usize]) -> Self {
        Self { splits: SmallVec::from_slice(axes), ..self.clone() }
    }

    /// Other elements of its block, from `offset` elements after its first. It takes one index.
    pub fn strided(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Self {
        let (shape, strides) = (Dims::from_slice(shape), Strides::from_slice(strides));
        Self { start: self.start + offset, shape, strides, splits: smallvec![], ..*self }
    }

    /// The same elements of a contiguous tensor, in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        if self.shape[..] == *shape {
            return self.clone();
        }
        assert!(self.layout().contiguous && self.len() == shape.iter().product::<usize>());
        self.strided(0, shape, &dense_strides(shape))
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        self.strided(0, shape, &self.layout().broadcast(shape).expect("the op has checked its shapes"))
    }

    /// With axis `order[i]` as the `i`th.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let (shape, strides): (Dims, Strides) =
            order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        self.strided(0, &shape, &strides)
    }

    pub fn window(&self, window: Window<'_>) -> Self {
        window.place(&self.layout(), |offset, layout| self.strided(offset, layout.shape, layout.strides))
    }

    /// The `len` positions along an axis from `first` on.
    pub fn narrowed(&self, axis: usize, first: usize, len: usize) -> Self {
        assert!(first + len <= self.shape[axis]);
        let mut part = Self { start: self.start + first as isize * self.strides[axis], ..self.clone() };
        part.shape[axis] = len;
        part
    }

    /// For each index, the fewest axes that it can run over. There is at least one.
    pub(super) fn indices(&self) -> impl Iterator<Item = Axes> {
        let starts = [0].into_iter().chain(self.splits.iter().copied());
        starts.zip(self.splits.iter().copied().chain([self.shape.len()])).map(|(start, end)| {
            let mut axes = Axes::new();
            for (len, stride) in (start..end).map(|axis| (self.shape[axis], self.strides[axis])) {
                match axes.last_mut() {
                    _ if len <= 1 => {}
                    Some(outer) if outer.1 == stride * len as isize => *outer = (outer.0 * len, stride),
                    _ => axes.push((len, stride)),
                }
            }
            if axes.is_empty() { smallvec![(1, 0)] } else { axes }
        })
    }

    /// The bytes from its lowest element to its highest, unless it is empty.
    pub(super) fn span(&self) -> Option<Span> {
        let (mut low, mut high) = (self.start, self.start + 1);
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            let reach = len.checked_sub(1)? as isize * stride;
            (low, high) = (low + reach.min(0), high + reach.max(0));
        }
        let size = self.dtype.size();
        Some(Span { block: self.block, bytes: low as usize * size..high as usize * size })
    }

    /// How many elements its first lies after this byte of its block.
    pub(super) fn start_from(&self, byte: usize) -> usize {
        self.start as usize - byte / self.dtype.size()
    }
}
