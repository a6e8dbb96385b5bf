//! Which pixels of the source each pixel of the target reads.

use std::ops::Range;

use crate::device::cpu::Scratch;
use crate::prim::Slide;

/// Along one axis, evenly spaced targets that all read with the same taps.
#[derive(Clone, Copy)]
pub struct Walk {
    /// The lengths of the axis in the source, the target and the kernel.
    pub sources: usize,
    pub targets: usize,
    pub kernel: usize,
    /// Its targets are `first + i * step` for each `i` below `count`.
    pub count: usize,
    first: usize,
    pub step: usize,
    /// Target `i` reads `origin + i * stride + j * dilation` for each `j` below `taps`.
    origin: isize,
    pub stride: usize,
    pub dilation: usize,
    pub taps: usize,
    /// Which tap of the kernel the first is, and how far on the next.
    tap: (usize, isize),
}

impl Walk {
    /// The outputs, which read the inputs.
    pub fn forward(slide: Slide) -> Self {
        let Slide { input: sources, output: count, taps, stride, padding, dilation } = slide;
        let (targets, kernel, origin) = (count, taps, -(padding as isize));
        Self { sources, targets, kernel, count, first: 0, step: 1, origin, stride, dilation, taps, tap: (0, 1) }
    }

    /// The inputs that leave the remainder `first` by the stride, which read the outputs.
    fn adjoint(slide: Slide, first: usize) -> Self {
        let Slide { input: targets, output: sources, taps: kernel, stride: step, padding, dilation } = slide;
        let mut meeting = (0..kernel).rev().filter(|tap| tap * dilation % step == (first + padding) % step);
        let (taps, last) = (meeting.clone().count(), meeting.next().unwrap_or(0));
        let apart = meeting.next().map_or(0, |next| last - next);
        let origin = ((first + padding) as isize - (last * dilation) as isize) / step as isize;
        let (count, tap) = ((targets - first).div_ceil(step), (last, -(apart as isize)));
        let dilation = (apart * dilation / step).max(1);
        Self { sources, targets, kernel, count, first, step, origin, stride: 1, dilation, taps, tap }
    }

    /// Those that together have every target once.
    pub fn all(slide: Slide, adjoint: bool) -> impl Iterator<Item = Self> {
        let count = if adjoint { slide.stride.min(slide.input) } else { 1 };
        (0..count).map(move |first| if adjoint { Self::adjoint(slide, first) } else { Self::forward(slide) })
    }

    #[inline(always)]
    pub fn target(&self, i: usize) -> Option<usize> {
        (i < self.count).then_some(self.first + i * self.step)
    }

    /// How many of its targets come before this position.
    pub fn before(&self, target: usize) -> usize {
        target.saturating_sub(self.first).div_ceil(self.step)
    }

    #[inline(always)]
    fn position(&self, i: usize, j: usize) -> isize {
        self.origin + (i * self.stride + j * self.dilation) as isize
    }

    /// What target `i` reads with its tap `j`, unless that is padding.
    #[inline(always)]
    pub fn source(&self, i: usize, j: usize) -> Option<usize> {
        Some(self.position(i, j) as usize).filter(|&source| source < self.sources)
    }

    /// The taps of target `i` that do not read padding, and what the first of them reads.
    #[inline(always)]
    pub fn inside(&self, i: usize) -> (Range<usize>, usize) {
        let before = |end: usize| match end as isize - self.position(i, 0) {
            ..=0 => 0,
            distance if distance as usize >= self.taps * self.dilation => self.taps,
            distance => (distance as usize).div_ceil(self.dilation),
        };
        (before(0)..before(self.sources), self.position(i, before(0)) as usize)
    }

    /// How many targets from `i` on have the same taps [inside](Self::inside), as far as is quickly seen.
    #[inline(always)]
    pub fn alike(&self, i: usize) -> usize {
        let room = self.sources as isize - self.position(i, self.taps.saturating_sub(1));
        if self.position(i, 0) < 0 || room <= 0 { 1 } else { (room as usize).div_ceil(self.stride).min(self.count - i) }
    }

    /// Which tap of the kernel its tap `j` is.
    #[inline(always)]
    pub fn tap(&self, j: usize) -> usize {
        self.tap.0.wrapping_add_signed(j as isize * self.tap.1)
    }
}

/// Evenly spaced targets in one row, for which the same taps are not padding. Pixels are counted through the batch.
pub struct Run<'a> {
    pub count: usize,
    /// The first target, and the step to the next.
    pub target: usize,
    pub step: usize,
    /// For each of those taps, what the first target reads, and its number in the kernel.
    pub taps: &'a [[usize; 2]],
    /// How much further on the next target reads.
    pub stride: usize,
}

/// Covers a row of the target with runs. Rows are counted through the batch.
pub fn for_each_run([rows, columns]: [Slide; 2], adjoint: bool, line: usize, work: &mut dyn FnMut(&Run<'_>)) {
    let (mut room, height) =
        (Scratch::new(2 * rows.taps * columns.taps), if adjoint { rows.input } else { rows.output });
    let (image, row) = (line / height, line % height);
    let down = if adjoint { Walk::adjoint(rows, row % rows.stride) } else { Walk::forward(rows) };
    let (high, top) = down.inside(down.before(row));
    for across in Walk::all(columns, adjoint) {
        let mut i = 0;
        while let Some(column) = across.target(i) {
            let (wide, left) = across.inside(i);
            let count = across.alike(i);
            let taps = &mut room.as_chunks_mut().0[..high.len() * wide.len()];
            for (a, taps) in high.clone().zip(taps.chunks_mut(wide.len().max(1))) {
                let start = (image * down.sources + top + (a - high.start) * down.dilation) * across.sources + left;
                for (b, tap) in wide.clone().zip(taps) {
                    *tap = [start + (b - wide.start) * across.dilation, down.tap(a) * across.kernel + across.tap(b)];
                }
            }
            work(&Run {
                count,
                target: line * across.targets + column,
                step: across.step,
                taps,
                stride: across.stride,
            });
            i += count;
        }
    }
}
