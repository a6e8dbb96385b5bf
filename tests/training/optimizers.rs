//! The update rules, against PyTorch and on their edges.

use wengert::prelude::*;

use crate::support::{Fixture, assert_near, assert_panics};

/// The regression that the fixture's optimizers ran on.
struct Run<T> {
    fixture: Fixture,
    params: Params,
    layers: [Linear<T>; 2],
}

impl<T: RealElement> Run<T> {
    fn new() -> Self {
        let (fixture, mut params) = (Fixture::open("optimizers"), Params::new(0));
        let mut add = |name: String| params.add(&name, &fixture.get::<T>(&name));
        let layers =
            [0, 1].map(|i| Linear { weight: add(format!("{i}.weight")), bias: Some(add(format!("{i}.bias"))) });
        Self { fixture, params, layers }
    }

    fn loss<'t>([first, second]: [Linear<T>; 2], fixture: &Fixture, tape: &'t Tape<'_>) -> Var<'t, T> {
        second.forward(first.forward(tape.copy(fixture.get::<T>("x"))).tanh()).mse(fixture.get::<T>("y"))
    }

    #[track_caller]
    fn expect(&self, case: &str, tolerance: f64) {
        let all = self.layers.iter().flat_map(|layer| [layer.weight, layer.bias.unwrap()]);
        let flat: Array1<T> = all.flat_map(|param| self.params.get(param).to_owned()).collect();
        self.fixture.expect(&format!("{case}.{}", T::DTYPE), flat.into_dyn().view(), tolerance);
    }
}

fn check<O: Optimizer>(case: &str, make: impl Fn(&Params) -> O) {
    fn in_precision<T: RealElement, O: Optimizer>(case: &str, make: impl Fn(&Params) -> O, tolerance: f64) {
        let mut run = Run::<T>::new();
        let mut optimizer = make(&run.params);
        for _ in 0..8 {
            optimizer.step(&mut run.params, |tape| Run::loss(run.layers, &run.fixture, tape)).unwrap();
        }
        run.expect(case, tolerance);
    }
    in_precision::<f64, O>(case, &make, 1e-13);
    in_precision::<f32, O>(case, &make, 2e-6);
}

#[test]
fn sgd_matches_pytorch() {
    check("sgd", |_| Sgd::new(0.1));
    check("momentum", |_| Sgd::new(0.1).with_momentum(0.9).with_weight_decay(0.05));
    check("nesterov", |_| Sgd::new(0.1).with_nesterov(0.9));
}

#[test]
fn adam_and_adamw_match_pytorch() {
    check("adam", |_| Adam::new(0.05));
    check("adam_decay", |_| Adam::new(0.05).with_epsilon(1e-3).with_weight_decay(0.1));
    check("adamw", |_| AdamW::new(0.05));
}

#[test]
fn rmsprop_matches_pytorch() {
    check("rmsprop", |_| RmsProp::new(0.01));
    check("rmsprop_momentum", |_| RmsProp::new(0.01).with_momentum(0.5).with_weight_decay(0.1));
    check("rmsprop_centered", |_| RmsProp::new(0.01).with_alpha(0.9).centered());
}

#[test]
fn groups_schedules_and_clipping_match_pytorch() {
    check("recipe", |params| {
        AdamW::new(0.05)
            .with_betas(0.9, 0.99)
            .with_weight_decay(0.1)
            .with_group(Group::new(params.matching(|_, shape| shape.len() < 2)).with_weight_decay(0.0))
            .with_schedule(Schedule::cosine(8, 0.1).with_warm_up(2))
            .with_clip_norm(0.3)
    });
    check("stepped", |params| {
        Sgd::new(0.2)
            .with_group(Group::new(params.matching(|name, _| name.starts_with("0."))).with_rate(0.02))
            .with_schedule(Schedule::step(2, 0.5).with_warm_up(2))
            .with_clip_value(0.05)
    });
}

