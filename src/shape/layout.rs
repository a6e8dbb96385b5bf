//! Shapes and strides.

use std::ops::Deref;

use smallvec::{SmallVec, smallvec};

use crate::memory::Arena;

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 32;
/// The most elements that a tensor can have, counting an empty axis as 1. No size or offset in bytes then overflows.
const MAX_LEN: usize = 1 << if usize::BITS == 64 { 40 } else { 26 };

/// A shape under construction.
pub type Dims = SmallVec<[usize; 8]>;
/// Strides under construction, in elements.
pub type Strides = SmallVec<[isize; 8]>;

/// Where each element of a tensor lies, relative to the first.
///
/// Kernels trust its fields to agree, so anyone can read them and only this file can set them.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a>(Fields<'a>);

#[derive(Clone, Copy, Debug)]
pub struct Fields<'a> {
    pub shape: &'a [usize],
    pub strides: &'a [isize],
    /// The number of elements.
    pub len: usize,
    /// Whether the elements follow one another in row-major order.
    pub contiguous: bool,
}

impl<'a> Deref for Layout<'a> {
    type Target = Fields<'a>;
    #[inline(always)]
    fn deref(&self) -> &Fields<'a> {
        &self.0
    }
}

impl<'a> Layout<'a> {
    pub const SCALAR: &'static Layout<'static> = &Layout(Fields { shape: &[], strides: &[], len: 1, contiguous: true });

    #[inline(always)]
    #[track_caller]
    pub fn new(shape: &'a [usize], strides: &'a [isize]) -> Self {
        Self::made_by("this op", shape, strides)
    }

    /// `len` contiguous elements.
    #[inline(always)]
    pub const fn vector(len: &'a usize) -> Self {
        assert!(*len <= MAX_LEN, "too many elements");
        Self(Fields { shape: std::slice::from_ref(len), strides: &[1], len: *len, contiguous: true })
    }

    /// Whether a shape is within the limits.
    pub fn can_have(shape: &[usize]) -> bool {
        shape.len() <= MAX_RANK && shape.iter().fold(1_usize, |len, &size| len.saturating_mul(size.max(1))) <= MAX_LEN
    }

    /// Every other layout starts here, and so every tensor is within the limits.
    #[inline(always)]
    #[track_caller]
    pub fn made_by(op: &str, shape: &'a [usize], strides: &'a [isize]) -> Self {
        assert!(shape.len() == strides.len());
        let (mut extent, mut empty, mut contiguous) = (1_usize, false, true);
        for (&size, &stride) in shape.iter().zip(strides).rev() {
            contiguous &= size == 1 || stride == extent as isize;
            empty |= size == 0;
            extent = extent.saturating_mul(size.max(1));
        }
        if shape.len() > MAX_RANK || extent > MAX_LEN {
            past_limits(op, shape);
        }
        Self(Fields { shape, strides, len: if empty { 0 } else { extent }, contiguous: contiguous || empty })
    }

    #[inline]
    pub fn has_shape(&self, shape: &[usize]) -> bool {
        self.shape.len() == shape.len() && self.shape.iter().zip(shape).all(|(a, b)| a == b)
    }

    /// Whether the elements fill a stretch of memory, with the axes in some order.
    pub fn is_dense(&self) -> bool {
        let next = |extent: usize| self.axes().find(|&(size, stride)| size > 1 && stride == extent as isize);
        let extents = || std::iter::successors(Some(1), |&extent| Some(extent * next(extent)?.0));
        self.contiguous || extents().last() == Some(self.len)
    }

    /// Whether the same elements of both lie at the same offsets.
    #[inline]
    pub fn matches(&self, other: &Layout<'_>) -> bool {
        let alike = |((size, a), (_, b))| size == 1 || a == b;
        self.has_shape(other.shape)
            && ((self.contiguous && other.contiguous) || self.axes().zip(other.axes()).all(alike))
    }

    /// Whether an elementwise op with a result under `over`, which is dense, finds its elements in the same order.
    #[inline]
    pub fn lies_as(&self, over: &Layout<'_>) -> bool {
        if over.contiguous { self.contiguous && self.len == over.len } else { self.matches(over) }
    }

