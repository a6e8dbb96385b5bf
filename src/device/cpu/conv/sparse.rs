//! The two adjoints of a convolution whose output's cotangent is mostly zeros.
//!
//! An image is transposed so that a pixel's channels lie together. A window is then a few runs of whole vectors, and each
//! element of the cotangent that is not zero costs one multiplication for each of those vectors.

use std::ops::Range;

use crate::device::cpu::Scratch;
use crate::device::cpu::map::transpose;
use crate::device::cpu::memory::matrix::{Matrix, OffsetTable};
use crate::device::cpu::reduce::{all_finite, partial_sums};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::sparse::{WORD, density, mask_of};
use crate::device::cpu::vector::tile::SparseTile;
use crate::num::{Float, HostLanes, Isa, with_lanes};
use crate::prim::Geometry;

/// The positions that are summed in registers.
const POSITIONS: usize = 4 * WORD;
/// The most output channels whose weights stay in the first-level cache together.
pub const CHANNELS: usize = 48;

/// Evaluates `$body` on the current lanes, with `$V` as the constant `$vectors`, which is one of [`WIDTHS`].
macro_rules! with_width {
    ($T:ty, $vectors:expr, |$zero:ident, $V:ident| $body:expr) => {
        with_lanes!($T, |$zero| match $vectors {
            6 => with_width!(@ 6, $V, $body),
            9 => with_width!(@ 9, $V, $body),
            _ => with_width!(@ 10, $V, $body),
        })
    };
    (@ $count:literal, $V:ident, $body:expr) => {{
        const $V: usize = $count;
        $body
    }};
}
/// How many vectors of a window are taken together.
const WIDTHS: [usize; 3] = [10, 9, 6];

/// The layout of a padded image with its channels last, and of weights in the order of its windows.
pub struct Sparse<'a> {
    geometry: &'a Geometry,
    /// The floats in a row of the image, and in all of it.
    pitch: usize,
    len: usize,
    /// The floats in a row of a window, rounded up to whole vectors.
    run: usize,
    /// Where each vector of a window lies in the image, and where each window does.
    vectors: OffsetTable,
    windows: OffsetTable,
    width: usize,
    /// The floats in an output channel's weights, rounded up to whole `width`s.
    weights: usize,
    /// Whether the images that it is given have their channels last already.
    are_last: bool,
}

impl<'a> Sparse<'a> {
    /// `None` unless skipping the zeros of `y` pays. It takes `extra` multiplications for each vector and each element of
    /// `y`. What the zeros would meet must be `finite`, as they would turn an infinity into NaN.
    pub fn new<T: Float>(geometry: &'a Geometry, y: &[T], extra: f64, finite: &[&[T]]) -> Option<Self> {
        let Geometry { groups, inputs, rows, columns, .. } = *geometry;
        let lanes = Isa::current().lanes::<T>();
        let run = (columns.taps * inputs).next_multiple_of(lanes);
        let count = rows.taps * run / lanes;
        let width = WIDTHS.into_iter().min_by_key(|&width| count.div_ceil(width) * (width + 1))?;
        // In the time of one vector's multiplication. A load astride two cache lines takes twice that.
        let each = if inputs.is_multiple_of(lanes) { 1.2 } else { 2.0 };
        let time = |density: f64| (count.div_ceil(width) as f64) * (width as f64 * (density * each + extra) + 1.5);
        let dense = 1.1 * geometry.terms() as f64 / lanes as f64;
        let [height, breadth] = [rows, columns]
            .map(|slide| (slide.padding + slide.input).max((slide.output - 1) * slide.stride + slide.reach() + 1));
        let fits =
            groups == 1 && columns.dilation == 1 && height.saturating_mul(breadth) / 16 <= geometry.input_plane();
        let is_worth_a_look = fits && y.len() >= 1024 && time(0.2) < dense;
        let planes =
            Matrix::new(y, [y.len() / geometry.output_plane(), geometry.output_plane()], geometry.output_plane());
        if !(is_worth_a_look && time(density(planes, 64)) < dense && finite.iter().all(|all| all_finite(all))) {
            return None;
        }
        let pitch = breadth * inputs;
        let along = (0..columns.output).map(|column| column * columns.stride * inputs);
        Some(Self {
            geometry,
            pitch,
            len: height * pitch + lanes,
            run,
            vectors: OffsetTable::grid(rows.taps, rows.dilation.min(height) * pitch, (0..run).step_by(lanes)),
            windows: OffsetTable::grid(rows.output, rows.stride.min(height) * pitch, along),
            width,
            weights: count.next_multiple_of(width) * lanes,
            are_last: false,
        })
    }