#[test]
fn lbfgs_matches_pytorch_when_its_search_accepts_extends_and_shrinks() {
    for (case, rate, history) in [("lbfgs", 1.0, 100), ("lbfgs_timid", 0.002, 3), ("lbfgs_bold", 30.0, 100)] {
        let (mut run, mut lbfgs) = (Run::<f64>::new(), Lbfgs::new().with_iterations(8).with_history(history));
        lbfgs.rate = rate;
        for _ in 0..3 {
            lbfgs.step(&mut run.params, |tape| Run::loss(run.layers, &run.fixture, tape)).unwrap();
        }
        run.expect(case, 1e-9);
    }
}

#[test]
fn lbfgs_solves_rosenbrock_with_mixed_types_and_leaves_the_rest_alone() {
    let mut params = Params::new(0);
    let [unused, frozen] = ["unused", "frozen"].map(|name| params.add(name, &array![0.5_f32]));
    let (x, z) = (params.add("x", &array![-1.2_f32]), params.add("z", &array![Complex64::new(1.0, 2.0)]));
    params.set_role(frozen, Role::Frozen);
    let mut lbfgs = Lbfgs::new();
    for _ in 0..5 {
        let step = lbfgs.step(&mut params, |tape| {
            let (x, z, half) = (tape.param(x).cast::<f64>(), tape.param(z), tape.param(frozen).cast::<f64>());
            (1.0 - x).square() + 100.0 * (z.real() - x * x).square() + (z.imag() - half).square()
        });
        step.unwrap();
    }
    assert_near(params.get(x).item(), 1.0, 1e-4);
    assert!((params.get(z).item() - Complex64::new(1.0, 0.5)).norm() < 1e-4);
    assert_eq!([unused, frozen].map(|param| params.get(param).item()), [0.5; 2]);
}

#[test]
fn lbfgs_backs_away_from_where_the_loss_is_undefined() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![0.1_f64]);
    Lbfgs::new().step(&mut params, |tape| 100.0 * tape.param(w) - tape.param(w).ln()).unwrap();
    assert_near(params.get(w).item(), 0.01, 1e-4);
}

#[test]
fn a_schedule_holds_its_floor_and_survives_degenerate_lengths() {
    assert_eq!([0, 10, 11, u64::MAX].map(|t| Schedule::cosine(10, 0.25).factor(t)), [1.0, 0.25, 0.25, 0.25]);
    assert_eq!([0, 2, 3].map(|t| Schedule::cosine(3, 0.5).with_warm_up(3).factor(t)), [0.25, 0.75, 0.5]);
    assert_eq!(Schedule::cosine(0, 0.5).factor(0), 0.5);
}

#[test]
fn a_shared_parameter_has_one_gradient_and_one_update() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![1.0_f64]);
    let (same, mut grads) = (params.alias("same", w), Grads::new());
    grads.accumulate(&params, |tape| 2.0 * tape.param(w) + 3.0 * tape.param(same)).unwrap();
    assert_eq!(grads.get(w).unwrap().item(), 5.0);
    Adam::new(0.1).with_group(Group::new([w, same])).apply(&mut params, &mut grads).unwrap();
    assert_near(params.get(w).item(), 0.9, 1e-8);
}

#[test]
fn a_parameter_that_joins_late_gets_a_whole_first_step() {
    let (mut params, mut adam) = (Params::new(0), Adam::new(0.1));
    let all = ["a", "late", "b"].map(|name| params.zeros::<f64>(name, &[]));
    adam.step(&mut params, |tape| tape.param(all[0]) + tape.param(all[2])).unwrap();
    adam.step(&mut params, |tape| add_n(&all.map(|param| tape.param(param)))).unwrap();
    for (param, expected) in all.into_iter().zip([-0.2, -0.1, -0.2]) {
        assert_near(params.get(param).item(), expected, 1e-7);
    }
}

#[test]
fn a_complex_parameter_moves_as_two_real_ones() {
    let mut params = Params::new(0);
    let w = params.zeros::<Complex64>("w", &[]);
    Adam::new(0.1).step(&mut params, |tape| 3.0 * tape.param(w).real() + 4.0 * tape.param(w).imag()).unwrap();
    assert!((params.get(w).item() - Complex64::new(-0.1, -0.1)).norm() < 1e-8);
}

