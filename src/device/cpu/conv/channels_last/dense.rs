//! A convolution of one group, as matrix products.
//!
//! The targets are taken in *tiles*. A tile is one pixel, whose window is copied to a row of the left factor. Under a
//! 3×3 kernel it may be a square of four, and then there are 16 products, of [transformed](super::winograd) rows.
//!
//! Of the windows and the kernels, the smaller are laid out once. The others are laid out a block at a time, so that
//! they are multiplied while in cache, and threads divide those blocks.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::planes::{Planes, padded};
use super::walk::Walk;
use super::winograd::transform;
use crate::device::cpu::Scratch;
use crate::device::cpu::gemm::gemm;
use crate::device::cpu::map::transpose;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut, split_matrices};
use crate::device::cpu::reduce::{all_finite, partial_sums};
use crate::device::cpu::runtime::ranges::{parts, runs};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::Onto;
use crate::num::{Float, HostLanes, with_lanes};

/// The channels of the target in a block of kernels.
const PANEL: usize = 64;
/// The bytes of a block of windows and of its results, which should stay in the second-level cache.
const BLOCK_BYTES: usize = 512 << 10;
/// The fewest and the most tiles in a block.
const TILES: [usize; 2] = [48, 144];
/// The most bytes of windows that are laid out at once.
const HELD_BYTES: usize = 32 << 20;
/// With fewer channels, or fewer tiles, Winograd's transforms cost more than they save.
const WINOGRAD_FROM: usize = 24;

/// The targets of a walk down and a walk across, in every image.
#[derive(Clone, Copy)]
pub struct Dense {
    batch: usize,
    walks: [Walk; 2],
    /// The channels of the source and of the target.
    read: usize,
    made: usize,
    /// Whether the weight's first axis is the source's channels.
    adjoint: bool,
    /// The pixels along the side of a tile.
    side: usize,
}

impl Dense {
    /// `exact` asks that each term be multiplied by itself, so that a weight of zero lets nothing through.
    pub fn new(batch: usize, walks: [Walk; 2], [read, made]: [usize; 2], adjoint: bool, exact: bool) -> Self {
        let pixels = Self { batch, walks, read, made, adjoint, side: 1 };
        let squares = Self { side: 2, ..pixels };
        let fits = walks.iter().all(|walk| (walk.taps, walk.stride, walk.dilation) == (3, 1, 1) && walk.count > 3);
        if fits && !exact && read.min(made).min(squares.tiles()) >= WINOGRAD_FROM { squares } else { pixels }
    }

    pub fn is_winograd(&self) -> bool {
        self.side == 2
    }

    /// The tiles down and across an image.
    fn grid(&self) -> [usize; 2] {
        self.walks.map(|walk| walk.count.div_ceil(self.side))
    }

    fn tiles(&self) -> usize {
        self.batch * self.grid()[0] * self.grid()[1]
    }

    fn products(&self) -> usize {
        if self.is_winograd() { 16 } else { 1 }
    }

    /// The terms of each element of a product.
    fn terms(&self) -> usize {
        self.read * if self.is_winograd() { 1 } else { self.walks[0].taps * self.walks[1].taps }
    }

    fn cost(&self) -> usize {
        (self.tiles() * self.products() * self.made).saturating_mul(self.terms() + 16) / 8
    }

    fn planes(&self, rows: usize, columns: usize) -> Planes {
        Planes::new(self.products(), [rows, columns])
    }

    /// The most tiles in a block.
    fn block<T>(&self) -> usize {
        (BLOCK_BYTES / size_of::<T>() / self.products() / (self.terms() + self.made)).clamp(TILES[0], TILES[1])
    }

    /// Whether the windows are what is laid out once.
    fn holds_windows<T>(&self) -> bool {
        let bytes = self.planes(self.tiles(), self.terms()).len() * size_of::<T>();
        self.made > PANEL && self.tiles() < 2 * self.made && bytes <= HELD_BYTES
    }

    /// The image of each tile, and the first of its targets in each walk.
    fn corners(&self, tiles: Range<usize>) -> impl Iterator<Item = [usize; 3]> {
        let ([height, width], side) = (self.grid(), self.side);
        let (mut image, mut row, mut column) =
            (tiles.start / width / height, tiles.start / width % height, tiles.start % width);
        tiles.map(move |_| {
            let corner = [image, side * row, side * column];
            (row, column) = if column + 1 == width { (row + 1, 0) } else { (row, column + 1) };
            (image, row) = if row == height { (image + 1, 0) } else { (image, row) };
            corner
        })
    }

