//! Real two-dimensional convolution and its two adjoints.
//!
//! A band of a few images is staged side by side, once for each column of the kernel. Every tap then reads one
//! contiguous run: the rows of the kernel differ only in where that run starts. So the copy grows with the kernel's
//! width, not with its area. A signal is an image one float wide, and is copied once.

use std::ops::Range;

use super::sparse::{CHANNELS, Pixels};
use super::staging::{Plane, Run, SLACK, Taps, stage, unstage};
use super::tiles::{OVERREAD, Offsets, Rows, Weights, combine, correlate};
use crate::device::cpu::Scratch;
use crate::device::cpu::fused::update::all_finite;
use crate::device::cpu::map::copy;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Target, View, with_float};
use crate::num::{Float, with_lanes};
use crate::prim::{Conv, Geometry, Part, Slide};

/// The outputs of one channel that are staged together, if the cache has room.
const POSITIONS: usize = 1024;
/// The bytes of a band, which should stay in the second-level cache.
const BAND_BYTES: usize = 512 << 10;
/// The most partial sums, and so threads, that a weight's gradient is split into.
const PARTIAL_SUMS: usize = 8;
/// The most floats in those sums together. Threads share a larger weight by its rows instead.
const PARTIAL_FLOATS: usize = 1 << 20;

/// How much is staged at once: some rows of one image, or several whole images.
#[derive(Clone, Copy)]
struct Band {
    images: usize,
    rows: usize,
    /// The floats from one staged plane to the next.
    plane: usize,
}

/// What one band covers of one group of channels.
struct Piece {
    images: Range<usize>,
    group: usize,
    rows: Range<usize>,
}

impl Piece {
    /// How many rows it has in all its images together.
    fn lines(&self) -> usize {
        self.images.len() * self.rows.len()
    }
}

/// `whole` in the fewest parts of at most `most`, as even as they can be.
fn parts(whole: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let count = whole.len().div_ceil(most);
    let start = move |part: usize| whole.start + whole.len() * part / count;
    (0..count).map(move |part| start(part)..start(part + 1))
}

impl Geometry {
    pub(super) fn input_plane(&self) -> usize {
        self.rows.input * self.columns.input
    }

    pub(super) fn output_plane(&self) -> usize {
        self.rows.output * self.columns.output
    }

    /// The floats of one image of the input and of the output.
    pub(super) fn image_lens(&self) -> [usize; 2] {
        [self.groups * self.inputs * self.input_plane(), self.groups * self.outputs * self.output_plane()]
    }

    /// The weights that one output reads.
    pub(super) fn terms(&self) -> usize {
        self.inputs * self.rows.taps * self.columns.taps
    }

