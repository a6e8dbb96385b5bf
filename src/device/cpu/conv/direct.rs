//! Real two-dimensional convolution and its two adjoints.
//!
//! A block of a few images is unfolded side by side, once for each column of the kernel. Every tap then reads one
//! contiguous run: the rows of the kernel differ only in where that run starts. So the copy grows with the kernel's
//! width, not with its area. A signal is an image one float wide, and is copied once.

use std::ops::Range;

use super::products::{add_dot_products, weighted_sums};
use super::sparse::{CHANNELS, Sparse};
use super::unfold::{AxisRange, Patch, SLACK, Taps, fold, unfold};
use crate::device::cpu::map::copy;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut, OffsetTable};
use crate::device::cpu::reduce::{add, all_finite, partial_sums};
use crate::device::cpu::runtime::ranges::parts;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::{Float, with_float};
use crate::prim::{Conv, Geometry, Part, Slide};

/// The outputs of one channel that are unfolded together, if the cache has room.
const POSITIONS: usize = 1024;
/// The bytes of a block, which should stay in the second-level cache.
const BLOCK_BYTES: usize = 512 << 10;

/// How much is unfolded at once: some rows of one image, or several whole images.
#[derive(Clone, Copy)]
struct BlockSize {
    images: usize,
    rows: usize,
    /// The floats from one unfolded plane to the next.
    plane_step: usize,
}

/// Some rows of some images, in one group of channels.
struct Block {
    images: Range<usize>,
    group: usize,
    rows: Range<usize>,
}

impl Block {
    /// How many rows it has in all its images together.
    fn lines(&self) -> usize {
        self.images.len() * self.rows.len()
    }
}

impl Geometry {
    /// The unfolded rows that a block needs beyond one for each row of outputs.
    fn halo(&self) -> usize {
        self.rows.reach() / self.rows.stride
    }

    /// Rows are unfolded separately by their remainder by the stride. This is how many remainders the taps can have.
    fn phases(&self) -> usize {
        self.rows.stride.min(self.rows.reach() + 1)
    }

    /// The phase of a row of the kernel, and how many unfolded rows down it reads.
    fn place(&self, tap: usize) -> (usize, usize) {
        (tap * self.rows.dilation % self.rows.stride, tap * self.rows.dilation / self.rows.stride)
    }

    fn block_size<T>(&self, height: usize) -> BlockSize {
        let planes = self.inputs * self.columns.taps * self.phases() + self.outputs;
        let positions = (BLOCK_BYTES / size_of::<T>() / planes).clamp(POSITIONS / 8, POSITIONS);
        let rows = (positions / self.columns.output).max(self.halo()).clamp(1, height);
        let side_by_side = if self.columns == Slide::NONE { 1 } else { positions / (height * self.columns.output) };
        let images = side_by_side.clamp(1, self.batch);
        // An odd number of cache lines, so that the planes spread over the cache's sets.
        let lines = ((rows + self.halo()) * images * self.columns.output + SLACK).div_ceil(16) | 1;
        BlockSize { images, rows, plane_step: 16 * lines }
    }

    /// What one phase and column of the kernel read of a channel of a block, and of `halo` more rows.
    #[inline]
    fn input_part(&self, block: &Block, channel: usize, halo: usize, [phase, column]: [usize; 2]) -> Patch {
        let (Block { images, group, rows }, image) = (block, self.image_lens()[0]);
        let axes = [
            AxisRange::under(self.rows, rows.start..rows.end + halo, phase, self.columns.input),
            AxisRange::all(images.len(), image),
            AxisRange::under(self.columns, 0..self.columns.output, column * self.columns.dilation, 1),
        ];
        Patch { origin: images.start * image + (group * self.inputs + channel) * self.input_plane(), axes }
    }

    /// A channel of a block of the output, with `halo` rows above it.
    #[inline]
    fn output_part(&self, block: &Block, channel: usize, halo: usize) -> Patch {
        let (Block { images, group, rows }, image, width) = (block, self.image_lens()[1], self.columns.output);
        let (first, count) = (rows.start as isize - halo as isize, rows.len() + halo);
        let axes = [
            AxisRange { first, count, ..AxisRange::all(self.rows.output, width) },
            AxisRange::all(images.len(), image),
            AxisRange::all(width, 1),
        ];
        Patch { origin: images.start * image + (group * self.outputs + channel) * self.output_plane(), axes }
    }

    /// Room for a block of the input.
    fn input_room<T: Float>(&self, size: BlockSize) -> Scratch<T> {
        Scratch::new(self.inputs * self.phases() * self.columns.taps * size.plane_step + SQUARE)
    }

    fn unfold_input<T: Float>(&self, x: &[T], block: &Block, size: BlockSize, room: &mut [T]) {
        let (mut planes, halo) = (room.chunks_exact_mut(size.plane_step), self.halo());
        for channel in 0..self.inputs {
            for phase in 0..self.phases() {
                for (column, plane) in planes.by_ref().take(self.columns.taps).enumerate() {
                    unfold(x, &self.input_part(block, channel, halo, [phase, column]), T::default(), plane);
                }
            }
        }
    }

