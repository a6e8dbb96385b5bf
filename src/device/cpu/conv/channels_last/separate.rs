//! The kernels in which channels do not mix: depthwise convolution and pooling. They never read padding.

use super::walk::{Run, for_each_run};
use crate::device::cpu::Scratch;
use crate::device::cpu::map::transpose;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::reduce::{add, partial_sums};
use crate::device::cpu::runtime::ranges::parts;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::argmax::{NanWins, greater};
use crate::device::cpu::vector::rows::{At, for_vectors};
use crate::memory::fetch;
use crate::num::{Arithmetic, Float, HostLanes, Lanes, Twin, select, with_lanes};
use crate::prim::Slide;

/// How many pixels of a row add to a weight's gradient in registers, and how many rows to one sum in memory.
const PIXELS: usize = 8;
const LINES: usize = 8;

/// What is applied in place to finished results.
pub type Finish<'a, T> = &'a (dyn Fn(&mut [T]) + Sync);

/// The windows over a batch of images.
#[derive(Clone, Copy)]
pub struct Separate {
    pub batch: usize,
    pub channels: usize,
    pub slides: [Slide; 2],
    /// Whether the target is the input.
    pub adjoint: bool,
}

/// One vector of one target.
#[derive(Clone, Copy)]
struct Place<'a> {
    run: &'a Run<'a>,
    /// Which target of the run it is.
    index: usize,
    channels: usize,
    at: At,
}

impl Place<'_> {
    /// Its channels in a row of a matrix that has a column for each.
    #[inline(always)]
    fn load<L: HostLanes>(self, zero: L, matrix: &[L::Float], row: usize) -> L {
        zero.load(self.at.plus(row * self.channels).of(matrix))
    }

    /// The pixel that it reads where the first target of its run reads `first`.
    #[inline(always)]
    fn source(self, first: usize) -> usize {
        first + self.index * self.run.stride
    }

    /// The same of `count` targets from this one on, as rows of its channels.
    #[inline(always)]
    fn sources<T: Float>(self, x: &[T], first: usize, count: usize) -> Matrix<'_, T> {
        let start = self.source(first) * self.channels + self.at.start;
        Matrix::new(&x[start..], [count, self.at.len], self.run.stride * self.channels)
    }

    #[inline(always)]
    fn target(self) -> usize {
        self.run.target + self.index * self.run.step
    }
}

/// Fetches an image a row before it is needed. The processor does not foresee reads that hop from tap to tap.
struct Ahead {
    next: usize,
    /// The floats of the image for each of the target.
    pace: f32,
}

impl Ahead {
    #[inline(always)]
    fn fetch<T>(&mut self, source: &[T], targets: usize) {
        let len = (targets as f32 * self.pace) as i32 as usize;
        fetch(source.as_ptr().wrapping_add(self.next).cast(), len * size_of::<T>());
        self.next += len;
    }
}

