//! Every update rule against the CPU.

use wengert::prelude::*;

use crate::gpu;

fn model(device: &Device) -> (Params, Param<f32>, Param<bf16>) {
    let mut params = Params::new(4);
    let (w, half) = (params.normal("w", &[7, 43], 1.0), params.normal("half", &[43], 1.0));
    params.move_to(device);
    (params, w, half)
}

/// `change` gives the same weights on both devices, and other ones than there were.
#[track_caller]
fn assert_changes_alike(change: impl Fn(&mut Params, Param<f32>, Param<bf16>)) {
    let [ours, theirs] = [gpu(), Device::cpu()].map(|device| {
        let (mut params, w, half) = model(&device);
        let before = params.get(w).to_owned();
        change(&mut params, w, half);
        assert_ne!(params.get(w), before);
        (params.get(w).to_owned(), params.get(half).to_owned())
    });
    assert!((&ours.0 - &theirs.0).iter().all(|gap| gap.abs() < 2e-5), "{}", &ours.0 - &theirs.0);
    assert!(
        ours.1
            .iter()
            .zip(&theirs.1)
            .all(|(a, b)| a.to_bits().abs_diff(b.to_bits()) <= 1 || (*a - *b).to_f32().abs() < 2e-5)
    );
}

#[track_caller]
fn assert_steps_alike(optimizer: impl Optimizer + Clone) {
    assert_changes_alike(|params, w, half| {
        let mut optimizer = optimizer.clone();
        for _ in 0..4 {
            let step = optimizer.step(params, |tape| {
                (tape.param(w) * 0.7 + 9.0).square().sum() + (tape.param(half).cast::<f32>() - 9.0).square().sum()
            });
            step.unwrap();
        }
    });
}

#[test]
fn descent_with_and_without_momentum() {
    assert_steps_alike(Sgd::new(0.05));
    assert_steps_alike(Sgd::new(0.05).with_momentum(0.9).with_weight_decay(0.1));
    assert_steps_alike(Sgd::new(0.05).with_nesterov(0.8));
}

#[test]
fn adam() {
    assert_steps_alike(Adam::new(0.05));
    assert_steps_alike(AdamW::new(0.05).with_weight_decay(0.3));
}

#[test]
fn rms_prop() {
    assert_steps_alike(RmsProp::new(0.01));
    assert_steps_alike(RmsProp::new(0.01).with_momentum(0.5));
    assert_steps_alike(RmsProp::new(0.01).with_momentum(0.5).centered());
}

#[test]
fn a_moving_average() {
    assert_changes_alike(|average, w, half| {
        let mut source = average.clone();
        source.get_mut(w).fill(3.0);
        source.get_mut(half).fill(bf16::ONE);
        MovingAverage::new(0.9).update(average, &source);
    });
}

#[test]
fn a_step_with_a_nan_gradient_is_refused() {
    let (mut params, w, _) = model(&gpu());
    let before = params.get(w).to_owned();
    let step = Adam::new(0.1).step(&mut params, |tape| (tape.param(w) - tape.param(w).detach()).cbrt().powi(3).sum());
    assert!(step.is_err());
    assert_eq!(params.get(w), before);
}
