//! L-BFGS finds a minimum at any scale, and says why it stopped.

use wengert::prelude::*;

use crate::support::assert_near;

/// Where it ends from `start`.
fn minimize<T: RealElement>(start: &[f64], loss: impl for<'t> Fn(Var<'t, T>) -> Var<'t, T>) -> Vec<f64> {
    let (mut params, mut lbfgs) = (Params::new(0), Lbfgs::new());
    let w = params.add("w", &Array1::from_iter(start.iter().map(|&x| T::of(x))));
    while !lbfgs.is_finished() {
        lbfgs.step(&mut params, |tape| loss(tape.param(w))).unwrap();
        assert!(lbfgs.steps() < 20, "{:?} at {}", lbfgs.stop(), params.get(w));
    }
    params.get(w).iter().map(|x| x.as_f64()).collect()
}

#[test]
fn a_time_constant_is_fitted_in_any_unit() {
    fn in_type<T: RealElement>(tolerance: f64) {
        for unit in [1.0, 1e-9, 1e9] {
            let found = minimize::<T>(&[1000.0 * unit], |tau| {
                let t = tau.tape().linspace(T::of(0.0), T::of(99.0 * unit), 100);
                (-t / tau).exp().mse((-t / (2000.0 * unit)).exp())
            });
            assert_near(found[0], 2000.0 * unit, tolerance);
        }
    }
    in_type::<f64>(1e-12);
    in_type::<f32>(1e-5);
}

#[test]
fn parameters_of_very_different_sizes_are_fitted_together() {
    fn in_type<T: RealElement>(tolerance: f64) {
        for amplitude in [1e-6, 1.0, 1e12] {
            let found = minimize::<T>(&[2.0 * amplitude, 1000.0], |w| {
                let ([a, tau], t) = (w.chunks(0), w.tape().linspace(T::of(0.0), T::of(99.0), 100));
                (a * (-t / tau).exp()).mse(amplitude * (-t / 2000.0).exp())
            });
            assert_near(found[0], amplitude, tolerance);
            assert_near(found[1], 2000.0, tolerance);
        }
    }
    in_type::<f64>(1e-10);
    in_type::<f32>(1e-3);
}

#[test]
fn one_step_solves_a_parabola_however_flat_or_far() {
    for (height, goal) in [(1e-6, 3.0), (1e-200, 3.0), (1e200, 3.0), (1.0, 3e-40), (1.0, 3e40)] {
        let (mut params, mut lbfgs) = (Params::new(0), Lbfgs::new().with_iterations(100));
        let w = params.zeros::<f64>("w", &[]);
        lbfgs.step(&mut params, |tape| height * (tape.param(w) - goal).square()).unwrap();
        assert_near(params.get(w).item(), goal, 1e-14);
    }
}

#[test]
fn rosenbrocks_valley_is_followed_at_any_scale_and_offset() {
    fn in_type<T: RealElement>(scales: [f64; 3], tolerance: f64) {
        for (height, unit) in scales.into_iter().flat_map(|height| scales.map(|unit| (height, unit))) {
            for offset in [0.0, 100.0] {
                let found = minimize::<T>(&[-1.2 * unit, unit], |w| {
                    let [x, y] = (w / unit).chunks(0);
                    ((1.0 - x).square() + 100.0 * (y - x * x).square() + offset).sum() * height
                });
                assert!(
                    found.iter().all(|x| (x / unit - 1.0).abs() < tolerance),
                    "{found:?} at {height} {unit} {offset}"
                );
            }
        }
    }
    in_type::<f64>([1e-30, 1.0, 1e30], 1e-7);
    in_type::<f32>([1e-9, 1.0, 1e9], 1e-2);
}

#[test]
fn half_precision_parameters_move_and_do_not_overflow() {
    assert_near(minimize::<bf16>(&[1000.0], |w| ((w - 2048.0) / 1024.0).square().sum())[0], 2048.0, 1e-2);
    let mut params = Params::new(0);
    let (w, mut lbfgs) = (params.add("w", &array![f16::ONE]), Lbfgs::new());
    for _ in 0..3 {
        lbfgs.step(&mut params, |tape| (tape.param(w).cast::<f32>() / -1e6).exp().sum()).unwrap();
    }
    assert!((65000.0..=65504.0).contains(&params.get(w).item().to_f32()));
}

#[test]
fn it_says_why_it_stopped() {
    let stop = |start: f64, change: fn(&mut Lbfgs)| {
        let (mut params, mut lbfgs) = (Params::new(0), Lbfgs::new().with_iterations(100));
        let w = params.add("w", &array![start]);
        change(&mut lbfgs);
        assert_eq!(lbfgs.stop(), None);
        lbfgs.step(&mut params, |tape| (tape.param(w).square() - 2.0).square().sum()).unwrap();
        lbfgs.stop().unwrap()
    };
    assert_eq!(stop(5.0, |_| {}), LbfgsStop::NoProgress);
    assert_eq!(stop(0.0, |_| {}), LbfgsStop::SmallGradient);
    assert_eq!(stop(5.0, |lbfgs| lbfgs.iterations = 2), LbfgsStop::Iterations);
    assert_eq!(stop(5.0, |lbfgs| lbfgs.gradient_tolerance = 1e-3), LbfgsStop::SmallGradient);
    assert_eq!(stop(5.0, |lbfgs| lbfgs.change_tolerance = 1e-3), LbfgsStop::SmallChange);
}
