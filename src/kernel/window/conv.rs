//! Real two-dimensional convolution and its two adjoints.
//!
//! A band of a few images is staged side by side, once for each column of the kernel. Every tap then reads one
//! contiguous run: the rows of the kernel differ only in where that run starts. So the copy is as many times the band as
//! the kernel is wide, not as it is large. A signal is an image one float wide, and is copied once.

use std::ops::Range;

use super::Slide;
use super::staging::{Plane, Run, SLACK, Taps, stage, unstage};
use super::tiles::{OVERREAD, Offsets, Rows, Weights, combine, correlate};
use crate::kernel::{Scratch, threads};
use crate::num::Float;

/// The outputs of one channel that are staged together, if the cache has room.
const POSITIONS: usize = 1024;
/// The bytes of a band, which should stay in the second-level cache.
const BAND_BYTES: usize = 512 << 10;
/// The most partial sums, and so threads, that a weight's gradient is split into.
const PARTIAL_SUMS: usize = 8;

/// The sizes of a convolution. The input is `[batch, groups * inputs, rows.input, columns.input]`, the weight
/// `[groups * outputs, inputs, rows.taps, columns.taps]`, and the output is like the input. None may be empty.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub batch: usize,
    pub groups: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub rows: Slide,
    pub columns: Slide,
}

/// How much is staged at once: some rows of one image, or several whole images.
#[derive(Clone, Copy)]
struct Band {
    images: usize,
    rows: usize,
    /// The floats from one staged plane to the next.
    plane: usize,
}

/// `whole` in the fewest parts of at most `most`, as even as they can be.
fn parts(whole: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let count = whole.len().div_ceil(most);
    let start = move |part: usize| whole.start + whole.len() * part / count;
    (0..count).map(move |part| start(part)..start(part + 1))
}

impl Geometry {
    fn input_plane(&self) -> usize {
        self.rows.input * self.columns.input
    }

    fn output_plane(&self) -> usize {
        self.rows.output * self.columns.output
    }

    /// The floats of one image of the input and of the output.
    fn image_lens(&self) -> [usize; 2] {
        [self.groups * self.inputs * self.input_plane(), self.groups * self.outputs * self.output_plane()]
    }

    /// The weights that one output reads.
    fn terms(&self) -> usize {
        self.inputs * self.rows.taps * self.columns.taps
    }

    fn cost(&self) -> usize {
        (self.batch * self.image_lens()[1]).saturating_mul(self.terms() + 16) / 8
    }

    /// The staged rows that a band needs beyond one for each row of outputs.
    fn halo(&self) -> usize {
        self.rows.reach() / self.rows.stride
    }

    /// Rows are staged apart by their remainder by the stride. This is how many remainders the taps can have.
    fn phases(&self) -> usize {
        self.rows.stride.min(self.rows.reach() + 1)
    }

    /// The phase of a row of the kernel, and how many staged rows down it reads.
    fn place(&self, tap: usize) -> (usize, usize) {
        (tap * self.rows.dilation % self.rows.stride, tap * self.rows.dilation / self.rows.stride)
    }

    fn band<T>(&self, height: usize) -> Band {
        let planes = self.inputs * self.columns.taps * self.phases() + self.outputs;
        let positions = (BAND_BYTES / size_of::<T>() / planes).clamp(POSITIONS / 8, POSITIONS);
        let rows = (positions / self.columns.output).max(self.halo()).clamp(1, height);
        let side_by_side = if self.columns == Slide::NONE { 1 } else { positions / (height * self.columns.output) };
        let images = side_by_side.clamp(1, self.batch);
        // An odd number of cache lines, so that the planes spread over the cache's sets.
        let lines = ((rows + self.halo()) * images * self.columns.output + SLACK).div_ceil(16) | 1;
        Band { images, rows, plane: 16 * lines }
    }

    /// What one column and phase of the kernel read of a channel, for some rows of outputs.
    fn input_part(
        &self,
        channel: usize,
        images: &Range<usize>,
        rows: Range<usize>,
        [phase, column]: [usize; 2],
    ) -> Plane {
        let image = self.image_lens()[0];
        let runs = [
            Run::under(self.rows, rows, phase, self.columns.input),
            Run::all(images.len(), image),
            Run::under(self.columns, 0..self.columns.output, column * self.columns.dilation, 1),
        ];
        Plane { origin: images.start * image + channel * self.input_plane(), runs }
    }