    /// One of the pixels of a tile, unless the image ends before it.
    #[inline(always)]
    fn target(&self, [image, i, j]: [usize; 3], [a, b]: [usize; 2]) -> Option<usize> {
        let [down, across] = &self.walks;
        Some((image * down.targets + down.target(i + a)?) * across.targets + across.target(j + b)?)
    }

    /// One of the pixels in the window of a tile, unless it is padding.
    #[inline(always)]
    fn source(&self, [image, i, j]: [usize; 3], [a, b]: [usize; 2]) -> Option<usize> {
        let [down, across] = &self.walks;
        Some((image * down.sources + down.source(i, a)?) * across.sources + across.source(j, b)?)
    }

    /// The tiles that have a target among these pixels, which are whole rows.
    fn tiles_within(&self, pixels: &Range<usize>) -> Range<usize> {
        let ([down, across], [height, width]) = (self.walks, self.grid());
        let before = |pixel: usize, rounding: usize| {
            let line = pixel / across.targets;
            width * (line / down.targets * height + (down.before(line % down.targets) + rounding) / self.side)
        };
        before(pixels.start, 0)..before(pixels.end, self.side - 1)
    }

    /// The left factors: a row for each of these tiles.
    fn windows<T: Float>(&self, x: &[T], tiles: Range<usize>) -> Scratch<T> {
        /// The windows of as many pixels as `rows` has room for, which have the same taps inside.
        #[inline(always)]
        fn unfold<L: HostLanes>(
            zero: L,
            of: &Dense,
            x: &[L::Float],
            corner: [usize; 3],
            rows: &mut [L::Float],
            step: usize,
        ) {
            let ([down, across], (wide, _), count) = (&of.walks, of.walks[1].inside(corner[2]), rows.len() / step);
            if down.inside(corner[1]).0.len() < down.taps || wide.len() < across.taps {
                rows.fill(Default::default());
            }
            let together = if across.dilation == 1 { wide.len().max(1) } else { 1 };
            for a in 0..down.taps {
                for b in wide.clone().step_by(together) {
                    let Some(pixel) = of.source(corner, [a, b]) else { break };
                    let shape = [count, together * of.read];
                    let from = Matrix::new(&x[pixel * of.read..], shape, across.stride * of.read);
                    let mut to = MatrixMut::new(&mut rows[(a * across.taps + b) * of.read..], shape, step);
                    for i in 0..count {
                        let (from, to) = (from.row(i), to.row(i));
                        for_vectors!(L, shape[1], |at| zero.load(at.of(from)).store(at.of_mut(to)));
                    }
                }
            }
        }
        let planes = self.planes(tiles.len(), self.terms());
        planes.filled(tiles.len(), &|own, mut out| {
            let mut own = tiles.start + own.start..tiles.start + own.end;
            if self.is_winograd() {
                let pixel = |corner, i| Some(&x[self.source(corner, [i / 4, i % 4])? * self.read..]);
                return spread::<T, 4, 4>(self.corners(own), pixel, self.read, planes.step, out);
            }
            let mut rest = out.row(0);
            while let Some(corner) = self.corners(own.clone()).next() {
                let count = self.walks[1].alike(corner[2]).min(own.len());
                let rows = rest.split_off_mut(..count * planes.step).expect("each has a row");
                with_lanes!(T, |zero| unfold(zero, self, x, corner, rows, planes.step));
                own.start += count;
            }
        })
    }

    /// The right factors: a column for each of these channels of the target.
    fn kernels<T: Float>(&self, weight: &[T], channels: Range<usize>) -> Scratch<T> {
        let ([down, across], planes, len) = (self.walks, self.planes(self.terms(), channels.len()), channels.len());
        let (taps, step) = (down.kernel * across.kernel, planes.step);
        let tap = |a, b| down.tap(a) * across.kernel + across.tap(b);
        planes.filled(self.read, &|own, mut out| {
            let mut turned = Scratch::new(SQUARE * taps * step);
            for lines in parts(own.clone(), SQUARE) {
                if self.adjoint {
                    for (line, turned) in lines.clone().zip(turned.chunks_mut(taps * step)) {
                        let from = &weight[(line * self.made + channels.start) * taps..][..len * taps];
                        // A stride leaves each walk a few of the taps, and then the others are not worth moving.
                        if 4 * down.taps * across.taps > taps {
                            transpose::matrix(from, [len, taps], [taps, step], turned, false);
                            continue;
                        }
                        for tap in (0..down.taps).flat_map(|a| (0..across.taps).map(move |b| tap(a, b))) {
                            turned[tap * step..]
                                .iter_mut()
                                .zip(from.chunks_exact(taps))
                                .for_each(|(to, from)| *to = from[tap]);
                        }
                    }
                } else {
                    let from = &weight[(channels.start * self.read + lines.start) * taps..];
                    transpose::matrix(from, [len, lines.len() * taps], [self.read * taps, step], &mut turned, false);
                }
                let row = |line, a, b| &turned[(line * taps + tap(a, b)) * step..][..len];
                let mut out =
                    out.part(0..out.shape()[0], (lines.start - own.start) * step..(lines.end - own.start) * step);
                if self.is_winograd() {
                    spread::<T, 3, 4>(
                        (0..lines.len()).map(|line| [line; 3]),
                        |[line, ..], i| Some(row(line, i / 3, i % 3)),
                        len,
                        step,
                        out,
                    );
                    continue;
                }
                for tap in 0..out.shape()[0] {
                    for (line, to) in out.row(tap).chunks_exact_mut(step).enumerate() {
                        to[..len].copy_from_slice(row(line, tap / across.taps, tap % across.taps));
                    }
                }
            }
        })
    }

