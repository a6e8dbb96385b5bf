//! Axes and sizes as users write them.

use std::ops::RangeFull;

use crate::num::Kind;
use crate::shape::Reduced;
use crate::tape::Var;

/// The axes of a reduction: one, an array or slice of them, or `..` for all. [`Keep`] keeps them with length 1.
pub trait Axes {
    /// The axes, or `None` for all.
    #[doc(hidden)]
    fn listed(&self) -> Option<&[isize]>;

    #[doc(hidden)]
    fn kept(&self) -> bool {
        false
    }
}

/// Keeps the reduced axes with length 1, so that the result broadcasts against the input: `x - x.mean_over(Keep(-1))`.
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(pub A);

impl Axes for isize {
    fn listed(&self) -> Option<&[isize]> {
        Some(std::slice::from_ref(self))
    }
}

impl<const N: usize> Axes for [isize; N] {
    fn listed(&self) -> Option<&[isize]> {
        Some(self)
    }
}

impl Axes for &[isize] {
    fn listed(&self) -> Option<&[isize]> {
        Some(self)
    }
}

impl Axes for RangeFull {
    fn listed(&self) -> Option<&[isize]> {
        None
    }
}

impl<A: Axes> Axes for Keep<A> {
    fn listed(&self) -> Option<&[isize]> {
        self.0.listed()
    }

    fn kept(&self) -> bool {
        true
    }
}

/// The size in a [`reshape`](Var::reshape) that follows from the others. Among signed sizes, `-1` means the same.
pub const INFER: usize = usize::MAX;

/// An integer in the shape given to [`reshape`](Var::reshape).
pub trait Size: Copy + std::fmt::Debug {
    /// The size, [`INFER`], or `None` if it is neither.
    #[doc(hidden)]
    fn size(self) -> Option<usize>;
}

macro_rules! sizes {
    ($($type:ty),*) => {$(
        impl Size for $type {
            fn size(self) -> Option<usize> {
                if self == !0 { Some(INFER) } else { usize::try_from(self).ok() }
            }
        }
    )*};
}
sizes!(usize, isize, i32);

/// The position of `axis` among `rank` axes.
#[track_caller]
pub fn position(op: &str, shape: &[usize], axis: isize, rank: usize) -> usize {
    match usize::try_from(if axis < 0 { axis + rank as isize } else { axis }) {
        Ok(position) if position < rank => position,
        _ => panic!("{op} of {shape:?}: there is no axis {axis}"),
    }
}

impl<T: Kind> Var<'_, T> {
    #[track_caller]
    pub(crate) fn axis(self, op: &str, axis: isize) -> usize {
        position(op, self.shape(), axis, self.ndim())
    }

    #[track_caller]
    pub(crate) fn axes(self, op: &str, axes: &dyn Axes) -> Reduced {
        let mut bits = if axes.listed().is_none() { ((1_u64 << self.ndim()) - 1) as u32 } else { 0 };
        for &axis in axes.listed().unwrap_or_default() {
            let bit = 1 << self.axis(op, axis);
            assert!(bits & bit == 0, "{op} of {:?}: axis {axis} is named twice", self.shape());
            bits |= bit;
        }
        Reduced { bits, kept: axes.kept() }
    }

    /// The length of one axis.
    ///
    /// # Panics
    /// Like every method that takes an axis, if there is no such axis.
    #[track_caller]
    pub fn len_of(self, axis: isize) -> usize {
        self.shape()[self.axis("len_of", axis)]
    }
}
