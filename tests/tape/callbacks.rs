//! A stored callback runs long after it was recorded, and must see what plain code would have seen.

use std::cell::Cell;
use std::rc::Rc;

use wengert::prelude::*;

use crate::errors::message_of;

/// The slope of `y` at `x`, from a sweep in place and from a recorded one.
fn both_slopes<'t, T: RealElement>(y: Var<'t, T>, x: Var<'t, T>) -> [f64; 2] {
    [y.backward().of(x), y.grad(x)].map(|slope| slope.item().as_f64())
}

/// `x` times a tensor of the store, with the pullback spelt out.
fn scaled<'t>(x: Var<'t, f64>, factor: Param<f64>) -> Var<'t, f64> {
    x.custom_gradient(x * x.tape().param(factor).detach(), move |x, _, g| g * x.tape().param(factor))
}

#[test]
fn a_pullback_reads_the_store_that_its_op_read() {
    let mut params = Params::new(0);
    let w = params.add("w", &ndarray::arr0(2.0));
    let mut target = params.clone();
    target.get_mut(w).fill(10.0);
    let tape = Tape::with_params(&params);
    let x = tape.var(1.0);
    assert_eq!(both_slopes(tape.reading(&target, || scaled(x, w)), x), [10.0; 2]);
    let y = scaled(x, w);
    assert_eq!(tape.reading(&target, || both_slopes(y, x)), [2.0; 2]);
}

#[test]
fn a_pullback_sees_the_buffers_and_the_mode_of_its_op() {
    let mut params = Params::new(0);
    let buffer = params.add("buffer", &ndarray::arr0(2.0));
    params.set_role(buffer, Role::Buffer);
    let tape = Tape::with_params(&params);
    let x = tape.var(1.0);
    tape.update(buffer, tape.constant(3.0));
    tape.set_training(true);
    let y = scaled(x, buffer);
    let y = y.custom_gradient(y, |_, _, g| if g.tape().is_training() { g } else { -g });
    tape.update(buffer, tape.constant(5.0));
    tape.set_training(false);
    assert_eq!(both_slopes(y, x), [3.0; 2]);
    assert_eq!((tape.param(buffer).item(), tape.is_training()), (5.0, false));
}

#[test]
fn a_pullback_that_differentiates_holds_its_cotangent_fixed() {
    let tape = Tape::new();
    let x = tape.var(2.0);
    let cube = x.custom_gradient(x.powi(3), |x, _, g| (x.powi(3) * g).sum().grad(x));
    assert_eq!(both_slopes(cube.square(), x), [6.0 * 32.0; 2]);
    assert_eq!(cube.square().grad(x).grad(x).item(), 30.0 * 16.0);
}

#[test]
fn a_pullback_gets_a_half_precision_cotangent_unrounded() {
    let tape = Tape::new();
    let x = tape.var(1.0_f32);
    let half = x.cast::<f16>();
    let y = half.custom_gradient(half, |_, _, g| g).cast::<f32>() * 1e-9;
    assert_eq!(both_slopes(y, x), [f64::from(1e-9_f32); 2]);
}

#[test]
fn each_pullback_draws_numbers_of_its_own_and_the_same_in_every_sweep() {
    fn noisy(x: Var<'_, f64>) -> Var<'_, f64> {
        x.custom_gradient(x, |_, _, g| g * g.tape().uniform::<f64>([1]))
    }
    let tape = Tape::new();
    tape.set_seed(1);
    let x = tape.var([1.0]);
    let ys = [noisy(x), noisy(x), checkpoint([x], |[x]| noisy(x)), checkpoint([x], |[x]| noisy(x)), noisy(x)];
    let slopes = ys.map(|y| both_slopes(y, x));
    assert!(slopes.iter().all(|[in_place, recorded]| in_place == recorded), "{slopes:?}");
    let drawn = concat(&[tape.constant(slopes.map(|both| both[0])), tape.uniform([1])], 0).sort(0).to_vec();
    assert!(drawn.is_sorted_by(|a, b| a < b), "{drawn:?}");
}

#[test]
fn two_open_scopes_of_one_tape_draw_apart() {
    let tape = Tape::new();
    tape.set_seed(1);
    let drawn = tape.scope(|first| {
        let second = first.constant(tape.scope(|second| second.uniform::<f64>([1])));
        concat(&[second, first.uniform([1]), first.uniform([1]), first.constant(tape.uniform([1]))], 0)
    });
    assert!(drawn.sort(0).to_vec().is_sorted_by(|a, b| a < b), "{drawn}");
}

#[test]
fn a_checkpoint_refuses_a_function_that_has_changed() {
    let (tape, factor) = (Tape::new(), Rc::new(Cell::new(2.0)));
    let (x, shared) = (tape.linspace(1.0, 2.0, 1000).to_var(), factor.clone());
    let y = checkpoint([x], move |[x]| (x * shared.get()).flip(0)).sum();
    factor.set(2.1);
    for message in [message_of(|| y.backward()), message_of(|| y.grad(x))] {
        assert!(message.contains("must not change") && message.contains(file!()), "{message}");
    }
    factor.set(2.0);
    assert_eq!(y.backward().wrt(x).sum(), 2000.0);
}

#[test]
fn a_checkpoint_replays_nans_and_plain_numbers() {
    let tape = Tape::new();
    let x = tape.var([f16::ONE, f16::NAN, f16::INFINITY]);
    let y = checkpoint([x, x.lit(1.0 / 3.0)], |[x, third]| x * third).sum();
    assert_eq!(y.dtype(), x.dtype());
    assert_eq!([y.backward().of(x).to_vec(), y.grad(x).to_vec()], [[f16::from_f64(1.0 / 3.0); 3]; 2]);
}

#[test]
fn a_checkpoint_refuses_a_captured_variable() {
    let tape: &'static Tape = Box::leak(Box::default());
    let (x, captured) = (tape.var(1.0), tape.var(2.0));
    assert!(message_of(|| checkpoint([x], move |[x]| x * captured)).contains("different tapes"));
    assert!(message_of(|| checkpoint([x], move |_| captured.square())).contains("through its inputs"));
}
