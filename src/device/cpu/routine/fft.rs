//! The Fourier transform of each row.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{FftDirection, FftNum, FftPlanner};

use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::memory::has_room_for;
use crate::num::{Float, Stored, with_float, with_lanes};
use crate::prim::Fft;

/// How many plans a thread keeps whatever their lengths, and how many at most.
const PLANS: [usize; 2] = [4, 32];
/// The most samples that it keeps more than the former for.
const SAMPLES: usize = 1 << 20;

enum Plan<T> {
    Complex(Arc<dyn rustfft::Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

/// A length, and whether the transform is inverse, real and in single precision.
type Key = (usize, [bool; 3]);

thread_local! {
    /// The most recently used comes last.
    static KEPT: RefCell<Vec<(Key, Rc<dyn Any>)>> = const { RefCell::new(Vec::new()) };
}

impl<T: FftNum> Plan<T> {
    /// Each has a planner of its own, since a planner builds on its earlier plans, and the rounding would depend on them.
    fn new(Fft { len, is_inverse, mirrored, .. }: Fft) -> Self {
        // The planner would abort.
        assert!(
            has_room_for(4 * len * size_of::<Complex<T>>()),
            "out of memory for a Fourier transform of {len} samples"
        );
        match (mirrored, is_inverse) {
            (Some(_), false) => Self::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            (Some(_), true) => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
            (None, false) => Self::Complex(FftPlanner::new().plan_fft(len, FftDirection::Forward)),
            (None, true) => Self::Complex(FftPlanner::new().plan_fft(len, FftDirection::Inverse)),
        }
    }

    fn kept(how: Fft) -> Rc<Self> {
        let key = (how.len, [how.is_inverse, how.mirrored.is_some(), size_of::<T>() == 4]);
        let find = |kept: &mut Vec<(Key, Rc<dyn Any>)>| {
            let plan = match kept.iter().rposition(|(own, _)| *own == key) {
                Some(position) => kept.remove(position).1,
                None => Rc::new(Self::new(how)),
            };
            kept.push((key, Rc::clone(&plan)));
            let samples = |kept: &[(Key, _)]| kept.iter().map(|((len, _), _)| len).sum::<usize>();
            while kept.len() > PLANS[0] && (kept.len() > PLANS[1] || samples(kept) > SAMPLES) {
                kept.remove(0);
            }
            plan.downcast().expect("the key has the type")
        };
        KEPT.try_with(|kept| find(&mut kept.borrow_mut())).unwrap_or_else(|_| Rc::new(Self::new(how)))
    }
}

pub fn run(how: Fft, x: View<'_>, out: Target<'_>) {
    if x.len() > 0 {
        with_float!(x.dtype(), T => transform::<T>(how, x, out));
    }
}

fn transform<T: Float + FftNum>(how: Fft, x: View<'_>, out: Target<'_>)
where
    Complex<T>: Stored,
{
    let (len, bins, rows) = (how.len, how.len / 2 + 1, x.len() / x.shape()[x.shape().len() - 1]);
    let cost = (rows * len).saturating_mul(1 + len.ilog2() as usize);
    let [scale, mirrored] = [1.0, how.mirrored.unwrap_or(1.0)].map(|factor| T::of(factor * how.scale));
    // The first bin, and for an even length the last, is its own mirror image.
    let ends = [0, if len.is_multiple_of(2) { len / 2 } else { 0 }];
    let real = |z: Complex<T>| Complex::from(z.re * scale);
    match &*Plan::<T>::kept(how) {
        Plan::Complex(plan) => threads::split_rows([out.slice()], rows, 1, cost, |own, [out]| {
            let mut scratch = Scratch::new(plan.get_immutable_scratch_len());
            for (x, y) in x.slice().chunks(len).skip(own.start).zip(out.chunks_mut(len)) {
                plan.process_immutable_with_scratch(x, y, &mut scratch);
                rescale(y, scale);
            }
        }),
        Plan::FromReal(plan) => threads::split_rows([out.slice()], rows, 1, cost, |own, [out]| {
            let (mut signal, mut scratch) = (Scratch::new(len), Scratch::new(plan.get_scratch_len()));
            for (x, y) in x.slice().chunks(len).skip(own.start).zip(out.chunks_mut(bins)) {
                signal.copy_from_slice(x);
                plan.process_with_scratch(&mut signal, y, &mut scratch).expect("the lengths are the plan's");
                let [first, last] = ends.map(|end| real(y[end]));
                rescale(y, mirrored);
                (y[ends[0]], y[ends[1]]) = (first, last);
            }
        }),
        Plan::ToReal(plan) => threads::split_rows([out.slice()], rows, 1, cost, |own, [out]| {
            let (mut spectrum, mut scratch) = (Scratch::new(bins), Scratch::new(plan.get_scratch_len()));
            for (x, y) in x.slice().chunks(bins).skip(own.start).zip(out.chunks_mut(len)) {
                spectrum.copy_from_slice(x);
                rescale(&mut spectrum, mirrored);
                (spectrum[ends[0]], spectrum[ends[1]]) = (real(x[ends[0]]), real(x[ends[1]]));
                plan.process_with_scratch(&mut spectrum, y, &mut scratch).expect("the ends are real");
            }
        }),
    }
}

fn rescale<T: Float>(row: &mut [Complex<T>], scale: T) {
    if scale != T::one() {
        with_lanes!(T, |_zero| for z in row {
            *z = z.scale(scale);
        });
    }
}