    /// The same, for images that have their channels last.
    pub fn on_channels_last(self) -> Self {
        Self { are_last: true, ..self }
    }

    /// The floats in all the weights, in the order of the windows.
    fn weight_len(&self) -> usize {
        self.geometry.outputs * self.weights
    }

    /// For each row of an image, where it starts in a channel's plane and among the pixels.
    fn image_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let (Geometry { inputs, rows, columns, .. }, pitch) = (*self.geometry, self.pitch);
        (0..rows.input).map(move |row| (row * columns.input, (row + rows.padding) * pitch + columns.padding * inputs))
    }

    /// For each row of each output channel's kernel, where it starts in the weight and in the order of the windows.
    fn kernel_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let Geometry { outputs, rows, columns, .. } = *self.geometry;
        (0..outputs).flat_map(move |channel| {
            let (usual, reordered) = (channel * self.geometry.terms(), channel * self.weights);
            (0..rows.taps).map(move |tap| (usual + tap * columns.taps, reordered + tap * self.run))
        })
    }

    /// `V` vectors of a window. Past the last they repeat it, to meet weights that are zero or not used.
    #[inline(always)]
    fn tile<const V: usize>(&self, first: usize) -> SparseTile<V> {
        let vectors = self.vectors.table();
        SparseTile::new(|j| vectors[(first + j).min(vectors.len() - 1)])
    }

    /// Adds what some images give the weight's gradient to `sums`, which are in the order of the windows.
    fn add_to_weight<T: Float>(&self, x: &[T], y: &[T], images: Range<usize>, sums: &mut [T]) {
        #[inline(always)]
        fn on<L: HostLanes, const V: usize>(
            zero: L,
            of: &Sparse<'_>,
            pixels: &[L::Float],
            y: &[L::Float],
            sums: &mut [L::Float],
        ) {
            let (count, vectors) = (of.windows.table().len(), of.vectors.table());
            let windows = Matrix::gathered(pixels, &of.windows, vectors[vectors.len() - 1] + L::LEN);
            for start in (0..count).step_by(POSITIONS) {
                for first in (0..vectors.len()).step_by(V) {
                    let tile = of.tile::<V>(first);
                    for (y, sums) in y.chunks_exact(count).zip(sums.chunks_exact_mut(of.weights)) {
                        // The masks come first, while the sums take up no registers.
                        let (words, mut masks) =
                            (y[start..count.min(start + POSITIONS)].chunks(WORD), [0; POSITIONS / WORD]);
                        for (mask, y) in masks.iter_mut().zip(words.clone()) {
                            *mask = mask_of(zero, y);
                        }
                        let mut own = [zero; V];
                        for (word, y) in words.enumerate() {
                            tile.add_terms(&mut own, masks[word], y, windows.some_rows(start + word * WORD..count));
                        }
                        for (own, sum) in own.iter().zip(sums[first * L::LEN..][..V * L::LEN].chunks_exact_mut(L::LEN))
                        {
                            own.put(sum, true);
                        }
                    }
                }
            }
        }
        let (Geometry { inputs, outputs, columns, .. }, [x_len, y_len]) = (*self.geometry, self.geometry.image_lens());
        let (mut pixels, mut planes) = (Scratch::new(self.len), Scratch::new(if self.are_last { y_len } else { 0 }));
        pixels.fill(T::default());
        for image in images {
            for (usual, reordered) in self.image_rows() {
                let (x, to) = (&x[image * x_len..], &mut pixels[reordered..][..columns.input * inputs]);
                if self.are_last {
                    to.copy_from_slice(&x[usual * inputs..][..to.len()]);
                } else {
                    transpose::matrix(
                        &x[usual..],
                        [inputs, columns.input],
                        [self.geometry.input_plane(), inputs],
                        to,
                        false,
                    );
                }
            }
            let (mut y, positions) = (&y[image * y_len..][..y_len], self.geometry.output_plane());
            if self.are_last {
                transpose::matrix(y, [positions, outputs], [outputs, positions], &mut planes, false);
                y = &planes;
            }
            with_width!(T, self.width, |zero, V| on::<_, V>(zero, self, &pixels, y, sums));
        }
    }

    /// Like [`Geometry::weight`], but it does nothing and returns false if padding may have made a NaN.
    pub fn weight<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T], accumulate: bool) -> bool {
        let (Geometry { batch, inputs, rows, columns, .. }, len) = (*self.geometry, self.weight_len());
        let sums =
            partial_sums(batch, 4, len, self.geometry.cost(), &|images, sum| self.add_to_weight(x, y, images, sum));
        if self.geometry.is_padded() && !all_finite(&sums[..len]) {
            return false;
        }
        for (usual, reordered) in self.kernel_rows() {
            let steps = [inputs, rows.taps * columns.taps];
            transpose::matrix(&sums[reordered..], [columns.taps, inputs], steps, &mut weight[usual..], accumulate);
        }
        true
    }

    /// Like [`Geometry::input`].
    pub fn input<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T], accumulate: bool) {
        assert!(!(accumulate && self.are_last));
        /// `y` has a row for each position.
        #[inline(always)]
        fn on<L: HostLanes, const V: usize>(
            zero: L,
            of: &Sparse<'_>,
            y: &[L::Float],
            weights: &[L::Float],
            pixels: &mut [L::Float],
        ) {
            let Geometry { outputs, rows, columns, .. } = *of.geometry;
            let (channels, windows) = (outputs.div_ceil(outputs.div_ceil(CHANNELS)), of.windows.table());
            for first in (0..of.vectors.table().len()).step_by(V) {
                let tile = of.tile::<V>(first);
                for start in (0..outputs).step_by(channels) {
                    let count = channels.min(outputs - start);
                    let weights = &weights[start * of.weights + first * L::LEN..];
                    let weights = Matrix::new(weights, [count, V * L::LEN], of.weights);
                    // Down the columns, since a load must wait for a recent store that it overlaps in part.
                    for column in 0..columns.output {
                        for position in (0..rows.output).map(|row| row * columns.output + column) {
                            let (y, mut own) = (&y[position * outputs + start..][..count], [zero; V]);
                            SparseTile::new(|j| j * L::LEN).add_terms(&mut own, mask_of(zero, y), y, weights);
                            tile.add_to(own, &mut pixels[windows[position]..]);
                        }
                    }
                }
            }
        }
        let (Geometry { batch, inputs, outputs, rows, columns, .. }, [x_len, y_len]) =
            (*self.geometry, self.geometry.image_lens());
        let mut weights = Scratch::new(self.weight_len());
        weights.fill(T::default());
        for (usual, reordered) in self.kernel_rows() {
            let steps = [rows.taps * columns.taps, inputs];
            transpose::matrix(&weight[usual..], [inputs, columns.taps], steps, &mut weights[reordered..], false);
        }
        let (weights, positions) = (&weights[..], self.windows.table().len());
        threads::split_rows([x], batch, 1, self.geometry.cost() / 2, |images, [x]| {
            let (mut pixels, mut transposed_y) = (Scratch::new(self.len), Scratch::new(y_len));
            for (image, x) in images.zip(x.chunks_exact_mut(x_len)) {
                let mut y = &y[image * y_len..];
                if !self.are_last {
                    transpose::matrix(y, [outputs, positions], [positions, outputs], &mut transposed_y, false);
                    y = &transposed_y;
                }
                pixels.fill(T::default());
                with_width!(T, self.width, |zero, V| on::<_, V>(zero, self, y, weights, &mut pixels));
                for (usual, reordered) in self.image_rows() {
                    let (from, steps) =
                        (&pixels[reordered..][..columns.input * inputs], [inputs, self.geometry.input_plane()]);
                    if self.are_last {
                        x[usual * inputs..][..from.len()].copy_from_slice(from);
                    } else {
                        transpose::matrix(from, [columns.input, inputs], steps, &mut x[usual..], accumulate);
                    }
                }
            }
        });
    }
}
