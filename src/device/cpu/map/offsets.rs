//! Where the elements of a strided tensor lie, taken in row-major order.

use smallvec::{SmallVec, smallvec};

use crate::shape::Layout;

/// Shorter rows are visited down their columns, this many rows at a time.
const SHORT_ROW: usize = 8;
const COLUMN: usize = 256;

/// The offsets of a tensor's elements, in row-major order of a shape that it broadcasts to.
#[derive(Clone, PartialEq)]
pub struct Offsets {
    /// Size and stride, innermost first, with neighbours merged where they can be. Never empty.
    axes: SmallVec<[(usize, isize); 8]>,
}

/// Evenly spaced elements of a tensor.
pub struct Run {
    pub offset: isize,
    pub step: isize,
    /// Where the first stands among all the elements visited, and how far apart they stand there.
    pub position: usize,
    pub gap: usize,
    pub len: usize,
}

impl Offsets {
    #[inline]
    pub fn new(layout: &Layout<'_>, over: &Layout<'_>) -> Self {
        if layout.len == 1 || (layout.contiguous && layout.len == over.len) {
            return Self { axes: smallvec![(over.len, isize::from(layout.len == over.len))] };
        }
        let mut axes: SmallVec<[(usize, isize); 8]> = SmallVec::new();
        let strides = layout.broadcast(over.shape).expect("the op has checked its shapes");
        for (&size, &stride) in over.shape.iter().zip(&strides).rev().filter(|(size, _)| **size != 1) {
            match axes.last_mut() {
                Some((inner, step)) if stride == *step * *inner as isize => *inner *= size,
                _ => axes.push((size, stride)),
            }
        }
        Self { axes }
    }

    /// The length and step of its rows, which are as long as the elements stay evenly spaced.
    #[inline]
    pub fn row(&self) -> (usize, isize) {
        self.axes[0]
    }

    /// After how many elements the offsets repeat.
    pub fn period(&self) -> usize {
        let moving = self.axes.iter().rposition(|&(_, stride)| stride != 0).map_or(0, |axis| axis + 1);
        self.axes[..moving].iter().map(|&(size, _)| size).product()
    }

    /// The offset of element `index`, in elements.
    #[inline]
    pub fn at(&self, mut index: usize) -> isize {
        let (&(_, last), inner) = self.axes.split_last().expect("there is an axis");
        let mut offset = 0;
        for &(size, stride) in inner {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        offset + index as isize * last
    }

    /// Visits the elements `start..start + count`.
    #[inline(always)]
    pub fn runs(&self, start: usize, count: usize, mut visit: impl FnMut(Run)) {
        let ((width, step), mut row) = (self.row(), self.at(start));
        let skipped = if start < width { start } else { start % width };
        let mut done = (width - skipped).min(count);
        visit(Run { offset: row, step, position: 0, gap: 1, len: done });
        if done == count {
            return;
        }
        row -= skipped as isize * step;
        let (outer, mut indices): (_, SmallVec<[usize; 8]>) = (&self.axes[1..], smallvec![]);
        outer.iter().fold(start / width, |index, &(len, _)| {
            indices.push(index % len);
            index / len
        });
        let ((height, down), indices) = (outer[0], &mut indices[..]);
        let by_columns = width < SHORT_ROW && height > 2 * width;
        while done < count {
            for (index, &(len, stride)) in indices.iter_mut().zip(outer) {
                (*index, row) = (*index + 1, row + stride);
                if *index < len {
                    break;
                }
                (*index, row) = (0, row - len as isize * stride);
            }
            if by_columns && count - done >= width {
                let rows = ((count - done) / width).min(height - indices[0]).min(COLUMN);
                for column in 0..width {
                    let offset = row + column as isize * step;
                    visit(Run { offset, step: down, position: done + column, gap: width, len: rows });
                }
                indices[0] += rows - 1;
                row += (rows - 1) as isize * down;
                done += rows * width;
            } else {
                let len = width.min(count - done);
                visit(Run { offset: row, step, position: done, gap: 1, len });
                done += len;
            }
        }
    }
}