    /// The axes from the longest stride to the shortest. Those that repeat one element come first.
    pub fn memory_order(&self) -> Dims {
        let mut order: Dims = (0..self.shape.len()).collect();
        let rank = |axis: usize| self.strides[axis].unsigned_abs().wrapping_neg();
        // By insertion, since there are few, and the library's sort is much code to build.
        for axis in 1..order.len() {
            let place = order[..axis].partition_point(|&earlier| rank(earlier) <= rank(axis));
            order.copy_within(place..axis, place + 1);
            order[place] = axis;
        }
        order
    }

    fn axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The strides that repeat these elements to fill `shape`, if there are any.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Strides> {
        let extra = shape.len().checked_sub(self.shape.len())?;
        let mut strides: Strides = smallvec![0; shape.len()];
        for (axis, (&size, &stride)) in self.shape.iter().zip(self.strides).enumerate() {
            if size == shape[extra + axis] {
                strides[extra + axis] = stride;
            } else if size != 1 {
                return None;
            }
        }
        Some(strides)
    }
}

impl Arena {
    #[inline]
    pub fn keep_layout(&self, layout: &Layout<'_>) -> &Layout<'_> {
        self.alloc(Layout(Fields { shape: self.copy(layout.shape), strides: self.copy(layout.strides), ..layout.0 }))
    }

    /// The contiguous layout of a shape that the op with this name makes.
    #[inline(always)]
    #[track_caller]
    pub fn dense(&self, op: &str, shape: &[usize]) -> &Layout<'_> {
        #[track_caller]
        fn general<'a>(arena: &'a Arena, op: &str, shape: &[usize]) -> &'a Layout<'a> {
            let strides = arena.collect(shape.iter().map(|_| 1_isize));
            for axis in (1..shape.len()).rev() {
                strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
            }
            arena.alloc(Layout::made_by(op, arena.copy(shape), strides))
        }
        match *shape {
            [] => Layout::SCALAR,
            [len] => self.alloc(Layout::made_by(op, self.alloc([len]), &[1])),
            [rows, columns] => {
                let (shape, strides) = self.alloc(([rows, columns], [columns as isize, 1]));
                self.alloc(Layout::made_by(op, shape, strides))
            }
            _ => general(self, op, shape),
        }
    }

    /// The contiguous layout of the same shape.
    #[inline(always)]
    pub fn row_major<'a>(&'a self, layout: &'a Layout<'a>) -> &'a Layout<'a> {
        if layout.contiguous { layout } else { self.dense_like(layout) }
    }

    #[inline(never)]
    fn dense_like(&self, layout: &Layout<'_>) -> &Layout<'_> {
        self.dense("a copy", layout.shape)
    }

    /// The layout for a new tensor of the same shape: one that keeps the order of the axes in memory, if it can.
    #[inline(always)]
    pub fn like<'a>(&'a self, layout: &'a Layout<'a>) -> &'a Layout<'a> {
        if layout.contiguous || layout.is_dense() { layout } else { self.dense_like(layout) }
    }
}

#[cold]
#[track_caller]
fn past_limits(op: &str, shape: &[usize]) -> ! {
    assert!(shape.len() <= MAX_RANK, "{op} would have {} axes: a tensor has at most {MAX_RANK} axes", shape.len());
    panic!("{op} would have the shape {shape:?}: that is too many elements, a tensor has at most 2^{}", MAX_LEN.ilog2())
}

/// Row-major strides.
#[inline]
pub fn dense_strides(shape: &[usize]) -> Strides {
    let mut strides: Strides = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
    }
    strides
}

/// The shape that both stretch to under NumPy's rules, if there is one.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// A contiguous tensor seen as `[outer, len, inner]`, around one axis.
#[derive(Clone, Copy, Debug)]
pub struct Around {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Around {
    pub fn axis(shape: &[usize], axis: usize) -> Self {
        Self { outer: shape[..axis].iter().product(), len: shape[axis], inner: shape[axis + 1..].iter().product() }
    }
}
