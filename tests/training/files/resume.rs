//! A run that stops and resumes ends with the same bits as one that does not.

use wengert::prelude::*;

use crate::support::{Lion, Noisy, assert_near, fixture_path, state};

macro_rules! same_bits {
    ($($test:ident: $T:ty, $optimizer:expr;)*) => {$(
        #[test]
        fn $test() {
            let x = Array2::from_shape_fn((10, 3), |(i, j)| <$T as wengert::Stored>::of(((i * 3 + j) as f64).sin()));
            let run = |stop_every: u64| {
                let ((mut params, mut model), mut optimizer) = (Noisy::<$T>::new(1), $optimizer);
                while optimizer.steps() < 10 {
                    let (batches, taken) = (Batches::new(10, 4).shuffled(params.seed()), optimizer.steps() as usize);
                    let batch = batches.epoch(taken / batches.per_epoch()).nth(taken % batches.per_epoch()).unwrap();
                    optimizer.step(&mut params, |tape| model.loss(tape.constant(batch.of(&x)))).unwrap();
                    if optimizer.steps() % stop_every == 0 {
                        let saved = Checkpoint::from_bytes(&state(&params, &optimizer)).unwrap();
                        ((params, model), optimizer) = (Noisy::new(99), $optimizer);
                        saved.resume(&mut params, &mut optimizer).unwrap();
                    }
                }
                state(&params, &optimizer)
            };
            assert!(run(1) == run(u64::MAX) && run(4) == run(u64::MAX));
        }
    )*};
}
same_bits! {
    adamw_on_a_schedule: f32, AdamW::new(0.05).with_schedule(Schedule::cosine(9, 0.1).with_warm_up(2)).with_clip_norm(0.5);
    adam_in_f16: f16, Adam::new(1e-3);
    sgd_in_bf16: bf16, Sgd::new(1e-2);
    nesterov_in_f64: f64, Sgd::new(0.1).with_nesterov(0.9);
    rmsprop: f32, RmsProp::new(0.01).with_momentum(0.5).centered();
    lbfgs: f32, Lbfgs::new().with_iterations(3).with_history(4);
    lion_in_f16: f16, CustomOptimizer::new(Lion, 1e-3).with_weight_decay(0.1);
}

#[test]
fn adam_remembers_its_moments() {
    let build = || {
        let mut params = Params::new(0);
        (params.add("w", &array![1.0_f64]), params, Adam::new(0.1))
    };
    let (w, mut params, mut adam) = build();
    adam.step(&mut params, |tape| tape.param(w)).unwrap();
    let saved = Checkpoint::with_optimizer(&params, &adam);
    let (w, mut params, mut adam) = build();
    saved.resume(&mut params, &mut adam).unwrap();
    adam.step(&mut params, |tape| -tape.param(w)).unwrap();
    assert_near(params.get(w).item(), 0.90526316, 1e-8);
}

#[test]
fn only_the_same_kind_of_optimizer_and_precision_can_resume() {
    let (mut params, _) = Noisy::<f32>::new(0);
    let (mut sgd, other) = (Sgd::new(0.1), Noisy::<f32>::new(1).0);
    let before = state(&params, &sgd);
    for (saved, message) in [
        (Checkpoint::new(&other), "holds weights only"),
        (Checkpoint::with_optimizer(&other, &Adam::new(0.1)), "of \"Adam\", not of \"Sgd\""),
        (Checkpoint::with_optimizer(&Noisy::<f64>::new(1).0, &sgd), "F64 [3] in the checkpoint, f32 [3] in the model"),
    ] {
        let error = saved.resume(&mut params, &mut sgd).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert!(state(&params, &sgd) == before);
    }
}

/// Every kind of thing that format 1 holds, after one step with a known gradient.
fn first_format(steps: usize) -> (Params, Adam, Param<f64>) {
    let (mut params, mut adam) = (Params::new(7), Adam::new(0.25));
    let w = params.add("w", &array![[1.0_f64, 2.0], [3.0, 4.0]]);
    params.alias("tied", w);
    let (half, brain) = (params.zeros::<f16>("half", &[1]), params.zeros::<bf16>("brain", &[1]));
    let (narrow, wide) = (params.zeros::<Complex32>("narrow", &[1]), params.zeros::<Complex64>("wide", &[1]));
    let count = params.zeros::<f32>("norm.num_batches_tracked", &[]);
    params.set_role(count, Role::Buffer);
    for _ in 0..steps {
        let step = adam.step(&mut params, |tape| {
            tape.update(count, tape.param(count) + tape.uniform::<f32>([]).ceil());
            let halves = tape.param(half).cast::<f64>() - tape.param(brain).cast::<f64>();
            tape.param(w).sum() + halves + tape.param(narrow).imag().cast::<f64>() + tape.param(wide).real()
        });
        step.unwrap();
    }
    (params, adam, w)
}

/// The file was written by version 0.1.0. Never write it anew.
#[test]
fn a_checkpoint_of_format_1_opens_whole() {
    let saved = Checkpoint::open(fixture_path("format_1")).unwrap();
    let (mut params, mut adam, w) = first_format(0);
    assert_eq!(saved.part("start").unwrap(), Checkpoint::new(&params));
    saved.resume(&mut params, &mut adam).unwrap();
    assert_eq!((saved.metadata("note"), adam.steps(), params.seed()), (Some("größe \"1\"\n"), 1, 7));
    assert_near(params.get(w)[[1, 0]], 2.75, 1e-8);
    assert_eq!(params.get(params.find::<f16>("half").unwrap()).item().to_f32(), -0.25);
    assert_eq!(params.get(params.find::<bf16>("brain").unwrap()).item().to_f32(), 0.25);
    assert_near(params.get(params.find::<Complex32>("narrow").unwrap()).item().im, -0.25, 1e-6);
    assert_near(params.get(params.find::<Complex64>("wide").unwrap()).item().re, -0.25, 1e-7);
    assert_eq!(params.get(params.find::<f32>("norm.num_batches_tracked").unwrap()).item(), 1.0);
    // Nothing in the file was passed over.
    let again = Checkpoint::with_optimizer(&params, &adam).with_metadata("note", saved.metadata("note").unwrap());
    assert_eq!(again.with_part("start", &saved.part("start").unwrap()).unwrap(), saved);
    // With its moments, Adam goes only a nineteenth of a step back.
    adam.step(&mut params, |tape| -tape.param(w).sum()).unwrap();
    assert_near(params.get(w)[[1, 0]], 2.75 + 0.25 / 19.0, 1e-8);
}