/// Sets each vector of the `$outs` to what `$body` gives for its `$place`.
macro_rules! for_targets {
    ($self:ident, $T:ty, $outs:expr, |$zero:ident, $place:ident| $body:expr) => {{
        #[inline(always)]
        fn each<L: HostLanes, const N: usize>(
            _: L,
            (run, channels, first): (&Run<'_>, usize, usize),
            outs: &mut [&mut [L::Float]; N],
            body: impl Fn(Place<'_>) -> [L; N],
        ) {
            for index in 0..run.count {
                for_vectors!(L, channels, |at| {
                    let place = Place { run, index, channels, at };
                    for (value, out) in body(place).iter().zip(&mut *outs) {
                        value.store(at.plus((place.target() - first) * channels).of_mut(out));
                    }
                });
            }
        }
        threads::split_rows($outs, $self.lines(), 1, $self.cost(), |lines, mut outs| {
            let first = lines.start * $self.targets()[1];
            lines.for_each(|line| {
                for_each_run($self.slides, $self.adjoint, line, &mut |run| {
                    with_lanes!($T, |zero| {
                        let $zero = Twin(zero, zero);
                        each(
                            $zero,
                            (run, $self.channels, first),
                            &mut outs,
                            #[inline(always)]
                            |$place| $body,
                        )
                    })
                })
            });
        })
    }};
}

impl Separate {
    /// The height and the width of the target.
    fn targets(&self) -> [usize; 2] {
        self.slides.map(|slide| if self.adjoint { slide.input } else { slide.output })
    }

    fn lines(&self) -> usize {
        self.batch * self.targets()[0]
    }

    fn taps(&self) -> usize {
        self.slides[0].taps * self.slides[1].taps
    }

    fn cost(&self) -> usize {
        (self.batch * self.slides[0].output * self.slides[1].output * self.channels).saturating_mul(self.taps())
    }

    /// For reading `image` while this row of the target is computed.
    fn ahead<T>(&self, image: &[T], line: usize) -> Ahead {
        let share = image.len() as f64 / self.lines() as f64;
        Ahead {
            next: ((line + 2) as f64 * share) as usize,
            pace: share as f32 / (self.targets()[1] * self.channels) as f32,
        }
    }

    /// A depthwise convolution or its adjoint, plus a bias. `finish` gets each row of the result while it is in cache.
    pub fn convolve<T: Float>(&self, x: &[T], weight: &[T], bias: &[T], out: &mut [T], finish: Finish<'_, T>) {
        /// `N` targets from `index` on, which share their loads of the weights. Returns `N`.
        #[inline(always)]
        fn some<L: HostLanes, const N: usize>(
            zero: L,
            (run, index): (&Run<'_>, usize),
            [x, weights, bias]: [&[L::Float]; 3],
            out: &mut [L::Float],
            ahead: &mut Ahead,
        ) -> usize {
            let channels = bias.len();
            for_vectors!(L, channels, |at| {
                let place = Place { run, index, channels, at };
                let mut sums = [place.load(zero, bias, 0); N];
                ahead.fetch(x, N * at.len);
                for &[first, tap] in run.taps {
                    let (weight, pixels) = (place.load(zero, weights, tap), place.sources(x, first, N));
                    for (i, sum) in sums.iter_mut().enumerate() {
                        *sum = zero.load(pixels.row(i)).quick_mul_add(weight, *sum);
                    }
                }
                for (i, sum) in sums.iter().enumerate() {
                    sum.store(at.plus((index + i) * run.step * channels).of_mut(out));
                }
            });
            N
        }
        let (mut turned, width) = (Scratch::new(weight.len()), self.targets()[1]);
        transpose::matrix(weight, [self.channels, self.taps()], [self.taps(), self.channels], &mut turned, false);
        let given = [x, &turned, bias];
        threads::split_rows([out], self.lines(), 1, self.cost(), |lines, [out]| {
            for (line, out) in lines.zip(out.chunks_exact_mut(width * self.channels)) {
                let mut ahead = self.ahead(x, line);
                for_each_run(self.slides, self.adjoint, line, &mut |run| {
                    let (out, mut index) = (&mut out[(run.target - line * width) * self.channels..], 0);
                    with_lanes!(T, |zero| while index < run.count {
                        index += match run.count - index {
                            4.. => some::<_, 4>(Twin(zero, zero), (run, index), given, out, &mut ahead),
                            _ => some::<_, 1>(Twin(zero, zero), (run, index), given, out, &mut ahead),
                        };
                    });
                });
                finish(out);
            }
        });
    }

    /// The gradient of its weight, from the source `x` and the target `y`.
    pub fn weight<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T]) {
        #[inline(always)]
        fn on<L: HostLanes>(
            zero: L,
            run: &Run<'_>,
            channels: usize,
            [x, y]: [&[L::Float]; 2],
            sums: &mut [L::Float],
            ahead: &mut [Ahead; 2],
        ) {
            for some in parts(0..run.count, PIXELS) {
                for_vectors!(L, channels, |at| {
                    let place = Place { run, index: some.start, channels, at };
                    ahead[0].fetch(x, some.len() * at.len);
                    ahead[1].fetch(y, some.len() * at.len);
                    let factors =
                        Matrix::new(&y[place.target() * channels + at.start..], [some.len(), at.len], channels);
                    // Three taps at a time share their loads of `y`. The last of a short group stands in for the missing.
                    for taps in run.taps.chunks(3) {
                        let pixels = |tap: usize| place.sources(x, taps[tap.min(taps.len() - 1)][0], some.len());
                        let (pixels, mut own) = ([pixels(0), pixels(1), pixels(2)], [zero; 3]);
                        for i in 0..some.len() {
                            let factor = zero.load(factors.row(i));
                            for (sum, pixels) in own.iter_mut().zip(pixels) {
                                *sum = zero.load(pixels.row(i)).quick_mul_add(factor, *sum);
                            }
                        }
                        for (sum, [_, tap]) in own.iter().zip(taps) {
                            sum.put(at.plus(tap * channels).of_mut(sums), true);
                        }
                    }
                });
            }
        }
        let sums = partial_sums(self.lines(), LINES, weight.len(), self.cost(), &|lines, sums| {
            let mut own = Scratch::new(sums.len());
            for lines in parts(lines, LINES) {
                own.fill(T::default());
                for line in lines {
                    let mut ahead = [x, y].map(|image| self.ahead(image, line));
                    for_each_run(self.slides, false, line, &mut |run| {
                        with_lanes!(T, |zero| on(Twin(zero, zero), run, self.channels, [x, y], &mut own, &mut ahead));
                    });
                }
                add(&own, sums);
            }
        });
        transpose::matrix(&sums, [self.taps(), self.channels], [self.channels, self.taps()], weight, false);
    }

    /// Sets `y` to the greatest input in each window, and `winners` to the first tap that has it. A NaN always wins.
    pub fn max<T: Float>(&self, x: &[T], y: &mut [T], winners: &mut [T]) {
        for_targets!(self, T, [y, winners], |zero, place| {
            let mut best = [zero.lit(f64::NEG_INFINITY), zero.lit(place.run.taps[0][1] as i32 as f64)];
            for &[first, tap] in place.run.taps {
                let challenger = [place.load(zero, x, place.source(first)), zero.lit(tap as i32 as f64)];
                best = greater(best, challenger, NanWins::Last);
            }
            best
        });
    }

    /// The adjoint of taking the `winners`.
    pub fn give_to_winners<T: Float>(&self, y: &[T], winners: &[T], x: &mut [T]) {
        for_targets!(self, T, [x], |zero, place| {
            let mut sum = zero;
            for &[first, tap] in place.run.taps {
                let has_won = place.load(zero, winners, place.source(first)).equals(tap as i32 as f64);
                sum = sum + select(has_won, place.load(zero, y, place.source(first)), zero);
            }
            [sum]
        });
    }

    /// An average or its adjoint, with a divisor for each output pixel of the batch.
    pub fn average<T: Float>(&self, x: &[T], divisors: &[T], out: &mut [T]) {
        for_targets!(self, T, [out], |zero, place| {
            let mut sum = zero;
            for &[first, _] in place.run.taps {
                let term = place.load(zero, x, place.source(first));
                sum = sum + if self.adjoint { term / zero.splat(divisors[place.source(first)]) } else { term };
            }
            [if self.adjoint { sum } else { sum / zero.splat(divisors[place.target()]) }]
        });
    }
}