    fn unfold_output<T: Float>(&self, y: &[T], block: &Block, halo: usize, size: BlockSize, room: &mut [T]) {
        for (channel, plane) in room.chunks_exact_mut(size.plane_step).take(self.outputs).enumerate() {
            unfold(y, &self.output_part(block, channel, halo), T::default(), plane);
        }
    }

    /// Where each weight of an output reads the unfolded input. `known` keeps that for the last number of images.
    fn tap_starts<'a>(
        &self,
        size: BlockSize,
        images: usize,
        known: &'a mut Option<(usize, OffsetTable)>,
    ) -> &'a OffsetTable {
        known.take_if(|known| known.0 != images);
        let (width, pitch) = (self.columns.taps, images * self.columns.output);
        let taps = (0..self.rows.taps).map(|tap| self.place(tap)).flat_map(|(phase, down)| {
            (0..width).map(move |column| (phase * width + column) * size.plane_step + down * pitch)
        });
        &known
            .get_or_insert_with(|| {
                (images, OffsetTable::grid(self.inputs, self.phases() * width * size.plane_step, taps))
            })
            .1
    }

    /// Each block: some of `images`, a group, and some of `rows`.
    fn blocks(&self, images: Range<usize>, rows: Range<usize>, size: BlockSize) -> impl Iterator<Item = Block> {
        let groups = self.groups;
        parts(images, size.images).flat_map(move |images| {
            let rows = rows.clone();
            (0..groups).flat_map(move |group| {
                let images = images.clone();
                parts(rows.clone(), size.rows).map(move |rows| Block { images: images.clone(), group, rows })
            })
        })
    }

    /// Where a block starts in the output.
    fn output_start(&self, block: &Block) -> usize {
        let channel = (block.images.start * self.groups + block.group) * self.outputs;
        channel * self.output_plane() + block.rows.start * self.columns.output
    }

    /// Sets `y` to the convolution of `x` with `weight`, plus one bias for each channel.
    pub fn output<T: Float>(&self, x: &[T], weight: &[T], bias: Option<&[T]>, y: &mut [T]) {
        let size = self.block_size::<T>(self.rows.output);
        let (rows, columns) = (&evenly(self.outputs, self.terms()), &evenly(self.terms(), 1));
        threads::split_rows([y], self.batch, 1, self.cost(), |own, [y]| {
            let (x, mut unfolded) = (&x[own.start * self.image_lens()[0]..], self.input_room(size));
            let (mut results, mut known) = (Scratch::new(self.outputs * size.plane_step + SLACK), None);
            for block in self.blocks(0..own.len(), 0..self.rows.output, size) {
                let (first, starts) =
                    (block.group * self.outputs, self.tap_starts(size, block.images.len(), &mut known));
                let weights = Matrix::indexed(&weight[first * self.terms()..], rows, columns);
                let (bias, shape) =
                    (bias.map(|bias| &bias[first..]), [self.outputs, block.lines() * self.columns.output]);
                self.unfold_input(x, &block, size, &mut unfolded);
                let x = Matrix::gathered(&unfolded, starts, shape[1].next_multiple_of(SQUARE));
                if block.images.len() == 1 {
                    let out = MatrixMut::new(&mut y[self.output_start(&block)..], shape, self.output_plane());
                    weighted_sums(weights, x, bias, out);
                    continue;
                }
                weighted_sums(weights, x, bias, MatrixMut::new(&mut results[SLACK..], shape, size.plane_step));
                for i in 0..self.outputs {
                    let result = Taps { data: &results[i * size.plane_step..], count: 1, step: 0, dilation: 1 };
                    fold(result, &self.output_part(&block, i, 0), y, false);
                }
            }
        });
        if self.is_padded() && !all_finite(weight) {
            self.recompute_output_nans(x, weight, bias, y);
        }
    }

    /// Sets `x` to the transposed convolution of `y`, or adds that: the adjoint of [`output`](Self::output) in `x`.
    pub fn input<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T], accumulate: bool) {
        if let Some(sparse) = Sparse::new(self, y, 4.0 / self.outputs.min(CHANNELS) as f64, &[weight, y]) {
            return sparse.input(y, weight, x, accumulate);
        }
        if all_finite(weight) {
            return self.dense_input(y, weight, x, accumulate);
        }
        let mut own = Scratch::new(x.len());
        self.dense_input(y, weight, &mut own, false);
        self.recompute_input_nans(y, weight, &mut own);
        if accumulate { add(&own, x) } else { x.copy_from_slice(&own) }
    }

    fn dense_input<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T], accumulate: bool) {
        let Slide { input, stride, padding, taps, .. } = self.rows;
        let unfolded_rows = padding / stride..(input + padding).div_ceil(stride);
        let (size, halo, width) = (self.block_size::<T>(unfolded_rows.len()), self.halo(), self.columns.taps);
        // Each phase has a plane for each input channel and column of the kernel.
        let (rows, phase_len) =
            (&OffsetTable::grid(self.inputs, taps * width, 0..width), self.inputs * width * size.plane_step);
        threads::split_rows([x], self.batch, 1, self.cost(), |own, [x]| {
            let y = &y[own.start * self.image_lens()[1]..];
            let mut unfolded = Scratch::new(self.outputs * size.plane_step + SQUARE);
            let mut results = Scratch::new(SLACK + stride * phase_len);
            for block in self.blocks(0..own.len(), unfolded_rows.clone(), size) {
                let (pitch, data) =
                    (block.images.len() * self.columns.output, &weight[block.group * self.outputs * self.terms()..]);
                self.unfold_output(y, &block, halo, size, &mut unfolded);
                for (phase, results) in results[SLACK..].chunks_exact_mut(phase_len).enumerate() {
                    let taps = (0..taps).filter(|&tap| self.place(tap).0 == phase);
                    let columns = &OffsetTable::grid(self.outputs, self.terms(), taps.clone().map(|tap| tap * width));
                    let starts = &OffsetTable::grid(
                        self.outputs,
                        size.plane_step,
                        taps.map(|tap| (halo - self.place(tap).1) * pitch),
                    );
                    let out = MatrixMut::new(results, [self.inputs * width, block.rows.len() * pitch], size.plane_step);
                    let y = Matrix::gathered(&unfolded, starts, out.shape()[1].next_multiple_of(SQUARE));
                    weighted_sums(Matrix::indexed(data, rows, columns), y, None, out);
                }
                for i in 0..self.inputs {
                    let data = &results[i * width * size.plane_step..];
                    let taps = Taps { data, count: width, step: size.plane_step, dilation: self.columns.dilation };
                    let part = |phase| self.input_part(&block, i, 0, [phase, 0]);
                    if self.columns == Slide::NONE && stride > 1 {
                        fold(Taps { count: stride, step: phase_len, ..taps }, &as_one_row(part(0)), x, accumulate);
                        continue;
                    }
                    for phase in 0..stride {
                        fold(Taps { data: &data[phase * phase_len..], ..taps }, &part(phase), x, accumulate);
                    }
                }
            }
        });
    }

    /// Sets `weight` to the adjoint of [`output`](Self::output) in the weight, or adds that.
    pub fn weight<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T], accumulate: bool) {
        if Sparse::new(self, y, 0.0, &[x]).is_some_and(|sparse| sparse.weight(x, y, weight, accumulate)) {
            return;
        }
        let size = self.block_size::<T>(self.rows.output);
        let (unfolded_starts, own_starts) =
            (&evenly(self.outputs, size.plane_step), &evenly(self.outputs, self.output_plane()));
        let mut sums = partial_sums(self.batch, size.images, weight.len(), self.cost(), &|images, sum| {
            let (mut unfolded_x, mut unfolded_y) =
                (self.input_room(size), Scratch::new(self.outputs * size.plane_step));
            let mut known = None;
            for block in self.blocks(images, 0..self.rows.output, size) {
                self.unfold_input(x, &block, size, &mut unfolded_x);
                let (starts, len) =
                    (self.tap_starts(size, block.images.len(), &mut known), block.lines() * self.columns.output);
                let y = if block.images.len() == 1 {
                    Matrix::gathered(&y[self.output_start(&block)..], own_starts, len)
                } else {
                    self.unfold_output(y, &block, 0, size, &mut unfolded_y);
                    Matrix::gathered(&unfolded_y, unfolded_starts, len)
                };
                let sum = &mut sum[block.group * self.outputs * self.terms()..];
                add_dot_products(y, Matrix::gathered(&unfolded_x, starts, len), sum);
            }
        });
        if self.is_padded() && !all_finite(&sums[..weight.len()]) {
            self.recompute_weight_nans(x, y, &mut sums[..weight.len()]);
        }
        if accumulate { add(&sums, weight) } else { weight.copy_from_slice(&sums[..weight.len()]) }
    }
}