#[test]
fn half_precision_weights_stand_still_without_a_gradient() {
    fn with(mut optimizer: impl Optimizer) {
        let (mut params, start) = (Params::new(0), array![1.0, -2.0, 0.5].mapv(f16::from_f32).into_dyn());
        let w = params.add("w", &start);
        optimizer.step(&mut params, |tape| (tape.param(w) * 0.0).sum()).unwrap();
        assert_eq!(params.get(w), start);
    }
    with(Adam::new(0.1));
    with(RmsProp::new(0.1));
    with(RmsProp::new(0.1).centered());
}

#[test]
fn half_precision_weights_add_up_steps_too_small_to_show() {
    fn in_type<T: RealElement>() {
        let (mut params, mut sgd) = (Params::new(0), Sgd::new(1.0 / 16384.0));
        let w = params.add("w", &array![T::of(1.0), T::of(1.0)]);
        for step in 0..1024 {
            sgd.step(&mut params, |tape| tape.param(w).sum()).unwrap();
            if step == 511 {
                params.get_mut(w)[1] = T::of(0.5);
            }
        }
        assert_eq!(params.get(w).mapv(T::as_f64), array![1.0 - 1.0 / 16.0, 0.5 - 1.0 / 32.0].into_dyn());
    }
    in_type::<f16>();
    in_type::<bf16>();
}

#[test]
fn the_moments_of_a_dead_unit_reach_zero_without_turning_subnormal() {
    fn with(mut optimizer: impl Optimizer) {
        let mut params = Params::new(0);
        let w = params.zeros::<f32>("w", &[]);
        for step in 0..1200 {
            optimizer.step(&mut params, |tape| tape.param(w) * if step == 0 { 0.01 } else { 0.0 }).unwrap();
        }
        let bytes = crate::support::state(&params, &optimizer);
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        let moments: Vec<_> = tensors.iter().filter(|(name, _)| name.contains("avg") || name.contains("mom")).collect();
        assert!(!moments.is_empty() && moments.iter().all(|(_, moment)| moment.data() == [0; 4]));
    }
    with(Adam::new(1e-3).with_betas(0.9, 0.9));
    with(Sgd::new(1e-3).with_momentum(0.9));
    with(RmsProp::new(1e-3).with_alpha(0.9).with_momentum(0.9).centered());
}

#[test]
fn centered_rmsprop_survives_a_steady_gradient() {
    let (mut params, mut rmsprop) = (Params::new(0), RmsProp::new(1e-9).with_alpha(0.5).centered());
    let w = params.zeros::<f32>("w", &[100]);
    for _ in 0..60 {
        rmsprop.step(&mut params, |tape| (tape.param(w) * tape.linspace(0.1_f32, 3.0, 100)).sum()).unwrap();
    }
    assert!(params.get(w).iter().all(|&w| w < 0.0));
}

#[test]
fn parameters_that_are_frozen_unreached_or_not_chosen_stay_as_they_are() {
    let mut params = Params::new(0);
    let all = ["chosen", "frozen", "unreached", "other"].map(|name| params.add(name, &array![1.0_f64]));
    params.set_role(all[1], Role::Frozen);
    let mut sgd = Sgd::new(0.5).with_weight_decay(0.5).with_clip_norm(2.0).only(all[..3].to_vec());
    sgd.step(&mut params, |tape| tape.param(all[0]) + tape.param(all[1]) + 100.0 * tape.param(all[3])).unwrap();
    assert_eq!(all.map(|param| params.get(param).item()), [0.25, 1.0, 1.0, 1.0]);
}

#[test]
fn bad_settings_and_foreign_keys_are_refused_before_any_change() {
    fn refuses(message: &str, mut optimizer: impl Optimizer) {
        let mut params = Params::new(0);
        let w = params.add("w", &array![1.0_f32]);
        assert_panics(message, || optimizer.step(&mut params, |tape| tape.param(w).sum()));
        assert_eq!(params.get(w).item(), 1.0);
    }
    refuses("learning rate is NaN", Sgd::new(f64::NAN));
    refuses("learning rate is -1", Adam::new(-1.0));
    refuses("beta is 1", AdamW::new(0.1).with_betas(0.9, 1.0));
    refuses("epsilon is 0", RmsProp::new(0.1).with_epsilon(0.0));
    refuses("another store", Sgd::new(0.1).with_group(Group::new([Params::new(0).zeros::<f32>("w", &[1])])));
}
