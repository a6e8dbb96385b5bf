//! The derivatives of roots and fixed points.

use wengert::prelude::*;

use crate::{assert_close, assert_panics, random_vector};

fn layer<'t>(x: Var<'t, f64>, [w, b]: [Var<'t, f64>; 2]) -> Var<'t, f64> {
    (w.matmul(x) + b).tanh()
}

#[test]
fn a_fixed_point_has_the_derivatives_of_its_iteration_to_third_order() {
    let (tape, mut random) = (Tape::new(), fastrand::Rng::with_seed(5));
    let (w, b) =
        (tape.var(random_vector(&mut random, 25)).reshape([5, 5]) * 0.2, tape.var(random_vector(&mut random, 5)));
    let unrolled = (0..80).fold(b.zeros_like(), |x, _| layer(x, [w, b]));
    let [implicit, explicit] = [implicit_fixed_point(unrolled, [w, b], layer), unrolled].map(|x| {
        let loss = (x * b.cos()).sum().square();
        let second = loss.grad(w).square().sum().grad(b);
        let all = [loss.backward().of(w), x.jvp(b, b), x.jacobian(b), second, second.sum().backward().of(w)];
        concat(&all.map(Var::flatten), 0).to_vec()
    });
    assert_close(&implicit, &explicit, 1e-12);
}

#[test]
fn a_root_from_the_host_passes_the_checker_in_a_vmap() {
    // Kepler's equation, by Newton's method.
    fn anomaly<'t>(mean: Var<'t, f64>, e: Var<'t, f64>) -> Var<'t, f64> {
        let (m, k) = (mean.item(), e.item());
        let solution = (0..20).fold(m, |x, _| x - (x - k * x.sin() - m) / (1.0 - k * x.cos()));
        implicit_root(solution, (mean, e), |x, (mean, e)| x - e * x.sin() - mean)
    }
    let point = array![[0.3, 0.1], [2.0, 0.6], [-1.0, 0.4]];
    gradcheck(|p| vmap(p, |p| anomaly(p.index_axis(0, 0), p.index_axis(0, 1))), &point).assert_passed();
    gradcheck(|p| vmap(p, |p| anomaly(p.index_axis(0, 0), p.index_axis(0, 1)).grad(p)), &point).assert_passed();
}

/// `-u'' = f` has a condition number of 16,000 on this grid, and its Green's function is known.
#[test]
fn an_ill_conditioned_system_is_solved_in_each_precision() {
    fn influence<T: RealElement>(n: usize) -> Vec<f64> {
        let tape = Tape::new();
        let f = tape.zeros::<T>([n]).to_var();
        let u = implicit_root(f.zeros_like(), f, move |u, f| {
            let wide = u.pad([[1, 1]]);
            u * 2.0 - wide.narrow(0, 0, n) - wide.narrow(0, 2, n) - f
        });
        (u.index_axis(0, 0) * 1e-30).backward().of(f).cast::<f64>().to_vec().iter().map(|g| g * 1e30).collect()
    }
    let exact = |n: usize| (0..n).map(|i| (n - i) as f64 / (n + 1) as f64).collect::<Vec<_>>();
    assert_close(&influence::<f64>(200), &exact(200), 1e-12);
    assert_close(&influence::<f32>(30), &exact(30), 1e-4);
}

#[test]
fn a_system_without_a_solution_is_loud_and_a_nan_goes_through() {
    let tape = Tape::new();
    let p = tape.var([0.0_f64, 0.0]);
    let flat = implicit_root([0.0, 0.0], p, |x, p| x * x - p);
    assert_panics("did not converge", || flat.sum().backward());
    let rank_one = implicit_root([0.0, 0.0], p, |x, p| x.sum() * &array![0.3, 0.7] - p);
    assert_panics(file!(), || rank_one.index_axis(0, 0).backward());
    let unsolved = implicit_root([f64::NAN, 1.0], p, |x, p| x * x - p);
    assert!(unsolved.sum().backward().wrt(p)[0].is_nan());
}

#[test]
fn mistakes_are_loud() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![0.5]);
    let tape = Tape::with_params(&params);
    let b = tape.var([1.0]);
    assert_panics("no gradient", || implicit_fixed_point([2.0], b, move |x, b| x * x.tape().param(w) + b));
    assert_panics("of [1] with a function that gives []", || implicit_root([1.0], b, |x, b| (x - b).sum()));
    let captured = Box::leak(Box::new(Tape::new())).var([1.0]);
    assert_panics("no gradient", || implicit_root([1.0], b, move |_, _| captured));
    let x = implicit_fixed_point([2.0], (tape.param(w), b), |x, (w, b)| x * w + b);
    assert_eq!(x.backward().param(w).item(), 4.0);
}

#[test]
fn mixed_precision_does_not_stall_the_solve() {
    let tape = Tape::new();
    tape.set_mixed_precision(true);
    let (w, b) = (tape.eye::<f32>(40) * 3.0, tape.zeros::<f32>([8, 40]).to_var());
    let x = implicit_root(b.zeros_like(), [w, b], |x, [w, b]| x.matmul(w) - b);
    assert_close(&x.sum().grad(b).cast::<f64>().to_vec(), &[1.0 / 3.0; 320], 1e-6);
}

/// So many unknowns leave room for only 32 vectors, which gain under two digits on this spectrum.
#[test]
fn a_large_system_is_solved_over_several_restarts() {
    let tape = Tape::new();
    let (scales, b) = (tape.linspace(1.0_f32, 1000.0, 1 << 18), tape.zeros::<f32>([1 << 18]).to_var());
    let x = implicit_root(b.zeros_like(), [scales, b], |x, [scales, b]| x * scales - b);
    assert!((x.sum().backward().of(b) * scales - 1.0).abs().max().item() < 1e-2);
}