fn evenly(count: usize, step: usize) -> OffsetTable {
    OffsetTable::grid(count, step, 0..1)
}

/// A patch of a signal as a row of its own, whose taps are the phases.
fn as_one_row(patch: Patch) -> Patch {
    let [along, single, _] = patch.axes;
    let Range { start, end } = along.span(0);
    let row = AxisRange { first: along.first - start as isize, limit: end - start, ..along };
    Patch { origin: patch.origin + start, axes: [single, single, row] }
}

/// One part of a convolution from the other two. Only the output has a bias, and it cannot accumulate.
pub fn convolve(conv: &Conv<'_>, [a, b]: [View<'_>; 2], bias: Option<View<'_>>, out: Target<'_>) {
    let (geometry, add) = (&conv.geometry, out.accumulate);
    if a.len() == 0 || b.len() == 0 || out.layout().len == 0 {
        let mut out = out.zeroed();
        return bias.into_iter().for_each(|bias| copy(bias, out.reborrow()));
    }
    with_float!(out.dtype(), T => {
        let (a, b, out) = (a.slice::<T>(), b.slice(), out.slice());
        match conv.result {
            Part::Input => geometry.input(a, b, out, add),
            Part::Weight => geometry.weight(a, b, out, add),
            Part::Output => geometry.output(a, b, bias.map(View::slice), out),
        }
    });
}
