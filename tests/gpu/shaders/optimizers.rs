//! Every update rule against the CPU.

use wengert::prelude::*;

use crate::gpu;

fn model(device: &Device) -> (Params, Param<f32>, Param<bf16>) {
    let mut params = Params::new(4);
    let (w, half) = (params.normal("w", &[7, 43], 1.0), params.normal("half", &[43], 1.0));
    params.move_to(device);
    (params, w, half)
}

#[track_caller]
fn assert_close([ours, theirs]: [Params; 2], w: Param<f32>, half: Param<bf16>) {
    assert!(
        ours.get(w).iter().zip(theirs.get(w)).all(|(a, b)| (a - b).abs() < 2e-5),
        "{}",
        &ours.get(w) - &theirs.get(w)
    );
    let is_near = |(a, b): (&bf16, &bf16)| a.to_bits().abs_diff(b.to_bits()) <= 1;
    assert!(ours.get(half).iter().zip(theirs.get(half)).all(is_near));
    assert_ne!(ours.get(w), model(&Device::cpu()).0.get(w));
}

#[track_caller]
fn assert_steps_alike(optimizer: impl Optimizer + Clone) {
    let trained = [gpu(), Device::cpu()].map(|device| {
        let ((mut params, w, half), mut optimizer) = (model(&device), optimizer.clone());
        for _ in 0..4 {
            let step = optimizer.step(&mut params, |tape| {
                (tape.param(w) * 0.7 + 9.0).square().sum() + tape.param(half).cast::<f32>().square().sum()
            });
            step.unwrap();
        }
        params
    });
    let (_, w, half) = model(&Device::cpu());
    assert_close(trained, w, half);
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
    let averages = [gpu(), Device::cpu()].map(|device| {
        let (mut average, w, _) = model(&device);
        let mut source = average.clone();
        source.get_mut(w).fill(3.0);
        MovingAverage::new(0.9).update(&mut average, &source);
        average
    });
    let (_, w, half) = model(&Device::cpu());
    assert_close(averages, w, half);
}

#[test]
fn a_step_with_a_nan_gradient_is_refused() {
    let (mut params, w, _) = model(&gpu());
    let before = params.get(w).to_owned();
    let step = Adam::new(0.1).step(&mut params, |tape| (tape.param(w) - tape.param(w).detach()).cbrt().powi(3).sum());
    assert!(step.is_err());
    assert_eq!(params.get(w), before);
}
