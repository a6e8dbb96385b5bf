//! Ordering along an axis. NaN counts as the greatest, and equal elements keep their order.

use crate::num::RealNumeric;
use crate::prim::{Prim, Sort};
use crate::tape::{Indices, Tensor, Var};

impl<'t> Tensor<'t> {
    /// The positions of the first `count` elements in sorted order, or of all.
    #[track_caller]
    pub(crate) fn ordering(self, op: &'static str, axis: isize, count: Option<usize>, descending: bool) -> Indices<'t> {
        let len = self.shape()[self.axis(op, axis)];
        let count = count.unwrap_or(len);
        assert!(count <= len, "{op} of {:?}: axis {axis} has fewer than {count} elements", self.shape());
        let (x, core) = (self.expect_real(op).transpose(axis, -1).for_kernel(), self.core());
        core.apply(Prim::Sort(core.arena().alloc(Sort { name: op, count, descending })), &[x])
            .transpose(axis, -1)
            .typed()
    }
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// The position of the first greatest element along `axis`, which is dropped. NaN counts as the greatest.
    ///
    /// # Panics
    /// If the axis is empty.
    #[track_caller]
    pub fn argmax(self, axis: isize) -> Indices<'t> {
        self.erased().ordering("argmax", axis, Some(1), true).squeeze(axis)
    }

    /// The position of the first least element along `axis`, which is dropped. NaN counts as the least.
    ///
    /// # Panics
    /// If the axis is empty.
    #[track_caller]
    pub fn argmin(self, axis: isize) -> Indices<'t> {
        (-self.erased().detach()).ordering("argmin", axis, Some(1), true).squeeze(axis)
    }

    /// The positions that sort the elements along `axis` in ascending order, NaN last. The sort is stable.
    #[track_caller]
    pub fn argsort(self, axis: isize) -> Indices<'t> {
        self.erased().ordering("argsort", axis, None, false)
    }

    /// The elements in ascending order along `axis`, NaN last.
    #[track_caller]
    pub fn sort(self, axis: isize) -> Self {
        self.gather(self.erased().ordering("sort", axis, None, false), axis)
    }

    /// The `k` greatest elements along `axis`, greatest first, and their positions.
    ///
    /// # Panics
    /// If the axis has fewer than `k`.
    #[track_caller]
    pub fn top_k(self, k: usize, axis: isize) -> (Self, Indices<'t>) {
        let positions = self.erased().ordering("top_k", axis, Some(k), true);
        (self.gather(positions, axis), positions)
    }
}
