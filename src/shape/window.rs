//! Windows: some elements of a tensor, each at most once, arranged as another tensor.
//!
//! A window says which elements it holds and not where they lie, so one serves a value and its cotangent alike.

use smallvec::{SmallVec, smallvec};

use super::layout::{Dims, Layout, Strides};
use crate::memory::Arena;

/// How a window walks along one axis of the whole.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub start: usize,
    pub step: isize,
    /// The axis of the window that moves along it, if one does.
    pub axis: Option<usize>,
}

/// A window as a [`Step`] for each axis of the whole. Only a `Cut` makes one, so it stays in range.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Steps<'a> {
    pub whole: &'a [usize],
    pub shape: &'a [usize],
    pub steps: &'a [Step],
}

#[derive(Clone, Copy, Debug)]
pub enum Window<'a> {
    /// The elements of a contiguous tensor from `start` on, under a contiguous layout.
    Run {
        start: usize,
        layout: &'a Layout<'a>,
    },
    Steps(&'a Steps<'a>),
}

impl<'a> Window<'a> {
    pub fn shape(self) -> &'a [usize] {
        match self {
            Self::Run { layout, .. } => layout.shape,
            Self::Steps(steps) => steps.shape,
        }
    }

    /// Lends `work` the offset and the layout of its elements in a tensor that has this layout.
    #[inline(always)]
    pub fn place<R>(self, whole: &Layout<'_>, work: impl FnOnce(isize, &Layout<'_>) -> R) -> R {
        match self {
            Self::Run { start, layout } => {
                assert!(whole.contiguous && layout.contiguous && start <= whole.len && layout.len <= whole.len - start);
                work(start as isize, layout)
            }
            Self::Steps(steps) => {
                let (offset, strides) = steps.place(whole);
                work(offset, &Layout::new(steps.shape, &strides))
            }
        }
    }
}

impl Steps<'_> {
    /// The same window of each of `size` tensors, which lie along a new first axis.
    pub fn batched<'a>(&self, size: usize, arena: &'a Arena) -> Window<'a> {
        let [whole, shape] = [self.whole, self.shape].map(|own| arena.copy(&[&[size], own].concat()));
        let moved = self.steps.iter().map(|&step| Step { axis: step.axis.map(|axis| axis + 1), ..step });
        let steps: SmallVec<[_; 8]> = [Step { start: 0, step: 1, axis: Some(0) }].into_iter().chain(moved).collect();
        Window::Steps(arena.alloc(Steps { whole, shape, steps: arena.copy(&steps) }))
    }

    fn place(&self, whole: &Layout<'_>) -> (isize, Strides) {
        assert!(whole.has_shape(self.whole));
        let (mut offset, mut strides): (_, Strides) = (0, smallvec![0; self.shape.len()]);
        for (step, &stride) in self.steps.iter().zip(whole.strides) {
            offset += step.start as isize * stride;
            if let Some(axis) = step.axis {
                // An axis of length 1 may have any stride.
                strides[axis] = strides[axis].wrapping_add(step.step.wrapping_mul(stride));
            }
        }
        (offset, strides)
    }
}

/// A window under construction. It starts as the whole tensor.
pub struct Cut<'a> {
    whole: &'a [usize],
    shape: Dims,
    steps: SmallVec<[Step; 8]>,
}

impl<'a> Cut<'a> {
    pub fn of(whole: &'a [usize]) -> Self {
        let steps = (0..whole.len()).map(|axis| Step { start: 0, step: 1, axis: Some(axis) }).collect();
        Self { whole, shape: Dims::from_slice(whole), steps }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn finish(&self, arena: &'a Arena) -> Window<'a> {
        let (shape, steps) = (arena.copy(&self.shape), arena.copy(&self.steps));
        Window::Steps(arena.alloc(Steps { whole: self.whole, shape, steps }))
    }

    /// Keeps `len` positions along `axis`, `step` apart from `start` on.
    pub fn step(&mut self, axis: usize, start: usize, len: usize, step: isize) {
        if len > 0 {
            let last = start as i128 + (len as i128 - 1) * step as i128;
            assert!(step != 0 && start < self.shape[axis] && (0..self.shape[axis] as i128).contains(&last));
            for own in self.steps.iter_mut().filter(|own| own.axis == Some(axis)) {
                own.start = own.start.wrapping_add_signed(start as isize * own.step);
                own.step *= if len > 1 { step } else { 1 };
            }
        }
        self.shape[axis] = len;
    }

    /// Keeps one position along `axis`, and drops the axis.
    pub fn select(&mut self, axis: usize, position: usize) {
        self.step(axis, position, 1, 1);
        self.remove(axis, None);
    }

    /// Adds an axis of length 1.
    pub fn insert(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.rename(|old| Some(old + usize::from(old >= axis)));
    }

    /// Makes axis `order[i]` the `i`th.
    pub fn permute(&mut self, order: &[usize]) {
        assert!(order.len() == self.shape.len() && (0..order.len()).all(|axis| order.contains(&axis)));
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        self.rename(|old| order.iter().position(|&axis| axis == old));
    }

    /// Replaces axis `first` with its diagonal with the later axis `second`, which is dropped.
    pub fn diagonal(&mut self, first: usize, second: usize) {
        assert!(first < second);
        self.shape[first] = self.shape[first].min(self.shape[second]);
        self.remove(second, Some(first));
    }

    /// Drops `axis`. What moved with it moves with `instead`.
    fn remove(&mut self, axis: usize, instead: Option<usize>) {
        self.shape.remove(axis);
        self.rename(|old| if old == axis { instead } else { Some(old - usize::from(old > axis)) });
    }

    fn rename(&mut self, new: impl Fn(usize) -> Option<usize>) {
        self.steps.iter_mut().for_each(|step| step.axis = step.axis.and_then(&new));
    }
}
