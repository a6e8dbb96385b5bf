//! Optimizers that a user writes.

use wengert::prelude::*;

use crate::support::{Lion, assert_near, assert_panics, state};

#[test]
fn lion_with_every_setting_matches_a_plain_loop_across_a_resume() {
    let start = [[0.5, -1.5, 2.0], [3.0, 0.25, -0.75]];
    let build = || {
        let mut params = Params::new(0);
        let keys = [0, 1].map(|i| params.add(&format!("w{i}"), &Array1::from(start[i].to_vec())));
        let lion = CustomOptimizer::new(Lion, 0.3)
            .with_weight_decay(0.1)
            .with_group(Group::new([keys[1]]).with_rate(0.7).with_weight_decay(0.0))
            .with_schedule(Schedule::step(5, 0.5))
            .with_clip_norm(4.0);
        (params, keys, lion)
    };
    let (mut params, mut keys, mut lion) = build();
    let (mut weights, mut means) = (start, [[0.0_f64; 3]; 2]);
    for step in 0..20 {
        lion.step(&mut params, |tape| add_n(&keys.map(|w| (tape.param(w) - 1.0).square().sum()))).unwrap();
        let norm = weights.as_flattened().iter().map(|w| 4.0 * (w - 1.0_f64).powi(2)).sum::<f64>().sqrt();
        for (i, (rate, decay)) in [(0.3, 0.1), (0.7, 0.0)].into_iter().enumerate() {
            let rate = rate * 0.5_f64.powi(step / 5);
            for (j, (w, mean)) in weights[i].iter_mut().zip(&mut means[i]).enumerate() {
                let g = 2.0 * (*w - 1.0) * (4.0 / (norm + 1e-6)).min(1.0);
                *w = *w * (1.0 - rate * decay) - rate * (0.9 * *mean + 0.1 * g).signum();
                *mean = 0.99 * *mean + 0.01 * g;
                assert_near(params.get(keys[i])[j], *w, 1e-12);
            }
        }
        if step == 7 {
            let saved = Checkpoint::from_bytes(&state(&params, &lion)).unwrap();
            (params, keys, lion) = build();
            assert!(saved.resume(&mut params, &mut Adam::new(0.1)).unwrap_err().to_string().contains("\"Lion\""));
            saved.resume(&mut params, &mut lion).unwrap();
        }
    }
    assert_eq!(lion.steps(), 20);
}

#[test]
fn half_precision_weights_add_up_small_steps_and_complex_ones_move_as_pairs() {
    let (mut params, mut lion) = (Params::new(0), CustomOptimizer::new(Lion, 1.0 / 4096.0));
    let (half, z) = (params.add("half", &array![bf16::ONE]), params.zeros::<Complex64>("z", &[2]));
    for _ in 0..64 {
        let step = lion.step(&mut params, |tape| {
            tape.param(half).cast::<f64>() + (tape.param(z).real() - tape.param(z).imag()).index_axis(0, 1)
        });
        step.unwrap();
    }
    assert_eq!(params.get(half).item().to_f64(), 1.0 - 1.0 / 64.0);
    assert_eq!(params.get(z), array![Complex64::ZERO, Complex64::new(-1.0, 1.0) / 64.0].into_dyn());
}

/// Adagrad with no epsilon, which also adds noise and keeps the number of its update.
struct Careless;

impl UpdateRule<2> for Careless {
    const NAME: &str = "Careless";
    const MOMENTS: &[&str; 2] = &["sum", "number"];

    fn update<T: RealElement>(&self, step: &mut Update<'_, T, 2>) {
        let (sum, tape) = (step.moments[0] + step.gradient.square(), step.weight.tape());
        step.weight = step.weight - step.gradient / sum.sqrt() * step.rate + tape.uniform::<T>([]) * 1e-6;
        step.moments = [sum, tape.ones::<T>([1]) * step.number as f64];
    }
}

#[test]
fn a_step_that_is_not_finite_or_misshapen_changes_nothing() {
    let (mut params, mut optimizer) = (Params::new(0), CustomOptimizer::new(Careless, 7e4));
    let [first, w] = ["first", "w"].map(|name| params.zeros::<f32>(name, &[1]));
    let (half, wide) = (params.zeros::<f16>("half", &[1]), params.zeros::<f32>("wide", &[2]));
    optimizer.step(&mut params, |tape| tape.param(first)).unwrap();
    let before = state(&params, &optimizer);
    for (slope, message) in [(0.0, "the new value of \"w\" is not finite"), (1e30, "the new sum of \"w\" is not")] {
        let error = optimizer.step(&mut params, |tape| tape.param(first) + tape.param(w) * slope).unwrap_err();
        assert!(error.to_string().starts_with(message) && error.to_string().contains(file!()), "{error}");
    }
    assert!(optimizer.step(&mut params, |tape| tape.param(first) + tape.param(half).cast::<f32>()).is_err());
    assert_panics("the new number of \"wide\" has the shape [1], not [2]", || {
        optimizer.step(&mut params, |tape| tape.param(first) + tape.param(wide).sum())
    });
    assert!(state(&params, &optimizer) == before);
}

#[test]
fn a_rule_gets_its_decay_its_number_and_fresh_noise_that_the_seed_decides() {
    let run = |seed| {
        let (mut params, mut optimizer) =
            (Params::new(seed), CustomOptimizer::new(Careless, 0.0).with_weight_decay(2.0));
        let w = params.add("w", &array![1.0_f64]);
        let noise = [(); 2].map(|()| {
            let old = params.get(w).item();
            optimizer.step(&mut params, |tape| tape.param(w)).unwrap();
            params.get(w).item() - old
        });
        (noise, state(&params, &optimizer))
    };
    let ([a, b], bytes) = run(0);
    assert!((a - b).abs() > 1e-12 && run(0).0 == [a, b] && run(1).0 != [a, b]);
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let moment = |name| tensors.tensor(&format!("__wengert__.optimizer.{name}.w")).unwrap().data().try_into().unwrap();
    assert_near(f64::from_le_bytes(moment("sum")), 18.0, 1e-5);
    assert_eq!(f64::from_le_bytes(moment("number")), 2.0);
}

#[test]
fn a_moment_cannot_take_a_name_that_checkpoints_use() {
    struct Clash;
    impl UpdateRule<1> for Clash {
        const NAME: &str = "Clash";
        const MOMENTS: &[&str; 1] = &["step"];
        fn update<T: RealElement>(&self, _: &mut Update<'_, T, 1>) {}
    }
    assert_panics("cannot be named \"step\"", || CustomOptimizer::new(Clash, 0.1));
}
