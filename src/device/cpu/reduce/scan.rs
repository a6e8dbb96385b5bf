//! The linear recurrence behind cumulative sums and products, and products that leave one factor out.
//!
//! Each keeps its state in double precision.

use std::array::from_fn;
use std::ops::{Add, Mul};

use crate::device::cpu::map::stage::cast;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::{DType, Element, Stored, with_lanes};
use crate::shape::Around;

/// How many contiguous lanes advance together, so that each waits less for its own last step.
const TOGETHER: usize = 4;
/// Narrower rows are laid side by side, to fill the vectors.
const WIDE: usize = 64;

trait Wide: Element + Add<Output = Self> + Mul<Output = Self> {}
impl<T: Element + Add<Output = T> + Mul<Output = T>> Wide for T {}

/// Calls a function with the type of the elements and its double-precision form.
macro_rules! with_wide {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::F32 => $function::<f32, f64> $arguments,
            DType::F64 => $function::<f64, f64> $arguments,
            DType::C32 => $function::<num_complex::Complex32, num_complex::Complex64> $arguments,
            _ => $function::<num_complex::Complex64, num_complex::Complex64> $arguments,
        }
    };
}

/// How `h[i]` follows from `h[i - 1]`. The first `h` is the first element of the first tensor.
#[derive(Clone, Copy)]
pub enum Recurrence<'a> {
    /// `h[i - 1] + terms[i]`
    Sum(View<'a>),
    /// `h[i - 1] * factors[i]`, which never runs in reverse.
    Product(View<'a>),
    /// `h[i - 1] * factors[i] + terms[i]`. In reverse it is `h[i + 1] * conj(factors[i + 1]) + terms[i]`, the adjoint.
    /// Only derivatives use it, so its product has the strong zero.
    Linear { terms: View<'a>, factors: View<'a> },
}

/// Runs a recurrence along one axis. All tensors are contiguous and alike.
pub fn scan(recurrence: Recurrence<'_>, around: Around, reverse: bool, out: Target<'_>) {
    fn typed<T: Stored, W: Wide>(recurrence: Recurrence<'_>, around: Around, reverse: bool, out: &mut [T]) {
        match recurrence {
            Recurrence::Sum(x) => run([x.slice(); 2], around, reverse, out, |h: W, term, _| h + term),
            Recurrence::Product(x) => run([x.slice(); 2], around, false, out, |h: W, factor, _| factor * h),
            Recurrence::Linear { terms, factors } => {
                run([terms.slice(), factors.slice()], around, reverse, out, |h: W, term, factor| {
                    let factor = if reverse { W::narrow(factor.widen().conj()) } else { factor };
                    if (factor == W::default()) | (h == W::default()) { term } else { factor * h + term }
                });
            }
        }
    }
    if out.layout().len > 0 {
        with_wide!(out.dtype(), typed(recurrence, around, reverse, out.slice()));
    }
}

/// Each step but the first: its position, and that of the factor which leads to it.
#[inline(always)]
fn steps(len: usize, reverse: bool) -> impl Iterator<Item = (usize, usize)> {
    (1..len).map(move |step| if reverse { (len - 1 - step, len - step) } else { (step, step) })
}

fn run<T: Stored, W: Wide>(
    inputs: [&[T]; 2],
    Around { outer, len, inner }: Around,
    reverse: bool,
    out: &mut [T],
    advance: impl Fn(W, W, W) -> W + Sync,
) {
    let (each, first) = (len * inner, if reverse { len - 1 } else { 0 });
    threads::split_rows([out], outer, 1, 4 * inputs[0].len(), |slabs, [out]| {
        let from = |slab: usize| inputs.map(|input| &input[slab * each..]);
        if inner == 1 {
            let mut groups = out.chunks_exact_mut(TOGETHER * len);
            for (out, row) in groups.by_ref().zip(slabs.clone().step_by(TOGETHER)) {
                lanes::<T, W, TOGETHER>(from(row), len, reverse, out, &advance);
            }
            for (out, row) in groups.into_remainder().chunks_exact_mut(len).rev().zip(slabs.rev()) {
                lanes::<T, W, 1>(from(row), len, reverse, out, &advance);
            }
            return;
        }
        let mut states = Scratch::<W>::new(inner);
        for ([terms, factors], out) in slabs.map(from).zip(out.chunks_exact_mut(each)) {
            for ((state, &term), out) in states.iter_mut().zip(&terms[first * inner..]).zip(&mut out[first * inner..]) {
                (*state, *out) = (cast(term), term);
            }
            for (at, link) in steps(len, reverse) {
                let inputs = terms[at * inner..].iter().zip(&factors[link * inner..]);
                for ((state, (&term, &factor)), out) in states.iter_mut().zip(inputs).zip(&mut out[at * inner..]) {
                    *state = advance(*state, cast(term), cast(factor));
                    *out = cast(*state);
                }
            }
        }
    });
}

/// Scans the first `N` rows.
#[inline(always)]
fn lanes<T: Stored, W: Wide, const N: usize>(
    [terms, factors]: [&[T]; 2],
    len: usize,
    reverse: bool,
    mut out: &mut [T],
    advance: &impl Fn(W, W, W) -> W,
) {
    let first = if reverse { len - 1 } else { 0 };
    let terms: [&[T]; N] = from_fn(|row| &terms[row * len..][..len]);
    let factors: [&[T]; N] = from_fn(|row| &factors[row * len..][..len]);
    let out: [&mut [T]; N] = from_fn(|_| &mut out.split_off_mut(..len).expect("there are N rows")[..len]);
    let mut states: [W; N] = from_fn(|row| {
        out[row][first] = terms[row][first];
        cast(terms[row][first])
    });
    for (at, link) in steps(len, reverse) {
        for row in 0..N {
            states[row] = advance(states[row], cast(terms[row][at]), cast(factors[row][link]));
            out[row][at] = cast(states[row]);
        }
    }
}

/// The product of each column of a contiguous matrix.
pub fn column_products(x: View<'_>, out: Target<'_>) {
    fn typed<T: Stored, W: Wide>(x: &[T], out: &mut [T]) {
        let totals = running_products::<T, W>(x, out.len(), &mut []);
        let width = out.len();
        for (column, out) in out.iter_mut().enumerate() {
            *out = cast(totals[column..].iter().step_by(width).copied().reduce(Mul::mul).expect("there is a row"));
        }
    }
    if out.layout().len > 0 {
        with_wide!(out.dtype(), typed(x.slice(), out.slice()));
    }
}

/// For each element of a contiguous matrix, the product of the others in its column. Nothing is divided.
pub fn products_of_others(x: View<'_>, out: Target<'_>) {
    fn typed<T: Stored, W: Wide>(x: &[T], width: usize, out: &mut [T]) {
        let totals = running_products::<T, W>(x, width, out);
        let mut after = Scratch::<W>::new(totals.len());
        if totals.len() > width {
            typed::<W, W>(&totals, width, &mut after);
        } else {
            after.fill(W::of(1.0));
        }
        let rows = x.chunks(totals.len()).zip(out.chunks_mut(totals.len())).rev();
        with_lanes!(f64, |_zero| for (x, out) in rows {
            for ((after, &x), out) in after.iter_mut().zip(x).zip(out) {
                let (before, zero) = (cast::<T, W>(*out), W::default());
                let both = before * *after;
                *out = cast(if (before == zero) | (*after == zero) && both.widen().is_nan() { zero } else { both });
                *after = *after * cast(x);
            }
        });
    }
    if x.len() > 0 {
        with_wide!(out.dtype(), typed(x.slice(), x.shape()[1], out.slice()));
    }
}

/// The product of each column, once narrow rows are side by side. If `before` has room, it gets the product of what
/// lies above each element.
fn running_products<T: Stored, W: Wide>(x: &[T], width: usize, before: &mut [T]) -> Scratch<W> {
    let width = if x.len() > WIDE { width * (WIDE / width).max(1) } else { width };
    let (mut totals, mut before) = (Scratch::<W>::new(width), before.chunks_mut(width));
    totals.fill(W::of(1.0));
    with_lanes!(f64, |_zero| for x in x.chunks(width) {
        for (before, &total) in before.next().unwrap_or_default().iter_mut().zip(&*totals) {
            *before = cast(total);
        }
        for (total, &x) in totals.iter_mut().zip(x) {
            *total = *total * cast(x);
        }
    });
    totals
}
