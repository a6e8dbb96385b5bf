//! A matrix that is laid out once for the many products in which it is the right factor.

use std::ops::Range;

use super::dispatch::gemm;
use super::product::PANEL_ROW;
use crate::device::cpu::Scratch;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{Onto, repack};
use crate::num::Float;

/// Panels of columns, each of them contiguous, so that a product streams through it and has nothing to rearrange.
pub struct Packed<T> {
    elements: Scratch<T>,
    /// Both are rounded up to whole vectors, the columns with zeros.
    rows: usize,
    columns: usize,
}

impl<T: Float> Packed<T> {
    /// The columns in a panel.
    const PANEL: usize = PANEL_ROW / size_of::<T>();

    pub fn new(matrix: Matrix<'_, T>) -> Self {
        let [rows, columns] = [matrix.rows(), matrix.columns()].map(|len| len.next_multiple_of(SQUARE));
        let mut elements = Scratch::new(rows * columns);
        for left in (0..columns).step_by(Self::PANEL) {
            let panel = matrix.part(0..matrix.rows(), left..matrix.columns().min(left + Self::PANEL));
            let width = Self::PANEL.min(columns - left);
            let to = &mut elements[left * rows..][..width * rows];
            if panel.columns() < width {
                to.fill(T::default());
            }
            repack(panel, to, width);
        }
        Self { elements, rows, columns }
    }

    /// Sets `out` to `onto + a self`, in whole vectors. If `a` has too few columns, the last rows of `self` are left out.
    ///
    /// The order of the panels changes no result. Reversing it each time starts with those that are still in cache.
    pub fn multiply(&self, a: Matrix<'_, T>, out: &mut [T], out_step: usize, onto: Onto<'_, T>, backwards: bool) {
        let work = |panels: Range<usize>, [out]: [&mut [T]; 1]| {
            for i in 0..panels.len() {
                let own = Self::PANEL * if backwards { panels.len() - 1 - i } else { i };
                let left = Self::PANEL * panels.start + own;
                let width = Self::PANEL.min(self.columns - left);
                let panel = Matrix::new(&self.elements[left * self.rows..], [a.columns(), width], width);
                gemm(a, panel, &mut out[own..], out_step, onto.skip(left));
            }
        };
        // Only within a single row is each panel's result one run of memory.
        let (count, cost) = (self.columns.div_ceil(Self::PANEL), a.columns() * self.columns);
        if a.rows() == 1 && threads::pays(cost) {
            threads::split_chunks([out], [Self::PANEL], count, 1, cost, &work);
        } else {
            work(0..count, [out]);
        }
    }
}
