//! After a step that returns `Ok` every stored number is finite, and after an error nothing has changed.

use safetensors::{Dtype, SafeTensors};
use wengert::prelude::*;

use crate::support::{Lion, assert_near, assert_panics, state};

/// A loss of 0 whose gradient by `w` is `slope`.
fn sloped<'t, T: RealElement>(tape: &'t Tape<'_>, w: Param<T>, slope: f64) -> Var<'t, f64> {
    let w = tape.param(w).cast::<f64>();
    ((w - w.detach()) * slope).sum()
}

fn is_all_finite(checkpoint: &[u8]) -> bool {
    SafeTensors::deserialize(checkpoint).unwrap().iter().all(|(_, tensor)| match (tensor.dtype(), tensor.data()) {
        (Dtype::F16, data) => data.as_chunks().0.iter().all(|&x| f16::from_le_bytes(x).is_finite()),
        (Dtype::BF16, data) => data.as_chunks().0.iter().all(|&x| bf16::from_le_bytes(x).is_finite()),
        (Dtype::F32, data) => data.as_chunks().0.iter().all(|&x| f32::from_le_bytes(x).is_finite()),
        (Dtype::F64, data) => data.as_chunks().0.iter().all(|&x| f64::from_le_bytes(x).is_finite()),
        (dtype, _) => dtype == Dtype::I64,
    })
}

#[test]
fn a_gradient_whose_square_overflows_is_refused_and_the_weight_goes_on_learning() {
    fn with(mut optimizer: impl Optimizer, moment: &str) {
        let mut params = Params::new(0);
        let [first, w] = ["first", "w"].map(|name| params.zeros::<f32>(name, &[]));
        for _ in 0..2 {
            let (before, old) = (state(&params, &optimizer), params.get(w).item());
            let step = optimizer.step(&mut params, |tape| sloped(tape, first, 1.0) + sloped(tape, w, 1e21));
            assert_eq!(step.unwrap_err().to_string(), format!("the new {moment} of \"w\" is not finite"));
            assert!(state(&params, &optimizer) == before);
            optimizer.step(&mut params, |tape| sloped(tape, w, 1.0)).unwrap();
            assert!(params.get(w).item() < old - 0.09);
        }
    }
    with(Adam::new(0.1), "exp_avg_sq");
    with(AdamW::new(0.1), "exp_avg_sq");
    with(RmsProp::new(0.1), "square_avg");
    with(RmsProp::new(0.1).with_momentum(0.5).centered(), "square_avg");
}

#[test]
fn a_weight_may_reach_the_largest_number_of_its_type_but_not_pass_it() {
    fn in_type<T: RealElement>(largest: f64) {
        let (mut params, mut grads) = (Params::new(0), Grads::new());
        let (w, mut sgd) = (params.zeros::<T>("w", &[70]), Sgd::new(largest));
        sgd.step(&mut params, |tape| sloped(tape, w, 1.0)).unwrap();
        assert_eq!(params.get(w)[69].as_f64(), -largest);
        let before = state(&params, &sgd);
        grads.accumulate(&params, |tape| tape.param(w).index_axis(0, 69) / 64.0).unwrap();
        assert_eq!(sgd.apply(&mut params, &mut grads).unwrap_err().to_string(), "the new value of \"w\" is not finite");
        assert!(state(&params, &sgd) == before);
    }
    in_type::<f16>(f16::MAX.into());
    in_type::<bf16>(bf16::MAX.into());
    in_type::<f32>(f32::MAX.into());
    in_type::<f64>(f64::MAX);

    let mut params = Params::new(0);
    let w = params.add("w", &array![f16::ONE]);
    assert!(Sgd::new(1e5).step(&mut params, |tape| tape.param(w).sum()).is_err());
    assert_eq!(params.get(w).item(), f16::ONE);
}

#[test]
fn a_half_weight_that_takes_the_longest_steps_stops_at_the_end_of_its_range() {
    fn with(mut optimizer: impl Optimizer, slope: fn(i32) -> f64) {
        let mut params = Params::new(0);
        let w = params.add("w", &Array1::from_elem(1, f16::from_f32(-60_000.0)));
        let steps =
            (0..400).take_while(|&step| optimizer.step(&mut params, |tape| sloped(tape, w, slope(step))).is_ok());
        assert!((2..400).contains(&steps.count()) && params.get(w)[0].is_finite());
    }
    // A growing gradient keeps the mean ahead of the root of the mean square, and so does a sudden one.
    for slope in [|step| 1.11_f64.powi(step) * 1e-6, |step| if step < 200 { 0.0 } else { 1.0 }] {
        with(Adam::new(30.0), slope);
        with(RmsProp::new(30.0), slope);
    }
}