    /// Sets its targets in `out` from the source `x`, plus a bias. Returns whether all are finite.
    pub fn images<T: Float>(&self, x: &[T], weight: &[T], bias: &[T], out: &mut [T]) -> bool {
        let (holds_windows, is_finite) = (self.holds_windows::<T>(), AtomicBool::new(true));
        let held = if holds_windows { self.windows(x, 0..self.tiles()) } else { self.kernels(weight, 0..self.made) };
        let [axis, grain] = if holds_windows { [1, PANEL] } else { [0, self.side * self.walks[1].targets] };
        let shape = [out.len() / self.made, self.made];
        split_matrices(
            [MatrixMut::new(out, shape, self.made)],
            axis,
            grain,
            self.cost(),
            |_, [pixels, own], mut out| {
                let mut multiply = |tiles: Range<usize>, channels: Range<usize>, windows: &[T], kernels: &[T]| {
                    let (left, right) =
                        (self.planes(tiles.len(), self.terms()), self.planes(self.terms(), channels.len()));
                    let planes = self.planes(tiles.len(), channels.len());
                    let mut sums = Scratch::new(planes.len());
                    for (p, sums) in sums.chunks_exact_mut(planes.size).enumerate() {
                        gemm(left.matrix(windows, p), right.matrix(kernels, p), sums, planes.step, Onto::Zero);
                    }
                    let out = out.part(0..pixels.len(), channels.start - own.start..channels.end - own.start);
                    let store = if self.is_winograd() { Self::store::<T, 4, 2> } else { Self::store::<T, 1, 1> };
                    if !store(self, (planes, &sums), tiles, &bias[channels], pixels.start, out) {
                        is_finite.store(false, Relaxed);
                    }
                };
                if holds_windows {
                    for channels in runs(own.clone(), PANEL) {
                        multiply(0..self.tiles(), channels.clone(), &held, &self.kernels(weight, channels));
                    }
                } else {
                    for tiles in parts(self.tiles_within(&pixels), self.block::<T>()) {
                        multiply(tiles.clone(), own.clone(), &self.windows(x, tiles), &held);
                    }
                }
            },
        );
        is_finite.into_inner()
    }

    /// Sets those targets of `tiles` that lie in `out`, which starts at the pixel `first`. Returns whether all are finite.
    fn store<T: Float, const FROM: usize, const TO: usize>(
        &self,
        (planes, sums): (Planes, &[T]),
        tiles: Range<usize>,
        bias: &[T],
        first: usize,
        mut out: MatrixMut<'_, T>,
    ) -> bool {
        let [count, len] = out.shape();
        let bias = &bias[..len];
        with_lanes!(T, |zero| {
            let mut probe = zero;
            for (row, corner) in self.corners(tiles).enumerate() {
                let mut pixels = [count; 4];
                for (i, pixel) in pixels.iter_mut().enumerate().take(TO * TO) {
                    *pixel = self.target(corner, [i / TO, i % TO]).map_or(count, |pixel| pixel.wrapping_sub(first));
                }
                transform::<_, FROM, TO>(
                    zero,
                    len,
                    #[inline(always)]
                    |p| &sums[p * planes.size + row * planes.step..],
                    #[inline(always)]
                    |i, at, sum| {
                        if pixels[i] < count {
                            probe = probe + sum * zero;
                            (sum + zero.load(at.of(bias))).store(at.of_mut(out.row(pixels[i])));
                        }
                    },
                );
            }
            probe.reduce_sum().is_finite()
        })
    }

