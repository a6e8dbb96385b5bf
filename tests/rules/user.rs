//! Functions that a user defines.

use wengert::rules::{frule, rrule, select};
use wengert::{Complex64, Isa, elementwise, slices};

elementwise! {
    Snake(x) = x + x.sin().square();
    Huber(a, b) = {
        let gap = (a - b).abs();
        select(gap.lt(1.0), gap.square() * 0.5, gap - 0.5)
    };
    /// Rounds, but passes the gradient straight through.
    Quantize(x) = x.round(), slope(y) = y.lit(1.0);
    Squash(z) for complex = z / (z.abs() + 1.0);
    Cube(z) for complex = z * z * z, slope(_) = z.square() * 3.0;
    SnakeTwice(x) = x.map(Snake).map(Snake);
}

#[test]
fn a_formula_gets_both_loops_on_every_instruction_set() {
    let x: Vec<f32> = (-20..21).map(|i| i as f32 * 0.3).collect();
    for isa in Isa::available() {
        let (mut y, mut gradient) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        isa.run(|| {
            slices::forward(Snake, [&x[..]], &mut y);
            slices::backward(Snake, 0, [&x[..]], &y, &vec![2.0; x.len()], &mut gradient);
        });
        for i in 0..x.len() {
            assert!((y[i] - x[i] - x[i].sin().powi(2)).abs() < 1e-6);
            assert!((gradient[i] - 2.0 * (1.0 + (2.0 * x[i]).sin())).abs() < 1e-6);
        }
    }
}

#[test]
fn each_of_two_arguments_gets_its_partial() {
    for (args, y, partials) in [([1.5, 1.0], 0.125, [0.5, -0.5]), ([-3.0, 1.0], 3.5, [-1.0, 1.0])] {
        let (value, pullback) = rrule(Huber, args);
        assert_eq!((value, pullback(1.0)), (y, partials));
    }
}

#[test]
fn a_stated_slope_is_used() {
    assert_eq!(frule(Quantize, [1.3], [2.0]), (1.0, 2.0));
    let z = Complex64::new(1.0, 2.0);
    assert_eq!(rrule(Cube, [z]).1(1.0.into()), [(z * z * 3.0).conj()]);
}

#[test]
fn one_function_can_use_another() {
    let (inner, rate) = frule(Snake, [0.7_f64], [1.0]);
    assert_eq!(frule(SnakeTwice, [0.7], [1.0]), frule(Snake, [inner], [rate]));
}

#[test]
fn a_complex_formula_need_not_be_holomorphic() {
    let (z, g) = (Complex64::new(0.6, -1.1), Complex64::new(0.3, 0.8));
    let loss = |z: Complex64| (g.conj() * z / (z.norm() + 1.0)).re;
    let along = |step: Complex64| (loss(z + step * 1e-6) - loss(z - step * 1e-6)) / 2e-6;
    let [gradient] = rrule(Squash, [z]).1(g);
    assert!((gradient - Complex64::new(along(1.0.into()), along(Complex64::i()))).norm() < 1e-9);
}

#[test]
fn a_formula_has_the_strong_zero() {
    assert_eq!(rrule(Snake, [f64::NAN]).1(0.0), [0.0]);
    assert_eq!(rrule(Squash, [Complex64::new(f64::NAN, 1.0)]).1(Complex64::ZERO), [Complex64::ZERO]);
}