#[test]
fn no_run_at_any_scale_stores_a_number_that_is_not_finite() {
    fn run<T: RealElement>(random: &mut Random, decades: f64, optimizer: impl Optimizer, counts: &mut [usize; 2]) {
        let mut params = Params::new(0);
        let w = params.zeros::<T>("w", &[3]);
        let decay = [0.0, 0.1, 1e3][random.below(3)];
        let mut optimizer = optimizer.with_weight_decay(decay);
        let mut large = |decades: f64| 10_f64.powf(decades * random.uniform().sqrt());
        let slope = large(decades);
        for step in 0..24 {
            let value = T::of(large(decades));
            if step % 8 == 7 && value.as_f64().is_finite() {
                params.get_mut(w)[1] = value;
            }
            let before = state(&params, &optimizer);
            let outcome = optimizer.step(&mut params, |tape| sloped(tape, w, if step < 16 { slope } else { -1.0 }));
            let after = state(&params, &optimizer);
            assert!(if outcome.is_ok() { is_all_finite(&after) } else { after == before });
            counts[usize::from(outcome.is_ok())] += 1;
        }
    }
    fn in_type<T: RealElement>(decades: f64) {
        let (mut random, mut counts) = (Random::new(1), [0; 2]);
        for _ in 0..20 {
            let rate = 10_f64.powf(decades * random.uniform().powi(3) - 2.0);
            run::<T>(&mut random, decades, Sgd::new(rate), &mut counts);
            run::<T>(&mut random, decades, Sgd::new(rate).with_nesterov(0.99), &mut counts);
            run::<T>(&mut random, decades, Adam::new(rate), &mut counts);
            run::<T>(&mut random, decades, AdamW::new(rate).with_clip_norm(1e30), &mut counts);
            run::<T>(&mut random, decades, RmsProp::new(rate), &mut counts);
            run::<T>(&mut random, decades, CustomOptimizer::new(Lion, rate), &mut counts);
            run::<T>(&mut random, decades, RmsProp::new(rate).with_momentum(0.9).centered(), &mut counts);
        }
        assert!(counts.iter().all(|&count| count > 200), "{counts:?}");
    }
    in_type::<f16>(4.8);
    in_type::<bf16>(38.5);
    in_type::<f32>(38.5);
    in_type::<f64>(308.0);
}

#[test]
fn a_setting_that_single_precision_cannot_hold_is_refused() {
    fn with(mut optimizer: impl Optimizer) {
        let mut params = Params::new(0);
        let w = params.zeros::<f32>("w", &[]);
        assert!(optimizer.step(&mut params, |tape| sloped(tape, w, 0.0)).is_err());
        assert_eq!(params.get(w).item(), 0.0);
    }
    with(Sgd::new(1e39));
    with(Adam::new(0.1).with_epsilon(1e-50));
    with(RmsProp::new(0.1).with_epsilon(1e-50));
}

#[test]
fn an_infinite_weight_that_serves_as_a_mask_never_turns_into_nan() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![0.0, 0.0, f32::NEG_INFINITY]);
    let (mut average, mut trailing) = (MovingAverage::new(0.5), params.clone());
    Adam::new(0.1).step(&mut params, |tape| tape.param(w).cross_entropy(0)).unwrap();
    assert!(AdamW::new(0.1).step(&mut params, |tape| tape.param(w).cross_entropy(0)).is_err());
    average.update(&mut trailing, &params);
    assert_eq!([params.get(w)[2], trailing.get(w)[2]], [f32::NEG_INFINITY; 2]);
    assert_near(trailing.get(w)[0], 0.05, 1e-6);
}

#[test]
fn a_moving_average_crosses_the_whole_range() {
    for (decay, expected) in [(0.75, -1.5e38), (0.0, 3e38)] {
        let mut source = Params::new(0);
        let w = source.add("w", &array![-3e38_f32]);
        let mut average = source.clone();
        source.get_mut(w).fill(3e38);
        MovingAverage::new(decay).update(&mut average, &source);
        assert_near(average.get(w).item(), expected, 1e-6);
    }
}

#[test]
fn a_loss_that_reaches_no_trained_parameter_panics() {
    let mut params = Params::new(0);
    let [w, other] = ["w", "other"].map(|name| params.add(name, &array![1.0_f32]));
    let (message, mut sgd, mut grads) = ("depends on no parameter", Sgd::new(0.1), Grads::new());
    assert_panics(message, || sgd.step(&mut params, |tape| tape.scope(|tape| tape.param(w).sum())));
    assert_panics(message, || Lbfgs::new().step(&mut params, |tape| tape.param(w).detach().sum()));
    assert_panics(message, || Sgd::new(0.1).only([other]).step(&mut params, |tape| tape.param(w).sum()));
    grads.accumulate(&params, |tape| tape.constant(1.0)).unwrap();
    assert_panics(message, || sgd.apply(&mut params, &mut grads.clone()));
    assert_eq!(sgd.steps(), 0);

    // One batch among several may reach nothing, and there may be no batch left to apply.
    grads.accumulate(&params, |tape| tape.param(w).sum()).unwrap();
    sgd.apply(&mut params, &mut grads).unwrap();
    sgd.apply(&mut params, &mut grads).unwrap();
    sgd.step(&mut params, |tape| CrossEntropy::new().ignoring(0).mean(tape.param(w), 0)).unwrap();
    assert_eq!(params.get(w).item(), 0.9);
}
