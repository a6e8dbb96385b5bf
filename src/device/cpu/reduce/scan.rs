//! The linear recurrence behind cumulative sums and products, and products that leave one factor out.
//!
//! Each keeps its state in double precision. A product that leaves even that range is taken again, as a [`Scaled`].

use std::array::from_fn;
use std::ops::{Add, Mul};

use num_complex::{Complex32, Complex64};

use super::scaled::{Scaled, is_normal, or_nan};
use crate::device::cpu::map::with_dense;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::{DType, Element, Stored, with_lanes};
use crate::prim::Scan;
use crate::shape::Around;

/// How many contiguous lanes advance together, so that each waits less for its own last step.
const TOGETHER: usize = 4;
/// Narrower rows are laid side by side, to fill the vectors.
const WIDE: usize = 128;

trait Wide: Element + Add<Output = Self> + Mul<Output = Self> {}
impl<T: Element + Add<Output = T> + Mul<Output = T>> Wide for T {}

#[inline(always)]
fn cast<S: Stored, D: Stored>(x: S) -> D {
    D::narrow(x.widen())
}

/// Calls a function with the type of the elements and its double-precision form.
macro_rules! with_wide {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::F32 => $function::<f32, f64> $arguments,
            DType::F64 => $function::<f64, f64> $arguments,
            DType::C32 => $function::<Complex32, Complex64> $arguments,
            _ => $function::<Complex64, Complex64> $arguments,
        }
    };
}

