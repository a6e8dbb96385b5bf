//! What every kernel of the real product is given.

use std::ops::Range;

use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::vector::tile::Onto;

/// Bytes in a row of the widest panel: some columns of `b` that are multiplied together.
pub const PANEL_ROW: usize = 256;

pub type Kernel<T> = fn(&mut Product<'_, T>);

/// `out = onto + a b`
pub struct Product<'a, T, B = T> {
    pub a: Matrix<'a, T>,
    pub b: Matrix<'a, B>,
    pub onto: Onto<'a, T>,
    pub out: MatrixMut<'a, T>,
}

impl<T: Copy, B: Copy> Product<'_, T, B> {
    /// The rows of the result, the terms of each element, and the columns.
    #[inline(always)]
    pub fn sizes(&self) -> [usize; 3] {
        [self.a.rows(), self.a.columns(), self.b.columns()]
    }

    /// Some terms of a block of the result. All but the first terms are added to what the output holds by then.
    #[inline(always)]
    pub fn part(&mut self, rows: Range<usize>, terms: Range<usize>, columns: Range<usize>) -> Product<'_, T, B> {
        Product {
            onto: if terms.start > 0 { Onto::Output } else { self.onto.skip(columns.start) },
            a: self.a.part(rows.clone(), terms.clone()),
            b: self.b.part(terms, columns.clone()),
            out: self.out.part(rows, columns),
        }
    }
}