    /// Sets `weight` to its gradient, from the source `x` and the target `y`. Returns whether that is finite.
    pub fn weight<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T]) -> bool {
        let multiply = |tiles: Range<usize>, channels: Range<usize>, windows: &[T], sums: &mut [T], onto| {
            let (left, right) = (self.planes(tiles.len(), self.terms()), self.planes(tiles.len(), channels.len()));
            let (planes, len) = (self.planes(self.terms(), channels.len()), channels.len());
            let targets = right.filled(tiles.len(), &|own, out| {
                let corners = self.corners(tiles.start + own.start..tiles.start + own.end);
                let pixel = |corner, i| Some(&y[self.target(corner, [i / 2, i % 2])? * self.made + channels.start..]);
                match self.is_winograd() {
                    true => spread::<T, 2, 4>(corners, pixel, len, right.step, out),
                    false => spread::<T, 1, 1>(corners, pixel, len, right.step, out),
                }
            });
            for (p, sums) in sums.chunks_exact_mut(planes.size).enumerate() {
                gemm(left.matrix(windows, p).t(), right.matrix(&targets, p), sums, planes.step, onto);
            }
        };
        let (holds_windows, whole, block) =
            (self.holds_windows::<T>(), self.planes(self.terms(), self.made), self.block::<T>());
        let held = match holds_windows {
            true => self.windows(x, 0..self.tiles()),
            false => partial_sums(self.tiles(), 4 * block, whole.len(), self.cost(), &|own, sums| {
                for tiles in parts(own, block) {
                    multiply(tiles.clone(), 0..self.made, &self.windows(x, tiles), sums, Onto::Output);
                }
            }),
        };
        let (held, each, is_finite) = (&held[..], weight.len() / self.made, AtomicBool::new(true));
        let cost = if holds_windows { self.cost() } else { whole.len() };
        threads::split_rows([weight], self.made, PANEL, cost, |own, [weight]| {
            for (channels, weight) in runs(own, PANEL).zip(weight.chunks_mut(PANEL * each)) {
                if holds_windows {
                    let planes = self.planes(self.terms(), channels.len());
                    let mut sums = Scratch::new(planes.len());
                    multiply(0..self.tiles(), channels, held, &mut sums, Onto::Zero);
                    self.store_kernels(planes, &sums, weight);
                } else {
                    self.store_kernels(whole, &held[channels.start..], weight);
                }
                is_finite.fetch_and(all_finite(weight), Relaxed);
            }
        });
        is_finite.into_inner()
    }

    /// The adjoint of [`kernels`](Self::kernels), for as many of the first columns of `sums` as `weight` has rows.
    fn store_kernels<T: Float>(&self, planes: Planes, sums: &[T], weight: &mut [T]) {
        let taps = self.walks[0].taps * self.walks[1].taps;
        let len = weight.len() / (self.read * taps);
        let (mut turned, step) = (Scratch::new(SQUARE * taps * padded(len)), padded(len));
        for lines in parts(0..self.read, SQUARE) {
            with_lanes!(T, |zero| for (line, turned) in lines.clone().zip(turned.chunks_exact_mut(taps * step)) {
                let mut to = MatrixMut::new(turned, [taps, len], step);
                let row = |plane| &sums[planes.start(self.read, plane, line)..][..len];
                if self.is_winograd() {
                    transform::<_, 4, 3>(
                        zero,
                        len,
                        row,
                        #[inline(always)]
                        |tap, at, sum| sum.store(at.of_mut(to.row(tap))),
                    );
                } else {
                    (0..taps).for_each(|tap| to.row(tap).copy_from_slice(row(tap)));
                }
            });
            let to = &mut weight[lines.start * taps..];
            transpose::matrix(&turned, [lines.len() * taps, len], [step, self.read * taps], to, false);
        }
    }
}

/// For each corner, transforms a square of rows of `len` floats into a row of each plane. A missing row is zeros.
fn spread<'a, T: Float, const FROM: usize, const TO: usize>(
    corners: impl Iterator<Item = [usize; 3]>,
    row: impl Fn([usize; 3], usize) -> Option<&'a [T]>,
    len: usize,
    step: usize,
    mut out: MatrixMut<'_, T>,
) {
    let mut zeros = Scratch::new(len);
    zeros.fill(T::default());
    with_lanes!(T, |zero| for (i, corner) in corners.enumerate() {
        let mut out = out.part(0..TO * TO, i * step..i * step + len);
        transform::<_, FROM, TO>(
            zero,
            len,
            #[inline(always)]
            |i| row(corner, i).unwrap_or(&zeros),
            #[inline(always)]
            |plane, at, value| value.store(at.of_mut(out.row(plane))),
        );
    });
}
