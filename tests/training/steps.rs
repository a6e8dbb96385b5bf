//! Steps that fail, stores that follow others, and stores that threads share.

use wengert::prelude::*;

use crate::support::{Noisy, assert_near, assert_panics, state};

/// Finite, not finite, or finite with an infinite gradient.
fn spoiled<'t>(model: &Noisy<f32>, tape: &'t Tape<'_>, fault: usize) -> Var<'t> {
    let loss = model.loss(tape.ones([2, 3]));
    [loss, (-loss).ln(), (loss - loss.detach()).sqrt()][fault]
}

#[test]
fn a_step_that_is_not_finite_changes_nothing_and_names_its_cause() {
    macro_rules! with {
        ($($optimizer:expr),*) => {$(
            let ((mut params, model), mut optimizer) = (Noisy::new(0), $optimizer);
            for _ in 0..2 {
                let before = state(&params, &optimizer);
                for (fault, op) in [(1, "log"), (2, "sqrt")] {
                    let error = optimizer.step(&mut params, |tape| spoiled(&model, tape, fault)).unwrap_err();
                    assert_eq!((error.op, error.line.unwrap().file()), (Some(op), file!()));
                    assert!(state(&params, &optimizer) == before);
                }
                optimizer.step(&mut params, |tape| spoiled(&model, tape, 0)).unwrap();
                assert!(state(&params, &optimizer) != before);
            }
            assert_eq!((optimizer.steps(), params.get(model.seen).item()), (2, 2.0));
        )*};
    }
    with!(Adam::new(0.1).with_clip_value(1.0), Sgd::new(0.1).with_momentum(0.9), RmsProp::new(0.1), Lbfgs::new());
}

#[test]
fn each_step_draws_anew_and_each_evaluation_of_lbfgs_draws_the_same() {
    let (mut params, mut lbfgs) = (Params::new(0), Lbfgs::new());
    let w = params.zeros::<f64>("w", &[]);
    let mut draws = Vec::new();
    for _ in 0..2 {
        let step = lbfgs.step(&mut params, |tape| {
            let goal = tape.normal::<f64>([]);
            draws.push(goal.item());
            tape.param(w).mse(goal)
        });
        step.unwrap();
        assert_near(params.get(w).item(), draws[draws.len() - 1], 1e-6);
    }
    draws.dedup();
    assert_eq!(draws.len(), 2);
}

#[test]
fn a_moving_average_follows_weights_and_copies_buffers() {
    fn in_type<T: RealElement>(tolerance: f64) {
        let (mut online, model) = Noisy::<T>::new(0);
        let w = model.mlp.layers[0].weight;
        online.get_mut(w).fill(T::of(1.0));
        let (mut target, mut average) = (online.clone(), MovingAverage::new(0.999));
        online.get_mut(w).fill(T::of(2.0));
        online.get_mut(model.seen).fill(T::of(7.0));
        (0..500).for_each(|_| average.update(&mut target, &online));
        assert_near(target.get(w)[[2, 2]], 2.0 - 0.999_f64.powi(500), tolerance);
        assert_eq!(target.get(model.seen).item(), T::of(7.0));
        target.copy_from(&online);
        assert_eq!(Checkpoint::new(&target), Checkpoint::new(&online));
        assert_panics("cloning", || target.copy_from(&Noisy::<T>::new(0).0));
    }
    in_type::<f64>(1e-13);
    in_type::<bf16>(4e-3);
}

#[test]
fn many_threads_infer_on_one_model() {
    let mut params = Params::new(3);
    let mlp = Mlp::<f32>::new(&mut params, "mlp", &[64, 256, 10], Relu);
    let infer = |seed: u64| {
        let tape = Tape::with_params(&params);
        tape.set_seed(seed);
        mlp.forward(tape.normal([1 + 40 * seed as usize, 64])).to_vec()
    };
    let alone: Vec<_> = (0..8).map(infer).collect();
    std::thread::scope(|scope| {
        for (seed, expected) in (0..).zip(&alone) {
            scope.spawn(move || assert!((0..20).all(|_| infer(seed) == *expected)));
        }
    });
}