/// Runs a recurrence in the order in which `out` lies, which must be dense. `second` is there if it has two inputs.
pub fn scan(how: Scan, first: View<'_>, second: Option<View<'_>>, mut out: Target<'_>) {
    fn typed<T: Stored, W: Wide>(how: Scan, inputs: [View<'_>; 2], around: Around, out: &mut [T]) {
        let (inputs @ [x, _], reverse) = (inputs.map(View::slice::<T>), how.reverse);
        match (how.has_terms, how.has_factors) {
            (true, false) => run(inputs, around, reverse, out, |h: W, term, _| h + term),
            (true, true) => run(inputs, around, reverse, out, |h: W, term, factor| {
                let factor = if reverse { W::narrow(factor.widen().conj()) } else { factor };
                factor * h + term
            }),
            (false, _) => {
                run(inputs, around, false, out, |h: W, factor, _| factor * h);
                // Without a factor above 1, what has underflowed is rightly zero.
                if !are_normal(out) && x.iter().any(|x| x.widen().norm_sqr() > 1.0) {
                    scaled_scan::<T, W>(x, around, out);
                }
            }
        }
    }
    if out.layout().len == 0 {
        return;
    }
    let (order, dtype) = (out.layout().memory_order(), out.dtype());
    let axis = order.iter().position(|&axis| axis == how.axis).expect("the op has checked its axis");
    let mut in_order = |inputs: [View<'_>; 2]| {
        let around = Around::axis(inputs[0].shape(), axis);
        out.with_order(&order, |out| with_wide!(dtype, typed(how, inputs, around, out.slice())));
    };
    with_dense(first, &order, dtype, |first| match second {
        Some(second) => with_dense(second, &order, dtype, |second| in_order([first, second])),
        None => in_order([first; 2]),
    });
}

fn are_normal<T: Stored>(x: &[T]) -> bool {
    with_lanes!(f64, |_zero| x.iter().fold(true, |all, &x| all & is_normal(x)))
}

/// The running products again, with no limit to their range.
#[cold]
fn scaled_scan<T: Stored, W: Wide>(x: &[T], Around { len, inner, .. }: Around, out: &mut [T]) {
    for (x, out) in x.chunks(len * inner).zip(out.chunks_mut(len * inner)) {
        for column in 0..inner {
            let mut product = Scaled::<W>::new(x[column]);
            for at in (column..x.len()).step_by(inner).skip(1) {
                product = product * Scaled::new(x[at]);
                out[at] = product.value();
            }
        }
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
        let from = |slab: usize| [&inputs[0][slab * each..], &inputs[1][slab * each..]];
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

#[inline(always)]
fn rows<T, const N: usize>(x: &[T], len: usize) -> [&[T]; N] {
    from_fn(|row| &x[row * len..][..len])
}

#[inline(always)]
fn rows_mut<T, const N: usize>(mut x: &mut [T], len: usize) -> [&mut [T]; N] {
    from_fn(|_| &mut x.split_off_mut(..len).expect("there are N rows")[..len])
}

/// Scans the first `N` rows.
#[inline(always)]
fn lanes<T: Stored, W: Wide, const N: usize>(
    [terms, factors]: [&[T]; 2],
    len: usize,
    reverse: bool,
    out: &mut [T],
    advance: &impl Fn(W, W, W) -> W,
) {
    let first = if reverse { len - 1 } else { 0 };
    let (terms, factors, out) = (rows::<T, N>(terms, len), rows::<T, N>(factors, len), rows_mut::<T, N>(out, len));
    let mut states = [W::default(); N];
    for row in 0..N {
        (states[row], out[row][first]) = (cast(terms[row][first]), terms[row][first]);
    }
    for (at, link) in steps(len, reverse) {
        for row in 0..N {
            states[row] = advance(states[row], cast(terms[row][at]), cast(factors[row][link]));
            out[row][at] = cast(states[row]);
        }
    }
}

/// Of every `step`th element, of which there is at least one.
fn product_of<T: Stored, W: Wide>(x: &[T], step: usize) -> Scaled<W> {
    x.iter().step_by(step).map(|&x| Scaled::new(x)).reduce(Mul::mul).expect("there is a row")
}

/// The product of each column of a contiguous matrix.
pub fn column_products(x: View<'_>, out: Target<'_>) {
    fn typed<T: Stored, W: Wide>(x: &[T], out: &mut [T]) {
        let totals = running_products::<T, W>(x, out.len(), &mut []);
        let (totals, width) = (&totals[..], out.len());
        for (column, out) in out.iter_mut().enumerate() {
            if totals.len() == width && is_normal(totals[column]) {
                *out = cast(totals[column]);
                continue;
            }
            let mut product = product_of::<W, W>(&totals[column..], width);
            if !is_normal(product.digits) {
                product = product_of(&x[column..], width);
            }
            *out = product.value();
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
            after.iter_mut().for_each(|after| *after = or_nan(*after));
        } else {
            after.fill(W::of(1.0));
        }
        let rows = x.chunks(totals.len()).zip(out.chunks_mut(totals.len())).rev();
        with_lanes!(f64, |_zero| for (x, out) in rows {
            for ((after, &x), out) in after.iter_mut().zip(x).zip(out) {
                *out = cast(cast::<T, W>(or_nan(*out)) * *after);
                *after = or_nan(*after * cast(x));
            }
        });
        if !are_normal(out) {
            scaled_others::<T, W>(x, width, out);
        }
    }
    if x.len() > 0 {
        with_wide!(out.dtype(), typed(x.slice(), x.shape()[1], out.slice()));
    }
}

/// [`products_of_others`] again, with no limit to their range, in the columns where one is not normal.
#[cold]
fn scaled_others<T: Stored, W: Wide>(x: &[T], width: usize, out: &mut [T]) {
    let (mut digits, mut steps) = (Scratch::<W>::new(x.len() / width), Scratch::<f64>::new(x.len() / width));
    for column in 0..width {
        let rows = (column..x.len()).step_by(width).enumerate();
        if rows.clone().all(|(_, at)| is_normal(out[at])) {
            continue;
        }
        let [mut before, mut after] = [Scaled::<W>::new(1.0); 2];
        for (row, at) in rows.clone() {
            (digits[row], steps[row]) = (before.digits, before.steps as f64);
            before = before * Scaled::new(x[at]);
        }
        for (row, at) in rows.rev() {
            let both = Scaled { digits: digits[row], steps: steps[row] as i64 } * after;
            let has_zero = digits[row] == W::default() || after.digits == W::default();
            out[at] = if has_zero && both.digits.widen().is_nan() { T::default() } else { both.value() };
            after = after * Scaled::new(x[at]);
        }
    }
}

/// The product of each column, once narrow rows are side by side. If `before` has room, it gets the product of what
/// lies above each element. A product is not finite from where it is first not normal, and in the result it is NaN.
fn running_products<T: Stored, W: Wide>(x: &[T], width: usize, before: &mut [T]) -> Scratch<W> {
    let width = if x.len() > WIDE { width * (WIDE / width).max(1) } else { width };
    let (mut totals, mut before) = (Scratch::<W>::new(width), before.chunks_mut(width));
    // With real and imaginary parts apart, a vector of totals needs no shuffle.
    let mut parts = Scratch::<f64>::new(2 * width);
    let (reals, imaginaries) = parts.split_at_mut(width);
    reals.fill(1.0);
    imaginaries.fill(0.0);
    let joined = |re: f64, im: f64| W::narrow(Complex64::new(re, im));
    with_lanes!(f64, |_zero| for x in x.chunks(width) {
        for (before, (&re, &im)) in before.next().unwrap_or_default().iter_mut().zip(reals.iter().zip(&*imaginaries)) {
            *before = cast(joined(re, im));
        }
        for ((re, im), &x) in reals.iter_mut().zip(&mut *imaginaries).zip(x) {
            let total = (joined(*re, *im) * cast(x)).widen();
            // What has overflowed stays so, and needs no mark.
            *re = if total.re.abs() + total.im.abs() >= 2.0 * f64::MIN_POSITIVE { total.re } else { f64::NAN };
            if W::DTYPE.is_complex() {
                *im = total.im;
            }
        }
    });
    for (total, (&re, &im)) in totals.iter_mut().zip(reals.iter().zip(&*imaginaries)) {
        *total = or_nan(joined(re, im));
    }
    totals
}
