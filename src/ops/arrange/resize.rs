//! Ops that give the last axes new lengths, one axis after another: padding from the tensor itself, and interpolation.

use crate::num::{DType, Kind, Numeric};
use crate::shape::Dims;
use crate::tape::{Tensor, Var};

/// What lies beyond the ends of an axis, for [`Var::pad_border`]. The examples pad `a b c` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// Its mirror image, without the end itself: `c b a b c b a`.
    Reflect,
    /// The nearest element: `a a a b c c c`.
    Replicate,
    /// The other end: `b c a b c a b`.
    Circular,
}

impl Border {
    /// The element of an axis of `len` that stands at `position`.
    fn source(self, position: i64, len: i64) -> i64 {
        match self {
            Self::Reflect => len - 1 - (position.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
            Self::Replicate => position.clamp(0, len - 1),
            Self::Circular => position.rem_euclid(len),
        }
    }
}

/// How [`Var::interpolate`] finds output `i` of `m` among `n` inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// It is input `⌊i n / m⌋`.
    Nearest,
    /// It lies at `(i + ½) n / m - ½`, between two inputs or else at the nearest end. Over two axes that is bilinear.
    Linear,
    /// It lies at `i (n - 1) / (m - 1)`, so that the ends stay in place: PyTorch's `align_corners=True`.
    LinearAligned,
}

impl Interpolation {
    /// The inputs on either side of an output, and the weight of the second. Whole numbers decide them, so no rounding does.
    fn neighbours(self, i: usize, n: usize, m: usize) -> ([usize; 2], f64) {
        let (last, [i, n, m]) = (n - 1, [i, n, m].map(|number| number as u128));
        let (steps, per_input) = match self {
            Self::Nearest => (i * n / m, 1),
            Self::Linear => (((2 * i + 1) * n).saturating_sub(m), 2 * m),
            Self::LinearAligned => (i * (n - 1), (m - 1).max(1)),
        };
        match ((steps / per_input) as usize, steps % per_input) {
            // A weight of zero would make NaN of an infinite neighbour.
            (before, beyond) if beyond == 0 || before == last => ([before; 2], 0.5),
            (before, beyond) => ([before, before + 1], beyond as f64 / per_input as f64),
        }
    }
}

impl Tensor<'_> {
    /// [`take`](Self::take) of `count` positions that depend on shapes alone.
    #[track_caller]
    pub(crate) fn resampled(self, axis: usize, count: usize, source: impl Fn(usize) -> usize) -> Self {
        let indices = self.core().generate(&[count], DType::Index, |i| (source(i) as f64).into());
        // Images whose channels lie last stay so.
        if axis > 1 && self.lies_last(1) {
            return self.moved_last(1).take(indices.typed::<usize>(), axis as isize - 1).moved_back(1);
        }
        self.take(indices.typed::<usize>(), axis as isize)
    }

    /// A constant of this shape that broadcasts to `self` with its last axis at `axis`.
    #[track_caller]
    pub(crate) fn along(self, axis: usize, shape: &[usize], dtype: DType, number: impl Fn(usize) -> f64) -> Self {
        let shape: Dims = shape.iter().copied().chain((axis + 1..self.ndim()).map(|_| 1)).collect();
        self.core().generate(&shape, dtype, |i| number(i).into())
    }

    /// The first of the axes that get these new sizes.
    #[track_caller]
    pub(crate) fn first_resized(self, op: &str, sizes: &[usize]) -> usize {
        let shape = self.shape();
        let Some(first) = shape.len().checked_sub(sizes.len()) else {
            panic!("{op} of {shape:?} to {sizes:?}: there are too few axes")
        };
        let is_empty = sizes.contains(&0) || shape[first..].contains(&0);
        assert!(!is_empty, "{op} of {shape:?} to {sizes:?}: the old and the new sizes must be positive");
        first
    }
}

#[track_caller]
fn pad_border<'t>(mut x: Tensor<'t>, widths: &[[usize; 2]], border: Border) -> Tensor<'t> {
    let shape = x.shape();
    let Some(first) = shape.len().checked_sub(widths.len()) else {
        panic!("pad_border of {shape:?} by {widths:?}: there are too few axes")
    };
    for (axis, &[before, after]) in (first..shape.len()).zip(widths).rev().filter(|(_, widths)| **widths != [0, 0]) {
        let len = shape[axis];
        assert!(len > 0, "pad_border of {shape:?} by {widths:?}: axis {axis} has nothing to repeat");
        let source = |i| border.source(i as i64 - before as i64, len as i64) as usize;
        x = x.resampled(axis, len.saturating_add(before).saturating_add(after), source);
    }
    x
}

#[track_caller]
fn interpolate<'t>(input: Tensor<'t>, sizes: &[usize], how: Interpolation) -> Tensor<'t> {
    let (first, shape, mut x) = (input.first_resized("interpolate", sizes), input.shape(), input.computable());
    for (axis, &size) in (first..shape.len()).zip(sizes).rev().filter(|&(axis, &size)| size != shape[axis]) {
        let neighbours = |i| how.neighbours(i, shape[axis], size);
        let before = x.resampled(axis, size, |i| neighbours(i).0[0]);
        if how == Interpolation::Nearest {
            x = before;
            continue;
        }
        let (after, real) = (x.resampled(axis, size, |i| neighbours(i).0[1]), x.dtype().real());
        x = before * x.along(axis, &[size], real, |i| 1.0 - neighbours(i).1)
            + after * x.along(axis, &[size], real, |i| neighbours(i).1);
    }
    x.converted(input.dtype())
}

impl<T: Kind> Var<'_, T> {
    /// Like [`pad`](Self::pad), with elements of the tensor itself. A width may exceed its axis, as in NumPy.
    ///
    /// # Panics
    /// If there are too few axes, or one that is to be padded is empty.
    #[track_caller]
    pub fn pad_border(self, widths: impl AsRef<[[usize; 2]]>, border: Border) -> Self {
        pad_border(self.erased(), widths.as_ref(), border).typed()
    }
}

impl<T: Numeric> Var<'_, T> {
    /// Resizes the last `sizes.len()` axes, without antialiasing.
    ///
    /// ```
    /// use wengert::prelude::*;
    ///
    /// let tape = Tape::new();
    /// assert_eq!(tape.var([0.0, 6.0]).interpolate([4], Interpolation::Linear).to_vec(), [0.0, 1.5, 4.5, 6.0]);
    /// ```
    ///
    /// # Panics
    /// If there are too few axes, or an old or a new size is 0.
    #[track_caller]
    pub fn interpolate(self, sizes: impl AsRef<[usize]>, how: Interpolation) -> Self {
        interpolate(self.erased(), sizes.as_ref(), how).typed()
    }
}