    /// `count` rows of a channel of the output, from a row that may lie above it.
    fn output_part(&self, channel: usize, images: &Range<usize>, first: isize, count: usize) -> Plane {
        let (image, width) = (self.image_lens()[1], self.columns.output);
        let runs = [
            Run { first, count, ..Run::all(self.rows.output, width) },
            Run::all(images.len(), image),
            Run::all(width, 1),
        ];
        Plane { origin: images.start * image + channel * self.output_plane(), runs }
    }

    /// Room for a band of one group of the input.
    fn input_room<T: Float>(&self, band: Band) -> Scratch<T> {
        Scratch::new(self.inputs * self.phases() * self.columns.taps * band.plane + OVERREAD)
    }

    fn stage_input<T: Float>(
        &self,
        x: &[T],
        group: usize,
        images: &Range<usize>,
        rows: &Range<usize>,
        band: Band,
        room: &mut [T],
    ) {
        let mut planes = room.chunks_exact_mut(band.plane);
        for channel in group * self.inputs..(group + 1) * self.inputs {
            for phase in 0..self.phases() {
                for (column, plane) in planes.by_ref().take(self.columns.taps).enumerate() {
                    let part = self.input_part(channel, images, rows.start..rows.end + self.halo(), [phase, column]);
                    stage(x, part, T::default(), plane);
                }
            }
        }
    }

    /// Where each weight of an output reads the staged input.
    fn tap_starts(&self, band: Band, images: usize) -> Offsets {
        let (width, pitch) = (self.columns.taps, images * self.columns.output);
        let taps = (0..self.rows.taps).map(|tap| self.place(tap)).flat_map(|(phase, down)| {
            (0..width).map(move |column| (phase * width + column) * band.plane + down * pitch)
        });
        Offsets::grid(self.inputs, self.phases() * width * band.plane, taps)
    }

    /// Sets `y` to the convolution of `x` with `weight`, plus one bias for each channel.
    pub fn output<T: Float>(&self, x: &[T], weight: &[T], bias: Option<&[T]>, y: &mut [T]) {
        let (band, [x_image, y_image]) = (self.band::<T>(self.rows.output), self.image_lens());
        let (weight_rows, weight_columns) = (evenly(self.outputs, self.terms()), evenly(self.terms(), 1));
        threads::split_rows([y], self.batch, 1, self.cost(), |own, [y]| {
            let (x, mut staged) = (&x[own.start * x_image..], self.input_room(band));
            let mut results = Scratch::new(self.outputs * band.plane);
            for images in parts(0..own.len(), band.images) {
                let starts = self.tap_starts(band, images.len());
                for group in 0..self.groups {
                    let first = group * self.outputs;
                    let weights =
                        Weights { data: &weight[first * self.terms()..], rows: &weight_rows, columns: &weight_columns };
                    let bias = bias.map(|bias| &bias[first..]);
                    for rows in parts(0..self.rows.output, band.rows) {
                        self.stage_input(x, group, &images, &rows, band, &mut staged);
                        let x = Rows {
                            data: &staged,
                            starts: &starts,
                            len: rows.len() * images.len() * self.columns.output,
                        };
                        if images.len() == 1 {
                            let start =
                                images.start * y_image + first * self.output_plane() + rows.start * self.columns.output;
                            combine(weights, x, bias, &mut y[start..], self.output_plane());
                            continue;
                        }
                        combine(weights, x, bias, &mut results, band.plane);
                        for i in 0..self.outputs {
                            let result = Taps { data: &results, start: i * band.plane, count: 1, step: 0, dilation: 1 };
                            unstage(
                                result,
                                self.output_part(first + i, &images, rows.start as isize, rows.len()),
                                y,
                                false,
                            );
                        }
                    }
                }
            }
        });
    }

