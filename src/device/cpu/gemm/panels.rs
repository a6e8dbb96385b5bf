//! A matrix that is laid out once for the many products in which it is the right factor.

use crate::device::cpu::Scratch;
use crate::device::cpu::gemm::{Matrix, Onto, PANEL_ROW, gemm};
use crate::device::cpu::memory::disjoint::Disjoint;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::pack::SQUARE;
use crate::device::cpu::vector::vectors::repack;
use crate::num::Float;

/// Bands of columns, each of them contiguous, so that a product streams through it and has nothing to rearrange.
pub struct Panels<T> {
    elements: Scratch<T>,
    rows: usize,
    /// Rounded up to whole vectors, with zeros.
    columns: usize,
}

impl<T: Float> Panels<T> {
    /// The columns in a band.
    const BAND: usize = PANEL_ROW / size_of::<T>();

    /// From a contiguous matrix of this shape, or from its transpose.
    pub fn new(elements: &[T], [rows, columns]: [usize; 2], transpose: bool) -> Self {
        let (height, width) = if transpose { (columns, rows) } else { (rows, columns) };
        let (whole, room) = (width.next_multiple_of(SQUARE), height.next_multiple_of(SQUARE));
        let mut panels = Self { elements: Scratch::new(room * whole), rows: height, columns: whole };
        for first in (0..width).step_by(Self::BAND) {
            let (count, step) = (Self::BAND.min(width - first), Self::BAND.min(whole - first));
            let to = &mut panels.elements[first * room..][..step * room];
            if count < step {
                to.fill(T::default());
            }
            let band = match transpose {
                true => Matrix::new(&elements[first * columns..], [count, columns], columns).t(),
                false => Matrix::new(&elements[first..], [rows, count], columns),
            };
            repack(band, to, step);
        }
        panels
    }

    /// Sets `out` to `onto + a self`, in whole vectors. If `a` has too few columns, the last rows of `self` are left out.
    ///
    /// The order of the bands changes no result. Turning it round each time starts with those that are still in cache.
    pub fn multiply(&self, a: Matrix<'_, T>, out: &mut [T], out_step: usize, onto: Onto<'_, T>, backwards: bool) {
        let (rows, depth) = (a.rows, a.columns);
        let (room, out) = (self.rows.next_multiple_of(SQUARE), Disjoint::new(out));
        // Only within a single row are the bands' results apart from one another.
        let cost = if rows == 1 && threads::pays(depth * self.columns) { depth * self.columns } else { 0 };
        threads::split(self.columns.div_ceil(Self::BAND), 1, cost, |bands| {
            for i in 0..bands.len() {
                let first = Self::BAND * if backwards { bands.end - 1 - i } else { bands.start + i };
                let width = Self::BAND.min(self.columns - first);
                let onto = if let Onto::Bias(bias) = onto { Onto::Bias(&bias[first..]) } else { onto };
                // SAFETY: there is one row, or else one thread.
                let out = unsafe { out.part(first, (rows - 1) * out_step + width) };
                let band = Matrix::new(&self.elements[first * room..], [depth, width], width);
                gemm(a, band, out, out_step, onto);
            }
        });
    }
}
