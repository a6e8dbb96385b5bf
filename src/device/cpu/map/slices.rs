//! The SIMD loops of the elementwise functions, for buffers of your own.
//!
//! ```
//! use wengert::{rules::Relu, slices};
//!
//! let (x, g) = ([-1.0_f32, 2.0], [10.0, 10.0]);
//! let (mut y, mut dx) = ([0.0; 2], [0.0; 2]);
//! slices::forward(Relu, [&x], &mut y);
//! slices::backward(Relu, 0, [&x], &y, &g, &mut dx);
//! assert_eq!((y, dx), ([0.0, 2.0], [0.0, 10.0]));
//! ```

use smallvec::SmallVec;

use crate::device::cpu::map::Loop;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::stream::MAX_INPUTS;
use crate::num::{DType, Element};
use crate::rules::{Functor, Functors, Rule};
use crate::shape::Layout;

/// Sets `y` to the rule's value at `x`. In a complex type, a real result has a zero imaginary part.
///
/// # Panics
/// If the lengths differ, or the rule is not defined for `T`.
#[track_caller]
pub fn forward<F: Rule<N>, T: Element, const N: usize>(_rule: F, x: [&[T]; N], y: &mut [T]) {
    run_forward(F::functors(), &x, y, false);
}

/// Adds to `dx` the share of the cotangent `g` that goes to argument `which`, in one pass. `y` is the value at `x`.
///
/// Slope and cotangent are multiplied as IEEE 754 says, so zero times infinity is NaN.
///
/// # Panics
/// If the lengths differ, `which` is not an argument, or the rule is not defined for `T`.
#[track_caller]
pub fn backward<F: Rule<N>, T: Element, const N: usize>(
    _rule: F,
    which: usize,
    x: [&[T]; N],
    y: &[T],
    g: &[T],
    dx: &mut [T],
) {
    run_backward(F::functors(), which, &x, [y, g], dx, false);
}

/// [`forward`] with fast math, and the same panics.
#[track_caller]
pub fn fast_forward<F: Rule<N>, T: Element, const N: usize>(_rule: F, x: [&[T]; N], y: &mut [T]) {
    run_forward(F::functors(), &x, y, true);
}

/// [`backward`] with fast math, and the same panics.
#[track_caller]
pub fn fast_backward<F: Rule<N>, T: Element, const N: usize>(
    _rule: F,
    which: usize,
    x: [&[T]; N],
    y: &[T],
    g: &[T],
    dx: &mut [T],
) {
    run_backward(F::functors(), which, &x, [y, g], dx, true);
}

type Views<'a> = SmallVec<[View<'a>; MAX_INPUTS]>;

#[track_caller]
fn views<'a, T: Element>(rule: &Functors, slices: &[&'a [T]], layout: &'a Layout<'a>) -> Views<'a> {
    if let Some(odd) = slices.iter().find(|slice| slice.len() != layout.len) {
        panic!("{} of slices: the output has {} elements, but an input has {}", rule.name, layout.len, odd.len());
    }
    slices.iter().map(|slice| View::of(slice, layout)).collect()
}

#[track_caller]
fn compiled(rule: &Functors, functor: &Functor, dtype: DType, fast: bool) -> Loop {
    let Some(found) = Loop::new(functor, dtype, fast) else { panic!("{} is not defined for {dtype}", rule.name) };
    found
}

#[track_caller]
fn run_forward<T: Element>(rule: &Functors, x: &[&[T]], y: &mut [T], fast: bool) {
    let shape = [y.len()];
    let layout = Layout::new(&shape, &[1]);
    compiled(rule, &rule.forward, T::DTYPE, fast).run(&views(rule, x, &layout), Target::of(y, &layout, false));
}

#[track_caller]
fn run_backward<T: Element>(rule: &Functors, which: usize, x: &[&[T]], y_g: [&[T]; 2], dx: &mut [T], fast: bool) {
    assert!(which < x.len(), "{} has no argument {which}", rule.name);
    let shape = [dx.len()];
    let layout = Layout::new(&shape, &[1]);
    let mut unrounded;
    let mut inputs = views(rule, x, &layout);
    inputs.extend(views(rule, &y_g, &layout));
    // A slope taken from a result that was rounded to half precision would be rounded twice.
    if T::DTYPE.is_half() && rule.reads_output {
        unrounded = Scratch::<f32>::new(layout.len);
        let forward = compiled(rule, &rule.forward, T::DTYPE, fast);
        forward.run(&inputs[..x.len()], Target::of(&mut unrounded, &layout, false));
        inputs[x.len()] = View::of(&unrounded, &layout);
    }
    compiled(rule, &rule.backward[which], T::DTYPE, fast).run(&inputs, Target::of(dx, &layout, true));
}