    /// Sets `x` to the transposed convolution of `y`, or adds that: the adjoint of [`output`](Self::output) in `x`.
    pub fn input<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T], accumulate: bool) {
        let Slide { input, stride, padding, taps, .. } = self.rows;
        let staged_rows = padding / stride..(input + padding).div_ceil(stride);
        let (band, halo, width) = (self.band::<T>(staged_rows.len()), self.halo(), self.columns.taps);
        // Each phase has a plane for each input channel and column of the kernel.
        let (weight_rows, phase_len) =
            (Offsets::grid(self.inputs, taps * width, 0..width), self.inputs * width * band.plane);
        threads::split_rows([x], self.batch, 1, self.cost(), |own, [x]| {
            let y = &y[own.start * self.image_lens()[1]..];
            let mut staged = Scratch::new(self.outputs * band.plane + OVERREAD);
            let mut results = Scratch::new(SLACK + stride * phase_len);
            for (images, group) in parts(0..own.len(), band.images)
                .flat_map(|images| (0..self.groups).map(move |group| (images.clone(), group)))
            {
                let (pitch, weight) =
                    (images.len() * self.columns.output, &weight[group * self.outputs * self.terms()..]);
                for rows in parts(staged_rows.clone(), band.rows) {
                    for (i, plane) in staged.chunks_exact_mut(band.plane).take(self.outputs).enumerate() {
                        let top = rows.start as isize - halo as isize;
                        stage(
                            y,
                            self.output_part(group * self.outputs + i, &images, top, rows.len() + halo),
                            T::default(),
                            plane,
                        );
                    }
                    for (phase, results) in results[SLACK..].chunks_exact_mut(phase_len).enumerate() {
                        let taps = (0..taps).filter(|&tap| self.place(tap).0 == phase);
                        let columns = Offsets::grid(self.outputs, self.terms(), taps.clone().map(|tap| tap * width));
                        let starts =
                            Offsets::grid(self.outputs, band.plane, taps.map(|tap| (halo - self.place(tap).1) * pitch));
                        let y = Rows { data: &staged, starts: &starts, len: rows.len() * pitch };
                        combine(
                            Weights { data: weight, rows: &weight_rows, columns: &columns },
                            y,
                            None,
                            results,
                            band.plane,
                        );
                    }
                    for i in 0..self.inputs {
                        let start = SLACK + i * width * band.plane;
                        let taps = Taps {
                            data: &results,
                            start,
                            count: width,
                            step: band.plane,
                            dilation: self.columns.dilation,
                        };
                        let part = |phase| self.input_part(group * self.inputs + i, &images, rows.clone(), [phase, 0]);
                        if self.columns == Slide::NONE {
                            unstage(
                                Taps { count: stride, step: phase_len, ..taps },
                                as_one_row(part(0)),
                                x,
                                accumulate,
                            );
                            continue;
                        }
                        for phase in 0..stride {
                            unstage(Taps { start: start + phase * phase_len, ..taps }, part(phase), x, accumulate);
                        }
                    }
                }
            }
        });
    }

    /// Sets `weight` to the adjoint of [`output`](Self::output) in the weight, or adds that.
    pub fn weight<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T], accumulate: bool) {
        let (band, len) = (self.band::<T>(self.rows.output), weight.len());
        // A fixed split of the batch, so that the order of the sum does not depend on threads.
        let count = 1 << self.batch.div_ceil(band.images).min(PARTIAL_SUMS).ilog2();
        let (mut sums, y_starts) = (Scratch::<T>::new(count * len), evenly(self.outputs, band.plane));
        threads::split_rows([&mut sums], count, 1, self.cost(), |own, [sums]| {
            let (mut staged_x, mut staged_y) = (self.input_room(band), Scratch::new(self.outputs * band.plane));
            for (part, sum) in own.zip(sums.chunks_exact_mut(len)) {
                sum.fill(T::default());
                for images in parts(self.batch * part / count..self.batch * (part + 1) / count, band.images) {
                    let x_starts = self.tap_starts(band, images.len());
                    for (group, sum) in sum.chunks_exact_mut(len / self.groups).enumerate() {
                        for rows in parts(0..self.rows.output, band.rows) {
                            self.stage_input(x, group, &images, &rows, band, &mut staged_x);
                            for (i, plane) in staged_y.chunks_exact_mut(band.plane).enumerate() {
                                let part = self.output_part(
                                    group * self.outputs + i,
                                    &images,
                                    rows.start as isize,
                                    rows.len(),
                                );
                                stage(y, part, T::default(), plane);
                            }
                            let len = rows.len() * images.len() * self.columns.output;
                            let x = Rows { data: &staged_x, starts: &x_starts, len };
                            correlate(Rows { data: &staged_y, starts: &y_starts, len }, x, sum);
                        }
                    }
                }
            }
        });
        for (part, sum) in sums.chunks_exact(len).enumerate() {
            if accumulate || part > 0 {
                weight.iter_mut().zip(sum).for_each(|(weight, &sum)| *weight += sum);
            } else {
                weight.copy_from_slice(sum);
            }
        }
    }
}

fn evenly(count: usize, step: usize) -> Offsets {
    Offsets::grid(count, step, 0..1)
}

/// A band of a signal as a row of its own, whose taps are the phases.
fn as_one_row(band: Plane) -> Plane {
    let [along, single, _] = band.runs;
    let [start, end] = [0, along.count * along.stride].map(|i| i.saturating_add_signed(along.first).min(along.limit));
    let row = Run { first: along.first - start as isize, limit: end - start, ..along };
    Plane { origin: band.origin + start, runs: [single, single, row] }
}