    pub(super) fn cost(&self) -> usize {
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

    /// What one phase and column of the kernel read of a channel of a piece, and of `halo` more rows.
    #[inline]
    fn input_part(&self, piece: &Piece, channel: usize, halo: usize, [phase, column]: [usize; 2]) -> Plane {
        let (Piece { images, group, rows }, image) = (piece, self.image_lens()[0]);
        let runs = [
            Run::under(self.rows, rows.start..rows.end + halo, phase, self.columns.input),
            Run::all(images.len(), image),
            Run::under(self.columns, 0..self.columns.output, column * self.columns.dilation, 1),
        ];
        Plane { origin: images.start * image + (group * self.inputs + channel) * self.input_plane(), runs }
    }

    /// A channel of a piece of the output, with `halo` rows above it.
    #[inline]
    fn output_part(&self, piece: &Piece, channel: usize, halo: usize) -> Plane {
        let (Piece { images, group, rows }, image, width) = (piece, self.image_lens()[1], self.columns.output);
        let (first, count) = (rows.start as isize - halo as isize, rows.len() + halo);
        let runs = [
            Run { first, count, ..Run::all(self.rows.output, width) },
            Run::all(images.len(), image),
            Run::all(width, 1),
        ];
        Plane { origin: images.start * image + (group * self.outputs + channel) * self.output_plane(), runs }
    }

    /// Room for a piece of the input.
    fn input_room<T: Float>(&self, band: Band) -> Scratch<T> {
        Scratch::new(self.inputs * self.phases() * self.columns.taps * band.plane + OVERREAD)
    }

    fn stage_input<T: Float>(&self, x: &[T], piece: &Piece, band: Band, room: &mut [T]) {
        let (mut planes, halo) = (room.chunks_exact_mut(band.plane), self.halo());
        for channel in 0..self.inputs {
            for phase in 0..self.phases() {
                for (column, plane) in planes.by_ref().take(self.columns.taps).enumerate() {
                    stage(x, &self.input_part(piece, channel, halo, [phase, column]), T::default(), plane);
                }
            }
        }
    }

    fn stage_output<T: Float>(&self, y: &[T], piece: &Piece, halo: usize, band: Band, room: &mut [T]) {
        for (channel, plane) in room.chunks_exact_mut(band.plane).take(self.outputs).enumerate() {
            stage(y, &self.output_part(piece, channel, halo), T::default(), plane);
        }
    }

    /// Where each weight of an output reads the staged input. `known` keeps that for the last number of images.
    fn tap_starts<'a>(&self, band: Band, images: usize, known: &'a mut Option<(usize, Offsets)>) -> &'a Offsets {
        known.take_if(|known| known.0 != images);
        let (width, pitch) = (self.columns.taps, images * self.columns.output);
        let taps = (0..self.rows.taps).map(|tap| self.place(tap)).flat_map(|(phase, down)| {
            (0..width).map(move |column| (phase * width + column) * band.plane + down * pitch)
        });
        &known.get_or_insert_with(|| (images, Offsets::grid(self.inputs, self.phases() * width * band.plane, taps))).1
    }

    /// Each piece of work: some of `images`, a group, and some of `rows`.
    fn pieces(&self, images: Range<usize>, rows: Range<usize>, band: Band) -> impl Iterator<Item = Piece> {
        let groups = self.groups;
        parts(images, band.images).flat_map(move |images| {
            let rows = rows.clone();
            (0..groups).flat_map(move |group| {
                let images = images.clone();
                parts(rows.clone(), band.rows).map(move |rows| Piece { images: images.clone(), group, rows })
            })
        })
    }

    /// Where a piece starts in the output.
    fn output_start(&self, piece: &Piece) -> usize {
        let channel = (piece.images.start * self.groups + piece.group) * self.outputs;
        channel * self.output_plane() + piece.rows.start * self.columns.output
    }

    /// Sets `y` to the convolution of `x` with `weight`, plus one bias for each channel.
    pub fn output<T: Float>(&self, x: &[T], weight: &[T], bias: Option<&[T]>, y: &mut [T]) {
        let band = self.band::<T>(self.rows.output);
        let (rows, columns) = (&evenly(self.outputs, self.terms()), &evenly(self.terms(), 1));
        threads::split_rows([y], self.batch, 1, self.cost(), |own, [y]| {
            let (x, mut staged) = (&x[own.start * self.image_lens()[0]..], self.input_room(band));
            let (mut results, mut known) = (Scratch::new(self.outputs * band.plane + SLACK), None);
            for piece in self.pieces(0..own.len(), 0..self.rows.output, band) {
                let (first, starts) =
                    (piece.group * self.outputs, self.tap_starts(band, piece.images.len(), &mut known));
                let (weights, bias) =
                    (Weights { data: &weight[first * self.terms()..], rows, columns }, bias.map(|bias| &bias[first..]));
                self.stage_input(x, &piece, band, &mut staged);
                let x = Rows { data: &staged, starts, len: piece.lines() * self.columns.output };
                if piece.images.len() == 1 {
                    combine(weights, x, bias, &mut y[self.output_start(&piece)..], self.output_plane());
                    continue;
                }
                combine(weights, x, bias, &mut results[SLACK..], band.plane);
                for i in 0..self.outputs {
                    let result = Taps { data: &results[i * band.plane..], count: 1, step: 0, dilation: 1 };
                    unstage(result, &self.output_part(&piece, i, 0), y, false);
                }
            }
        });
        if self.is_padded() && !all_finite(weight) {
            self.mend_output(x, weight, bias, y);
        }
    }

    /// Sets `x` to the transposed convolution of `y`, or adds that: the adjoint of [`output`](Self::output) in `x`.
    pub fn input<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T], accumulate: bool) {
        if let Some(pixels) = Pixels::new(self, y, 4.0 / self.outputs.min(CHANNELS) as f64, &[weight, y]) {
            return pixels.input(y, weight, x, accumulate);
        }
        if all_finite(weight) {
            return self.dense_input(y, weight, x, accumulate);
        }
        let mut own = Scratch::new(x.len());
        self.dense_input(y, weight, &mut own, false);
        self.mend_input(y, weight, &mut own);
        if accumulate { add(&own, x) } else { x.copy_from_slice(&own) }
    }

    fn dense_input<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T], accumulate: bool) {
        let Slide { input, stride, padding, taps, .. } = self.rows;
        let staged_rows = padding / stride..(input + padding).div_ceil(stride);
        let (band, halo, width) = (self.band::<T>(staged_rows.len()), self.halo(), self.columns.taps);
        // Each phase has a plane for each input channel and column of the kernel.
        let (rows, phase_len) = (&Offsets::grid(self.inputs, taps * width, 0..width), self.inputs * width * band.plane);
        threads::split_rows([x], self.batch, 1, self.cost(), |own, [x]| {
            let y = &y[own.start * self.image_lens()[1]..];
            let mut staged = Scratch::new(self.outputs * band.plane + OVERREAD);
            let mut results = Scratch::new(SLACK + stride * phase_len);
            for piece in self.pieces(0..own.len(), staged_rows.clone(), band) {
                let (pitch, data) =
                    (piece.images.len() * self.columns.output, &weight[piece.group * self.outputs * self.terms()..]);
                self.stage_output(y, &piece, halo, band, &mut staged);
                for (phase, results) in results[SLACK..].chunks_exact_mut(phase_len).enumerate() {
                    let taps = (0..taps).filter(|&tap| self.place(tap).0 == phase);
                    let columns = &Offsets::grid(self.outputs, self.terms(), taps.clone().map(|tap| tap * width));
                    let starts =
                        &Offsets::grid(self.outputs, band.plane, taps.map(|tap| (halo - self.place(tap).1) * pitch));
                    let y = Rows { data: &staged, starts, len: piece.rows.len() * pitch };
                    combine(Weights { data, rows, columns }, y, None, results, band.plane);
                }
                for i in 0..self.inputs {
                    let data = &results[i * width * band.plane..];
                    let taps = Taps { data, count: width, step: band.plane, dilation: self.columns.dilation };
                    let part = |phase| self.input_part(&piece, i, 0, [phase, 0]);
                    if self.columns == Slide::NONE && stride > 1 {
                        unstage(Taps { count: stride, step: phase_len, ..taps }, &as_one_row(part(0)), x, accumulate);
                        continue;
                    }
                    for phase in 0..stride {
                        unstage(Taps { data: &data[phase * phase_len..], ..taps }, &part(phase), x, accumulate);
                    }
                }
            }
        });
    }

    /// Sets `weight` to the adjoint of [`output`](Self::output) in the weight, or adds that.
    pub fn weight<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T], accumulate: bool) {
        if let Some(pixels) = Pixels::new(self, y, 0.0, &[x]) {
            let sums =
                self.sum_over_images(pixels.weight_len(), 4, &|images, sum| pixels.add_to_weight(x, y, images, sum));
            if !self.is_padded() || all_finite(&sums[..pixels.weight_len()]) {
                return pixels.turn_back(&sums, weight, accumulate);
            }
        }
        let band = self.band::<T>(self.rows.output);
        let (staged_starts, own_starts) =
            (&evenly(self.outputs, band.plane), &evenly(self.outputs, self.output_plane()));
        let mut sums = self.sum_over_images(weight.len(), band.images, &|images, sum| {
            let (mut staged_x, mut staged_y) = (self.input_room(band), Scratch::new(self.outputs * band.plane));
            let mut known = None;
            for piece in self.pieces(images, 0..self.rows.output, band) {
                self.stage_input(x, &piece, band, &mut staged_x);
                let (starts, len) =
                    (self.tap_starts(band, piece.images.len(), &mut known), piece.lines() * self.columns.output);
                let y = if piece.images.len() == 1 {
                    Rows { data: &y[self.output_start(&piece)..], starts: own_starts, len }
                } else {
                    self.stage_output(y, &piece, 0, band, &mut staged_y);
                    Rows { data: &staged_y, starts: staged_starts, len }
                };
                correlate(
                    y,
                    Rows { data: &staged_x, starts, len },
                    &mut sum[piece.group * self.outputs * self.terms()..],
                );
            }
        });
        if self.is_padded() && !all_finite(&sums[..weight.len()]) {
            self.mend_weight(x, y, &mut sums[..weight.len()]);
        }
        if accumulate { add(&sums, weight) } else { weight.copy_from_slice(&sums[..weight.len()]) }
    }

    /// Sets the first `len` floats of the result to what `work` adds for all images, which it takes `together` at best.
    fn sum_over_images<T: Float>(
        &self,
        len: usize,
        together: usize,
        work: &(dyn Fn(Range<usize>, &mut [T]) + Sync),
    ) -> Scratch<T> {
        // A fixed split of the batch, so that the order of the sum does not depend on threads.
        let count = 1 << self.batch.div_ceil(together).min(PARTIAL_FLOATS / len).clamp(1, PARTIAL_SUMS).ilog2();
        let mut sums = Scratch::<T>::new(count * len);
        threads::split_rows([&mut sums], count, 1, self.cost(), |own, [sums]| {
            for (part, sum) in own.zip(sums.chunks_exact_mut(len)) {
                sum.fill(T::default());
                work(self.batch * part / count..self.batch * (part + 1) / count, sum);
            }
        });
        let (total, others) = sums.split_at_mut(len);
        others.chunks_exact(len).for_each(|sum| add(sum, total));
        sums
    }
}

fn add<T: Float>(terms: &[T], sums: &mut [T]) {
    with_lanes!(T, |_zero| sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term));
}

fn evenly(count: usize, step: usize) -> Offsets {
    Offsets::grid(count, step, 0..1)
}

/// A band of a signal as a row of its own, whose taps are the phases.
fn as_one_row(band: Plane) -> Plane {
    let [along, single, _] = band.runs;
    let Range { start, end } = along.span(0);
    let row = Run { first: along.first - start as isize, limit: end - start, ..along };
    Plane { origin: band.origin + start, runs: [single, single, row] }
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
